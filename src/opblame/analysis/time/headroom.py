"""Gives each launch the least time that the machine allows, and says how far the run is from that."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opblame.analysis.results.top import Headroom
from opblame.analysis.time.demands import Demand
from opblame.analysis.time.finding_parts import total_ms
from opblame.analysis.totals import NS_PER_MS
from opblame.model.capture import Capture
from opblame.model.machine_limits import Bound, LaunchLimit, MachineLimits, bandwidth_at
from opblame.model.sums import largest

MIN_COUNTED_SHARE = 0.9
"""A row has a rate or a limit if the launches for which that is known have this share of its time."""


class RowLimit(NamedTuple):
    """The least time of some launches, and what sets most of it."""

    ms: float | None = None
    bound: Bound | None = None


def _arithmetic_rate(limits: MachineLimits, precision: str | None) -> float | None:
    rates = limits["gflop_s"]
    if precision is None and limits["source"] == "given" and len(rates) == 1:
        return next(iter(rates.values()))
    return rates.get(precision or "")


def _launch_limit(demand: Demand, limits: MachineLimits, all_weight_bytes: int) -> LaunchLimit:
    rate = _arithmetic_rate(limits, demand.precision)
    if demand.flops and not rate and demand.flops > demand.bytes:
        return LaunchLimit()
    compute_ms = demand.flops / rate / NS_PER_MS if rate else 0.0

    # An op may write over its input, and all its tensors may still be in a cache.
    nearby = bandwidth_at(limits, demand.bytes // 2)
    # Between two uses of a weight, all the other weights pass through the caches.
    distant = bandwidth_at(limits, all_weight_bytes)
    if not nearby or not distant:
        return LaunchLimit(compute_ms)
    nanoseconds = max(demand.bytes / nearby["mixed_gb_s"], demand.weight_bytes / distant["read_gb_s"])
    return LaunchLimit(compute_ms, nanoseconds / NS_PER_MS)


def launch_limits(capture: Capture, demands: Sequence[Demand], limits: MachineLimits) -> list[LaunchLimit]:
    """Returns the least time of one call of each launch."""
    pairs = zip(demands, capture.launch_times, strict=True)
    weights = {demand.weights: demand.weight_bytes for demand, time in pairs if time.calls}
    all_weight_bytes = sum(weights.values())
    return [_launch_limit(demand, limits, all_weight_bytes) for demand in demands]


def beaten_launches(capture: Capture, limits: Sequence[LaunchLimit]) -> list[int]:
    """Returns the well-timed launches that took less than their limit, which therefore is wrong."""
    pairs = enumerate(zip(capture.launch_times, limits, strict=False))
    return [index for index, (time, limit) in pairs if not time.is_rough and time.ms < limit.ms * time.calls]


def trusted_limit(capture: Capture, launch: int) -> LaunchLimit | None:
    """Returns the limit of all of a launch's calls, unless it is unknown or the launch beat it."""
    if not capture.limits:
        return None
    time = capture.launch_times[launch]
    compute_ms, memory_ms = capture.limits[launch]
    limit = LaunchLimit(compute_ms * time.calls, memory_ms * time.calls)
    return limit if 0 < limit.ms <= time.ms and not time.is_rough else None


def _known_limits(capture: Capture, launches: Iterable[int]) -> dict[int, LaunchLimit]:
    return {index: limit for index in launches if (limit := trusted_limit(capture, index))}


def row_limit(capture: Capture, launches: Sequence[int]) -> RowLimit:
    """Returns the limit of a row that has these launches whole."""
    known = _known_limits(capture, launches)
    if not known or total_ms(capture, known) < MIN_COUNTED_SHARE * total_ms(capture, launches):
        return RowLimit()
    bound = largest((limit.bound, limit.ms) for limit in known.values())
    return RowLimit(sum(limit.ms for limit in known.values()), bound)


def headroom(capture: Capture) -> Headroom | None:
    """Says how far all launches are from the machine's limits, if the capture has those."""
    machine = capture.about.limits
    if machine is None or not capture.limits:
        return None
    beaten = beaten_launches(capture, capture.limits)
    known = _known_limits(capture, range(len(capture.launches)))
    return {
        "ms": total_ms(capture, known),
        "limit_ms": sum(limit.ms for limit in known.values()),
        "bound": largest((limit.bound, limit.ms) for limit in known.values()),
        "beaten": [f"launch:{index}" for index in beaten],
        "beaten_ms": total_ms(capture, beaten),
        "machine": machine,
        "machine_speed": capture.about.machine_speed,
    }
