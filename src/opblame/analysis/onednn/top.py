"""Where a log's time goes, by operation, primitive or implementation; and what is known of one of those."""

from collections.abc import Callable, Iterator, Sequence

from opblame.analysis.onednn.naming import describe_with_layouts, implementation, is_reference
from opblame.analysis.onednn.work import flops
from opblame.analysis.results.stages import Blame
from opblame.analysis.results.top import FindingRow, LoggedOperation, Top, TopRow
from opblame.analysis.targets import suggest
from opblame.analysis.totals import circumstances, run_result
from opblame.model.errors import OpblameError
from opblame.model.library_log import Call, Log, Operation
from opblame.tools.onednn.problem import problem_of

_GROUPINGS = {"operation": "launch", "primitive": "type", "implementation": "kernel"}
_KEYS: dict[str, Callable[[Call], str]] = {"type": lambda call: call.kind, "kernel": implementation}
_MOST_FINDINGS, _REASONS_SHOWN, _WORTH_SAYING = 5, 3, 0.02


def _name(operation: Operation) -> str:
    return describe_with_layouts(operation.call, problem_of(operation.call))


def _groups(log: Log, by: str) -> list[tuple[str, list[int]]]:
    """Slowest first."""
    groups: dict[str, list[int]] = {}
    for index, operation in enumerate(log.operations):
        groups.setdefault(_KEYS[by](operation.call) if by in _KEYS else str(index), []).append(index)
    return sorted(groups.items(), key=lambda group: -sum(log.operations[index].ms for index in group[1]))


def _steady_ms(members: Sequence[Operation]) -> float | None:
    later = sum(each.calls - each.first_calls for each in members)
    return max(0.0, sum(each.ms - each.first_ms for each in members)) / later if later else None


def _rate(members: Sequence[Operation]) -> float | None:
    """In the steady state, where there is one."""
    steady = [(each.call, each.calls - each.first_calls, each.ms - each.first_ms) for each in members]
    parts = [part for part in steady if part[1]] or [(each.call, each.calls, each.ms) for each in members]
    counts, ms = [(flops(call) or 0) * calls for call, calls, _ in parts], sum(part[2] for part in parts)
    return sum(counts) / ms / 1e6 if all(counts) and ms > 0 else None


def _row(by: str, key: str, members: Sequence[Operation]) -> TopRow:
    slowest, kernels = max(members, key=lambda each: each.ms), {implementation(each.call) for each in members}
    return {
        "id": f"{by}:{key}",
        "name": key if by in _KEYS else _name(slowest),
        "type": slowest.call.kind,
        "ms": sum(each.ms for each in members),
        "calls": sum(each.calls for each in members),
        "nodes": [],
        "basis": "exact",
        "kernel": kernels.pop() if len(kernels) == 1 else None,
        "inserted": False,
        "samples": 0,
        "gflop_s": _rate(members),
        "gb_s": None,
        "first_ms": sum(each.first_ms for each in members),
        "steady_ms": _steady_ms(members),
        "creation_ms": sum(each.creation_ms for each in members),
        "reference": any(is_reference(each.call) for each in members),
        "passed_over": list(slowest.passed_over) if by not in _KEYS else [],
    }


def _why_reference(log: Log, operation: Operation) -> str:
    """Last come the implementations that were nearest to being chosen."""
    reasons = [
        text for text in operation.passed_over if "unsupported isa" not in text
    ] or operation.passed_over
    if reasons:
        return f"passed over: {'; '.join(reasons[-_REASONS_SHOWN:])}"
    if log.lines.get("dispatch"):
        return "the log has no create:dispatch line for it"
    return "ONEDNN_VERBOSE=profile,dispatch logs why others were passed over (oneDNN 3.2 and later)"


