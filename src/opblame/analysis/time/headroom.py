"""Gives each launch the least time that the machine allows, and says how far the run is from that."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from opblame.analysis.remembering import once_per_capture
from opblame.analysis.results.top import Headroom
from opblame.analysis.time.finding_parts import matched_launches, of_launches
from opblame.analysis.totals import NS_PER_MS, slowest_first, total_ms
from opblame.model.capture import Capture
from opblame.model.machine_limits import Bound, LaunchLimit, MachineLimits, bandwidth_at
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op
from opblame.model.sums import largest
from opblame.model.text import plural
from opblame.model.timing import Finding

if TYPE_CHECKING:  # A view does not wait for the counting of operations.
    from opblame.analysis.time.demands import Demand

MIN_COUNTED_SHARE = 0.9
"""A row has a rate or a limit if the launches for which that is known have this share of its time."""
_FAR = 0.2
"""A good kernel reaches well over this share of its limit, even on a busy machine."""
_MIN_LARGE_MS = 0.05
"""A call with a lower limit is mostly fixed costs."""
_MIN_FAR_SHARE = 0.1


class RowLimit(NamedTuple):
    """The least time of some launches, and what sets most of it."""

    ms: float | None = None
    bound: Bound | None = None


class TrustedLimit(NamedTuple):
    """The least time of all the calls of one launch, and what sets it."""

    ms: float
    bound: Bound
    memory_ms: float
    """Its bytes alone take this long."""


def _arithmetic_rate(limits: MachineLimits, precision: str | None) -> float | None:
    rates = limits["gflop_s"]
    if precision is None and limits["source"] == "given" and len(rates) == 1:
        return next(iter(rates.values()))
    return rates.get(precision or "")


def _launch_limit(demand: "Demand", limits: MachineLimits, all_weight_bytes: int) -> LaunchLimit:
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


def launch_limits(capture: Capture, demands: Sequence["Demand"], limits: MachineLimits) -> list[LaunchLimit]:
    """Returns the least time of one call of each launch."""
    pairs = zip(demands, capture.launch_times, strict=True)
    weights = {demand.weights: demand.weight_bytes for demand, time in pairs if time.calls}
    all_weight_bytes = sum(weights.values())
    distinct = {demand: _launch_limit(demand, limits, all_weight_bytes) for demand in set(demands)}
    return [distinct[demand] for demand in demands]


def beaten_launches(capture: Capture, limits: Sequence[LaunchLimit]) -> list[int]:
    """Returns the well-timed launches that took less than their limit, which therefore is wrong."""
    pairs = enumerate(zip(capture.launch_times, limits, strict=False))
    return [index for index, (time, limit) in pairs if not time.is_rough and time.ms < limit.ms * time.calls]


def find_far_from_limit(
    capture: Capture, limits: Sequence[LaunchLimit], others: Sequence[Finding]
) -> list[Finding]:
    """Returns the finding for the slow products and convolutions that no other finding explains."""
    explained = {index for finding in others for index in finding.launches}
    share_of_limit = {}
    for index, launch in matched_launches(capture) if limits else ():
        time = capture.launch_times[index]
        is_large_product = kind_of_op(launch.type) in CONTRACTIONS and limits[index].ms >= _MIN_LARGE_MS
        if is_large_product and index not in explained and limits[index].ms * time.calls < _FAR * time.ms:
            share_of_limit[index] = limits[index].ms * time.calls / time.ms
    if not share_of_limit or total_ms(capture, share_of_limit) < _MIN_FAR_SHARE * capture.about.total_ms:
        return []
    slowest = slowest_first(capture, share_of_limit)[0]
    count = plural(len(share_of_limit), "launch")
    text = f"products or convolutions stay under {_FAR:.0%} of their limit in {count}"
    return [
        of_launches(
            capture, "far-from-limit", text, share_of_limit, f"reaches {share_of_limit[slowest]:.1%} of it"
        )
    ]


@once_per_capture
def trusted_limits(capture: Capture) -> dict[int, TrustedLimit]:
    """Returns the limit of all the calls of each launch, unless that is unknown or the launch beat it."""
    limits = {}
    for index, (time, per_call) in enumerate(zip(capture.launch_times, capture.limits, strict=False)):
        limit_ms = per_call.ms * time.calls
        if 0 < limit_ms <= time.ms and not time.is_rough:
            limits[index] = TrustedLimit(limit_ms, per_call.bound, per_call.memory_ms * time.calls)
    return limits


def _sum_of(limits: Collection[TrustedLimit]) -> RowLimit:
    return RowLimit(
        sum([limit.ms for limit in limits]), largest([(limit.bound, limit.ms) for limit in limits])
    )


def row_limit(capture: Capture, launches: Sequence[int]) -> RowLimit:
    """Returns the limit of a row that has these launches whole."""
    trusted = trusted_limits(capture)
    known = {index: trusted[index] for index in launches if index in trusted}
    if not known or total_ms(capture, known) < MIN_COUNTED_SHARE * total_ms(capture, launches):
        return RowLimit()
    return _sum_of(known.values())


def headroom(capture: Capture) -> Headroom | None:
    """Says how far all launches are from the machine's limits, if the capture has those."""
    machine = capture.about.limits
    if machine is None or not capture.limits:
        return None
    beaten = beaten_launches(capture, capture.limits)
    known = trusted_limits(capture)
    limit = _sum_of(known.values())
    return {
        "ms": total_ms(capture, known),
        "limit_ms": limit.ms or 0,
        "bound": limit.bound,
        "beaten": [f"launch:{index}" for index in beaten],
        "beaten_ms": total_ms(capture, beaten),
        "machine": machine,
        "machine_speed": capture.about.machine_speed,
    }
