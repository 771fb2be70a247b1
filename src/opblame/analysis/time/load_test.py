"""What a load test's latencies and processor times come to."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.analysis.results.runs import Load

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_BUSY_ELSEWHERE = 30
"""Percent of one core."""
_TICKS_COUNT_FROM = 0.5
"""Seconds. The system counts each core's time in steps of 10 ms."""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    cores: list[float]
    """The share of the time that each was busy, with any process."""


def load_row(
    requests: int, ms: NDArray[np.float64], usage: Usage, warm_ups: int, warm_up_seconds: float
) -> Load:
    values = np.percentile(ms, list(_PERCENTILES.values())).tolist()
    return {
        "requests": requests,
        "inferences": len(ms),
        "seconds": usage.seconds,
        "per_second": len(ms) / usage.seconds,
        "latency_ms": {**dict(zip(_PERCENTILES, values, strict=True)), "mean": float(ms.mean())},
        "warm_up_inferences": warm_ups,
        "warm_up_ms": warm_up_seconds * 1e3,
        "cpu_percent": 100 * usage.cpu_seconds / usage.seconds,
        "core_percent": [min(100.0, max(0.0, 100 * busy)) for busy in usage.cores],
    }


def load_notes(rows: Sequence[Load], streams: int | None) -> Iterator[str]:
    if (fewest := min(row["inferences"] for row in rows)) < 100:
        which = "p99 is" if fewest >= 10 else "p90 and p99 are"
        yield f"with {fewest} inferences, {which} little more than the slowest; raise --seconds or --count"
    others = [
        sum(row["core_percent"]) - row["cpu_percent"] for row in rows if row["seconds"] >= _TICKS_COUNT_FROM
    ]
    if max(others, default=0) >= _BUSY_ELSEWHERE:
        yield f"other processes used {max(others):.0f}% of a core meanwhile, which may have slowed this one"
    if streams and (most := max(row["requests"] for row in rows)) > streams:
        yield f"with streams={streams}, some of {most} requests only wait for a stream; try streams={most}"
