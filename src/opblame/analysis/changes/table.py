"""The answer of `diff`: rows by time lost, small things pooled, and the gate."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import TypeVar

from opblame.analysis.changes.alignment import ONE_SIDED
from opblame.analysis.changes.noise import ENOUGH_RUNS, SMALL, Judge
from opblame.analysis.changes.pairs import Measure, Pair, Sides, together
from opblame.analysis.results.base import new_result
from opblame.analysis.results.changes import ChangeRow, Changes, Diff, DiffSide
from opblame.model.capture import About
from opblame.model.errors import OpblameError
from opblame.model.notes import (
    unmeasured_in,
)
from opblame.model.sums import summed

Row = TypeVar("Row")

_NO_CONTROLS = ("threads", "isa", "backend", "machine", "inputs")
"""Each changes the speed of things whose implementation keeps its name."""
_NOTABLE_DRIFT, _FAR_MEAN = 1.15, 1.3


def _side(runs: Sequence[About]) -> DiffSide:
    return {
        "names": [run.model for run in runs],
        "setup": runs[0].setup,
        "versions": runs[0].versions,
        "total_ms": fmean(run.total_ms for run in runs),
        "latency_ms": fmean(run.latency_ms or 0 for run in runs) or None,
        "call_overhead_ms": runs[0].call_overhead_ms,
    }


def _means(measures: Sequence[Measure], runs: int) -> tuple[float, float]:
    """Of the time and of the calls. A run that lacks the thing counts with none."""
    if len(measures) == runs == 1:
        return measures[0].ms, measures[0].calls
    return sum(each.ms for each in measures) / runs, sum(each.calls for each in measures) / runs


def _row(pair: Pair, runs: tuple[int, int]) -> ChangeRow:
    (a_ms, a_calls), (b_ms, b_calls) = _means(pair.a, runs[0]), _means(pair.b, runs[1])
    return {
        "name": pair.name,
        "type": pair.type,
        "nodes": pair.nodes,
        "a_ms": a_ms,
        "b_ms": b_ms,
        "a_calls": a_calls,
        "b_calls": b_calls,
        "ratio": b_ms / b_calls / (a_ms / a_calls) if a_ms and b_calls else None,
        "verdict": "inconclusive",
        "fastest_ratio": None,
        "interval": None,
        "why": None,
        "causes": pair.causes,
    }


def _judge(row: ChangeRow, pair: Pair, judge: Judge, totals: tuple[float, float]) -> ChangeRow:
    row["verdict"], row["fastest_ratio"], interval, why = judge.judge(pair, _share(row, totals))
    row["interval"], row["why"] = interval and list(interval), why or None
    if row["verdict"] in ("added", "removed") and pair.is_unsure:
        row["verdict"], row["why"] = "inconclusive", ONE_SIDED
    elif row["verdict"] in ("slower", "faster") and row["ratio"]:
        is_slower = row["verdict"] == "slower"
        if (row["ratio"] > 1) != is_slower:
            row["verdict"], row["why"] = "inconclusive", "its mean and its fastest calls disagree"
        elif pair.is_mixed:
            row["verdict"], row["why"] = "inconclusive", "it runs in several ways, and their mix changed"
    elif row["verdict"] == "same" and not 1 / _FAR_MEAN < (row["ratio"] or 1) < _FAR_MEAN:
        row["verdict"], row["why"] = "inconclusive", "most of its calls are alike, but not all"
    return row


def _gain(row: ChangeRow) -> float:
    return row["a_ms"] - row["b_ms"]


def _share(row: ChangeRow, totals: tuple[float, float]) -> float:
    return max(row["a_ms"] / (totals[0] or 1), row["b_ms"] / (totals[1] or 1))


def _pool(kind: str, members: Sequence[Pair], runs: tuple[int, int]) -> Pair:
    """Both sides weigh the members by A's calls, so that a changed mix is no change of speed."""
    calls = [pair.a[0].calls for pair in members]
    a = [together([pair.a[run] for pair in members], calls) for run in range(runs[0])]
    b = [together([pair.b[run] for pair in members], calls) for run in range(runs[1])]
    return Pair(f"{len(members):,} small of type {kind}", kind, a, b)


def _pools(
    pairs: Sequence[Pair], rows: Sequence[ChangeRow], runs: tuple[int, int], totals: tuple[float, float]
) -> Iterator[Pair]:
    small: dict[str, list[Pair]] = {}
    for pair, row in zip(pairs, rows, strict=True):
        undecided = row["verdict"] in ("same", "inconclusive") and (len(pair.a), len(pair.b)) == runs
        if undecided and _share(row, totals) < SMALL:
            small.setdefault(pair.type, []).append(pair)
    return (_pool(kind, members, runs) for kind, members in small.items() if len(members) > 1)


def _call_scale(rows: Sequence[ChangeRow]) -> float:
    """How many times as long a run B was: the ratio of calls that most of A's time has."""
    weights = summed((r["b_calls"] / r["a_calls"], r["a_ms"]) for r in rows if r["a_calls"] and r["b_calls"])
    left = sum(weights.values()) / 2
    return next((scale for scale in sorted(weights) if (left := left - weights[scale]) <= 0), 1.0)


