"""The answer of `compare`: the aligned rows, with verdicts from the rounds of a paired experiment."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from statistics import fmean
from typing import NamedTuple

import numpy as np

from opblame.analysis.changes.alignment import ONE_SIDED, Alignment, Group
from opblame.analysis.changes.causes import Causes
from opblame.analysis.changes.launch_pairs import alarms
from opblame.analysis.changes.noise import SMALL
from opblame.analysis.changes.paired import END_TO_END, FOR_OPS, Outcome, Times, judge, round_ratios
from opblame.analysis.memory.peak import peak_change
from opblame.analysis.results.base import new_result
from opblame.analysis.results.changes import ComparedRow, Comparison, DiffSide, EndToEnd
from opblame.analysis.results.runs import Outputs
from opblame.build.launch_times import launch_times, undisturbed
from opblame.build.profiler_cost import Cost, measured_cost
from opblame.model.capture import About, Capture
from opblame.model.compilation import Launch
from opblame.model.notes import unmeasured_in
from opblame.model.timing import Inference, LaunchTime

OUTSIDE = "unattributed"
"""The type of the row that holds the time between launches."""

_ENOUGH_ROUNDS = 5
_DECIDED = ("slower", "faster")
_TICK_MS, _RELEASE_MS, _PROFILER_MS = 0.002, 0.005, 0.015
"""For each launch: the clocks' steps, what a profiler's releases may differ by, and all that one may add."""


class Turns(NamedTuple):
    """One side in one round, in ms."""

    totals: Times
    """Of each profiled inference."""
    launches: Times
    """A row for each of those, and a column for each launch."""
    plain: Times
    """Of each unprofiled inference."""


Round = tuple[Turns, ...]
"""What one round measured of each side. A comparison takes those of its two sides."""


def turns_of(profiled: Sequence[Inference], plain: Sequence[float], launches: Sequence[Launch]) -> Turns:
    """A launch that the recording did not have counts as time outside launches."""
    known = (
        run._replace(spans=[span for span in run.spans if span.launch < len(launches)]) for run in profiled
    )
    times = [[time.ms for time in launch_times([run], launches, ())] for run in known]
    return Turns(np.array([run.ms for run in profiled]), np.array(times), np.array(plain))


def _column_means(rounds: Sequence[Times], kept: Sequence[list[bool]]) -> list[float]:
    """Over the kept inferences of all rounds. A round has a row for each inference."""
    rows = [times[: len(keep)][keep] for times, keep in zip(rounds, kept, strict=True)]
    return list(map(float, np.concatenate(rows).mean(axis=0)))


class _Series:
    """One side's times: for each round, a row for each inference and a column for each group."""

    def __init__(self, capture: Capture, groups: Sequence[list[int]], rounds: Sequence[Turns]) -> None:
        self.rounds = [
            np.column_stack([*(turns.launches[:, ids].sum(axis=1) for ids in groups), turns.totals])
            for turns in rounds
        ]
        for times in self.rounds:
            times[:, -1] = np.maximum(times[:, -1] - times[:, :-1].sum(axis=1), 0)
        self.launches = [sum(capture.launch_times[index].calls for index in ids) for ids in groups]
        recorded = [sum(capture.launch_times[index].ms for index in ids) for ids in groups]
        absent = np.any([times.max(axis=0) == 0 for times in self.rounds], axis=0)
        self.missed = [bool(gone) and ms > _PROFILER_MS for gone, ms in zip(absent, recorded, strict=False)]
        """A process may have compiled the model otherwise, and that is no speed-up."""
        self._groups, self._turns, self._capture = groups, rounds, capture
        self.latency = float(np.median(np.concatenate([turns.plain for turns in rounds])))

    def _launch_means(self, kept: Sequence[list[bool]]) -> list[LaunchTime]:
        means = _column_means([turns.launches for turns in self._turns], kept)
        return [LaunchTime(ms, own.calls) for ms, own in zip(means, self._capture.launch_times, strict=True)]

    def profiler_cost(self, kept: Sequence[list[bool]]) -> Cost:
        plain = [
            ms for turns in self._turns for ms in compress(turns.plain, undisturbed(turns.plain.tolist()))
        ]
        about = self._capture.about
        return measured_cost(
            self._launch_means(kept),
            sum(_column_means(self.rounds, kept)),
            fmean(plain),
            about.call_overhead_ms or 0.0,
            about.empty_launch_ms,
        )

    def means(self, kept: Sequence[list[bool]], cost: Cost) -> list[float]:
        """Of each group, and last of the time outside launches, to which the profiler's cost is moved."""
        *groups, outside = _column_means(self.rounds, kept)
        launches = self._launch_means(kept)
        moved = [sum(cost.inside(launches[index]) for index in ids) for ids in self._groups]
        return [*(ms - taken for ms, taken in zip(groups, moved, strict=True)), outside + sum(moved)]


