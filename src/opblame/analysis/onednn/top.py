"""Answers `top` and `blame` for a log: where its time goes, by operation, primitive or implementation."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from opblame.analysis.onednn.naming import describe_with_layouts, implementation, is_reference
from opblame.analysis.onednn.work import flops
from opblame.analysis.results.stages import Blame
from opblame.analysis.results.top import LoggedOperation, LogTotals, Top, TopRow
from opblame.analysis.targets import suggest
from opblame.analysis.time.advice import advised, by_gain
from opblame.analysis.totals import describe_run, run_result
from opblame.model.errors import OpblameError
from opblame.model.library_log import Call, Log, Operation
from opblame.model.text import plural
from opblame.model.timing import Finding
from opblame.tools.onednn.problem import problem_of

_GROUPINGS = {"operation": "launch", "primitive": "type", "implementation": "kernel"}
"""oneDNN's word for each grouping, and the word that `top` has for it in the recording of a model."""
_GROUP_KEYS: dict[str, Callable[[Call], str]] = {"type": lambda call: call.kind, "kernel": implementation}
"""How each grouping that merges operations gets the key of a call."""

_MAX_FINDINGS = 5
_MAX_REASONS = 3
"""A finding quotes at most this many of oneDNN's reasons for skipping an implementation."""
_MIN_REORDER_SHARE = 0.02
"""Reorders are a finding if they take this share of the log's time."""
_FLOPS_PER_MS_IN_A_GFLOP_S = 1e6


class _Work(NamedTuple):
    """Some of the calls of one operation."""

    call: Call
    calls: int
    ms: float


def _name(operation: Operation) -> str:
    return describe_with_layouts(operation.call, problem_of(operation.call))


def _total_ms(log: Log, indexes: Sequence[int]) -> float:
    return sum(log.operations[index].ms for index in indexes)


def _group_operations(log: Log, grouping: str) -> list[tuple[str, list[int]]]:
    """Returns each group's key with the indexes of its operations, the slowest group first."""
    key_of = _GROUP_KEYS.get(grouping)
    groups: dict[str, list[int]] = {}
    for index, operation in enumerate(log.operations):
        key = key_of(operation.call) if key_of else str(index)
        groups.setdefault(key, []).append(index)
    return sorted(groups.items(), key=lambda group: -_total_ms(log, group[1]))


def _steady_ms(operations: Sequence[Operation]) -> float | None:
    """Returns the mean time of a call after the first, or None if there is no such call."""
    later_calls = sum(operation.calls - operation.first_calls for operation in operations)
    if not later_calls:
        return None
    later_ms = sum(operation.ms - operation.first_ms for operation in operations)
    return max(0.0, later_ms) / later_calls


def _gflop_s(operations: Sequence[Operation]) -> float | None:
    """Returns the GFLOP/s of the calls after the first, or of all calls if there are none of those."""
    parts = [
        _Work(operation.call, operation.calls - operation.first_calls, operation.ms - operation.first_ms)
        for operation in operations
        if operation.calls != operation.first_calls
    ]
    if not parts:
        parts = [_Work(operation.call, operation.calls, operation.ms) for operation in operations]
    flop_counts = [(flops(part.call) or 0) * part.calls for part in parts]
    ms = sum(part.ms for part in parts)
    if not all(flop_counts) or ms <= 0:
        return None
    return sum(flop_counts) / ms / _FLOPS_PER_MS_IN_A_GFLOP_S


def _make_row(grouping: str, key: str, operations: Sequence[Operation]) -> TopRow:
    slowest = max(operations, key=lambda operation: operation.ms)
    kernels = {implementation(operation.call) for operation in operations}
    is_one_operation = grouping not in _GROUP_KEYS
    return {
        "id": f"{grouping}:{key}",
        "name": _name(slowest) if is_one_operation else key,
        "type": slowest.call.kind,
        "ms": sum(operation.ms for operation in operations),
        "calls": sum(operation.calls for operation in operations),
        "nodes": [],
        "basis": "exact",
        "kernel": kernels.pop() if len(kernels) == 1 else None,
        "inserted": False,
        "samples": 0,
        "gflop_s": _gflop_s(operations),
        "gb_s": None,
        "limit_ms": None,
        "bound": None,
        "first_ms": sum(operation.first_ms for operation in operations),
        "steady_ms": _steady_ms(operations),
        "creation_ms": sum(operation.creation_ms for operation in operations),
        "reference": any(is_reference(operation.call) for operation in operations),
        "passed_over": list(slowest.passed_over) if is_one_operation else [],
    }


def _why_reference(log: Log, operation: Operation) -> str:
    """Says why oneDNN chose no optimised implementation, or how to find that out."""
    telling_reasons = [reason for reason in operation.passed_over if "unsupported isa" not in reason]
    reasons = telling_reasons or operation.passed_over
    if reasons:
        # Last come the implementations that were nearest to being chosen.
        return f"passed over: {'; '.join(reasons[-_MAX_REASONS:])}"
    if log.lines.get("dispatch"):
        return "the log has no create:dispatch line for it"
    return "ONEDNN_VERBOSE=profile,dispatch logs why others were passed over (oneDNN 3.2 and later)"


