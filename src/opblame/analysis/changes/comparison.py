"""Builds the answer of `compare` from two captures and the rounds of a paired experiment."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opblame.analysis.accuracy.row_accuracy import add_accuracy
from opblame.analysis.changes.alignment import Alignment
from opblame.analysis.changes.causes import Causes
from opblame.analysis.changes.compared_rows import JudgedRows, RowJudge, launch_error_ms
from opblame.analysis.changes.gate import Gate, unmeasured_failures
from opblame.analysis.changes.groups import BY_NODE, Group, Grouping, regrouped
from opblame.analysis.changes.launch_pairs import alarms_of_captures
from opblame.analysis.changes.paired import END_TO_END, Outcome, judge, typical_times
from opblame.analysis.changes.round_times import MeasuredSide, Round, profiler_costs, undisturbed_pairs
from opblame.analysis.changes.rows import (
    Totals,
    by_time_lost,
    count_verdicts,
    describe_side,
    runs_on_both_sides,
    weighted_median,
)
from opblame.analysis.changes.sequential import MIN_ROUNDS_FOR_ROWS, is_answer_known, is_whole_known
from opblame.analysis.memory.peak import peak_change
from opblame.analysis.results.changes import DECIDED, ENOUGH_ROUNDS, ComparedRow, Comparison, EndToEnd
from opblame.analysis.results.common_keys import new_result
from opblame.analysis.results.layers import Layer
from opblame.analysis.results.runs import Outputs
from opblame.model.capture import Capture
from opblame.model.notes import unmeasured_in


class _Whole(NamedTuple):
    """The test of the unprofiled inferences."""

    outcome: Outcome
    end_to_end: EndToEnd


def _judge_whole(rounds: Sequence[Round], error_share: float) -> _Whole:
    typical = typical_times(
        [a.plain[:, np.newaxis] for a, _ in rounds], [b.plain[:, np.newaxis] for _, b in rounds]
    )
    [outcome] = judge(typical.log_ratios, END_TO_END.with_share(error_share))
    end_to_end: EndToEnd = {
        "a_ms": typical.a_ms[0],
        "b_ms": typical.b_ms[0],
        "ratio": outcome.ratio,
        "interval": outcome.interval,
        "verdict": outcome.verdict,
        "detectable": outcome.detectable,
        "why": outcome.why,
    }
    return _Whole(outcome, end_to_end)


class Comparer:
    """Aligns two captures once, and judges any number of rounds. `first` is side A and `second` side B."""

    def __init__(
        self, first: Capture, second: Capture, layers: Sequence[Layer] = (), grouping: Grouping = BY_NODE
    ) -> None:
        self._layers = layers
        self._grouping = grouping
        self.alignment = Alignment([first, second], layers)
        self.groups = regrouped(self.alignment.groups, grouping, first, second)
        self.causes = Causes(self.alignment)

    def _judge_rows(self, rounds: Sequence[Round], error_share: float, groups: Sequence[Group]) -> JudgedRows:
        changed = {cause["kind"] for cause in self.causes.everywhere}
        masks = undisturbed_pairs(rounds)
        a_launches = [group.a_launches for group in groups]
        b_launches = [group.b_launches for group in groups]
        a = MeasuredSide(self.alignment.a, a_launches, [turns for turns, _ in rounds], masks)
        b = MeasuredSide(self.alignment.b, b_launches, [turns for _, turns in rounds], masks)
        a_cost, b_cost = profiler_costs(a, b, changed)
        row_judge = RowJudge(
            a.group_times(a_cost), b.group_times(b_cost), launch_error_ms(changed), error_share
        )
        return row_judge.judge(groups, self.alignment)

    def knows_answer(self, rounds: Sequence[Round], error_share: float, gate: Gate) -> bool:
        """Says whether the rounds may end here, with a test at this share of the error rate."""
        whole = _judge_whole(rounds, error_share)
        if gate.is_total_only:
            if not is_whole_known(whole.outcome):
                return False
            if len(rounds) >= MIN_ROUNDS_FOR_ROWS and self._grouping == BY_NODE:
                return True
        rows = self._judge_rows(rounds, error_share, self.groups)
        if _noise_failures(whole.end_to_end, [*rows.groups, *rows.pooled], rows.totals.a_ms, gate):
            return False
        return is_answer_known(whole.outcome, rows.outcomes)

    def answer(self, rounds: Sequence[Round], outputs: Outputs, error_share: float = 1.0) -> Comparison:
        """Returns the answer of `compare`, without a gate."""
        first = self.alignment.a
        second = self.alignment.b
        end_to_end = _judge_whole(rounds, error_share).end_to_end
        judged = self._judge_rows(rounds, error_share, self.groups)
        for row, group in zip(judged.groups, self.groups, strict=True):
            self._add_causes(row, group)
        add_accuracy([*judged.groups, *judged.pooled], self._layers)
        rows = [*judged.groups, judged.outside]
        by_node = judged
        if self._grouping != BY_NODE:
            by_node = self._judge_rows(rounds, error_share, self.alignment.groups)

        notes = [*alarms_of_captures([first, second]), *self.alignment.notes]
        if error_share == 1 and len(rounds) < ENOUGH_ROUNDS:
            notes.append(
                f"fewer than {ENOUGH_ROUNDS} rounds show only large changes; give more --rounds or --budget"
            )
        a_total_ms, b_total_ms = judged.totals
        return {
            **new_result(notes),
            "a": {**describe_side([first.about]), "total_ms": a_total_ms, "latency_ms": end_to_end["a_ms"]},
            "b": {**describe_side([second.about]), "total_ms": b_total_ms, "latency_ms": end_to_end["b_ms"]},
            "by": self._grouping.by,
            "rounds": len(rounds),
            "error_share": error_share,
            "end_to_end": end_to_end,
            "outputs": outputs,
            "causes": self.causes.everywhere,
            "first_pass": self.causes.first_pass(self.alignment.groups),
            "counts": count_verdicts(rows),
            "aligned": _aligned_share(by_node.groups, self.alignment.groups),
            "detectable": _typical_detectable([*rows, *judged.pooled]),
            "added_nodes": self.alignment.added_nodes,
            "removed_nodes": self.alignment.removed_nodes,
            "gate": None,
            "failures": [],
            "unmeasured": unmeasured_in(notes),
            "peak": peak_change(first, second),
            "rows": by_time_lost(rows),
            "pooled": by_time_lost(judged.pooled),
            "layers": list(self._layers),
            "repro": None,
            "stopped": None,
        }

    def _add_causes(self, row: ComparedRow, group: Group) -> None:
        row["causes"] = self.causes.structural(group)
        if row["verdict"] in DECIDED:
            row["causes"] += self.causes.in_depth(group)
        if runs_on_both_sides(row):
            row["causes"] += self.causes.everywhere


def _typical_detectable(rows: Sequence[ComparedRow]) -> float | None:
    """Returns the smallest change that could be seen in half of the judged time."""
    return weighted_median((row["detectable"], row["a_ms"]) for row in rows if row["detectable"] is not None)


def _aligned_share(rows: Sequence[ComparedRow], groups: Sequence[Group]) -> float:
    """Returns the share of the launches' time that is in rows with nodes that both sides surely run."""
    aligned_ms = 0.0
    for row, group in zip(rows, groups, strict=True):
        if row["nodes"] and runs_on_both_sides(row) and not (group.is_doubtful or group.is_unmatched):
            aligned_ms += row["a_ms"] + row["b_ms"]
    launched_ms = sum(row["a_ms"] + row["b_ms"] for row in rows)
    return aligned_ms / launched_ms if launched_ms else 0.0