def _kept(rounds: Sequence[Round]) -> list[list[bool]]:
    """A disturbed inference is left out with its partner, so that both means are of the same moments."""
    return [
        [x and y for x, y in zip(*(undisturbed(turns.totals.tolist()) for turns in sides), strict=False)]
        for sides in rounds
    ]


def _row(name: str, kind: str, a_ms: float, b_ms: float) -> ComparedRow:
    return {
        "name": name,
        "type": kind,
        "nodes": [],
        "a_nodes": [],
        "b_nodes": [],
        "basis": None,
        "a_ms": a_ms,
        "b_ms": b_ms,
        "a_calls": 1,
        "b_calls": 1,
        "ratio": b_ms / a_ms if a_ms else None,
        "verdict": "inconclusive",
        "paired_ratio": None,
        "interval": None,
        "detectable": None,
        "why": None,
        "causes": [],
    }


def _group_row(group: Group, alignment: Alignment, a_ms: float, b_ms: float) -> ComparedRow:
    row = _row(group.name, group.type, a_ms, b_ms)
    row["nodes"], row["basis"] = [node.name for node in group.nodes], group.basis
    row["a_nodes"] = [alignment.a.nodes[a].name for a, _ in group.members if a is not None]
    row["b_nodes"] = [alignment.b.nodes[b].name for _, b in group.members if b is not None]
    if not group.launches[0] or not group.launches[1]:
        row["verdict"], row["ratio"] = "added" if group.launches[1] else "removed", None
        row["a_calls"], row["b_calls"] = (min(1, len(ids)) for ids in group.launches)
        if group.is_unsure:
            row["verdict"], row["why"] = "inconclusive", ONE_SIDED
    return row


def _settle(row: ComparedRow, outcome: Outcome) -> None:
    row["verdict"], row["paired_ratio"], row["interval"], row["detectable"], row["why"] = outcome
    if row["verdict"] in _DECIDED and (row["b_ms"] > row["a_ms"]) != (row["verdict"] == "slower"):
        row["verdict"], row["why"] = "inconclusive", "its mean and its typical inference disagree"


def _end_to_end(rounds: Sequence[Round], a: _Series, b: _Series) -> EndToEnd:
    ratios = np.array([round_ratios(x.plain[:, None], y.plain[:, None]) for x, y in rounds])
    [(verdict, ratio, interval, detectable, why)] = judge(ratios, END_TO_END)
    return {
        "a_ms": a.latency,
        "b_ms": b.latency,
        "ratio": ratio,
        "interval": interval,
        "verdict": verdict,
        "detectable": detectable,
        "why": why,
    }


def _side(about: About, total_ms: float, latency_ms: float) -> DiffSide:
    return {
        "names": [about.model],
        "setup": about.setup,
        "versions": about.versions,
        "total_ms": total_ms,
        "latency_ms": latency_ms,
        "call_overhead_ms": about.call_overhead_ms,
    }


def _typical(rows: Sequence[ComparedRow]) -> float | None:
    """The smallest change that could be seen in half of the judged time."""
    judged = sorted((row["detectable"], row["a_ms"]) for row in rows if row["detectable"] is not None)
    left = sum(ms for _, ms in judged) / 2
    return next((least for least, ms in judged if (left := left - ms) <= 0), None)


def _share(row: ComparedRow, totals: Sequence[float]) -> float:
    return max(row["a_ms"] / (totals[0] or 1), row["b_ms"] / (totals[1] or 1))


def _floor(row: ComparedRow, launches: Sequence[float], error_ms: float) -> float:
    """The change that measuring alone could make. A launch that only one side has brings its whole cost."""
    fewer, more = sorted(launches)
    return (fewer * error_ms + (more - fewer) * _PROFILER_MS) / max(
        min(row["a_ms"], row["b_ms"]), _TICK_MS / 4
    )


def _judge_rows(rows: list[ComparedRow], a: _Series, b: _Series, error_ms: float) -> list[ComparedRow]:
    """Returns the pools. Rows and pools are corrected together, as one family of tests."""
    totals = [sum(row["a_ms"] for row in rows), sum(row["b_ms"] for row in rows)]
    tests: list[tuple[ComparedRow, list[int]]] = []
    small: dict[str, list[int]] = {}
    for index, row in enumerate(rows[:-1]):
        if not row["a_calls"] or not row["b_calls"]:
            continue
        if row["verdict"] == "inconclusive" and (a.missed[index] or b.missed[index]):
            row["why"] = "it did not run in every process"
        elif row["verdict"] == "inconclusive" and _share(row, totals) >= SMALL:
            tests.append((row, [index]))
        elif row["verdict"] == "inconclusive":
            row["why"] = "it is too small to judge alone"
            small.setdefault(row["type"], []).append(index)
    pools = []
    for kind, members in small.items():
        a_ms, b_ms = sum(rows[i]["a_ms"] for i in members), sum(rows[i]["b_ms"] for i in members)
        pool = _row(f"{len(members):,} small of type {kind}", kind, a_ms, b_ms)
        if len(members) > 1:
            for key in ("nodes", "a_nodes", "b_nodes"):
                pool[key] = [name for index in members for name in rows[index][key]]
            pools.append(pool)
            if _share(pool, totals) >= SMALL:
                tests.append((pool, members))
            else:
                pool["why"] = "even together they are too small to judge"
    if tests:
        columns = [
            [np.column_stack([times[:, ids].sum(axis=1) for _, ids in tests]) for times in side.rounds]
            for side in (a, b)
        ]
        floors = [
            _floor(row, [sum(s.launches[i] for i in ids) for s in (a, b)], error_ms) for row, ids in tests
        ]
        outcomes = judge(np.array(list(map(round_ratios, *columns))), FOR_OPS, floors)
        for (row, _), outcome in zip(tests, outcomes, strict=True):
            _settle(row, outcome)
    return pools


