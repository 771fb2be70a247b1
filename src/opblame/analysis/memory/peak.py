"""The buffers of a program's activations, and the moment at which most is live."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from opblame.analysis.coverage import Coverage
from opblame.analysis.memory.lifetimes import estimate
from opblame.analysis.results.base import add_notes
from opblame.analysis.results.changes import PeakChange
from opblame.analysis.results.memory import Access, BufferRow, Live, Memory
from opblame.analysis.stages.line_pairs import paired
from opblame.analysis.targets import find_nodes
from opblame.analysis.totals import names, run_result
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SOURCE
from opblame.model.errors import OpblameError
from opblame.model.memory import Buffer, Plan
from opblame.model.notes import Alarm

_MOST_REUSED = 8


def find_plan(capture: Capture) -> tuple[Plan, int] | None:
    """The compiler's, or else an estimate; and how many tensors that lacks."""
    if capture.plan:
        return capture.plan, 0
    for stage in (GRAPH, SOURCE):
        if (graph := capture.graph(stage)) and any(op.inputs for op in graph.ops):
            return estimate(stage, graph)
    return None


def _timeline(spans: Iterable[tuple[int, int, int]]) -> list[Live]:
    """The lines at which the sum changes. A span is its first line, its last, and its size."""
    steps = Counter[int]()
    for first, last, size in spans:
        steps[first] += size
        steps[last + 1] -= size
    lines = sorted(line for line, step in steps.items() if step)
    return [
        {"line": line, "bytes": live}
        for line, live in zip(lines, accumulate(map(steps.__getitem__, lines)), strict=True)
    ]


def _live(plan: Plan) -> list[Live]:
    return _timeline((each.first, each.last, each.bytes) for each in plan.buffers)


def _highest(timeline: list[Live]) -> Live:
    return max(timeline, key=lambda point: point["bytes"], default=Live(line=0, bytes=0))


def _allocated(plan: Plan) -> int | None:
    """An arena is held for as long as anything in it."""
    spans: dict[str, tuple[int, int, int]] = {}
    for each in plan.buffers:
        if each.arena in plan.arenas:
            first, last, size = spans.get(each.arena, (each.first, each.last, plan.arenas[each.arena]))
            spans[each.arena] = min(first, each.first), max(last, each.last), size
    return _highest(_timeline(spans.values()))["bytes"] if spans else None


def _reused(buffers: list[Buffer]) -> list[list[str]]:
    """For each, the buffers that last held its bytes. They are in the order of their first lines."""
    held: dict[str, list[tuple[int, int, str]]] = {}
    found = []
    for each in buffers:
        earlier = []
        if (start := each.offset) is not None:
            end, rest = start + each.bytes, []
            for low, high, name in held.get(each.arena, ()):
                earlier += [name] * (low < end and start < high)
                rest += [(a, b, name) for a, b in ((low, min(high, start)), (max(low, end), high)) if a < b]
            held[each.arena] = [*rest, (start, end, each.name)]
        found.append(list(dict.fromkeys(earlier))[:_MOST_REUSED])
    return found


def _rows(capture: Capture, plan: Plan, peak: int) -> list[BufferRow]:
    listing, buffers = capture.listing(plan.stage), sorted(plan.buffers, key=lambda each: each.first)

    def accesses(lines: Iterable[int]) -> list[Access]:
        return [{"line": n, "op": listing[n].op, "nodes": names(capture, listing[n].nodes)} for n in lines]

    return [
        {
            "name": each.name,
            "bytes": each.bytes,
            "first": each.first,
            "last": each.last,
            "nodes": names(capture, dict.fromkeys(node for n in each.writers for node in listing[n].nodes)),
            "writers": accesses(each.writers),
            "readers": accesses(each.readers),
            "in_place": not set(each.writers).isdisjoint(each.readers),
            "arena": each.arena or None,
            "offset": each.offset,
            "reuses": reuses,
            "at_peak": each.first <= peak <= each.last,
        }
        for each, reuses in zip(buffers, _reused(buffers), strict=True)
    ]