def _findings(log: Log) -> Iterator[Finding]:
    """Yields a finding for each reference kernel, and one for the other reorders if they take long."""
    # The key is a primitive with its reference kernel, which is None for the other reorders.
    groups: dict[tuple[str, str | None], list[int]] = {}
    for index, operation in enumerate(log.operations):
        call = operation.call
        if not operation.calls:
            continue
        if is_reference(call):
            groups.setdefault((call.kind, implementation(call)), []).append(index)
        elif call.kind == "reorder":
            groups.setdefault((call.kind, None), []).append(index)

    for (primitive, kernel), indexes in groups.items():
        indexes.sort(key=lambda index: -log.operations[index].ms)
        slowest = log.operations[indexes[0]]
        ms = _total_ms(log, indexes)
        count = plural(len(indexes), "operation")
        if kernel:
            text = f"{primitive} runs a reference kernel, {kernel}, in {count}"
            yield Finding("reference-kernel", text, ms, indexes, _why_reference(log, slowest))
        elif ms >= _MIN_REORDER_SHARE * log.about.total_ms:
            yield Finding("conversions", f"reorders take {count}", ms, indexes, f"most in {_name(slowest)}")


def _log_totals(log: Log) -> LogTotals:
    return {
        "lines": log.lines,
        "first_ms": sum(operation.first_ms for operation in log.operations),
        "creation_ms": sum(operation.creation_ms for operation in log.operations),
        "skipped": [
            {"reason": skipped.reason, "lines": skipped.lines, "where": skipped.where, "text": skipped.text}
            for skipped in log.skipped
        ],
    }


def log_top(log: Log, by: str, limit: int | None) -> Top:
    """Returns the answer of `top` for a log, with at most `limit` rows."""
    grouping = _GROUPINGS.get(by, by)
    if grouping not in _GROUPINGS.values():
        raise OpblameError(f"cannot group a log by '{by}'", f"use one of: {', '.join(_GROUPINGS)}")
    groups = _group_operations(log, grouping)
    rows = []
    for key, indexes in groups[:limit]:
        rows.append(_make_row(grouping, key, [log.operations[index] for index in indexes]))

    hidden_rows = len(groups) - len(rows)
    shown_ms = sum(row["ms"] for row in rows)
    logged_ms = log.about.total_ms
    run = run_result(log)
    unlogged_ms = run["total_ms"] - logged_ms
    result: Top = {
        **run,
        "elsewhere_ms": max(0.0, logged_ms - shown_ms) if hidden_rows else 0.0,
        "unattributed_ms": unlogged_ms,
        "unattributed": {"profiler": 0.0, "other": unlogged_ms},
        "python_ms": None,
        "timeline": "host",
        "device_wait_ms": 0.0,
        "device": None,
        "ranks": None,
        "basis_ms": {"exact": shown_ms, "inferred": 0.0, "guessed": 0.0},
        "about": describe_run(log.about),
        "call_overhead_ms": None,
        "first_ms": None,
        "by": grouping,
        "attributed_ms": logged_ms,
        "line_ms": None,
        "slowest_line": None,
        "rows": rows,
        "headroom": None,
        "findings": by_gain(advised(log.about, each, each.ms) for each in _findings(log))[:_MAX_FINDINGS],
        "nodes_run": 0,
        "nodes_not_run": {},
        "program": None,
        "log": _log_totals(log),
    }
    if hidden_rows:
        result["notes"].append(f"{hidden_rows:,} more rows count as elsewhere; `top --max 0` has all")
    return result


def _logged_operation(index: int, operation: Operation) -> LoggedOperation:
    return {
        **_make_row("launch", str(index), [operation]),
        "fields": operation.call._asdict(),
        "fastest_ms": operation.fastest_ms,
        "median_ms": operation.median_ms,
        "creations": operation.creations,
    }


def _unknown_id(log: Log, word: str) -> OpblameError:
    ids = [f"{grouping}:{key}" for grouping in _GROUP_KEYS for key, _ in _group_operations(log, grouping)]
    return OpblameError(f"the log has no '{word}'", suggest(word, ids, "`opblame top RUN` lists the ids"))


def log_blame(log: Log, word: str) -> Blame:
    """Returns the answer of `blame` for a log. `word` is the `id` of a row of `top`."""
    prefix, _, key = word.partition(":")
    grouping = _GROUPINGS.get(prefix, prefix)
    if grouping not in _GROUPINGS.values():
        raise _unknown_id(log, word)
    indexes = dict(_group_operations(log, grouping)).get(key)
    if not indexes:
        raise _unknown_id(log, word)

    rows = [_logged_operation(index, log.operations[index]) for index in indexes]
    rows.sort(key=lambda row: -row["ms"])
    return {
        **run_result(log),
        "timeline": "host",
        "kind": grouping,
        "name": key if grouping in _GROUP_KEYS else rows[0]["name"],
        "ms": sum(row["ms"] for row in rows),
        "nodes": [],
        "shares": [],
        "launches": [],
        "story": None,
        "other_stories": [],
        "python": None,
        "stack": [],
        "lines": [],
        "layer": None,
        "trace": [],
        "hot_loop": None,
        "waiting_ms": 0.0,
        "operations": rows,
    }
