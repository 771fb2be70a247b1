"""Answers `memory`: the buffers of a program's activations, and the line at which most bytes are live."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from opblame.analysis.coverage import Coverage
from opblame.analysis.memory.lifetimes import KnownPlan, estimate_plan
from opblame.analysis.results.changes import PeakChange
from opblame.analysis.results.common_keys import add_notes
from opblame.analysis.results.memory import Access, BufferRow, Live, Memory
from opblame.analysis.stages.line_pairs import pair_lines
from opblame.analysis.targets import find_nodes
from opblame.analysis.totals import node_names, run_result
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SOURCE
from opblame.model.errors import OpblameError
from opblame.model.memory import Buffer, Plan
from opblame.model.notes import Alarm

_MAX_REUSES_LISTED = 8


_Lifetime = tuple[int, int, int]
"""Says that from a first line to a last, both included, some bytes are live."""


class _Peak(NamedTuple):
    stage: str
    bytes: int


class _Extent(NamedTuple):
    """Names the buffer that last occupied the bytes of an arena from `start` up to `end`."""

    start: int
    end: int
    buffer: str


def find_plan(capture: Capture) -> KnownPlan | None:
    """Returns the compiler's memory plan, or else an estimate, or None if there is no dataflow either."""
    if capture.plan:
        return KnownPlan(capture.plan, unsized_tensors=0)
    for stage in (GRAPH, SOURCE):
        graph = capture.graph(stage)
        if graph and any(op.inputs for op in graph.ops):
            return estimate_plan(stage, graph, capture.def_use(stage))
    return None


def _timeline(lifetimes: Iterable[_Lifetime]) -> list[Live]:
    """Returns the number of live bytes at each line where it changes."""
    changes: dict[int, int] = {}
    for first, last, size in lifetimes:
        changes[first] = changes.get(first, 0) + size
        changes[last + 1] = changes.get(last + 1, 0) - size
    timeline: list[Live] = []
    live_bytes = 0
    for line, change in sorted(changes.items()):
        if change:
            live_bytes += change
            timeline.append({"line": line, "bytes": live_bytes})
    return timeline


def _buffer_timeline(plan: Plan) -> list[Live]:
    return _timeline((buffer.first, buffer.last, buffer.bytes) for buffer in plan.buffers)


def _peak_of(timeline: list[Live]) -> Live:
    return max(timeline, key=lambda point: point["bytes"], default=Live(line=0, bytes=0))


def _allocated_bytes(plan: Plan) -> int | None:
    """Returns the peak size of the arenas. An arena is allocated for as long as any buffer in it is live."""
    buffers_by_arena: dict[str, list[Buffer]] = {}
    for buffer in plan.buffers:
        if buffer.arena in plan.arenas:
            buffers_by_arena.setdefault(buffer.arena, []).append(buffer)
    if not buffers_by_arena:
        return None
    lifetimes = [
        (min(buffer.first for buffer in buffers), max(buffer.last for buffer in buffers), plan.arenas[arena])
        for arena, buffers in buffers_by_arena.items()
    ]
    return _peak_of(_timeline(lifetimes))["bytes"]


def _overwrite(extents: list[_Extent], new: _Extent) -> list[_Extent]:
    """Returns an arena's extents after a new one has taken its bytes from the others."""
    remaining = []
    for old in extents:
        end_below = min(old.end, new.start)
        if old.start < end_below:
            remaining.append(_Extent(old.start, end_below, old.buffer))
        start_above = max(old.start, new.end)
        if start_above < old.end:
            remaining.append(_Extent(start_above, old.end, old.buffer))
    return [*remaining, new]


def _reused_buffers(buffers: list[Buffer]) -> list[list[str]]:
    """Returns, for each buffer, those that last occupied its bytes. They must be sorted by first line."""
    extents_by_arena: dict[str, list[_Extent]] = {}
    reused: list[list[str]] = []
    for buffer in buffers:
        if buffer.offset is None:
            reused.append([])
            continue
        new = _Extent(buffer.offset, buffer.offset + buffer.bytes, buffer.name)
        extents = extents_by_arena.get(buffer.arena, [])
        overlapped = [old.buffer for old in extents if old.start < new.end and new.start < old.end]
        extents_by_arena[buffer.arena] = _overwrite(extents, new)
        reused.append(list(dict.fromkeys(overlapped))[:_MAX_REUSES_LISTED])
    return reused


def _buffer_rows(capture: Capture, plan: Plan, peak_line: int) -> list[BufferRow]:
    """Returns a row for each buffer. Those that are live at the peak come first, the largest leading."""
    listing = capture.listing(plan.stage)
    buffers = sorted(plan.buffers, key=lambda buffer: buffer.first)

    @cache
    def access(number: int) -> Access:
        line = listing[number]
        return {"line": number, "op": line.op, "nodes": node_names(capture, line.nodes)}

    rows: list[BufferRow] = []
    for buffer, reuses in zip(buffers, _reused_buffers(buffers), strict=True):
        writers = list(map(access, buffer.writers))
        rows.append(
            {
                "name": buffer.name,
                "bytes": buffer.bytes,
                "first": buffer.first,
                "last": buffer.last,
                "nodes": list({name: None for writer in writers for name in writer["nodes"]}),
                "writers": writers,
                "readers": list(map(access, buffer.readers)),
                "in_place": not set(buffer.writers).isdisjoint(buffer.readers),
                "arena": buffer.arena or None,
                "offset": buffer.offset,
                "reuses": reuses,
                "at_peak": buffer.first <= peak_line <= buffer.last,
            }
        )
    return sorted(rows, key=lambda row: (not row["at_peak"], -row["bytes"]))


