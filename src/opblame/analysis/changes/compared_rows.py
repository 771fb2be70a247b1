"""Makes the rows of `compare`, and gives them their verdicts from the rounds of a paired experiment."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from opblame.analysis.changes.alignment import Alignment, Group
from opblame.analysis.changes.paired import FOR_OPS, Outcome, Times, judge, round_ratios
from opblame.analysis.changes.rows import (
    TOO_SMALL,
    Pool,
    Totals,
    mark_inconclusive,
    mark_one_sided,
    new_row,
    pool_small_rows,
    runs_on_both_sides,
)
from opblame.analysis.results.changes import DECIDED, Change, ComparedRow

PROFILER_COST_MS = 0.015
"""The most that a profiler may add to one launch."""
_RELEASE_ERROR_MS = 0.005
"""How much two releases of one profiler may differ in what they add to one launch."""
_CLOCK_ERROR_MS = 0.002
"""How much the steps of the clocks may move the time of one launch."""
_MIN_ROW_MS = _CLOCK_ERROR_MS / 4
"""A shorter row counts as this long, which keeps its relative error finite."""


class GroupTimes(NamedTuple):
    """What the rounds measured of one side's groups of launches."""

    rounds: list[Times]
    """For each round, a row for each inference and a column for each group."""
    launch_counts: list[float]
    """For each group, how many launches one inference makes."""
    is_missing: list[bool]
    """For each group, whether a round lacks it although the recording has it.

    That round's process may have compiled the model otherwise, and that is no speed-up.
    """


class _Test(NamedTuple):
    """A row or a pool that is large enough to judge."""

    row: ComparedRow
    groups: list[int]
    """The groups whose times it adds up."""


def _as_compared(row: Change) -> ComparedRow:
    """Adds the keys that only the rows of `compare` have."""
    return {**row, "a_nodes": [], "b_nodes": [], "basis": None, "paired_ratio": None, "detectable": None}


def group_row(group: Group, alignment: Alignment, a_ms: float, b_ms: float) -> ComparedRow:
    """Returns the row of a group. Its times are of an inference, so a side that runs it has one call."""
    a_calls = 1 if group.a_launches else 0
    b_calls = 1 if group.b_launches else 0
    row = _as_compared(new_row(group.name, group.type, a_ms, b_ms, a_calls, b_calls))
    row["nodes"] = [node.name for node in group.nodes]
    row["a_nodes"] = [alignment.a.nodes[member.a].name for member in group.members if member.a is not None]
    row["b_nodes"] = [alignment.b.nodes[member.b].name for member in group.members if member.b is not None]
    row["basis"] = group.basis
    if not runs_on_both_sides(row):
        mark_one_sided(row, group.is_unmatched)
    return row


def outside_row(a_ms: float, b_ms: float) -> ComparedRow:
    """Returns the row that holds the time between launches, which is never judged."""
    row = _as_compared(new_row("outside any launch", "unattributed", a_ms, b_ms))
    mark_inconclusive(row, "it holds the profiler's own cost")
    return row


def _pool_row(pool: Pool, rows: Sequence[ComparedRow]) -> ComparedRow:
    members = [rows[index] for index in pool.members]
    a_ms = sum(member["a_ms"] for member in members)
    b_ms = sum(member["b_ms"] for member in members)
    row = _as_compared(new_row(pool.name, pool.type, a_ms, b_ms))
    for member in members:
        row["nodes"] += member["nodes"]
        row["a_nodes"] += member["a_nodes"]
        row["b_nodes"] += member["b_nodes"]
    return row


def launch_error_ms(changed: Collection[str]) -> float:
    """Returns how far measuring alone may move one launch, given the kinds of the whole run's causes."""
    if "backend" in changed:
        return PROFILER_COST_MS
    if "version" in changed:
        return _RELEASE_ERROR_MS
    return _CLOCK_ERROR_MS


def _measuring_error(test: _Test, a: GroupTimes, b: GroupTimes, error_ms: float) -> float:
    """Returns the change, as a fraction, that measuring alone could make in a row."""
    a_launches = sum(a.launch_counts[group] for group in test.groups)
    b_launches = sum(b.launch_counts[group] for group in test.groups)
    # A launch that only one side has brings the profiler's whole cost.
    total_error_ms = min(a_launches, b_launches) * error_ms + abs(a_launches - b_launches) * PROFILER_COST_MS
    shorter_ms = min(test.row["a_ms"], test.row["b_ms"])
    return total_error_ms / max(shorter_ms, _MIN_ROW_MS)


def _times_by_test(times: Times, tests: Sequence[_Test]) -> Times:
    """Turns a round's column for each group into a column for each test."""
    return np.column_stack([times[:, test.groups].sum(axis=1) for test in tests])


def _store_outcome(row: ComparedRow, outcome: Outcome) -> None:
    row["verdict"] = outcome.verdict
    row["paired_ratio"] = outcome.ratio
    row["interval"] = outcome.interval
    row["detectable"] = outcome.detectable
    row["why"] = outcome.why
    is_mean_slower = row["b_ms"] > row["a_ms"]
    if outcome.verdict in DECIDED and is_mean_slower != (outcome.verdict == "slower"):
        mark_inconclusive(row, "its mean and its typical inference disagree")


def _run_tests(tests: Sequence[_Test], a: GroupTimes, b: GroupTimes, error_ms: float) -> None:
    """Judges rows and pools together, so that they are corrected as one family of tests."""
    ratios = [
        round_ratios(_times_by_test(a_times, tests), _times_by_test(b_times, tests))
        for a_times, b_times in zip(a.rounds, b.rounds, strict=True)
    ]
    floors = [_measuring_error(test, a, b, error_ms) for test in tests]
    for test, outcome in zip(tests, judge(np.array(ratios), FOR_OPS, floors), strict=True):
        _store_outcome(test.row, outcome)


def judge_rows(
    rows: Sequence[ComparedRow], totals: Totals, a: GroupTimes, b: GroupTimes, error_ms: float
) -> list[ComparedRow]:
    """Gives the groups' rows their verdicts, and returns the judged pools of the small ones."""
    tests: list[_Test] = []
    small_rows: list[int] = []
    for index, row in enumerate(rows):
        if not runs_on_both_sides(row):
            continue
        if a.is_missing[index] or b.is_missing[index]:
            mark_inconclusive(row, "it did not run in every process")
        elif totals.is_small(row):
            mark_inconclusive(row, TOO_SMALL)
            small_rows.append(index)
        else:
            tests.append(_Test(row, [index]))

    pooled_rows = []
    for pool in pool_small_rows(rows, small_rows, totals):
        row = _pool_row(pool, rows)
        pooled_rows.append(row)
        if totals.is_small(row):
            mark_inconclusive(row, "even together they are too small to judge")
        else:
            tests.append(_Test(row, pool.members))

    if tests:
        _run_tests(tests, a, b, error_ms)
    return pooled_rows