def _confirmed_ratio(row: ChangeRow) -> float:
    """Of the ratios of its mean and of its fastest calls, the one nearer to 1."""
    if row["verdict"] not in ("slower", "faster"):
        return 1.0
    return (min if row["verdict"] == "slower" else max)(filter(None, (row["ratio"], row["fastest_ratio"])))


def _confirmed_ms(row: ChangeRow, scale: float) -> float:
    """What it adds to a run of A's length, leaving out any change of speed that may be noise."""
    if not row["a_calls"] or not row["b_calls"]:
        return row["b_ms"] / scale - row["a_ms"]
    return row["a_ms"] * (_confirmed_ratio(row) * row["b_calls"] / row["a_calls"] / scale - 1)


def _failures(result: Diff, limit: float) -> Iterator[str]:
    totals = result["a"]["total_ms"], result["b"]["total_ms"]
    for row in (*result["rows"], *result["pooled"]):
        percent = 100 * (_confirmed_ratio(row) - 1)
        if percent > limit and _share(row, totals) >= SMALL:
            yield f"{row['name']} is {percent:,.0f}% slower"
    if totals[0] and (percent := 100 * result["confirmed_ms"] / totals[0]) > limit:
        yield f"the changes beyond noise add {percent:,.0f}% to the total"


def _noise_notes(judge: Judge, sides: Sides, scale: float) -> Iterator[str]:
    more = f"run each side {ENOUGH_RUNS} times or more, in turn, and give them all"
    if scale != 1:
        yield f"B makes {scale:.3g} times as many calls of most things; verdicts and ratios are per call"
    if judge.is_replicated or not sides.pairs:
        return
    if judge.drift is None:
        everywhere = [cause["kind"] for cause in sides.causes if cause["kind"] in _NO_CONTROLS]
        why = (
            f"a change of {' and '.join(everywhere)} acts on everything"
            if everywhere
            else "too little is unchanged"
        )
        yield f"{why}, so the noise is not measured: a verdict trusts the machine to be as fast; {more}"
    elif not 1 / _NOTABLE_DRIFT < (centre := judge.drift[1]) < _NOTABLE_DRIFT:
        yield (
            f"what did not change takes {centre:.2f}x as long in B. That may be the machine, or a change "
            f"that acts on everything, and counts as noise. To tell which, {more}"
        )


def tabulate(sides: Sides, a: Sequence[About], b: Sequence[About], fail_above: float | None) -> Diff:
    """Also gives each pair its verdict."""
    first, second, runs = _side(a), _side(b), (len(a), len(b))
    totals = first["total_ms"], second["total_ms"]
    judge = Judge(sides.pairs, not any(cause["kind"] in _NO_CONTROLS for cause in sides.causes))
    rows = [_judge(_row(pair, runs), pair, judge, totals) for pair in sides.pairs]
    pooled = [
        _judge(_row(pool, runs), pool, judge, totals) for pool in _pools(sides.pairs, rows, runs, totals)
    ]
    pooled.sort(key=_gain)
    for pair, row in zip(sides.pairs, rows, strict=True):
        pair.verdict = row["verdict"]
        if pair.verdict in ("slower", "faster"):
            row["causes"] = [*row["causes"], *sides.in_depth(pair)]
        if row["a_calls"] and row["b_calls"] and (sides.causes or row["a_calls"] != row["b_calls"]):
            row["causes"] = [*row["causes"], *sides.causes]
            if row["a_calls"] != row["b_calls"]:
                row["causes"].append({"kind": "calls", "a": row["a_calls"], "b": row["b_calls"]})
    scale, drift = _call_scale(rows), judge.drift
    confirmed = sum(_confirmed_ms(row, scale) for row in rows)
    confirmed += sum(row["a_ms"] * (_confirmed_ratio(row) - 1) for row in pooled)
    result: Diff = {
        **new_result([*sides.notes, *_noise_notes(judge, sides, scale)]),
        "a": first,
        "b": second,
        "causes": sides.causes,
        "counts": dict(Counter(row["verdict"] for row in rows)),
        "confirmed_ms": confirmed + sides.outside_ms,
        "outside_ms": sides.outside_ms,
        "drift": drift and {"unchanged": drift[0], "ratio": drift[1], "spread": drift[2]},
        "added_nodes": list(sides.added_nodes),
        "removed_nodes": list(sides.removed_nodes),
        "failures": [],
        "unmeasured": unmeasured_in(sides.notes),
        "rows": sorted(rows, key=_gain),
        "pooled": pooled,
        "benchdnn": None,
        "peak": None,
    }
    if fail_above is not None:
        result["failures"] = [*unmeasured_failures(result), *_failures(result, fail_above)]
    return result


def unmeasured_failures(result: Changes) -> list[str]:
    return [f"the gate cannot judge what was not measured: {alarm}" for alarm in result["unmeasured"]]


def check_percentage(fail_above: float | None) -> None:
    if fail_above is not None and not fail_above >= 0:
        raise OpblameError(f"--fail-above is {fail_above}", "give a percentage of 0 or more")


def cut_rows(rows: list[Row], notes: list[str], limit: int | None) -> None:
    if limit is not None and limit < len(rows):
        notes.append(f"{len(rows) - limit:,} more rows are not shown; --max 0 has all")
        del rows[limit:]
