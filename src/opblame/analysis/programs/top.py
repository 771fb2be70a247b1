"""Answers `top` for a program: by workload, or by any other grouping with the workloads weighted."""

from collections.abc import Iterator, Mapping

from opblame.analysis.repeats.spread import is_far, spread_of
from opblame.analysis.results.common_keys import add_notes, new_result, work_ms
from opblame.analysis.results.top import FindingRow, Top, TopRow
from opblame.analysis.time.advice import RUN, by_gain, finding_rows
from opblame.analysis.time.top import GROUPINGS, top
from opblame.analysis.totals import notes_of
from opblame.model.capture import Capture
from opblame.model.compilation import BASES
from opblame.model.errors import OpblameError
from opblame.model.notes import alarms_in, prefixed
from opblame.model.program import Program, Workload
from opblame.model.sums import summed
from opblame.model.text import milliseconds

BY_WORKLOAD = "workload"

Captures = Mapping[str, Capture]
"""These are the captures of the workloads that have one, by their ids."""

_SHARED_GROUPINGS = ("type", "kernel", "line")
"""A row of these means the same in every model. Any other belongs to one."""
_MIN_FINDING_SHARE = 0.02
_MAX_FINDINGS = 5
_NOTABLE_OVERLAP = 0.02
_NOTABLE_REPLAY_RATIO = 1.3
"""A note says so if a replay differs from all the usual calls by this factor."""
_MIN_NOTED_SHARE = 0.02
"""Only a workload with this share of the calls' time gets notes."""
_NOTABLE_HOOK_SHARE = 0.05


def _weight(workload: Workload, capture: Capture) -> float:
    """Returns the factor that turns the times of a capture into those of all the workload's calls."""
    capture_ms = capture.about.total_ms - capture.about.profiler_ms
    return workload.steady_ms / capture_ms if capture_ms else 0.0


def models_ms(program: Program) -> float:
    """Returns the time of all calls. It is more than their wall time where they overlap."""
    return sum(workload.ms for workload in program.workloads)


def _workload_notes(workload: Workload, capture: Capture | None, all_ms: float) -> Iterator[str]:
    if capture is None:
        yield f"{workload.id} has no capture: {workload.problem}"
        return
    if workload.ms < _MIN_NOTED_SHARE * all_ms:
        return
    if workload.profiler_ms > _NOTABLE_HOOK_SHARE * workload.ms:
        yield f"{milliseconds(workload.profiler_ms)} ms of {workload.id} are opblame's own, to look at a call"
    if workload.warm_up_ms > _MIN_NOTED_SHARE * all_ms:
        yield f"{milliseconds(workload.warm_up_ms)} ms of {workload.id} are compiling or cold first calls"
    replay_ms = capture.about.latency_ms
    usual = workload.latency_ms
    if workload.method == "replayed" and replay_ms and workload.calls > 1:
        is_alike = usual["min"] / _NOTABLE_REPLAY_RATIO < replay_ms < usual["p50"] * _NOTABLE_REPLAY_RATIO
        if not is_alike:
            yield (
                f"a replay of {workload.id} takes {milliseconds(replay_ms)} ms, and a real call "
                f"{milliseconds(usual['p50'])}: alone and with warm caches, its time may be divided otherwise"
            )


def _program_notes(program: Program, captures: Captures) -> list[str]:
    notes = list(program.notes)
    all_ms = models_ms(program)
    busy_ms = program.wall_ms - program.outside_ms
    if all_ms > (1 + _NOTABLE_OVERLAP) * busy_ms:
        notes.append(
            f"calls ran at the same time: their {milliseconds(all_ms)} ms lie within {milliseconds(busy_ms)} "
            "ms of the wall time, and shares are of the sum"
        )
    for workload in program.workloads:
        capture = captures.get(workload.id)
        notes += _workload_notes(workload, capture, all_ms)
        if capture and workload.method != "imported":  # An import's alarms are the program's own.
            notes += prefixed(workload.id, alarms_in(notes_of(capture.about)))
    return notes


