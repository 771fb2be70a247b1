"""Answers `diff` for captures of a device's timeline."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from statistics import fmean

from opblame.analysis.changes.alignment import Alignment
from opblame.analysis.changes.causes import Causes, run_traits
from opblame.analysis.changes.gate import Gate, unmeasured_failures
from opblame.analysis.changes.groups import Grouping
from opblame.analysis.changes.launch_pairs import alarms_of_captures
from opblame.analysis.changes.pairs import Pair, Sides, differences
from opblame.analysis.changes.rows import weighted_median
from opblame.analysis.changes.table import Judging, tabulate
from opblame.analysis.device.figures import KERNELS, figure_rows, gap_changes
from opblame.analysis.device.judge import DevicePair, judge_on_device
from opblame.analysis.device.measures import DeviceSide, GroupTimes
from opblame.analysis.device.op_groups import OpGroup, merged_op_groups, op_groups
from opblame.analysis.device.steps import MAX_MORE_MISSING, comparable_steps
from opblame.analysis.device.types import type_changes, type_failures, type_rows
from opblame.analysis.results.changes import Cause, ChangeRow, Diff
from opblame.model.capture import About, Capture
from opblame.model.compilation import GRAPH
from opblame.model.device import short_kernel_name
from opblame.model.notes import Unmeasured
from opblame.model.text import cut_to_width, list_some

_NAME_PART = 80
_MAX_RETUNED_SHARE = 0.01
"""Where the kernels' total is the same, an op may move by this share of it through another kernel."""
_MIN_NOTED_SHARE = 0.02

_CausesOf = Callable[[int], list[Cause]]
"""Gives the causes of the group at a position."""
_TimesByRun = Sequence[GroupTimes | None]


def _kernels_of(run: DeviceSide, launches: list[int]) -> list[str]:
    slowest_first = sorted(launches, key=lambda index: -run.launch_ms[index])
    return list(dict.fromkeys(run.capture.launches[index].kernel or "" for index in slowest_first))