def memory(capture: Capture, node: str | None = None, limit: int | None = None) -> Memory:
    if not (found := find_plan(capture)):
        raise OpblameError(
            "the capture has neither a compiler's plan of memory nor a dataflow to estimate one from",
            "import the model, or the compiler's last IR, along with its files",
        )
    plan, unknown = found
    timeline = _live(plan)
    peak = _highest(timeline)
    line, rows = peak["line"], _rows(capture, plan, peak["line"])
    rows.sort(key=lambda row: (not row["at_peak"], -row["bytes"]))
    live = [row for row in rows if row["at_peak"]]
    # A buffer holds the value of its last writer so far, or is waiting for that of its first.
    holders = (
        next((each for each in reversed(row["writers"]) if each["line"] <= line), row["writers"][0])
        for row in live
        if row["writers"]
    )
    if node:
        wanted = set(names(capture, find_nodes(capture, node)[1]))
        rows = [
            r for r in rows if any(wanted.intersection(a["nodes"]) for a in (*r["writers"], *r["readers"]))
        ]
    text = capture.listing(plan.stage)[line].text.strip() if line else ""
    result: Memory = {
        **run_result(capture),
        "stage": plan.stage,
        "estimated": capture.plan is None,
        "source": plan.source,
        "peak_bytes": peak["bytes"],
        "peak": {"stage": plan.stage, "line": line, "text": text} if line else None,
        "peak_nodes": list(dict.fromkeys(name for holder in holders for name in holder["nodes"])),
        "allocated_bytes": _allocated(plan),
        "unshared_bytes": sum(each.bytes for each in plan.buffers),
        "rows": rows[:limit],
        "timeline": timeline,
    }
    if result["estimated"]:
        result["notes"].append(
            f"this is an estimate from the tensors of `{plan.stage}`: the runtime may work in place, "
            "pad, or take scratch space"
        )
    if unknown:
        alarm = Alarm(f"THE PEAK IS TOO LOW: it lacks {unknown:,} tensors whose size is not known")
        add_notes(result, [alarm])
    if len(result["rows"]) < len(rows):
        result["notes"].append(
            f"{len(rows) - len(result['rows']):,} more buffers are not shown; --max 0 has all"
        )
    return result


def _lacks_tensors(capture: Capture) -> bool:
    """Whether its peak would be estimated without knowing what some of the ops that ran read and write."""
    if capture.plan:
        return False
    graph = capture.graph(GRAPH)
    return Coverage(capture).goes_by_names or any(not op.outputs for op in (graph.ops if graph else ()))


def peak_change(a: Capture, b: Capture) -> PeakChange | None:
    """None unless both are whole, and both stated or both estimated at one stage: no others compare."""
    if (a.plan is None) != (b.plan is None) or _lacks_tensors(a) or _lacks_tensors(b):
        return None
    old, new = find_plan(a), find_plan(b)
    if not old or not new or old[1] or new[1] or (a.plan is None and old[0].stage != new[0].stage):
        return None
    a_bytes, b_bytes = (_highest(_live(plan))["bytes"] for plan, _ in (old, new))
    return {"a_bytes": a_bytes, "b_bytes": b_bytes, "estimated": a.plan is None}


def buffers_by_op(capture: Capture, stage: str) -> dict[int, list[Buffer]]:
    """For each line of a graph, the buffers that the compiler puts its results in."""
    if not (plan := capture.plan) or stage != GRAPH:
        return {}
    ops, found = paired(capture, stage, plan.stage), dict[int, dict[str, Buffer]]()
    for each in plan.buffers:
        for op in (op for line in (*each.writers, *each.views) for op in ops.get(line, ())):
            found.setdefault(op, {})[each.name] = each
    return {op: list(buffers.values()) for op, buffers in found.items()}
