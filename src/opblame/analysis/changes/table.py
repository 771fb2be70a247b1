"""Builds the answer of `diff`: a row with a verdict for each pair, the pools of small rows, and the gate."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar, cast

from opblame.analysis.changes.gate import Gate, unmeasured_failures
from opblame.analysis.changes.noise import ENOUGH_RUNS, Judge, Judgement
from opblame.analysis.changes.pairs import Measure, Pair, Sides, combine
from opblame.analysis.changes.rows import (
    DOUBTFUL,
    Pool,
    Totals,
    by_time_lost,
    count_verdicts,
    describe_side,
    mark_inconclusive,
    mark_one_sided,
    new_row,
    pool_small_rows,
    runs_on_both_sides,
    weighted_median,
)
from opblame.analysis.results.changes import DECIDED, ChangeRow, Diff
from opblame.analysis.results.common_keys import new_result
from opblame.model.capture import About
from opblame.model.notes import unmeasured_in
from opblame.model.sums import summed

Row = TypeVar("Row")

_GLOBAL_CAUSES = ("threads", "isa", "backend", "machine", "inputs")
"""A change of any of these also moves the rows that look unchanged, so those no longer measure the noise."""
_NOTABLE_DRIFT = 1.15
"""A note is added if the unchanged rows moved by this factor."""
_MAX_MEAN_RATIO = 1.3
"""A row is only `same` if its mean times are within this factor."""


class _RunCounts(NamedTuple):
    """How many runs each side has."""

    a: int
    b: int


JudgePair = Callable[[Pair, bool], Judgement]
"""Judges a pair that both sides ran, given whether it is small."""


class Judging(NamedTuple):
    """This takes the place of the statistics for a CPU."""

    judge: JudgePair
    length_ratio: float
    """B is this many times as long as A."""


def _mean_ms_and_calls(measures: Sequence[Measure], run_count: int) -> tuple[float, float]:
    """Averages over all runs of a side. A run that has no measure counts as zero."""
    if len(measures) == run_count == 1:  # The usual case, and a log can have very many rows.
        return measures[0].ms, measures[0].calls
    ms = sum(measure.ms for measure in measures)
    calls = sum(measure.calls for measure in measures)
    return ms / run_count, calls / run_count


def _judged_row(pair: Pair, run_counts: _RunCounts, judge: JudgePair, totals: Totals) -> ChangeRow:
    """Makes the row of a pair, and gives it its verdict."""
    a_ms, a_calls = _mean_ms_and_calls(pair.a, run_counts.a)
    b_ms, b_calls = _mean_ms_and_calls(pair.b, run_counts.b)
    row = cast(ChangeRow, new_row(pair.name, pair.type, a_ms, b_ms, a_calls, b_calls))
    row["fastest_ratio"] = None
    row["workload"] = None
    row["nodes"] = pair.nodes
    row["causes"] = pair.causes
    if pair.launches:
        row["a_launches"], row["b_launches"] = pair.launches
    if not pair.a or not pair.b:
        mark_one_sided(row, pair.is_unmatched)
        return row
    if pair.is_doubtful:
        mark_inconclusive(row, DOUBTFUL)
        return row

    judgement = judge(pair, totals.is_small(row))
    row["verdict"] = judgement.verdict
    row["fastest_ratio"] = judgement.ratio
    row["interval"] = judgement.interval
    row["why"] = judgement.why
    _check_against_mean(row, pair)
    return row


def _check_against_mean(row: ChangeRow, pair: Pair) -> None:
    """Withdraws a verdict on the fastest calls that the mean time does not bear out."""
    mean_ratio = row["ratio"]
    if not mean_ratio:
        return
    if row["verdict"] in DECIDED:
        if (mean_ratio > 1) != (row["verdict"] == "slower"):
            mark_inconclusive(row, "its mean and its fastest calls disagree")
        elif pair.is_mixed:
            mark_inconclusive(row, "it runs in several ways, and their mix changed")
    elif row["verdict"] == "same" and not 1 / _MAX_MEAN_RATIO < mean_ratio < _MAX_MEAN_RATIO:
        mark_inconclusive(row, "most of its calls are alike, but not all")


def _pool_candidates(
    pairs: Sequence[Pair], rows: Sequence[ChangeRow], run_counts: _RunCounts
) -> Iterator[int]:
    """Yields the indexes of the rows that were not found to change, and that every run has."""
    for index, (pair, row) in enumerate(zip(pairs, rows, strict=True)):
        is_in_every_run = len(pair.a) == run_counts.a and len(pair.b) == run_counts.b
        if is_in_every_run and not pair.is_doubtful and row["verdict"] in ("same", "inconclusive"):
            yield index


def _pooled_pair(pool: Pool, pairs: Sequence[Pair], run_counts: _RunCounts) -> Pair:
    """Combines the members of a pool into one pair."""
    members = [pairs[index] for index in pool.members]
    # Both sides weigh the members by A's calls, so that a changed mix is no change of speed.
    weights = [pair.a[0].calls for pair in members]
    a = [combine([pair.a[run] for pair in members], weights) for run in range(run_counts.a)]
    b = [combine([pair.b[run] for pair in members], weights) for run in range(run_counts.b)]
    pooled = Pair(pool.name, pool.type, a, b)
    if known := [pair.launches for pair in members if pair.launches]:
        pooled.launches = (
            [each for own, _ in known for each in own],
            [each for _, own in known for each in own],
        )
    return pooled


def merged_by_type(pairs: Sequence[Pair], a_runs: int, b_runs: int) -> list[Pair]:
    """Makes one pair of those of each type that every run has. Any other stays as it is."""
    run_counts = _RunCounts(a_runs, b_runs)
    by_type: dict[str, list[int]] = {}
    others = []
    for index, pair in enumerate(pairs):
        if (len(pair.a), len(pair.b)) == run_counts:
            by_type.setdefault(pair.type, []).append(index)
        else:
            others.append(pair)
    merged = [_pooled_pair(Pool(name, name, members), pairs, run_counts) for name, members in by_type.items()]
    return [*merged, *others]


def _add_causes(row: ChangeRow, pair: Pair, sides: Sides) -> None:
    """Adds the causes that are costly to find, those of the whole run, and a changed count of calls."""
    # `row["causes"]` starts as the pair's own list, which must not grow.
    if row["verdict"] in DECIDED:
        row["causes"] = [*row["causes"], *sides.in_depth(pair)]
    if not runs_on_both_sides(row):
        return
    if sides.causes:
        row["causes"] = [*row["causes"], *sides.causes]
    if row["a_calls"] != row["b_calls"]:
        row["causes"] = [*row["causes"], {"kind": "calls", "a": row["a_calls"], "b": row["b_calls"]}]


def _length_ratio(rows: Sequence[ChangeRow]) -> float:
    """Returns how many times as long as A the run B was: the ratio of calls that most of A's time has."""
    ms_by_ratio = summed(
        (row["b_calls"] / row["a_calls"], row["a_ms"]) for row in rows if runs_on_both_sides(row)
    )
    ratio = weighted_median(ms_by_ratio.items())
    return 1.0 if ratio is None else ratio


