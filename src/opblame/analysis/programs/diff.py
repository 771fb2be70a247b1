"""Answers `diff` for programs: each workload by its real calls, and then its ops by its captures."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from opblame.analysis.changes.gate import Gate
from opblame.analysis.changes.pairs import MIN_STEADY_INFERENCES, Measure, Pair, Sides, differences
from opblame.analysis.changes.rows import Totals, by_time_lost, count_verdicts, mark_inconclusive
from opblame.analysis.changes.table import tabulate
from opblame.analysis.programs.workload_pairs import Matched, first_of, match_workloads
from opblame.analysis.results.changes import DECIDED, ChangeRow, Diff, ProgramChanges
from opblame.analysis.results.common_keys import add_notes
from opblame.model.capture import About
from opblame.model.notes import alarms_in, prefixed, unmeasured_in
from opblame.model.program import Program, Workload

_MAX_SIZE_RATIO = 1.1
"""Calls whose sizes differ by more than this are other work, and their times get no verdict."""
_MIN_GATED_SHARE = 0.02
"""The ops of a workload with less of the time fail no gate."""
_OTHER_SHAPES = "the two sides' calls have other shapes"
_CANNOT_JUDGE = "the gate cannot judge"

DiffCaptures = Callable[[Matched], Diff | None]
"""Compares the captures of one workload. It returns None unless each run has one."""


class WorkloadDiff(NamedTuple):
    """What was found of one workload."""

    name: str
    matched: Matched
    ops: Diff | None
    """Its times are those of one call."""


def _are_far_apart(a: Sequence[float], b: Sequence[float]) -> bool:
    low, high = sorted([fmean(a), fmean(b)])
    return high > _MAX_SIZE_RATIO * low


def _measure(workload: Workload) -> Measure:
    """Leaves out the warm-up, which a run pays once, however long it is."""
    return Measure(
        ms=workload.steady_ms,
        calls=workload.calls,
        fastest_ms=workload.latency_ms["min"],
        typical_ms=workload.latency_ms["p50"],
        first_ms=workload.first_ms,
        is_steady=workload.calls > MIN_STEADY_INFERENCES,
    )


def _shapes_text(workload: Workload) -> str:
    return ", ".join(f"{name} {shape}" for name, shape in workload.shapes.items()) or "various"


def _traits(workload: Workload) -> dict[str, str]:
    return {"model": workload.model, "runtime": workload.runtime, "setup": workload.setup}


def _pair(name: str, a: list[Workload], b: list[Workload]) -> Pair:
    pair = Pair(name, "workload", list(map(_measure, a)), list(map(_measure, b)))
    if not a or not b:
        return pair
    pair.causes += differences(_traits(a[0]), _traits(b[0]))
    if a[0].ranges != b[0].ranges:
        pair.causes.append({"kind": "shapes", "a": _shapes_text(a[0]), "b": _shapes_text(b[0])})
        have_same_inputs = a[0].ranges.keys() == b[0].ranges.keys() or bool(a[0].phase)
        sizes_a, sizes_b = ([each.mean_size for each in side] for side in (a, b))
        pair.is_mixed = have_same_inputs and _are_far_apart(sizes_a, sizes_b)
    return pair


def _about(program: Program) -> About:
    steady_ms = sum(workload.steady_ms for workload in program.workloads)
    runtimes = " and ".join(dict.fromkeys(workload.runtime for workload in program.workloads))
    return About(
        program.name, "", "", runtimes, program.created, versions=program.versions, total_ms=steady_ms
    )


def diff_workloads(programs: Sequence[Program], diff_captures: DiffCaptures) -> list[WorkloadDiff]:
    """Matches the workloads of all the runs, and compares the captures of each."""
    diffs: list[WorkloadDiff] = []
    for matched in match_workloads(programs):
        name = first_of(matched).id
        while any(name == earlier.name for earlier in diffs):
            name += "'"
        diffs.append(WorkloadDiff(name, matched, diff_captures(matched)))
    return diffs


def _scaled_rows(rows: Sequence[ChangeRow], name: str, whole: ChangeRow, ops: Diff) -> list[ChangeRow]:
    """Returns a workload's rows with the times of all its calls. Ratios and verdicts stay those of a call."""
    scaled = []
    for row in rows:
        copy: ChangeRow = {**row, "name": f"{name}: {row['name']}", "workload": name}
        copy["a_ms"] *= whole["a_calls"]
        copy["b_ms"] *= whole["b_calls"]
        copy["a_calls"] *= whole["a_calls"]
        copy["b_calls"] *= whole["b_calls"]
        copy["causes"] = [*row["causes"], *(cause for cause in ops["causes"] if cause not in row["causes"])]
        scaled.append(copy)
    return scaled


