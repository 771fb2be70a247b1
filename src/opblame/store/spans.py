"""Reads the profiled inferences of a capture, and the spans of their launches."""

import json
from collections import defaultdict

from opblame.model.sums import summed
from opblame.model.timing import FIRST_THREAD, Inference, Span, Track
from opblame.store.queries import Queries

_COUNTED = "FROM inferences WHERE profiled AND counted"


def read_launch_series(queries: Queries) -> dict[int, list[float]]:
    """Returns the milliseconds of each launch in each inference that ran it."""
    series: dict[int, list[float]] = defaultdict(list)
    query = (  # Lists cross over from SQLite far faster than rows.
        "SELECT json_group_array(launch), json_group_array(end_ns - start_ns) FROM spans "
        "WHERE inference IN (SELECT id FROM inferences WHERE counted) GROUP BY inference"
    )
    with queries.reading():
        for row in queries.connection.execute(query):
            launches, lengths = map(json.loads, row)
            nanoseconds = dict(zip(launches, lengths, strict=True))
            if len(nanoseconds) < len(launches):
                nanoseconds = summed(zip(launches, lengths, strict=True))
            for launch, length in nanoseconds.items():
                series[launch].append(length / 1e6)
    return dict(series)


def read_inference_lengths(queries: Queries) -> list[float]:
    """Returns the milliseconds of each inference."""
    return [ms for (ms,) in queries.rows(f"SELECT ms {_COUNTED}")]


def read_inferences(queries: Queries) -> list[Inference]:
    """Returns each inference with its spans."""
    return _with_spans(queries, queries.rows(f"SELECT id, ms {_COUNTED}"))


def read_median_inference(queries: Queries) -> tuple[Inference, int] | None:
    """Returns the inference of median length among those with spans, and how many those are."""
    rows = queries.rows(f"SELECT id, ms {_COUNTED} AND id IN (SELECT inference FROM spans) ORDER BY ms, id")
    if not rows:
        return None
    [median] = _with_spans(queries, [rows[len(rows) // 2]])
    return median, len(rows)


def _with_spans(queries: Queries, ids_and_ms: list[tuple[int, float]]) -> list[Inference]:
    inferences = {index: Inference(ms, []) for index, ms in ids_and_ms}
    tracks = {0: FIRST_THREAD}
    track_column = "0"
    if queries.has_table("tracks"):
        rows = queries.rows("SELECT id, kind, number FROM tracks")
        tracks = {index: Track(kind, number) for index, kind, number in rows}
        track_column = "track"
    query = f"SELECT inference, launch, start_ns, end_ns, {track_column} FROM spans"
    bounds = min(inferences, default=0), max(inferences, default=0)
    with queries.reading():
        for inference, launch, start, end, track in queries.connection.execute(
            f"{query} WHERE inference BETWEEN ? AND ?", bounds
        ):
            if inference in inferences:
                inferences[inference].spans.append(Span(launch, start, end, tracks[track]))
    return list(inferences.values())