def _confirmed_ratio(row: ChangeRow) -> float:
    """Returns the ratio of the row's mean or of its fastest calls, whichever is nearer to 1."""
    if row["verdict"] not in DECIDED:
        return 1.0
    ratios = [ratio for ratio in (row["ratio"], row["fastest_ratio"]) if ratio]
    return min(ratios) if row["verdict"] == "slower" else max(ratios)


def _confirmed_ms(row: ChangeRow, length_ratio: float) -> float:
    """Returns what the row adds to a run of A's length, leaving out any change of speed that may be noise."""
    if not runs_on_both_sides(row):
        return row["b_ms"] / length_ratio - row["a_ms"]
    return row["a_ms"] * (_confirmed_ratio(row) * row["b_calls"] / row["a_calls"] / length_ratio - 1)


def _gate_failures(result: Diff, totals: Totals, gate: Gate) -> Iterator[str]:
    """Yields a failure for each row, and for the total, that is slower by more than the gate allows."""
    rows = [*result["rows"], *result["pooled"]]
    for row in () if gate.is_total_only else rows:
        ratio = _confirmed_ratio(row)
        if gate.is_exceeded_by(ratio) and not totals.is_small(row):
            yield f"{row['name']} is {100 * (ratio - 1):,.0f}% slower"
    if totals.a_ms:
        share = result["confirmed_ms"] / totals.a_ms
        if gate.is_exceeded_by(1 + share):
            yield f"the changes beyond noise add {100 * share:,.0f}% to the total"
        yield from gate.noisy_rows_failures(rows, totals.a_ms)