def _add_ops(result: Diff, workload: WorkloadDiff, whole: ChangeRow, a_count: int) -> None:
    """Adds what the captures of one workload show."""
    name, matched, ops = workload
    if ops is None:
        if all(matched):
            add_notes(result, [f"{name} has no capture in some run, so only its calls are compared"])
        return
    sizes = [each.captured_size or 0.0 for each in matched if each]
    has_other_shapes = _are_far_apart(sizes[:a_count], sizes[a_count:])
    rows = _scaled_rows(ops["rows"], name, whole, ops)
    pooled = _scaled_rows(ops["pooled"], name, whole, ops)
    for row in (*rows, *pooled):
        if has_other_shapes and row["verdict"] in DECIDED:
            mark_inconclusive(row, _OTHER_SHAPES)
    result["by"] = ops["by"]
    result["rows"] += rows
    result["pooled"] += pooled
    result["added_nodes"] = list(dict.fromkeys([*result["added_nodes"], *ops["added_nodes"]]))
    result["removed_nodes"] = list(dict.fromkeys([*result["removed_nodes"], *ops["removed_nodes"]]))
    whole["causes"] = [*whole["causes"], *(cause for cause in ops["causes"] if cause["kind"] != "inputs")]
    add_notes(result, prefixed(name, alarms_in(ops["notes"])))
    is_small = Totals(result["a"]["total_ms"], result["b"]["total_ms"]).share(whole) < _MIN_GATED_SHARE
    is_total_only = result["gate"] is not None and result["gate"]["scope"] == "total"
    is_gated = not (has_other_shapes or is_small or is_total_only)
    failures = [each for each in ops["failures"] if is_gated or each.startswith(_CANNOT_JUDGE)]
    result["failures"] += [f"in {name}, {failure}" for failure in failures]


def _totals(a: Sequence[Program], b: Sequence[Program], workloads: list[ChangeRow]) -> ProgramChanges:
    return {
        "a_wall_ms": fmean(program.wall_ms for program in a),
        "b_wall_ms": fmean(program.wall_ms for program in b),
        "a_outside_ms": fmean(program.outside_ms for program in a),
        "b_outside_ms": fmean(program.outside_ms for program in b),
        "workloads": workloads,
    }


def diff_programs(
    a: Sequence[Program], b: Sequence[Program], workloads: Sequence[WorkloadDiff], gate: Gate
) -> Diff:
    """Returns the answer for the runs of two programs. `workloads` has those of `a`, and then of `b`."""
    pairs = [
        _pair(name, list(filter(None, matched[: len(a)])), list(filter(None, matched[len(a) :])))
        for name, matched, _ in workloads
    ]
    alarms = [note for program in (*a, *b) for note in prefixed(program.name, alarms_in(program.notes))]
    result = tabulate(Sides(pairs, [], alarms), list(map(_about, a)), list(map(_about, b)), gate)
    whole_rows: Mapping[str, ChangeRow] = {row["name"]: row for row in result["rows"]}
    result["program"] = _totals(a, b, result["rows"])
    result["rows"] = []
    result["pooled"] = []
    for workload in workloads:
        _add_ops(result, workload, whole_rows[workload.name], len(a))
    result["rows"] = by_time_lost(result["rows"])
    result["pooled"] = by_time_lost(result["pooled"])
    result["counts"] = count_verdicts(result["rows"])
    result["unmeasured"] = unmeasured_in(result["notes"])
    return result
