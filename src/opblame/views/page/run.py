"""One run's part of the page, with the words that the terminal has for the same things."""

from collections.abc import Callable, Iterator
from typing import Any

from opblame.analysis.memory.peak import find_plan, memory
from opblame.analysis.page.overview import MOST_ROWS, node_table, overview
from opblame.analysis.page.scope_tree import graph_tree
from opblame.analysis.page.selection import select_lines
from opblame.analysis.page.stages import LONGEST_LINE, StageWriter
from opblame.analysis.results.base import work_ms
from opblame.analysis.stages.passes import finest_kind
from opblame.analysis.totals import names
from opblame.model.capture import About, Capture
from opblame.model.compilation import GRAPH, SOURCE
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in, plain_notes
from opblame.model.text import some
from opblame.views.page.html_file import Document
from opblame.views.shared_parts import op_changes, run_title


def _setup(about: About) -> Iterator[tuple[str, str]]:
    yield from (("model", about.model), ("setup", about.setup), ("SHA-256", about.model_sha256[:16]))
    yield (
        "inputs",
        ", ".join([*(f"{name}: {kind}" for name, kind in about.inputs.items()), about.inputs_from]).strip(
            ", "
        ),
    )
    yield from about.settings.items()
    yield "versions", ", ".join(f"{name} {version}" for name, version in about.versions.items())
    yield from about.machine.items()
    yield from (("sampler", about.sampler or ""), ("made", about.created))


def _histories(capture: Capture) -> list[list[tuple[str, str]]]:
    """For each node, the stages that changed it, and how."""
    kind = finest_kind(capture)
    return [
        [
            (
                each.stage,
                f"fused with {some(names(capture, each.fused_with))}"
                if each.fused_with
                else op_changes(each.removed, each.added, 2) or "edited",
            )
            for each in capture.history(node)
            if capture.stages[each.stage].kind == kind or each.stage == GRAPH
        ]
        for node in range(len(capture.nodes))
    ]


def _program(
    document: Document, capture: Capture, budget: int, progress: Callable[[str], None]
) -> dict[str, Any]:
    selection = select_lines(capture, budget)
    writer, stages = StageWriter(capture, selection), []
    for stage, data in writer.stages():
        progress(f"writing {stage.name}")
        change = op_changes(stage.removed, stage.added)
        part = document.add(data) if data and data["texts"] else None
        stages.append(
            {
                "name": stage.name,
                "kind": stage.kind,
                "base": stage.base,
                "ops": stage.ops,
                "change": change,
                "part": part,
            }
        )
    drawn = [
        name
        for name in (GRAPH, SOURCE)
        if (graph := capture.graph(name)) and any(op.inputs for op in graph.ops)
    ]
    plan = find_plan(capture)
    cut = f"{writer.cut_lines:,} lines are cut after {LONGEST_LINE:,} characters." * bool(writer.cut_lines)
    return {
        "nodes": node_table(capture),
        "stages": stages,
        "histories": document.add(_histories(capture)),
        "graphs": [{"stage": name, "part": document.add(graph_tree(capture, name))} for name in drawn],
        "memory": document.add(_memory(capture)) if plan and plan[0].buffers else None,
        "left_out": list(filter(None, (selection.note, cut))),
    }


def _memory(capture: Capture) -> dict[str, Any]:
    result = memory(capture)
    listing = capture.listing(result["stage"])
    own = [note for note in result["notes"] if note not in capture.about.notes]
    steps = [(number, line.text.strip()[:200], line.nodes) for number, line in listing if line.op]
    return {**result, "notes": plain_notes(own), "alarms": alarms_in(own), "steps": steps}


def run_part(
    document: Document, contents: Capture | Log, budget: int, progress: Callable[[str], None]
) -> dict[str, Any]:
    """`budget` is in lines of passes."""
    top, bars = overview(contents)
    notes = top["notes"][: -1 if top["elsewhere_ms"] else None]
    program: dict[str, Any] = {
        "nodes": None,
        "stages": [],
        "histories": None,
        "graphs": [],
        "memory": None,
        "left_out": [],
    }
    if not isinstance(contents, Log):
        program = _program(document, contents, budget, progress)
    program["left_out"] += [f"Only the slowest {MOST_ROWS:,} launches are listed."] * bool(
        top["elsewhere_ms"]
    )
    return {
        **{key: value for key, value in top.items() if key not in ("about", "nodes_not_run", "log")},
        **program,
        # The page's shares are of its total, and leave the profiler's cost out.
        "total_ms": work_ms(top),
        "unattributed_ms": max(0.0, top["unattributed_ms"] - top["profiler_ms"]),
        "title": run_title(top),
        "is_log": isinstance(contents, Log),
        "alarms": alarms_in(notes),
        "notes": plain_notes(notes),
        "bars": bars,
        "facts": [pair for pair in _setup(contents.about) if pair[1]],
    }
