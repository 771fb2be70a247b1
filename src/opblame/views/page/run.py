"""Builds one run's part of the page, with the words that the terminal has for the same things."""

from collections.abc import Callable
from typing import Any

from opblame.analysis.memory.peak import find_plan, memory
from opblame.analysis.page.overview import MAX_ROWS, node_table, overview
from opblame.analysis.page.scope_tree import graph_tree
from opblame.analysis.page.selection import select_lines
from opblame.analysis.page.stages import MAX_LINE_LENGTH, StageWriter
from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.device import Ranks
from opblame.analysis.stages.node_history import changes_of
from opblame.analysis.stages.passes import finest_kind
from opblame.analysis.totals import node_names
from opblame.model.capture import About, Capture
from opblame.model.compilation import GRAPH, SOURCE, NodeChange
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in, plain_notes
from opblame.model.text import list_some, milliseconds
from opblame.views.device import bound_sentence, device_sentences, notable_gaps, rank_table, waiting_sentence
from opblame.views.page.html_file import Document
from opblame.views.shared_parts import op_changes, run_title

_HASH_DIGITS = 16
_MAX_STEP_LENGTH = 200
"""The view of memory has this many characters of each op's line."""
_UNUSED_KEYS_OF_TOP = (
    "about",
    "nodes_not_run",
    "log",
    "program",
    "line_ms",
    "slowest_line",
    "python_ms",
    "device",
    "ranks",
    "timeline",
    "device_wait_ms",
)


def _facts(about: About) -> list[tuple[str, str]]:
    """Returns what was run, where and how, as labels and values. Empty values are left out."""
    inputs = [f"{name}: {tensor_type}" for name, tensor_type in about.inputs.items()]
    if about.inputs_from:
        inputs.append(about.inputs_from)
    facts = [
        ("model", about.model),
        ("setup", about.setup),
        ("SHA-256", about.model_sha256[:_HASH_DIGITS]),
        ("inputs", ", ".join(inputs)),
        *about.settings.items(),
        ("versions", ", ".join(f"{name} {version}" for name, version in about.versions.items())),
        *about.machine.items(),
        ("sampler", about.sampler or ""),
        ("made", about.created),
    ]
    return [(label, value) for label, value in facts if value]


def _device_part(about: About) -> dict[str, Any] | None:
    """Returns what bounds a run on a device, its figures, and what the host did in its gaps."""
    if not about.device:
        return None
    return {
        "timeline": about.timeline,
        "headline": bound_sentence(about.device),
        "sentences": list(device_sentences(about.device)),
        "gaps": [(what, f"{milliseconds(ms)} ms") for what, ms in notable_gaps(about.device)],
    }


def ranks_part(ranks: Ranks, shown: int) -> dict[str, Any]:
    """Returns the table of a job's ranks, for a page whose other views are of the rank `shown`."""
    columns, rows = rank_table(ranks)
    return {
        "headline": waiting_sentence(ranks),
        "columns": [(column.title, column.right) for column in columns],
        "rows": [(cells[0], cells) for cells in rows],
        "shown": shown,
    }


def _describe_change(capture: Capture, change: NodeChange) -> str:
    if change.fused_with:
        return f"fused with {list_some(node_names(capture, change.fused_with))}"
    return op_changes(change.removed, change.added, max_ops=2) or "edited"


def _histories(capture: Capture) -> list[list[tuple[str, str]]]:
    """Returns, for each node, the stages that changed it, and how."""
    kind = finest_kind(capture)
    histories = []
    for node in range(len(capture.nodes)):
        changes = changes_of(capture, node, kind)
        histories.append([(change.stage, _describe_change(capture, change)) for change in changes])
    return histories


def _add_stages(
    document: Document, writer: StageWriter, progress: Callable[[str], None]
) -> list[dict[str, Any]]:
    """Adds a part for each stage that has lines in the page, and returns the list of all the stages."""
    stages = []
    for stage, data in writer.stages():
        progress(f"writing {stage.name}")
        stages.append(
            {
                "name": stage.name,
                "kind": stage.kind,
                "base": stage.base,
                "ops": stage.ops,
                "change": op_changes(stage.removed, stage.added),
                "part": document.add(data) if data and data["texts"] else None,
            }
        )
    return stages


def _add_graphs(document: Document, capture: Capture) -> list[dict[str, Any]]:
    """Adds a part for each stage whose dataflow has edges, and returns the list of those."""
    graphs = []
    for stage in (GRAPH, SOURCE):
        graph = capture.graph(stage)
        if graph and any(op.inputs for op in graph.ops):
            graphs.append({"stage": stage, "part": document.add(graph_tree(capture, stage))})
    return graphs


def _add_memory(document: Document, capture: Capture) -> int | None:
    """Adds the part for the view of memory and returns its number, or None if there are no buffers."""
    known = find_plan(capture)
    if not known or not known.plan.buffers:
        return None
    result = memory(capture)
    listing = capture.listing(result["stage"])
    notes = [note for note in result["notes"] if note not in capture.about.notes]
    steps = [
        (number, line.text.strip()[:_MAX_STEP_LENGTH], line.nodes) for number, line in listing if line.op
    ]
    return document.add({**result, "notes": plain_notes(notes), "alarms": alarms_in(notes), "steps": steps})


def _add_program(
    document: Document, contents: Capture | Log, budget: int, progress: Callable[[str], None]
) -> dict[str, Any]:
    """Adds the parts that describe the program, and returns their index. A library's log has none."""
    if isinstance(contents, Log):
        return {"nodes": None, "stages": [], "histories": None, "graphs": [], "memory": None, "left_out": []}
    selection = select_lines(contents, budget)
    writer = StageWriter(contents, selection)
    stages = _add_stages(document, writer, progress)
    left_out = []
    if selection.note:
        left_out.append(selection.note)
    if writer.cut_lines:
        left_out.append(f"{writer.cut_lines:,} lines are cut after {MAX_LINE_LENGTH:,} characters.")
    return {
        "nodes": node_table(contents),
        "stages": stages,
        "histories": document.add(_histories(contents)),
        "graphs": _add_graphs(document, contents),
        "memory": _add_memory(document, contents),
        "left_out": left_out,
    }


def run_part(
    document: Document, contents: Capture | Log, budget: int, progress: Callable[[str], None]
) -> dict[str, Any]:
    """Adds a run's parts to the document, and returns the data that refers to them.

    At most `budget` lines of passes are kept.
    """
    top, charts = overview(contents)
    program = _add_program(document, contents, budget, progress)
    notes = top["notes"]
    if top["elsewhere_ms"]:
        notes = notes[:-1]  # The last note is about the rows that were cut, in the terminal's terms.
        program["left_out"].append(f"Only the slowest {MAX_ROWS:,} launches are listed.")
    return {
        **{key: value for key, value in top.items() if key not in _UNUSED_KEYS_OF_TOP},
        **program,
        # The page's shares are of its total, and leave the profiler's cost out.
        "total_ms": work_ms(top),
        "unattributed_ms": max(0.0, top["unattributed_ms"] - top["profiler_ms"]),
        "title": run_title(top),
        "device": _device_part(contents.about),
        "is_log": isinstance(contents, Log),
        "alarms": alarms_in(notes),
        "notes": plain_notes(notes),
        "bars": charts,
        "facts": _facts(contents.about),
    }