def _findings(program: Program, captures: Captures) -> list[FindingRow]:
    """Returns the workloads' findings that concern enough of the whole, with the time of all calls."""
    findings: list[FindingRow] = []
    min_ms = _MIN_FINDING_SHARE * models_ms(program)
    for workload in program.workloads:
        capture = captures.get(workload.id)
        if capture is None:
            continue
        weight = _weight(workload, capture)
        for finding in finding_rows(capture, f"{RUN}:{workload.id}"):
            if finding["ms"] and weight * finding["ms"] < min_ms:
                continue
            if finding["ms"] and not capture.about.is_sum:
                finding["evidence"] = f"per call: {finding['evidence']}"
            finding["text"] = f"in {workload.id}, {finding['text']}"
            finding["ms"] *= weight
            finding["gain_ms"] *= weight
            finding["workload"] = workload.id
            findings.append(finding)
    return by_gain(findings)[:_MAX_FINDINGS]


def _outside_by_reason(program: Program) -> dict[str, float]:
    profiler_ms = min(program.profiler_ms, program.outside_ms)
    loading_ms = min(program.loading_ms, program.outside_ms - profiler_ms)
    return {
        "profiler": profiler_ms,
        "loading": loading_ms,
        "outside": program.outside_ms - profiler_ms - loading_ms,
    }


def _answer(
    program: Program,
    captures: Captures,
    by: str,
    rows: list[TopRow],
    unattributed: Mapping[str, float],
    limit: int | None,
) -> Top:
    """Returns the answer with these rows. `unattributed` is the time of calls that is in none of them."""
    rows.sort(key=lambda row: -row["ms"])
    shown = rows[:limit]
    by_reason = summed([*_outside_by_reason(program).items(), ("other", 0.0), *unattributed.items()])
    ms_by_basis = summed((row["basis"], row["ms"]) for row in shown)
    runtimes = dict.fromkeys(workload.runtime for workload in program.workloads if workload.runtime)
    result: Top = {
        **new_result(_program_notes(program, captures)),
        "model": program.name,
        "setup": " and ".join(runtimes),
        "threads": None,
        "latency_ms": None,
        "total_ms": models_ms(program) + program.outside_ms,
        "profiler_ms": by_reason["profiler"],
        "elsewhere_ms": sum(row["ms"] for row in rows[len(shown) :]),
        "unattributed_ms": sum(by_reason.values()),
        "python_ms": by_reason.get("python"),
        "timeline": "host",
        "device_wait_ms": 0.0,
        "device": None,
        "ranks": None,
        "basis_ms": {basis: ms_by_basis.get(basis, 0.0) for basis in BASES},
        "unattributed": by_reason,
        "about": {"created": program.created, "versions": program.versions, "machine": program.machine},
        "call_overhead_ms": None,
        "first_ms": None,
        "by": by,
        "attributed_ms": sum(row["ms"] for row in rows),
        "line_ms": sum(row["ms"] for row in rows) if by == "line" else None,
        "slowest_line": None,
        "rows": shown,
        "headroom": None,
        "findings": _findings(program, captures),
        "nodes_run": 0,
        "nodes_not_run": {},
        "log": None,
        "program": {
            "wall_ms": program.wall_ms,
            "outside_ms": program.outside_ms,
            "models_ms": models_ms(program),
            "exit_status": program.exit_status,
            "kept_inputs": {},
        },
    }
    if len(shown) < len(rows):
        result["notes"].append(
            f"{len(rows) - len(shown)} more rows count as elsewhere; `top --max 0` has all"
        )
    return result


def _workload_row(workload: Workload) -> TopRow:
    return {
        "id": workload.id,
        "name": " ".join(filter(None, [workload.model, workload.phase])),
        "type": BY_WORKLOAD,
        "ms": workload.ms,
        "calls": workload.calls,
        "nodes": [],
        "basis": "exact",
        "kernel": None,
        "inserted": False,
        "samples": 0,
        "gflop_s": None,
        "gb_s": None,
        "limit_ms": None,
        "bound": None,
        "model": workload.model,
        "runtime": workload.runtime,
        "phase": workload.phase or None,
        "shapes": workload.shapes,
        "latency_ms": workload.latency_ms,
        "warm_up_ms": workload.warm_up_ms,
        "profiler_ms": workload.profiler_ms,
        "method": workload.method,
        "problem": workload.problem,
    }


