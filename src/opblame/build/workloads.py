"""Merges a model's bins of calls into a few workloads, and names them.

The merging looks only at shapes, and never at times. So two runs with the same requests have the same
workloads, and can be compared.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

from opblame.model.cold_start import COLD_RATIO
from opblame.model.program import ShapeRanges, Workload
from opblame.runtime.call_groups import CallGroup
from opblame.runtime.hook.call_shapes import CONTEXT, CONTEXT_OFFSET, DECODE, PROMPT
from opblame.runtime.hook.log_layout import middle_of

MAX_WORKLOADS = 8
"""A model has no more than this, since each is replayed."""

_MAX_SIZE_RATIO = 2
"""Within a workload, each dimension varies by less than this factor."""
_MAX_CONTEXT_RATIO = 4
"""Decoding steps stay one workload while their context grows by less than this factor."""
_PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
_MIN_CALLS_TO_JUDGE_COLD = 3
_MAX_ID_STEM = 32
_NS_PER_MS = 1e6


def _has_context(group: CallGroup) -> bool:
    return bool(group.phase and group.ranks and group.ranks[-1][0] == CONTEXT)


def _spread(a: CallGroup, b: CallGroup) -> float:
    """Returns how far the shapes of both groups would vary together. Below 1, they are alike."""
    if a.ranks is None or a.ranks != b.ranks or a.phase != b.phase:
        return math.inf
    ranges = list(zip(map(min, a.lows, b.lows), map(max, a.highs, b.highs), strict=True))
    spreads = [0.0]
    if _has_context(a):
        low, high = ranges.pop()
        are_adjacent = max(a.lows[-1], b.lows[-1]) <= min(a.highs[-1], b.highs[-1]) + 1
        limit = _MAX_CONTEXT_RATIO if are_adjacent and a.phase == DECODE else _MAX_SIZE_RATIO
        spreads.append(math.log((high + CONTEXT_OFFSET) / (low + CONTEXT_OFFSET), limit))
    for low, high in ranges:
        if high > low:
            spreads.append(math.log(high / max(low, 1 / _MAX_SIZE_RATIO), _MAX_SIZE_RATIO))
    return max(spreads)


def _merge_order(a: CallGroup, b: CallGroup) -> tuple[float, bool, float]:
    """Groups that cannot be compared by their dimensions come last, and go by their sizes."""
    return _spread(a, b), a.phase != b.phase, abs(math.log((a.mean_size + 1) / (b.mean_size + 1)))


def merged_groups(bins: Iterable[CallGroup]) -> list[CallGroup]:
    """Merges the bins of one model, the most alike first. The result is in the order of phase and size."""
    groups = sorted(bins, key=lambda group: (group.phase != PROMPT, group.mean_size, group.lows))
    if any(group.phase == DECODE for group in groups):
        for group in groups:  # A decoder is often given no cache at all for its prompt.
            group.phase = group.phase or PROMPT
    by_position = dict(enumerate(groups))
    orders = {(a, b): _merge_order(groups[a], groups[b]) for a, b in combinations(by_position, 2)}
    while orders:
        kept, merged = min(orders, key=orders.__getitem__)
        if orders[kept, merged][0] >= 1 and len(by_position) <= MAX_WORKLOADS:
            break
        groups[kept].merge(by_position.pop(merged))
        orders = {
            (a, b): _merge_order(groups[a], groups[b]) if kept in (a, b) else order
            for (a, b), order in orders.items()
            if merged not in (a, b)
        }
    return sorted(by_position.values(), key=lambda group: (group.phase != PROMPT, group.mean_size))


def _percentile_ns(group: CallGroup, share: float) -> float:
    """Returns the time of the call that this share of the calls do not exceed."""
    rank = math.ceil(share * group.calls)
    if rank in (1, group.calls):
        return group.fastest_ns if rank == 1 else group.slowest_ns
    for bucket, count in sorted(group.histogram.items()):
        rank -= count
        if rank <= 0:
            return min(max(middle_of(bucket), group.fastest_ns), group.slowest_ns)
    return group.slowest_ns


def _warm_up_ns(group: CallGroup) -> float:
    """Returns the time of compiling, and what cold first calls took beyond a usual call."""
    warm_up = float(group.compiling_ns)
    if group.calls >= _MIN_CALLS_TO_JUDGE_COLD:
        usual = _percentile_ns(group, 0.5)
        for first in group.first_calls:
            if not first.has_compiled and first.nanoseconds > COLD_RATIO * usual:
                warm_up += first.nanoseconds - usual
    return min(warm_up, group.total_ns)


def _ranges(group: CallGroup) -> ShapeRanges:
    dimensions = list(zip(group.lows, group.highs, strict=True))
    ranges = {}
    for name, rank in group.ranks or ():
        if rank <= len(dimensions):  # The log has room for only so many.
            ranges[name] = dimensions[:rank]
        del dimensions[:rank]
    return ranges


def new_workload(group: CallGroup, model: str, runtime: str) -> Workload:
    """Returns the workload of a group, without its id."""
    latency_ns = {
        "min": group.fastest_ns,
        **{name: _percentile_ns(group, share) for name, share in _PERCENTILES.items()},
        "max": group.slowest_ns,
        "mean": group.total_ns / group.calls,
    }
    first_ns = group.first_calls[0].nanoseconds if group.first_calls else latency_ns["p50"]
    return Workload(
        id="",
        model=model,
        runtime=runtime,
        phase=group.phase,
        ranges=_ranges(group),
        calls=group.calls,
        ms=(group.total_ns + group.hook_ns) / _NS_PER_MS,
        latency_ms={name: nanoseconds / _NS_PER_MS for name, nanoseconds in latency_ns.items()},
        first_ms=first_ns / _NS_PER_MS,
        mean_size=group.mean_size,
        warm_up_ms=_warm_up_ns(group) / _NS_PER_MS,
        profiler_ms=group.hook_ns / _NS_PER_MS,
    )


def _id_stem(model: str) -> str:
    """Returns a model's name as one word that needs no quotes in a shell."""
    name = re.sub(r"\.(onnx|xml|json|ort)\b", "", model.lower())
    return re.sub(r"[^a-z0-9_]+", "-", name)[:_MAX_ID_STEM].strip("-") or "model"


def give_ids(workloads: Sequence[Workload]) -> None:
    """Names each workload after its model and its phase. Several of one name are numbered in their order."""
    stems = ["-".join(filter(None, [_id_stem(each.model), each.phase])) for each in workloads]
    counts = Counter(stems)
    taken = {stem for stem in stems if counts[stem] == 1}
    for workload, stem in zip(workloads, stems, strict=True):
        workload.id = stem
        number = 0
        while counts[stem] > 1 and (not number or workload.id in taken):
            number += 1
            workload.id = f"{stem}-{number}"
        taken.add(workload.id)
