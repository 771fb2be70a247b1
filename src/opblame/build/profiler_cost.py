"""What a profiler adds to an inference, and how much of that lies inside the launches that it times.

The cost is measured on the model itself: it is what a profiled inference takes longer than a plain one. A
profiler's work for an event lies partly between two events and partly inside one. So the cost comes first out
of the time outside launches, and the rest out of the launches, the same for each event.

A profiler can also slow a large launch by far more than one event costs. That must not be charged to the
small ones, so no launch is left with less than the runtime needs for an empty launch.
"""

from collections.abc import Sequence
from typing import NamedTuple

from opblame.model.timing import LaunchTime

_MOST_MS_PER_EVENT = 0.02
"""No profiler adds more inside an event. Beyond that, a difference between two runs is the machine's."""
_OF_THE_SHORTEST = 3
"""The cost is in every event, so it cannot be many times the shortest one."""
_LEAST_SHARE = 0.02
"""A cost that cannot reach this share of an inference cannot be told from noise, and changes no answer."""
_LEFT = 0.02
"""A launch keeps at least this share of its measured time."""
_STEPS = 40


class Cost(NamedTuple):
    outside_ms: float
    """Of one inference, between its launches."""
    per_event_ms: float
    """Inside each execution of a launch, as far as the launch has that much to give."""
    empty_launch_ms: float = 0.0
    """What each execution of a launch keeps at least."""

    def inside(self, time: LaunchTime) -> float:
        """The milliseconds of a launch's time that are the profiler's."""
        kept = max(_LEFT * time.ms, self.empty_launch_ms * time.calls)
        return min(self.per_event_ms * time.calls, max(0.0, time.ms - kept))


def measured_cost(
    times: Sequence[LaunchTime],
    profiled_ms: float,
    plain_ms: float,
    call_overhead_ms: float = 0.0,
    empty_launch_ms: float = 0.0,
) -> Cost:
    """`call_overhead_ms` is what a plain inference is known to spend outside launches."""
    excess = max(0.0, profiled_ms - plain_ms)
    between = max(0.0, profiled_ms - sum(time.ms for time in times) - call_overhead_ms)
    outside, ran = min(excess, between), [time for time in times if time.calls and time.ms]
    if not ran or excess == outside:
        return Cost(outside, 0.0)

    def inside_launches(per_event_ms: float) -> float:
        return sum(map(Cost(outside, per_event_ms, empty_launch_ms).inside, ran))

    low, high = 0.0, min(_MOST_MS_PER_EVENT, _OF_THE_SHORTEST * min(time.ms / time.calls for time in ran))
    if inside_launches(high) < _LEAST_SHARE * profiled_ms:
        return Cost(outside, 0.0)
    for _ in range(_STEPS):
        middle = (low + high) / 2
        if inside_launches(middle) > excess - outside:
            high = middle
        else:
            low = middle
    return Cost(outside, low, empty_launch_ms)


def without_cost(times: Sequence[LaunchTime], cost: Cost) -> list[LaunchTime]:
    corrected = []
    for time in times:
        profiler_ms = cost.inside(time)
        corrected.append(time._replace(ms=time.ms - profiler_ms, profiler_ms=profiler_ms))
    return corrected