def _findings(log: Log) -> Iterator[FindingRow]:
    groups: dict[tuple[str, str], list[int]] = {}
    for index, (call, calls, *_) in enumerate(log.operations):
        if calls and (is_reference(call) or call.kind == "reorder"):
            groups.setdefault((call.kind, implementation(call) * is_reference(call)), []).append(index)
    for (kind, kernel), indexes in groups.items():
        indexes.sort(key=lambda index: -log.operations[index].ms)
        ms, slowest = sum(log.operations[index].ms for index in indexes), log.operations[indexes[0]]
        ids, count = [f"launch:{i}" for i in indexes], f"{len(indexes):,} operation{'s' * (len(indexes) > 1)}"
        if kernel:
            text, why = f"{kind} runs a reference kernel, {kernel}, in {count}", _why_reference(log, slowest)
            yield {"kind": "reference-kernel", "text": text, "ms": ms, "launches": ids, "evidence": why}
        elif ms >= _WORTH_SAYING * log.about.total_ms:
            text, why = f"reorders take {count}", f"most in {_name(slowest)}"
            yield {"kind": "conversions", "text": text, "ms": ms, "launches": ids, "evidence": why}


def log_top(log: Log, by: str, limit: int | None) -> Top:
    if (grouping := _GROUPINGS.get(by, by)) not in _GROUPINGS.values():
        raise OpblameError(f"cannot group a log by '{by}'", f"use one of: {', '.join(_GROUPINGS)}")
    groups, everything = _groups(log, grouping), log.operations
    rows = [_row(grouping, key, [everything[index] for index in indexes]) for key, indexes in groups[:limit]]
    shown, total = sum(row["ms"] for row in rows), log.about.total_ms
    head = run_result(log)
    result: Top = {
        **head,
        "elsewhere_ms": max(0.0, total - shown) if len(rows) < len(groups) else 0.0,
        "unattributed_ms": head["total_ms"] - total,
        "unattributed": {"profiler": 0.0, "other": head["total_ms"] - total},
        "basis_ms": {"exact": shown, "inferred": 0.0, "guessed": 0.0},
        "about": circumstances(log.about),
        "call_overhead_ms": None,
        "first_ms": None,
        "by": grouping,
        "attributed_ms": total,
        "rows": rows,
        "findings": sorted(_findings(log), key=lambda finding: -finding["ms"])[:_MOST_FINDINGS],
        "nodes_run": 0,
        "nodes_not_run": {},
        "log": {
            "lines": log.lines,
            "first_ms": sum(each.first_ms for each in everything),
            "creation_ms": sum(each.creation_ms for each in everything),
            "skipped": [
                {"reason": s.reason, "lines": s.lines, "where": s.where, "text": s.text} for s in log.skipped
            ],
        },
    }
    if len(rows) < len(groups):
        result["notes"].append(
            f"{len(groups) - len(rows):,} more rows count as elsewhere; `top --max 0` has all"
        )
    return result


def _logged(index: int, operation: Operation) -> LoggedOperation:
    return {
        **_row("launch", str(index), [operation]),
        "fields": operation.call._asdict(),
        "fastest_ms": operation.fastest_ms,
        "median_ms": operation.median_ms,
        "creations": operation.creations,
    }


def log_blame(log: Log, word: str) -> Blame:
    """`word` is an `id` from `top`."""
    prefix, _, key = word.partition(":")
    kind = _GROUPINGS.get(prefix, prefix)
    indexes = dict(_groups(log, kind)).get(key) if kind in _GROUPINGS.values() else None
    if not indexes:
        ids = [f"{by}:{name}" for by in _KEYS for name, _ in _groups(log, by)]
        raise OpblameError(f"the log has no '{word}'", suggest(word, ids, "`opblame top RUN` lists the ids"))
    rows = sorted((_logged(index, log.operations[index]) for index in indexes), key=lambda row: -row["ms"])
    return {
        **run_result(log),
        "kind": kind,
        "name": key if kind in _KEYS else rows[0]["name"],
        "ms": sum(row["ms"] for row in rows),
        "nodes": [],
        "shares": [],
        "launches": [],
        "story": None,
        "trace": [],
        "hot_loop": None,
        "waiting_ms": 0.0,
        "operations": rows,
    }