def _slowdowns(result: Comparison, gate: Gate) -> Iterator[tuple[str, float]]:
    """Yields the name and the ratio of everything that the gate looks at and whose verdict is `slower`."""
    end_to_end = result["end_to_end"]
    if end_to_end["verdict"] == "slower":
        yield "the whole inference", end_to_end["ratio"]
    totals = Totals(result["a"]["total_ms"], result["b"]["total_ms"])
    for row in () if gate.is_total_only else (*result["rows"], *result["pooled"]):
        if row["verdict"] == "slower" and row["paired_ratio"] and not totals.is_small(row):
            yield row["name"], row["paired_ratio"]


def _noise_failures(whole: EndToEnd, rows: Sequence[ComparedRow], total_ms: float, gate: Gate) -> list[str]:
    """Returns a failure if the noise leaves open whether B is slower than is allowed, and that is to fail."""
    may_exceed = whole["interval"] is None or gate.is_exceeded_by(whole["interval"][1])
    if gate.fails_inconclusive and whole["verdict"] == "inconclusive" and may_exceed:
        return ["the run is too noisy to decide: the whole inference is inconclusive"]
    return [] if gate.is_total_only else gate.noisy_rows_failures(rows, total_ms)


def apply_gate(result: Comparison, gate: Gate) -> None:
    """Fills in the gate and its failures. The result must still have all its rows."""
    result["gate"] = gate.settings()
    result["failures"] = []
    if gate.max_percent is None:
        return
    result["failures"] += unmeasured_failures(result)
    for name, ratio in _slowdowns(result, gate):
        if gate.is_exceeded_by(ratio):
            result["failures"].append(f"{name} is {100 * (ratio - 1):,.0f}% slower")
    rows = [*result["rows"], *result["pooled"]]
    result["failures"] += _noise_failures(result["end_to_end"], rows, result["a"]["total_ms"], gate)
