"""Makes the rows of `compare`, and gives them their verdicts from the rounds of a paired experiment."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from opblame.analysis.changes.alignment import Alignment
from opblame.analysis.changes.groups import Group
from opblame.analysis.changes.paired import FOR_OPS, Outcome, Times, Typical, judge, typical_times
from opblame.analysis.changes.round_times import PROFILER_COST_MS, GroupTimes
from opblame.analysis.changes.rows import (
    DOUBTFUL,
    TOO_SMALL,
    Totals,
    mark_inconclusive,
    mark_one_sided,
    new_row,
    pool_small_rows,
    runs_on_both_sides,
)
from opblame.analysis.results.changes import DECIDED, ComparedRow

_RELEASE_ERROR_MS = 0.005
"""How much two releases of one profiler may differ in what they add to one launch."""
_CLOCK_ERROR_MS = 0.002
"""How much the steps of the clocks may move the time of one launch."""


class JudgedRows(NamedTuple):
    """The rows of a comparison, with their verdicts."""

    groups: list[ComparedRow]
    """There is one for each group of launches."""
    outside: ComparedRow
    pooled: list[ComparedRow]
    totals: Totals
    outcomes: list[tuple[Outcome, float]]
    """These are the tests of the rows and pools that are not small, each with its time in A."""


class _Test(NamedTuple):
    """A row or a pool that is to be judged."""

    row: ComparedRow
    groups: list[int]
    """The groups whose times it adds up."""
    log_ratios: Times
    """There is one for each round."""


def launch_error_ms(changed: Collection[str]) -> float:
    """Returns how far measuring alone may move one launch, given the kinds of the whole run's causes."""
    if "backend" in changed:
        return PROFILER_COST_MS
    if "version" in changed:
        return _RELEASE_ERROR_MS
    return _CLOCK_ERROR_MS