def _nodes_live_at_peak(rows: list[BufferRow], peak_line: int) -> list[str]:
    """Returns the nodes whose results are in the buffers that are live at the peak."""
    nodes = []
    for row in rows:
        if row["at_peak"] and row["writers"]:
            # A buffer holds the value of its last writer so far, or is waiting for that of its first.
            past_writers = [writer for writer in row["writers"] if writer["line"] <= peak_line]
            writer = past_writers[-1] if past_writers else row["writers"][0]
            nodes += writer["nodes"]
    return list(dict.fromkeys(nodes))


def _is_used_by(row: BufferRow, nodes: set[str]) -> bool:
    return any(nodes.intersection(access["nodes"]) for access in (*row["writers"], *row["readers"]))


def memory(capture: Capture, node: str | None = None, limit: int | None = None) -> Memory:
    """Returns the peak and the buffers. With `node`, the rows are the buffers that it reads or writes."""
    known = find_plan(capture)
    if not known:
        raise OpblameError(
            "the capture has neither a compiler's plan of memory nor a dataflow to estimate one from",
            "import the model, or the compiler's last IR, along with its files",
        )
    return memory_by_plan(capture, known, node, limit)


def memory_by_plan(
    capture: Capture, known: KnownPlan, node: str | None = None, limit: int | None = None
) -> Memory:
    """Does the work of `memory`, given what `find_plan` has returned."""
    plan = known.plan
    timeline = _buffer_timeline(plan)
    peak = _peak_of(timeline)
    peak_line = peak["line"]
    peak_text = capture.listing(plan.stage)[peak_line].text.strip() if peak_line else ""
    rows = _buffer_rows(capture, plan, peak_line)
    peak_nodes = _nodes_live_at_peak(rows, peak_line)
    if node:
        _, nodes = find_nodes(capture, node)
        wanted = set(node_names(capture, nodes))
        rows = [row for row in rows if _is_used_by(row, wanted)]
    result: Memory = {
        **run_result(capture),
        "stage": plan.stage,
        "estimated": capture.plan is None,
        "source": plan.source,
        "peak_bytes": peak["bytes"],
        "peak": {"stage": plan.stage, "line": peak_line, "text": peak_text} if peak_line else None,
        "peak_nodes": peak_nodes,
        "allocated_bytes": _allocated_bytes(plan),
        "unshared_bytes": sum(buffer.bytes for buffer in plan.buffers),
        "rows": rows[:limit],
        "timeline": timeline,
    }
    if result["estimated"]:
        result["notes"].append(
            f"this is an estimate from the tensors of `{plan.stage}`: the runtime may work in place, "
            "pad, or take scratch space"
        )
    if known.unsized_tensors:
        alarm = f"THE PEAK IS TOO LOW: it lacks {known.unsized_tensors:,} tensors whose size is not known"
        add_notes(result, [Alarm(alarm)])
    omitted = len(rows) - len(result["rows"])
    if omitted:
        result["notes"].append(f"{omitted:,} more buffers are not shown; --max 0 has all")
    return result


def _lacks_tensors(capture: Capture) -> bool:
    """Says whether the peak would be estimated without knowing what some ops that ran read and write."""
    if capture.plan:
        return False
    if Coverage(capture).is_matched_by_name_only:
        return True
    graph = capture.graph(GRAPH)
    return graph is not None and any(not op.outputs for op in graph.ops)


def _known_peak(capture: Capture) -> _Peak | None:
    """Returns the peak, if the capture has a plan in which every size is known."""
    known = find_plan(capture)
    if not known or known.unsized_tensors:
        return None
    return _Peak(known.plan.stage, _peak_of(_buffer_timeline(known.plan))["bytes"])


def peak_change(a: Capture, b: Capture) -> PeakChange | None:
    """Returns the peaks of two runs, or None if they cannot be compared.

    They can if both plans are complete, and either both are a compiler's or both are estimated at one stage.
    """
    is_estimated = a.plan is None
    if is_estimated != (b.plan is None) or _lacks_tensors(a) or _lacks_tensors(b):
        return None
    old = _known_peak(a)
    has_same_graph = is_estimated and old and a.graph(old.stage) is b.graph(GRAPH)
    new = old if has_same_graph else _known_peak(b)
    if not old or not new or (is_estimated and old.stage != new.stage):
        return None
    return {"a_bytes": old.bytes, "b_bytes": new.bytes, "estimated": is_estimated}


def buffers_by_op(capture: Capture, stage: str) -> dict[int, list[Buffer]]:
    """Returns, for each op's line in `graph`, the buffers that the compiler puts its results in."""
    plan = capture.plan
    if not plan or stage != GRAPH:
        return {}
    op_lines = pair_lines(capture, stage, plan.stage)
    by_op: dict[int, dict[str, Buffer]] = {}
    for buffer in plan.buffers:
        for line in (*buffer.writers, *buffer.views):
            for op_line in op_lines.get(line, ()):
                by_op.setdefault(op_line, {})[buffer.name] = buffer
    return {op_line: list(buffers.values()) for op_line, buffers in by_op.items()}
