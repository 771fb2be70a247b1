"""Builds the answer of `compare` from two captures and the rounds of a paired experiment."""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from statistics import fmean
from typing import NamedTuple

import numpy as np

from opblame.analysis.changes.alignment import Alignment, Group
from opblame.analysis.changes.causes import Causes
from opblame.analysis.changes.compared_rows import (
    PROFILER_COST_MS,
    GroupTimes,
    group_row,
    judge_rows,
    launch_error_ms,
    outside_row,
)
from opblame.analysis.changes.launch_pairs import alarms_of_captures
from opblame.analysis.changes.paired import END_TO_END, Times, judge, round_ratios
from opblame.analysis.changes.rows import (
    Totals,
    by_time_lost,
    count_verdicts,
    describe_side,
    runs_on_both_sides,
    weighted_median,
)
from opblame.analysis.memory.peak import peak_change
from opblame.analysis.results.changes import DECIDED, ENOUGH_ROUNDS, ComparedRow, Comparison, EndToEnd
from opblame.analysis.results.common_keys import new_result
from opblame.analysis.results.runs import Outputs
from opblame.build.launch_times import launch_times, undisturbed
from opblame.build.profiler_cost import Cost, measured_cost
from opblame.model.capture import Capture
from opblame.model.compilation import Launch
from opblame.model.notes import unmeasured_in
from opblame.model.timing import Inference, LaunchTime


class RoundTimes(NamedTuple):
    """The times of one side in one round, in ms."""

    totals: Times
    """The time of each profiled inference."""
    launches: Times
    """A row for each profiled inference, and a column for each launch."""
    plain: Times
    """The time of each unprofiled inference."""


Round = tuple[RoundTimes, ...]
"""What one round measured of each side. A comparison takes those of its two sides."""

_Masks = Sequence[list[bool]]
"""For each round, whether each of its profiled inferences counts towards the means."""


def round_times(
    profiled: Sequence[Inference], plain: Sequence[float], launches: Sequence[Launch]
) -> RoundTimes:
    """Tabulates one side's round. A launch that the recording lacks counts as time outside launches."""
    times = []
    for inference in profiled:
        known_spans = [span for span in inference.spans if span.launch < len(launches)]
        measured = launch_times([inference._replace(spans=known_spans)], launches, ())
        times.append([time.ms for time in measured])
    totals = [inference.ms for inference in profiled]
    return RoundTimes(totals=np.array(totals), launches=np.array(times), plain=np.array(plain))


def _undisturbed_pairs(rounds: Sequence[Round]) -> _Masks:
    """Leaves out a disturbed inference along with its partner, so that both means are of the same moments."""
    masks = []
    for a, b in rounds:
        a_mask = undisturbed(a.totals.tolist())
        b_mask = undisturbed(b.totals.tolist())
        masks.append([keep_a and keep_b for keep_a, keep_b in zip(a_mask, b_mask, strict=False)])
    return masks


def _column_means(rounds: Sequence[Times], masks: _Masks) -> list[float]:
    """Averages each column over the undisturbed inferences of all rounds."""
    kept_rows = [times[: len(mask)][mask] for times, mask in zip(rounds, masks, strict=True)]
    return [float(mean) for mean in np.concatenate(kept_rows).mean(axis=0)]


class _MeanTimes(NamedTuple):
    """The mean profiled inference of one side."""

    group_ms: list[float]
    outside_ms: float

    @property
    def total_ms(self) -> float:
        return sum([*self.group_ms, self.outside_ms])