def _add_instances(whole: TopRow, row: TopRow, weight: float, is_first: bool) -> None:
    """Adds a workload's times to a layer's instances. A workload's outlier must stay one in the sum."""
    earlier = [] if is_first else [(each["name"], each["ms"]) for each in whole["instances"]]
    ms = summed([*earlier, *((each["name"], weight * each["ms"]) for each in row["instances"])])
    spread = spread_of(list(ms.values())) if len(ms) > 1 else None
    reasons = {each["name"]: each["why"] for each in (*whole["outliers"], *row["outliers"])}
    whole["repeats"] = max(1, len(ms))
    whole["spread"] = spread
    whole["instances"] = [{"name": name, "ms": ms[name]} for name in ms]
    whole["outliers"] = [
        {"name": name, "ms": ms[name], "ratio": ms[name] / spread["median_ms"], "why": why}
        for name, why in reasons.items()
        if spread and spread["median_ms"] and is_far(ms[name], spread["median_ms"])
    ]


class _WeightedRows:
    """Adds up the rows of the workloads, each scaled to the real time of its calls."""

    def __init__(self, by: str, has_several_models: bool) -> None:
        self.rows: dict[object, TopRow] = {}
        self._by = by
        self._names_model = has_several_models and by not in _SHARED_GROUPINGS

    def add(self, workload: Workload, result: Top, weight: float) -> None:
        """Adds one workload's answer. A row keeps the id that it has in the first of its `workloads`."""
        is_sum = result["latency_ms"] is None
        for row in result["rows"]:
            name = f"{workload.model}: {row['name']}" if self._names_model else row["name"]
            key = name, row["id"] if self._by == "line" else None
            if key not in self.rows:
                self.rows[key] = {
                    **row,
                    "name": name,
                    "ms": 0.0,
                    "calls": 0.0,
                    "nodes": [],
                    "basis": row["basis"] and max(row["basis"], "inferred", key=BASES.index),
                    "samples": 0,
                    "gflop_s": None,
                    "gb_s": None,
                    "limit_ms": None,
                    "bound": None,
                    "workloads": {},
                }
            whole = self.rows[key]
            whole["ms"] += weight * row["ms"]
            whole["calls"] += row["calls"] * (1 if is_sum else workload.calls)
            whole["nodes"] = list(dict.fromkeys([*whole["nodes"], *row["nodes"]]))
            whole["samples"] += row["samples"]
            if self._by == "layer":
                _add_instances(whole, row, weight, is_first=not whole["workloads"])
            whole["workloads"][workload.id] = whole["workloads"].get(workload.id, 0.0) + weight * row["ms"]


def _weighted_top(program: Program, captures: Captures, by: str, depth: int | None, limit: int | None) -> Top:
    if by == "line" and not any(capture.python_source for capture in captures.values()):
        raise OpblameError(f"no model of {program.name} has lines of Python", "use --by node or --by type")
    weighted = _WeightedRows(by, len({workload.model for workload in program.workloads}) > 1)
    unattributed = []
    for workload in program.workloads:
        capture = captures.get(workload.id)
        unattributed += [("warm_up", workload.warm_up_ms), ("profiler", workload.profiler_ms)]
        if capture is None or not _weight(workload, capture):
            unattributed.append(("no_capture", workload.steady_ms))
        elif by == "line" and not capture.python_source:
            unattributed.append(("no_line", workload.steady_ms))
        else:
            result = top(capture, by, depth)
            parts = {reason: ms for reason, ms in result["unattributed"].items() if reason != "profiler"}
            weight = workload.steady_ms / max(work_ms(result), sum(row["ms"] for row in result["rows"]))
            weighted.add(workload, result, weight)
            unattributed += [(reason, weight * ms) for reason, ms in parts.items()]
    result = _answer(program, captures, by, list(weighted.rows.values()), summed(unattributed), limit)
    note = "these times are inferred: each workload's real time is divided as that of a few of its calls was"
    add_notes(result, [note])
    return result


def program_top(
    program: Program, captures: Captures, by: str, depth: int | None = None, limit: int | None = None
) -> Top:
    """Returns the slowest `limit` rows of a program."""
    if by == BY_WORKLOAD:
        return _answer(program, captures, by, list(map(_workload_row, program.workloads)), {}, limit)
    if by not in GROUPINGS:
        raise OpblameError(f"cannot group by '{by}'", f"use one of: {', '.join([BY_WORKLOAD, *GROUPINGS])}")
    return _weighted_top(program, captures, by, depth, limit)