class RowJudge:
    """Makes and judges the rows for the times of some rounds."""

    def __init__(self, a: GroupTimes, b: GroupTimes, error_ms: float, error_share: float) -> None:
        self._a = a
        self._b = b
        self._error_ms = error_ms
        self._error_share = error_share

    def judge(self, groups: Sequence[Group], alignment: Alignment) -> JudgedRows:
        """Judges rows and pools together, so that they are corrected as one family of tests."""
        typical = typical_times(self._a.rounds, self._b.rounds)
        rows = [self._group_row(group, index, typical, alignment) for index, group in enumerate(groups)]
        outside = self._new_row("outside any launch", "unattributed", typical, -1, [-1])
        mark_inconclusive(outside, "it holds the profiler's own cost")
        all_rows = [*rows, outside]
        totals = Totals(sum(row["a_ms"] for row in all_rows), sum(row["b_ms"] for row in all_rows))

        tests: list[_Test] = []
        small_rows: list[int] = []
        for index, (group, row) in enumerate(zip(groups, rows, strict=True)):
            if not runs_on_both_sides(row):
                mark_one_sided(row, group.is_unmatched)
            elif group.is_doubtful:
                mark_inconclusive(row, DOUBTFUL)
            elif self._a.is_missing[index] or self._b.is_missing[index]:
                mark_inconclusive(row, "it did not run in every process")
            else:
                if totals.is_small(row):
                    mark_inconclusive(row, TOO_SMALL)
                    small_rows.append(index)
                if group.parts or not totals.is_small(row):  # The user asked for each type, scope or line.
                    tests.append(_Test(row, [index], typical.log_ratios[:, index]))

        pools = [self._pool_test(rows, *pool) for pool in pool_small_rows(rows, small_rows, totals)]
        for pool in pools:
            if totals.is_small(pool.row):
                mark_inconclusive(pool.row, "even together they are too small to judge")
            else:
                tests.append(pool)
        outcomes = zip(self._run_tests(tests), tests, strict=True)
        weighed = [(outcome, test.row["a_ms"]) for outcome, test in outcomes if not totals.is_small(test.row)]
        return JudgedRows(rows, outside, [pool.row for pool in pools], totals, weighed)

    def _new_row(
        self, name: str, op_type: str, typical: Typical, column: int, groups: Sequence[int]
    ) -> ComparedRow:
        return {
            **new_row(name, op_type, typical.a_ms[column], typical.b_ms[column]),
            "a_mean_ms": sum(self._a.means[group] for group in groups),
            "b_mean_ms": sum(self._b.means[group] for group in groups),
            "a_nodes": [],
            "b_nodes": [],
            "basis": None,
            "paired_ratio": None,
            "detectable": None,
            "accuracy": None,
        }

    def _group_row(self, group: Group, index: int, typical: Typical, alignment: Alignment) -> ComparedRow:
        """Its times are of an inference, so a side that runs it has one call."""
        row = self._new_row(group.name, group.type, typical, index, [index])
        if not group.a_launches:
            row.update({"a_ms": 0.0, "a_calls": 0, "b_ms": typical.b_alone_ms[index], "ratio": None})
        if not group.b_launches:
            row.update({"b_ms": 0.0, "b_calls": 0, "a_ms": typical.a_alone_ms[index], "ratio": None})
        row["nodes"] = list(dict.fromkeys(node.name for node in group.nodes))
        row["a_nodes"] = [alignment.a.nodes[each.a].name for each in group.members if each.a is not None]
        row["b_nodes"] = [alignment.b.nodes[each.b].name for each in group.members if each.b is not None]
        row["a_launches"] = group.a_launches
        row["b_launches"] = group.b_launches
        row["basis"] = group.basis
        return row

    def _pool_test(self, rows: Sequence[ComparedRow], name: str, op_type: str, members: list[int]) -> _Test:
        a, b = (
            [times[:, members].sum(axis=1, keepdims=True) for times in side.rounds]
            for side in (self._a, self._b)
        )
        typical = typical_times(a, b)
        row = self._new_row(name, op_type, typical, 0, members)
        row["a_launches"] = [launch for member in members for launch in rows[member]["a_launches"]]
        row["b_launches"] = [launch for member in members for launch in rows[member]["b_launches"]]
        for member in members:
            row["nodes"] += rows[member]["nodes"]
            row["a_nodes"] += rows[member]["a_nodes"]
            row["b_nodes"] += rows[member]["b_nodes"]
        return _Test(row, members, typical.log_ratios[:, 0])

    def _measuring_error(self, test: _Test) -> float:
        """Returns the change, as a fraction, that measuring alone could make in a row."""
        a_launches = sum(self._a.launch_counts[group] for group in test.groups)
        b_launches = sum(self._b.launch_counts[group] for group in test.groups)
        # A launch that only one side has brings the profiler's whole cost.
        error_ms = min(a_launches, b_launches) * self._error_ms
        error_ms += abs(a_launches - b_launches) * PROFILER_COST_MS
        return error_ms / min(test.row["a_ms"], test.row["b_ms"])

    def _run_tests(self, tests: Sequence[_Test]) -> list[Outcome]:
        if not tests:
            return []
        ratios = np.column_stack([test.log_ratios for test in tests])
        floors = [self._measuring_error(test) for test in tests]
        outcomes = judge(ratios, FOR_OPS.with_share(self._error_share), floors)
        for test, outcome in zip(tests, outcomes, strict=True):
            _store_outcome(test.row, outcome)
        return outcomes


def _store_outcome(row: ComparedRow, outcome: Outcome) -> None:
    row["verdict"] = outcome.verdict
    row["ratio"] = outcome.ratio
    row["paired_ratio"] = outcome.ratio
    row["interval"] = outcome.interval
    row["detectable"] = outcome.detectable
    row["why"] = outcome.why
    is_mean_slower = row["b_mean_ms"] > row["a_mean_ms"]
    if outcome.verdict in DECIDED and is_mean_slower != (outcome.verdict == "slower"):
        mark_inconclusive(row, "its mean and its typical inference disagree")
