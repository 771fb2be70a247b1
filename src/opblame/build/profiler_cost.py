"""Estimates what a profiler adds to an inference, and how much of that lies inside the launches.

The cost is measured on the model itself: it is what a profiled inference takes longer than a plain one. A
profiler's work for an event lies partly between two events and partly inside one. So the cost comes first out
of the time outside launches, and the rest out of the launches. There the sampler's part grows with a launch's
time, and what remains is the same for each event.

A profiler can also slow a large launch by far more than one event costs. That must not be charged to the
small ones, so no launch is left with less than the runtime needs for an empty launch.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.model.timing import LaunchTime

_MAX_MS_PER_EVENT = 0.02
"""No profiler adds more inside an event. Beyond that, a difference between two runs is the machine's."""
_MAX_MULTIPLE_OF_SHORTEST = 3
"""The cost is in every event, so it cannot be more than this many times the shortest one."""
_MIN_COST_SHARE = 0.02
"""A cost that cannot reach this share of an inference cannot be told from noise, and changes no answer."""
_MIN_KEPT_SHARE = 0.02
"""A launch keeps at least this share of its measured time."""
_MAX_DRIFT = 0.08
"""Inferences that take turns differ by at most about this share, unless the profiler makes them differ."""
_BISECTION_STEPS = 40


class CostLimits(NamedTuple):
    """A profiler is known to add no more than this. The rest of a difference is the machine's."""

    outside_ms: float = math.inf
    """This matters where the time between launches is the model's own. It holds within `_MAX_DRIFT`."""
    per_event_ms: float = math.inf
    events: Mapping[int, float] = {}
    """A call of each of these launches has this many events, as an op that calls others does.

    Any other launch has one.
    """


NO_LIMITS = CostLimits()


class Cost(NamedTuple):
    """This is the time that a profiler adds."""

    outside_ms: float
    """It adds this to each inference, between the launches."""
    per_event_ms: float
    """It adds this inside each execution of a launch, as far as the launch has that much to give."""
    empty_launch_ms: float = 0.0
    """Each execution of a launch keeps at least this much."""
    events: Mapping[int, float] = {}
    """These are as in `CostLimits`."""
    sampler_share: float = 0.0
    """This share of each launch's time is the sampler's."""

    def inside(self, times: Sequence[LaunchTime]) -> NDArray[np.float64]:
        """Returns the milliseconds of each launch's time that are the profiler's."""
        return self.inside_columns(_Launches(times, self.events))

    def inside_columns(self, launches: "_Launches") -> NDArray[np.float64]:
        """Does the work of `inside`."""
        min_kept_ms = np.maximum(_MIN_KEPT_SHARE * launches.ms, self.empty_launch_ms * launches.calls)
        available_ms = np.maximum(0.0, launches.ms - min_kept_ms)
        events_ms = self.per_event_ms * launches.events * launches.calls
        inside_ms: NDArray[np.float64] = np.minimum(
            events_ms + self.sampler_share * launches.ms, available_ms
        )
        return inside_ms


class _Launches:
    """Holds the times as columns, since a search goes over all of them forty times."""

    def __init__(self, times: Sequence[LaunchTime], events: Mapping[int, float]) -> None:
        self.ms = np.array([time.ms for time in times], float)
        self.calls = np.array([time.calls for time in times], float)
        self.events = np.array([events.get(launch, 1) for launch in range(len(times))], float)


def measured_cost(
    times: Sequence[LaunchTime],
    profiled_ms: float,
    plain_ms: float,
    call_overhead_ms: float = 0.0,
    empty_launch_ms: float = 0.0,
    limits: CostLimits = NO_LIMITS,
    sampler_share: float = 0.0,
) -> Cost:
    """Returns the cost that explains why a profiled inference takes longer than a plain one.

    `call_overhead_ms` is what a plain inference is known to spend outside launches.
    """
    excess_ms = max(0.0, profiled_ms - plain_ms)
    between_launches_ms = max(0.0, profiled_ms - sum(time.ms for time in times) - call_overhead_ms)
    max_outside_ms = max(limits.outside_ms, excess_ms - _MAX_DRIFT * plain_ms)
    outside_ms = min(excess_ms, between_launches_ms, max_outside_ms)
    inside_ms = excess_ms - outside_ms
    executed = [time for time in times if time.calls and time.ms]
    if not executed or not inside_ms:
        return Cost(outside_ms, per_event_ms=0.0)

    launches = _Launches(times, limits.events)

    def total_inside_ms(per_event_ms: float, share: float) -> float:
        cost = Cost(outside_ms, per_event_ms, empty_launch_ms, limits.events, share)
        return float(cost.inside_columns(launches)[launches.calls > 0].sum())

    shortest_event_ms = min(time.ms / time.calls for time in executed)
    max_per_event_ms = min(
        _MAX_MS_PER_EVENT, limits.per_event_ms, _MAX_MULTIPLE_OF_SHORTEST * shortest_event_ms
    )
    if total_inside_ms(max_per_event_ms, share=0.0) < _MIN_COST_SHARE * profiled_ms:
        return Cost(outside_ms, per_event_ms=0.0)

    sampler_share = min(sampler_share, inside_ms / sum(time.ms for time in times))

    # The total grows with the cost per event, so bisection finds the largest cost that the excess covers.
    low = 0.0
    high = max_per_event_ms
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        if total_inside_ms(middle, sampler_share) > inside_ms:
            high = middle
        else:
            low = middle
    return Cost(outside_ms, low, empty_launch_ms, limits.events, sampler_share)


def without_cost(times: Sequence[LaunchTime], cost: Cost) -> list[LaunchTime]:
    """Returns the times with the profiler's part moved from `ms` to `profiler_ms`."""
    inside_ms = cost.inside(times).tolist()
    return [
        LaunchTime(time.ms - profiler_ms, time.calls, time.samples, profiler_ms, time.waiting_ms)
        for time, profiler_ms in zip(times, inside_ms, strict=True)
    ]