def compare_rounds(first: Capture, second: Capture, rounds: Sequence[Round], outputs: Outputs) -> Comparison:
    alignment = Alignment([first, second])
    groups, causes = alignment.groups, Causes(alignment)
    a, b = (
        _Series(capture, [group.launches[side] for group in groups], [each[side] for each in rounds])
        for side, capture in enumerate((first, second))
    )
    kept = _kept(rounds)
    kinds = {cause["kind"] for cause in causes.everywhere}
    costs = [a.profiler_cost(kept), b.profiler_cost(kept)]
    if not kinds & {"backend", "version"}:
        # One profiler has one cost, and two estimates would differ by noise.
        costs = [min(costs, key=lambda cost: cost.per_event_ms)] * 2
    a_ms, b_ms = a.means(kept, costs[0]), b.means(kept, costs[1])
    rows = [_group_row(group, alignment, x, y) for group, x, y in zip(groups, a_ms, b_ms, strict=False)]
    rows.append(_row("outside any launch", OUTSIDE, a_ms[-1], b_ms[-1]))
    rows[-1]["why"] = "it holds the profiler's own cost"
    error_ms = _PROFILER_MS if "backend" in kinds else _RELEASE_MS if "version" in kinds else _TICK_MS
    pools = _judge_rows(rows, a, b, error_ms)
    for group, row in zip(groups, rows, strict=False):
        row["causes"] = causes.of(group)
        row["causes"] += causes.in_depth(group) if row["verdict"] in _DECIDED else []
        row["causes"] += causes.everywhere if row["a_calls"] and row["b_calls"] else []
    launched = sum(row["a_ms"] + row["b_ms"] for row in rows[:-1])
    paired = sum(
        row["a_ms"] + row["b_ms"] for row in rows if row["nodes"] and row["a_calls"] and row["b_calls"]
    )
    left_out, count = sum(keep.count(False) for keep in kept), sum(map(len, kept))
    notes = [*alarms([first, second]), *alignment.notes]
    notes += [
        f"{left_out} of {count} pairs of profiled inferences were disturbed, and are not in the means"
    ] * (left_out > 0)
    if len(rounds) < _ENOUGH_ROUNDS:
        notes.append(
            f"fewer than {_ENOUGH_ROUNDS} rounds show only large changes; give more --rounds or --budget"
        )
    return {
        **new_result(notes),
        "a": _side(first.about, sum(a_ms), a.latency),
        "b": _side(second.about, sum(b_ms), b.latency),
        "rounds": len(rounds),
        "end_to_end": _end_to_end(rounds, a, b),
        "outputs": outputs,
        "causes": causes.everywhere,
        "first_pass": causes.first_pass(groups),
        "counts": dict(Counter(row["verdict"] for row in rows)),
        "aligned": paired / launched if launched else 0.0,
        "detectable": _typical([*rows, *pools]),
        "added_nodes": alignment.added,
        "removed_nodes": alignment.removed,
        "failures": [],
        "unmeasured": unmeasured_in(notes),
        "peak": peak_change(first, second),
        "rows": sorted(rows, key=lambda row: row["a_ms"] - row["b_ms"]),
        "pooled": sorted(pools, key=lambda row: row["a_ms"] - row["b_ms"]),
        "repro": None,
        "stopped": None,
    }


def gate_failures(result: Comparison, limit: float) -> Iterator[str]:
    """Only what is `slower` can fail, so noise never does."""
    whole = result["end_to_end"]
    slower = [("the whole inference", whole["ratio"])] * (whole["verdict"] == "slower")
    for row in (*result["rows"], *result["pooled"]):
        if row["verdict"] == "slower" and row["paired_ratio"]:
            slower.append((row["name"], row["paired_ratio"]))
    return (
        f"{name} is {100 * (ratio - 1):,.0f}% slower" for name, ratio in slower if 100 * (ratio - 1) > limit
    )