class _MeasuredSide:
    """One side's times in all rounds, summed by group of launches."""

    def __init__(
        self, capture: Capture, groups: Sequence[list[int]], rounds: Sequence[RoundTimes], masks: _Masks
    ) -> None:
        self._capture = capture
        self._groups = groups
        self._rounds = rounds
        self._tables = [self._sum_by_group(turns) for turns in rounds]
        self._table_means = _column_means(self._tables, masks)
        launch_means = _column_means([turns.launches for turns in rounds], masks)
        self._launch_means = [
            LaunchTime(ms, recorded.calls)
            for ms, recorded in zip(launch_means, capture.launch_times, strict=True)
        ]
        self.latency_ms = float(np.median(np.concatenate([turns.plain for turns in rounds])))

    def _sum_by_group(self, turns: RoundTimes) -> Times:
        """Returns a row for each inference, with a column for each group and a last for the time outside."""
        columns = [turns.launches[:, launches].sum(axis=1) for launches in self._groups]
        table = np.column_stack([*columns, turns.totals])
        table[:, -1] = np.maximum(turns.totals - table[:, :-1].sum(axis=1), 0)
        return table

    def group_times(self) -> GroupTimes:
        """Returns what the verdicts on the groups rest on."""
        is_absent_once = np.any([table.max(axis=0) == 0 for table in self._tables], axis=0)
        launch_counts = []
        is_missing = []
        for index, launches in enumerate(self._groups):
            recorded = [self._capture.launch_times[launch] for launch in launches]
            recorded_ms = sum(time.ms for time in recorded)
            launch_counts.append(sum(time.calls for time in recorded))
            is_missing.append(bool(is_absent_once[index]) and recorded_ms > PROFILER_COST_MS)
        return GroupTimes(self._tables, launch_counts, is_missing)

    def profiler_cost(self) -> Cost:
        """Estimates the profiler's cost from the gap between profiled and plain inferences."""
        plain_ms: list[float] = []
        for turns in self._rounds:
            plain_ms.extend(compress(turns.plain, undisturbed(turns.plain.tolist())))
        about = self._capture.about
        return measured_cost(
            self._launch_means,
            sum(self._table_means),
            fmean(plain_ms),
            about.call_overhead_ms or 0.0,
            about.empty_launch_ms,
        )

    def mean_times(self, cost: Cost) -> _MeanTimes:
        """Returns the means, with the profiler's cost moved from the groups to the time outside launches."""
        *measured_ms, outside_ms = self._table_means
        profiler_ms = [
            sum(cost.inside(launch, self._launch_means[launch]) for launch in launches)
            for launches in self._groups
        ]
        group_ms = [ms - added_ms for ms, added_ms in zip(measured_ms, profiler_ms, strict=True)]
        return _MeanTimes(group_ms, outside_ms + sum(profiler_ms))


def _profiler_costs(a: _MeasuredSide, b: _MeasuredSide, changed: Collection[str]) -> tuple[Cost, Cost]:
    """Returns the cost of A's profiler and of B's, given the kinds of the whole run's causes."""
    a_cost = a.profiler_cost()
    b_cost = b.profiler_cost()
    if "backend" in changed or "version" in changed:
        return a_cost, b_cost
    # One profiler has one cost, and two estimates would differ by noise.
    lower_cost = min(a_cost, b_cost, key=lambda cost: cost.per_event_ms)
    return lower_cost, lower_cost


def _end_to_end(rounds: Sequence[Round], a_ms: float, b_ms: float) -> EndToEnd:
    """Judges the latency of the unprofiled inferences."""
    ratios = [round_ratios(a.plain[:, np.newaxis], b.plain[:, np.newaxis]) for a, b in rounds]
    [outcome] = judge(np.array(ratios), END_TO_END)
    return {
        "a_ms": a_ms,
        "b_ms": b_ms,
        "ratio": outcome.ratio,
        "interval": outcome.interval,
        "verdict": outcome.verdict,
        "detectable": outcome.detectable,
        "why": outcome.why,
    }


def _add_causes(row: ComparedRow, group: Group, causes: Causes) -> None:
    row["causes"] = causes.structural(group)
    if row["verdict"] in DECIDED:
        row["causes"] += causes.in_depth(group)
    if runs_on_both_sides(row):
        row["causes"] += causes.everywhere


def _typical_detectable(rows: Sequence[ComparedRow]) -> float | None:
    """Returns the smallest change that could be seen in half of the judged time."""
    return weighted_median((row["detectable"], row["a_ms"]) for row in rows if row["detectable"] is not None)


