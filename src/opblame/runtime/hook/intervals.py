"""Works out for how long any model was running, from intervals that may overlap.

An interval is a start, an end, and how much of that was busy. A call is busy throughout. Where there are too
many calls to keep, neighbours are joined into one interval that is only partly busy.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable

    Interval = tuple[int, int, int]


def without_overlaps(intervals: Iterable[Interval]) -> list[Interval]:
    """Returns the union, in order of time. Partly busy intervals that overlap count as independent."""
    events = []
    for start, end, busy in intervals:
        if end > start:
            idle_share = max(0.0, 1 - busy / (end - start))
            events.append((start, True, idle_share))
            events.append((end, False, idle_share))
    events.sort()

    union = []
    open_shares: list[float] = []
    last_time = 0
    for time, is_start, idle_share in events:
        if open_shares and time > last_time:
            all_idle = 1.0
            for share in open_shares:
                all_idle *= share
            union.append((last_time, time, round((time - last_time) * (1 - all_idle))))
        last_time = time
        if is_start:
            open_shares.append(idle_share)
        else:
            open_shares.remove(idle_share)
    return union


def busy_time(intervals: Iterable[Interval]) -> int:
    """Returns the length of the union."""
    return sum(busy for _, _, busy in without_overlaps(intervals))


def joined(intervals: list[Interval], grain: int) -> list[Interval]:
    """Joins neighbours among intervals without overlaps, as long as they last at most `grain` together."""
    result: list[Interval] = []
    for start, end, busy in intervals:
        if result and end - result[-1][0] <= grain:
            start, _, earlier_busy = result.pop()
            busy += earlier_busy
        result.append((start, end, busy))
    return result