def _global_changes(sides: Sides) -> list[str]:
    """Returns the kinds of the differences that act on every row."""
    return [cause["kind"] for cause in sides.causes if cause["kind"] in _GLOBAL_CAUSES]


def _noise_notes(judge: Judge, sides: Sides, length_ratio: float) -> Iterator[str]:
    """Yields what a reader must know about how the noise was measured."""
    if length_ratio != 1:
        yield f"B calls most ops {length_ratio:.3g} times as often as A; verdicts and ratios are per call"
    if judge.is_replicated or not sides.pairs:
        return

    advice = f"run each side {ENOUGH_RUNS} times or more, in turn, and give them all"
    drift = judge.drift
    if drift is None:
        global_changes = _global_changes(sides)
        if global_changes:
            why = f"a change of {' and '.join(global_changes)} acts on everything"
        else:
            why = "too few rows are unchanged"
        yield (
            f"{why}, so the noise is not measured: the verdicts assume that the machine was equally fast "
            f"for A and B; {advice}"
        )
    elif not 1 / _NOTABLE_DRIFT < drift.ratio < _NOTABLE_DRIFT:
        yield (
            f"what did not change takes {drift.ratio:.2f}x as long in B. That may be the machine, or a "
            f"change that acts on everything, and counts as noise. To tell which, {advice}"
        )


def tabulate(
    sides: Sides,
    a: Sequence[About],
    b: Sequence[About],
    gate: Gate,
    judging: Judging | None = None,
) -> Diff:
    """Returns the answer of `diff`. It also stores each pair's verdict in the pair."""
    side_a = describe_side(a)
    side_b = describe_side(b)
    totals = Totals(side_a["total_ms"], side_b["total_ms"])
    run_counts = _RunCounts(len(a), len(b))
    cpu_judge = Judge([] if judging else sides.pairs, has_controls=not _global_changes(sides))
    judge = judging.judge if judging else cpu_judge.judge

    rows = [_judged_row(pair, run_counts, judge, totals) for pair in sides.pairs]
    pools = pool_small_rows(rows, _pool_candidates(sides.pairs, rows, run_counts), totals)
    pooled_pairs = [_pooled_pair(pool, sides.pairs, run_counts) for pool in pools]
    pooled_rows = by_time_lost(_judged_row(pair, run_counts, judge, totals) for pair in pooled_pairs)
    for pair, row in zip(sides.pairs, rows, strict=True):
        pair.verdict = row["verdict"]
        _add_causes(row, pair, sides)

    length_ratio = judging.length_ratio if judging else _length_ratio(rows)
    noise_notes = [] if judging else _noise_notes(cpu_judge, sides, length_ratio)
    confirmed_ms = sum(_confirmed_ms(row, length_ratio) for row in rows)
    confirmed_ms += sum(row["a_ms"] * (_confirmed_ratio(row) - 1) for row in pooled_rows)
    result: Diff = {
        **new_result([*sides.notes, *noise_notes]),
        "a": side_a,
        "b": side_b,
        "by": sides.by,
        "causes": sides.causes,
        "counts": count_verdicts(rows),
        "confirmed_ms": confirmed_ms + sides.outside_ms,
        "outside_ms": sides.outside_ms,
        "drift": cpu_judge.drift._asdict() if cpu_judge.drift else None,
        "added_nodes": list(sides.added_nodes),
        "removed_nodes": list(sides.removed_nodes),
        "gate": gate.settings(),
        "failures": [],
        "unmeasured": unmeasured_in(sides.notes),
        "rows": by_time_lost(rows),
        "pooled": pooled_rows,
        "benchdnn": None,
        "peak": None,
        "program": None,
        "device": None,
    }
    if gate.max_percent is not None:
        result["failures"] = [*unmeasured_failures(result), *_gate_failures(result, totals, gate)]
    return result


def cut_rows(rows: list[Row], notes: list[str], limit: int | None) -> None:
    """Deletes the rows beyond the limit, and adds a note that says so."""
    if limit is not None and limit < len(rows):
        notes.append(f"{len(rows) - limit:,} more rows are not shown; --max 0 has all")
        del rows[limit:]
