"""Adds the parts of the page that Lineage needs: the listings, each node's history, and the hot loops."""

from collections.abc import Callable
from typing import Any

from opblame.analysis.page.loops import all_loops
from opblame.analysis.page.selection import select_lines
from opblame.analysis.page.stages import MAX_LINE_LENGTH, StageWriter, as_ranges
from opblame.analysis.results.stages import Step
from opblame.analysis.stages.node_history import steps_of
from opblame.analysis.stages.passes import finest_kind
from opblame.analysis.time.hot_loop import FoundLoop, loop_noun
from opblame.model.capture import Capture
from opblame.model.compilation import Code
from opblame.model.python_lines import PYTHON
from opblame.model.text import plural
from opblame.views.blame import describe_loop
from opblame.views.page.html_file import Document
from opblame.views.page.python_pane import python_listing
from opblame.views.shared_parts import op_changes


def _histories(capture: Capture) -> list[list[tuple[str, str, bool, list[int]]]]:
    """Returns, for each node, each stage that changed it: how, whether that is key, and with what."""
    kind = finest_kind(capture)
    index_of = {node.name: index for index, node in enumerate(capture.nodes)}
    launched = {node for launch in capture.launches for node in launch.nodes}

    def packed(step: Step) -> tuple[str, str, bool, list[int]]:
        fused_with = [index_of[name] for name in step["fused_with"]]
        change = "" if fused_with else op_changes(step["removed"], step["added"], max_ops=2) or "edited"
        return step["stage"], change, step["key"], fused_with

    return [
        list(map(packed, steps_of(capture, node, kind, node in launched)))
        for node in range(len(capture.nodes))
    ]


def _packed_loop(loop: FoundLoop) -> dict[str, Any]:
    figures = loop.figures
    size = f"{plural(len(loop.ms_by_line), 'instruction')}, {plural(figures['samples'], 'sample')}"
    return {
        "noun": loop_noun(figures["is_loop"], figures["samples"]),
        "text": f"Its {describe_loop(figures)}: {size}",
        "lines": as_ranges(list(loop.ms_by_line)),
        "hottest": max(loop.ms_by_line, key=lambda line: loop.ms_by_line[line]),
    }


def _code_part(capture: Capture, code: Code) -> dict[str, Any]:
    loops = all_loops(capture)
    return {
        "loops": [_packed_loop(loop) for loop in loops.found],
        "loop_of_launch": loops.of_launch,
        "loop_of_node": loops.of_node,
        "lengths": [len(encoding) // 2 for encoding in code.encodings],
    }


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


def add_lineage(
    document: Document, capture: Capture, budget: int, progress: Callable[[str], None]
) -> dict[str, Any]:
    """Adds the parts, with at most `budget` lines of passes, and returns their index."""
    selection = select_lines(capture, budget)
    writer = StageWriter(capture, selection)
    stages = _add_stages(document, writer, progress)
    if capture.python_source and PYTHON not in capture.stages:
        part = document.add(python_listing(capture))
        stages.insert(0, {"name": PYTHON, "kind": PYTHON, "base": None, "ops": 0, "change": "", "part": part})
    left_out = [selection.note] if selection.note else []
    if writer.cut_lines:
        left_out.append(f"{writer.cut_lines:,} lines are cut after {MAX_LINE_LENGTH:,} characters.")
    return {
        "stages": stages,
        "histories": document.add(_histories(capture)),
        "code": document.add(_code_part(capture, capture.code)) if capture.code else None,
        "left_out": left_out,
    }
