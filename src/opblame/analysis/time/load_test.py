"""Sums up a load test's latencies and processor times."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.analysis.results.runs import Load, TokenTimes

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_MIN_INFERENCES_FOR_P90 = 10
_MIN_INFERENCES_FOR_P99 = 100
_NOTABLE_OTHER_LOAD = 30
"""A note says so if other processes used this many percent of one core."""
_MIN_SECONDS_FOR_CORE_LOAD = 0.5
"""A shorter test says little about the cores' load, since the system counts that in steps of 10 ms."""


class Usage(NamedTuple):
    """Says how long a load test took, and how busy the processor was."""

    seconds: float
    cpu_seconds: float
    cores: list[float]
    """Gives the share of the time for which each core was busy, with any process."""


def load_row(
    requests: int, ms: NDArray[np.float64], usage: Usage, warm_ups: int, warm_up_seconds: float
) -> Load:
    """Returns the row of one test with `requests` in flight, whose inferences took `ms`."""
    percentiles = np.percentile(ms, list(_PERCENTILES.values())).tolist()
    return {
        "requests": requests,
        "inferences": len(ms),
        "seconds": usage.seconds,
        "per_second": len(ms) / usage.seconds,
        "latency_ms": {**dict(zip(_PERCENTILES, percentiles, strict=True)), "mean": float(ms.mean())},
        "warm_up_inferences": warm_ups,
        "warm_up_ms": warm_up_seconds * 1e3,
        "cpu_percent": 100 * usage.cpu_seconds / usage.seconds,
        "core_percent": [min(100.0, max(0.0, 100 * busy)) for busy in usage.cores],
    }


def token_rows(rows: Sequence[Load]) -> list[TokenTimes]:
    """Returns a decoder's times at each length that a test had."""
    by_length: dict[int, TokenTimes] = {}
    for row in rows:
        if row["requests"] > 1:
            continue
        length = row["context"] or row["prompt"] or 0
        times = by_length.setdefault(
            length, {"context": length, "first_token_ms": None, "token_ms": None, "tokens_per_second": None}
        )
        ms = row["latency_ms"]["p50"]
        if row["context"]:
            times["token_ms"] = ms
            times["tokens_per_second"] = row["batch"] * 1e3 / ms
        else:
            times["first_token_ms"] = ms
    return [by_length[length] for length in sorted(by_length)]


def _load_of_other_processes(row: Load) -> float:
    """Returns what other processes used during the test, in percent of one core."""
    if row["seconds"] < _MIN_SECONDS_FOR_CORE_LOAD:
        return 0.0
    return sum(row["core_percent"]) - row["cpu_percent"]


def load_notes(rows: Sequence[Load], streams: int | None) -> Iterator[str]:
    """Yields a note for each reason to doubt the rows."""
    inferences = min(row["inferences"] for row in rows)
    if inferences < _MIN_INFERENCES_FOR_P99:
        which = "p99 is" if inferences >= _MIN_INFERENCES_FOR_P90 else "p90 and p99 are"
        yield (
            f"with {inferences} inferences, {which} little more than the slowest; raise --seconds or --count"
        )
    other_load = max(_load_of_other_processes(row) for row in rows)
    if other_load >= _NOTABLE_OTHER_LOAD:
        yield f"other processes used {other_load:.0f}% of a core meanwhile, which may have slowed this one"
    requests = max(row["requests"] for row in rows)
    if streams and requests > streams:
        yield (
            f"with streams={streams}, some of {requests} requests only wait for a stream; "
            f"try streams={requests}"
        )