def _where_they_differ(a: str, b: str) -> tuple[str, str]:
    """Cuts two long names down to the part around their first difference."""
    same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False)))
    start = max(0, same - _NAME_PART // 2)
    mark = "…" if start else ""
    return mark + cut_to_width(a[start:], _NAME_PART), mark + cut_to_width(b[start:], _NAME_PART)


def _kernel_causes(a_kernels: list[str], b_kernels: list[str]) -> list[Cause]:
    """Names the kernels that only one side has: by their short names, unless those are the same."""
    only_a = [kernel for kernel in a_kernels if kernel not in b_kernels]
    only_b = [kernel for kernel in b_kernels if kernel not in a_kernels]
    if not only_a and not only_b:
        return []
    a, b = (list_some(list(dict.fromkeys(map(short_kernel_name, some))), 2) for some in (only_a, only_b))
    if a == b:
        a, b = _where_they_differ(only_a[0], only_b[0])
    return [{"kind": "kernel", "a": a or "no other", "b": b or "no other"}]


def _traced_causes(group: OpGroup, a: DeviceSide, b: DeviceSide) -> list[Cause]:
    sides = ((a, group.launches[0]), (b, group.launches[-1]))
    if not all(launches for _, launches in sides):
        return []
    a_shapes, b_shapes = (
        list_some(sorted({run.details[index].shapes.strip() for index in some}), 2) for run, some in sides
    )
    shapes = differences({"shape": a_shapes}, {"shape": b_shapes})
    return shapes + _kernel_causes(*(_kernels_of(run, launches) for run, launches in sides))


def _line_up(a: Sequence[DeviceSide], b: Sequence[DeviceSide]) -> tuple[list[OpGroup], _CausesOf, Sides]:
    """Lines up a graph's launches by their nodes, and a trace's by their ops. `Sides` has no pairs yet."""
    captures = [run.capture for run in (*a, *b)]
    everywhere = differences(run_traits(a[0].capture.about), run_traits(b[-1].capture.about))
    sides = Sides([], everywhere, alarms_of_captures(captures))
    if not all(GRAPH in capture.stages for capture in captures):
        groups = op_groups(a, b)
        return groups, lambda position: _traced_causes(groups[position], a[0], b[-1]), sides

    alignment = Alignment(captures)
    causes = Causes(alignment)

    def causes_of(position: int) -> list[Cause]:
        group = alignment.groups[position]
        found = [
            cause for cause in causes.structural(group) if cause["kind"] not in ("implementation", "calls")
        ]
        if group.a_launches and group.b_launches:
            kernels = [
                list(filter(None, _kernels_of(*side)))
                for side in ((a[0], group.a_launches), (b[-1], group.b_launches))
            ]
            found += _kernel_causes(*kernels) if all(kernels) else []
        return found

    return (
        [
            OpGroup(group.name, group.type, group.launches, group.is_unmatched, group.is_doubtful)
            for group in alignment.groups
        ],
        causes_of,
        sides._replace(
            notes=[*sides.notes, *alignment.notes],
            added_nodes=alignment.added_nodes,
            removed_nodes=alignment.removed_nodes,
        ),
    )


def _length_ratio(groups: Sequence[OpGroup], times: Sequence[_TimesByRun], a_count: int) -> float:
    """Returns how many times as long as A the profile B is: the ratio of calls that most of A's time has."""
    weighted = []
    for group, by_run in zip(groups, times, strict=True):
        a, b = list(filter(None, by_run[:a_count])), list(filter(None, by_run[a_count:]))
        if a and b and not group.is_unmatched:
            ratio = fmean(each.op_calls for each in b) / fmean(each.op_calls for each in a)
            weighted.append((ratio, a[0].ms))
    return weighted_median(weighted) or 1.0


def _overlap(a: Sequence[GroupTimes], b: Sequence[GroupTimes]) -> bool:
    a_ms, b_ms = ([ms for times in side for ms in times.samples] for side in (a, b))
    return min(len(a_ms), len(b_ms)) < 2 or (min(b_ms) <= max(a_ms) and min(a_ms) <= max(b_ms))


class _PairMaker:
    """With steps, a step counts as one call, so that more calls of an op make its row slower."""

    def __init__(
        self, a: Sequence[DeviceSide], b: Sequence[DeviceSide], length_ratio: float, is_total_same: bool
    ) -> None:
        self._max_retuned_ms = _MAX_RETUNED_SHARE * sum(a[0].launch_ms) if is_total_same else 0.0
        self._runs = [*a, *b]
        self._a_count = len(a)
        self._by_steps = bool(a[0].steps)
        self._length_ratio = length_ratio
        self._samples = min(sum(run.sample_count for run in side) for side in (a, b))

    def _calls(self, group: OpGroup, times: GroupTimes, is_b: bool) -> float:
        """The kernels of a graph's op, and those without an op, do not tell how often their op ran."""
        has_op_calls = not group.is_unmatched and GRAPH not in self._runs[0].capture.stages
        if self._by_steps or not has_op_calls:
            return self._length_ratio if is_b else 1.0
        return times.op_calls

    def pair(self, group: OpGroup, by_run: _TimesByRun, causes: list[Cause]) -> Pair:
        a_times, b_times = (
            list(filter(None, by_run[: self._a_count])),
            list(filter(None, by_run[self._a_count :])),
        )
        a = [times.measure(self._calls(group, times, is_b=False)) for times in a_times]
        b = [times.measure(self._calls(group, times, is_b=True)) for times in b_times]
        launches = [
            (run, index) for run, some in zip(self._runs, group.launches, strict=True) for index in some
        ]
        nodes = (
            run.capture.nodes[node].name
            for run, index in launches
            for node in run.capture.launches[index].nodes
        )
        slowest_run, slowest = max(launches, key=lambda launch: launch[0].launch_ms[launch[1]])
        kind = slowest_run.details[slowest].kind
        pair = DevicePair(group.name, group.type, a, b, causes, list(dict.fromkeys(nodes)))
        pair.is_unmatched = group.is_unmatched
        pair.is_doubtful = group.is_doubtful
        pair.launches = group.launches[0], group.launches[-1]
        pair.samples = self._samples
        pair.is_collective = kind == "communication"
        pair.is_contended = any(run.summary["collectives"] for run in self._runs)
        pair.is_host_copy = kind == "copy" and "DtoD" not in (
            slowest_run.capture.launches[slowest].kernel or ""
        )
        if a and b:
            pair.kernels_per_call = a_times[0].kernels / a[0].calls
            pair.steps_overlap = _overlap(a_times, b_times)
            has_other_kernel = any(cause["kind"] == "kernel" for cause in causes)
            moved_ms = abs(b[0].ms / self._length_ratio - a[0].ms)
            pair.may_be_retuned = has_other_kernel and moved_ms < self._max_retuned_ms
            pair.mix_margin = abs(math.log(b[0].calls / a[0].calls / self._length_ratio))
            a_calls, b_calls = round(a_times[0].op_calls, 2), round(b_times[0].op_calls, 2)
            if self._by_steps and a_calls != b_calls and slowest_run.details[slowest].op:
                pair.causes = [*causes, {"kind": "calls", "a": a_calls, "b": b_calls}]
        return pair


def _inner_ops(groups: Sequence[OpGroup], b: DeviceSide) -> dict[str, str]:
    """Returns, by the name of each group of a trace's op, the innermost op of its slowest launch in B."""
    inner_ops = {}
    for group in groups:
        slowest = max(group.launches[-1], key=b.launch_ms.__getitem__, default=None)
        if slowest is not None and b.details[slowest].op == group.type:
            inner_ops[group.name] = b.capture.launches[slowest].type
    return inner_ops


def _total_failures(kernels: ChangeRow, runs: Sequence[DeviceSide], max_percent: float) -> Iterator[str]:
    """The sum is steadier than any row, unless collectives are in it."""
    percent = 100 * ((kernels["ratio"] or 1.0) - 1)
    has_collectives = any(run.summary["collectives"] for run in runs)
    if kernels["verdict"] == "slower" and percent > max_percent and not has_collectives:
        yield f"the kernels take {percent:,.0f}% longer in all"


def _missing_share(runs: Sequence[DeviceSide]) -> float:
    return max(
        (run.summary["steps"][number]["missing_share"] for run in runs for number in run.steps), default=0.0
    )


def _coverage_notes(a: Sequence[DeviceSide], b: Sequence[DeviceSide], length_ratio: float) -> Iterator[str]:
    if abs(_missing_share(b) - _missing_share(a)) > MAX_MORE_MISSING:
        shares = f"{_missing_share(a):.0%} of A's launch calls, and {_missing_share(b):.0%} of B's"
        yield Unmeasured(f"KERNELS ARE MISSING: the profiles have none for {shares}")
    for name, (run, *_) in (("A", a), ("B", b)):
        whole_ms = run.summary["kernel_ms"] + run.summary["copy_ms"]
        left_out = 1 - sum(run.launch_ms) * run.sample_count / (whole_ms or 1)
        if whole_ms and left_out > _MIN_NOTED_SHARE:
            where = (
                "in no step, or in one that is cold or cut short" if run.steps else "before the profile began"
            )
            yield f"{left_out:.0%} of {name}'s device time is left out, since it was launched {where}"
    if not a[0].steps and a[0].summary["span_ms"] is not None:
        yield "a side marks no steps, so ops are compared per call, and a longer profile is no slow-down"
    if length_ratio != 1:
        yield f"B calls most ops {length_ratio:.3g} times as often as A; its figures are scaled to A's length"


def _compared_about(run: DeviceSide) -> About:
    return replace(run.capture.about, total_ms=sum(run.launch_ms))


def diff_on_device(
    a_captures: Sequence[Capture], b_captures: Sequence[Capture], gate: Gate, grouping: Grouping
) -> Diff:
    """Compares a mean step of each side or, if one marks no steps, the whole profiles."""
    summaries = [capture.about.device for capture in (*a_captures, *b_captures)]
    by_steps = all(summary and comparable_steps(summary) for summary in summaries)
    a = [DeviceSide(capture, by_steps) for capture in a_captures]
    b = [DeviceSide(capture, by_steps) for capture in b_captures]
    groups, causes_of, sides = _line_up(a, b)
    is_merged = grouping.by != "node"
    if is_merged:
        groups = merged_op_groups(groups, grouping, a_captures[0], b_captures[-1])
    by_run = [run.times([group.launches[number] for group in groups]) for number, run in enumerate([*a, *b])]
    times = list(zip(*by_run, strict=True))
    length_ratio = 1.0 if by_steps else _length_ratio(groups, times, len(a))

    figures = figure_rows(a, b, length_ratio)
    [kernels] = [row for row in figures if row["name"] == KERNELS]
    maker = _PairMaker(a, b, length_ratio, is_total_same=kernels["verdict"] == "same")
    pairs = [
        maker.pair(groups[at], times[at], [] if is_merged else causes_of(at))
        for at in range(len(groups))
        if any(times[at])
    ]
    notes = [*sides.notes, *_coverage_notes(a, b, length_ratio)]
    sides = sides._replace(pairs=pairs, notes=notes, by=grouping.by)
    abouts = [_compared_about(run) for run in a], [_compared_about(run) for run in b]
    result = tabulate(sides, *abouts, gate, Judging(judge_on_device, length_ratio))
    unmatched_types = {pair.type for pair in pairs if pair.is_unmatched}
    typed_rows = [row for row in result["rows"] if row["type"] not in unmatched_types]
    types = [] if is_merged else type_changes(typed_rows, length_ratio)
    if (limit := gate.max_percent) is not None:
        gated_types = [] if gate.is_total_only else types
        of_types = type_failures(gated_types, _inner_ops(groups, b[-1]), result["a"]["total_ms"], limit)
        failures = [*of_types, *result["failures"], *_total_failures(kernels, [*a, *b], limit)]
        result["failures"] = list(dict.fromkeys([*unmeasured_failures(result), *failures]))
    result["device"] = {
        "per_step": by_steps,
        "figures": figures,
        "gaps": gap_changes(a, b, length_ratio),
        "types": type_rows(types),
        "rank": None,
    }
    return result