def _aligned_share(group_rows: Sequence[ComparedRow]) -> float:
    """Returns the share of the launches' time that is in rows with nodes that both sides run."""
    aligned_rows = [row for row in group_rows if row["nodes"] and runs_on_both_sides(row)]
    aligned_ms = sum(row["a_ms"] + row["b_ms"] for row in aligned_rows)
    launched_ms = sum(row["a_ms"] + row["b_ms"] for row in group_rows)
    return aligned_ms / launched_ms if launched_ms else 0.0


def _round_notes(masks: _Masks) -> Iterator[str]:
    """Yields what a reader must know about the rounds."""
    disturbed = sum(mask.count(False) for mask in masks)
    if disturbed:
        count = sum(len(mask) for mask in masks)
        yield f"{disturbed} of {count} pairs of profiled inferences were disturbed, and are not in the means"
    if len(masks) < ENOUGH_ROUNDS:
        yield f"fewer than {ENOUGH_ROUNDS} rounds show only large changes; give more --rounds or --budget"


def compare_rounds(first: Capture, second: Capture, rounds: Sequence[Round], outputs: Outputs) -> Comparison:
    """Returns the answer of `compare`, in which `first` is side A and `second` is side B."""
    alignment = Alignment([first, second])
    groups = alignment.groups
    causes = Causes(alignment)
    changed = {cause["kind"] for cause in causes.everywhere}

    masks = _undisturbed_pairs(rounds)
    a = _MeasuredSide(first, [group.a_launches for group in groups], [turns for turns, _ in rounds], masks)
    b = _MeasuredSide(second, [group.b_launches for group in groups], [turns for _, turns in rounds], masks)
    a_cost, b_cost = _profiler_costs(a, b, changed)
    a_means = a.mean_times(a_cost)
    b_means = b.mean_times(b_cost)
    totals = Totals(a_means.total_ms, b_means.total_ms)

    group_rows = [
        group_row(group, alignment, a_ms, b_ms)
        for group, a_ms, b_ms in zip(groups, a_means.group_ms, b_means.group_ms, strict=True)
    ]
    pooled_rows = judge_rows(group_rows, totals, a.group_times(), b.group_times(), launch_error_ms(changed))
    for row, group in zip(group_rows, groups, strict=True):
        _add_causes(row, group, causes)
    rows = [*group_rows, outside_row(a_means.outside_ms, b_means.outside_ms)]

    notes = [*alarms_of_captures([first, second]), *alignment.notes, *_round_notes(masks)]
    return {
        **new_result(notes),
        "a": {**describe_side([first.about]), "total_ms": totals.a_ms, "latency_ms": a.latency_ms},
        "b": {**describe_side([second.about]), "total_ms": totals.b_ms, "latency_ms": b.latency_ms},
        "rounds": len(rounds),
        "end_to_end": _end_to_end(rounds, a.latency_ms, b.latency_ms),
        "outputs": outputs,
        "causes": causes.everywhere,
        "first_pass": causes.first_pass(groups),
        "counts": count_verdicts(rows),
        "aligned": _aligned_share(group_rows),
        "detectable": _typical_detectable([*rows, *pooled_rows]),
        "added_nodes": alignment.added_nodes,
        "removed_nodes": alignment.removed_nodes,
        "failures": [],
        "unmeasured": unmeasured_in(notes),
        "peak": peak_change(first, second),
        "rows": by_time_lost(rows),
        "pooled": by_time_lost(pooled_rows),
        "repro": None,
        "stopped": None,
    }


def _slowdowns(result: Comparison) -> Iterator[tuple[str, float]]:
    """Yields the name and the ratio of everything whose verdict is `slower`."""
    end_to_end = result["end_to_end"]
    if end_to_end["verdict"] == "slower":
        yield "the whole inference", end_to_end["ratio"]
    for row in (*result["rows"], *result["pooled"]):
        if row["verdict"] == "slower" and row["paired_ratio"]:
            yield row["name"], row["paired_ratio"]


def gate_failures(result: Comparison, limit: float) -> Iterator[str]:
    """Yields a failure for each slow-down above `limit` percent. Noise is never `slower`, so never fails."""
    for name, ratio in _slowdowns(result):
        percent = 100 * (ratio - 1)
        if percent > limit:
            yield f"{name} is {percent:,.0f}% slower"
