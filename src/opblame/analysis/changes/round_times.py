"""Holds the times that the rounds of a paired experiment measured, and sums them by group of launches."""

from collections.abc import Collection, Sequence
from itertools import compress
from statistics import fmean
from typing import NamedTuple

import numpy as np

from opblame.analysis.changes.paired import Times
from opblame.build.launch_times import launch_times, undisturbed
from opblame.build.profiler_cost import Cost, measured_cost
from opblame.model.capture import Capture
from opblame.model.compilation import Launch
from opblame.model.timing import Inference, LaunchTime

PROFILER_COST_MS = 0.015
"""The most that a profiler may add to one launch."""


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

Masks = Sequence[list[bool]]
"""For each round, whether each of its profiled inferences counts towards the means."""


class GroupTimes(NamedTuple):
    """What the rounds measured of one side's groups of launches, without the profiler's cost."""

    rounds: list[Times]
    """For each round, a row for each inference, a column for each group and a last for the time outside."""
    means: list[float]
    """For each of those columns, its mean over the undisturbed inferences."""
    launch_counts: list[float]
    """For each group, how many launches one inference makes."""
    is_missing: list[bool]
    """For each group, whether a round lacks it although the recording has it.

    That round's process may have compiled the model otherwise, and that is no speed-up.
    """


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


def undisturbed_pairs(rounds: Sequence[Round]) -> Masks:
    """Leaves out a disturbed inference along with its partner, so that both means are of the same moments."""
    masks = []
    for a, b in rounds:
        a_mask = undisturbed(a.totals.tolist())
        b_mask = undisturbed(b.totals.tolist())
        masks.append([keep_a and keep_b for keep_a, keep_b in zip(a_mask, b_mask, strict=False)])
    return masks


def _column_means(rounds: Sequence[Times], masks: Masks) -> list[float]:
    """Averages each column over the undisturbed inferences of all rounds."""
    kept_rows = [times[: len(mask)][mask] for times, mask in zip(rounds, masks, strict=True)]
    return [float(mean) for mean in np.concatenate(kept_rows).mean(axis=0)]


class MeasuredSide:
    """One side's times in all rounds. A launch is in at most one of its groups."""

    def __init__(
        self, capture: Capture, groups: Sequence[list[int]], rounds: Sequence[RoundTimes], masks: Masks
    ) -> None:
        self._capture = capture
        self._groups = groups
        self._rounds = rounds
        self._masks = masks
        launch_means = _column_means([turns.launches for turns in rounds], masks)
        self._launch_means = [
            LaunchTime(ms, recorded.calls)
            for ms, recorded in zip(launch_means, capture.launch_times, strict=True)
        ]

    def _sum_by_group(self, launches: Times) -> Times:
        """Turns a column for each launch into a column for each group."""
        members = [launch for group in self._groups for launch in group]
        owners = [index for index, group in enumerate(self._groups) for _ in group]
        sums = np.zeros((len(self._groups), len(launches)))
        np.add.at(sums, owners, launches[:, members].T)
        return sums.T

    def profiler_cost(self) -> Cost:
        """Estimates the profiler's cost from the gap between profiled and plain inferences."""
        plain_ms: list[float] = []
        for turns in self._rounds:
            plain_ms.extend(compress(turns.plain, undisturbed(turns.plain.tolist())))
        [profiled_ms] = _column_means([turns.totals[:, np.newaxis] for turns in self._rounds], self._masks)
        about = self._capture.about
        overhead_ms = about.call_overhead_ms or 0.0
        return measured_cost(
            self._launch_means, profiled_ms, fmean(plain_ms), overhead_ms, about.empty_launch_ms
        )

    def group_times(self, cost: Cost) -> GroupTimes:
        """Returns the times, with the profiler's cost moved from the groups to the time outside launches."""
        inside_ms = cost.inside(self._launch_means)
        tables = []
        is_absent_once = np.zeros(len(self._groups), bool)
        for turns in self._rounds:
            is_absent_once |= self._sum_by_group(turns.launches).max(axis=0) == 0
            groups = self._sum_by_group(np.maximum(turns.launches - inside_ms, 0))
            tables.append(np.column_stack([groups, np.maximum(turns.totals - groups.sum(axis=1), 0)]))

        launch_counts = []
        is_missing = []
        for index, launches in enumerate(self._groups):
            recorded = [self._capture.launch_times[launch] for launch in launches]
            launch_counts.append(sum(time.calls for time in recorded))
            is_missing.append(bool(is_absent_once[index]) and sum(t.ms for t in recorded) > PROFILER_COST_MS)
        return GroupTimes(tables, _column_means(tables, self._masks), launch_counts, is_missing)


def profiler_costs(a: MeasuredSide, b: MeasuredSide, changed: Collection[str]) -> tuple[Cost, Cost]:
    """Returns the cost of A's profiler and of B's, given the kinds of the whole run's causes."""
    a_cost = a.profiler_cost()
    b_cost = b.profiler_cost()
    if "backend" in changed or "version" in changed:
        return a_cost, b_cost
    # One profiler has one cost, and two estimates would differ by noise.
    lower_cost = min(a_cost, b_cost, key=lambda cost: cost.per_event_ms)
    return lower_cost, lower_cost
