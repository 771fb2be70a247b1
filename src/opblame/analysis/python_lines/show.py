"""Answers `show RUN python`: the lines of Python that a capture keeps, with the time beside each."""

from collections.abc import Collection

from opblame.analysis.python_lines.notes import notes_on_booking, notes_on_guesses, notes_on_time_without_line
from opblame.analysis.python_lines.times import (
    BookedTimes,
    Part,
    Places,
    main_basis,
    parts_ms,
    require_lines,
)
from opblame.analysis.results.stages import Show, ShowRow
from opblame.analysis.targets import find_nodes
from opblame.analysis.totals import timed_result
from opblame.model.capture import Capture
from opblame.model.python_lines import PYTHON, FileLine


def _blank_rows(capture: Capture) -> dict[FileLine, ShowRow]:
    """Returns a row without time for each line that is kept. The user's files come first."""
    frames = {frame.place: frame for node in capture.nodes for frame in node.frames}
    own_files = {frame.file for frame in frames.values() if frame.owner == "user"}
    rows: dict[FileLine, ShowRow] = {}
    for file in sorted(capture.python_source, key=lambda file: file not in own_files):
        for line, text in sorted(capture.python_source[file].items()):
            place = FileLine(file, line)
            rows[place] = {
                "file": file,
                "line": line,
                "text": text,
                "function": frames[place].function if place in frames else "",
                "ms": 0.0,
                "shared_ms": 0.0,
                "below_ms": 0.0,
                "groups": [],
                "nodes": [],
                "origins": [],
                "basis": None,
            }
    return rows


def _add_times(
    rows: dict[FileLine, ShowRow], times: BookedTimes, parts: list[Part]
) -> dict[FileLine, list[Part]]:
    """Puts the time of each line on its row, and that of a group on its leading line's.

    Returns the parts that each row got.
    """
    parts_by_lines: dict[Places, list[Part]] = {}
    for part in parts:
        parts_by_lines.setdefault(part.places, []).append(part)
    parts_by_row: dict[FileLine, list[Part]] = {}
    for places, group_parts in parts_by_lines.items():
        group = times.row_time(places, group_parts)
        leader = FileLine(group["file"], group["line"])
        parts_by_row.setdefault(leader, []).extend(group_parts)
        if len(places) > 1:
            rows[leader]["shared_ms"] += group["ms"]
            for place in places:
                rows[place]["groups"].append(group)
    for place, row_parts in parts_by_row.items():
        rows[place]["ms"] = parts_ms(row_parts)
        rows[place]["basis"] = main_basis(row_parts)
    return parts_by_row


def _add_time_below(rows: dict[FileLine, ShowRow], capture: Capture, parts: list[Part]) -> None:
    """Adds to each line the time that passes through it, and is booked to another."""
    for part in parts:
        on_the_way = {frame.place for node in part.nodes for frame in capture.nodes[node].frames}
        for place in on_the_way - part.places:
            rows[place]["below_ms"] += part.time.ms


def _is_hot(row: ShowRow) -> bool:
    return bool(row["ms"] or any(group["ms"] for group in row["groups"]))


def _lines_of_nodes(capture: Capture, nodes: Collection[int]) -> set[FileLine]:
    return {frame.place for node in nodes for frame in capture.nodes[node].frames}


def show_python(
    capture: Capture, node: str | None = None, hot: bool = False, limit: int | None = None
) -> Show:
    """Returns the lines by file: all that are kept, those on the way to `node`, or the `hot` ones."""
    require_lines(capture)
    times = BookedTimes(capture)
    target, nodes = find_nodes(capture, node) if node else (None, set())
    parts = [part for part in times.parts if target is None or target.includes(capture, part.time)]

    rows = _blank_rows(capture)
    parts_by_row = _add_times(rows, times, parts)
    _add_time_below(rows, capture, parts)
    for index, frame in enumerate(times.frames):
        if frame and (target is None or index in nodes):
            rows[frame.place]["nodes"].append(capture.nodes[index].name)

    shown = list(rows)
    if hot:
        shown = [place for place in shown if _is_hot(rows[place])]
    elif target:
        wanted = _lines_of_nodes(capture, nodes)
        shown = [place for place in shown if place in wanted or _is_hot(rows[place])]
    notes = notes_on_booking(capture)
    if target and not shown:
        notes.append(f"no line of Python has {'time of ' if hot else ''}{target.name}")
    if limit is not None and len(shown) > limit:
        notes.append(f"{len(shown) - limit} more lines are not shown; their time counts as elsewhere")
        shown = shown[:limit]

    shown_parts = [part for place in shown for part in parts_by_row.get(place, ())]
    elsewhere_ms = parts_ms(times.parts) - parts_ms(shown_parts)
    result: Show = {
        **timed_result(capture, ((part.basis, part.time.ms) for part in shown_parts), elsewhere_ms),
        "stage": PYTHON,
        "name": PYTHON,
        "base": None,
        "node": target.name if target else None,
        "waiting_ms": 0.0,
        "rows": [rows[place] for place in shown],
    }
    result["notes"] += [*notes, *notes_on_guesses(capture, shown_parts), *notes_on_time_without_line(times)]
    return result
