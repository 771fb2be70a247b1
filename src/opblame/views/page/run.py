"""Builds one run's part of the page, with the words that the terminal has for the same things."""

from collections.abc import Callable, Mapping
from typing import Any

from opblame.analysis.memory.peak import find_plan, memory_by_plan
from opblame.analysis.page.nodes import node_table, scope_table
from opblame.analysis.page.overview import MAX_ROWS, Bar, Grouped, overview
from opblame.analysis.page.roofline import roofline
from opblame.analysis.page.scope_tree import graph_tree
from opblame.analysis.repeats.layers import LIKE
from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.top import FindingRow, Top, TopRow
from opblame.analysis.targets import launch_number
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SOURCE, enclosing_scopes
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in, plain_notes
from opblame.views.headroom import headroom_sentence, limit_cell
from opblame.views.page.html_file import Document
from opblame.views.page.lineage import add_lineage
from opblame.views.page.summary import balance, device_part, facts, figures
from opblame.views.page.timeline import add_timeline
from opblame.views.repeats import outlier_sentence, spread_text
from opblame.views.shared_parts import run_title
from opblame.views.top import rate_cell

_MAX_STEP_LENGTH = 200
"""The view of memory has this many characters of each op's line."""
_PARTS_OF_A_LOG = dict.fromkeys(("nodes", "scopes", "histories", "code", "memory", "timeline", "roofline"))


def _launch_row(row: TopRow, node_numbers: Mapping[str, int]) -> dict[str, Any]:
    """A figure whose text has rules of its own comes as that text and a value to sort by."""
    return {
        "launch": launch_number(row["id"]),
        "name": row["name"],
        "ms": row["ms"],
        "calls": row["calls"],
        "nodes": [node_numbers[name] for name in row["nodes"]],
        "basis": row["basis"],
        "kernel": row["kernel"],
        "gflop_s": (rate_cell(row["gflop_s"]), row["gflop_s"] or 0),
        "gb_s": (rate_cell(row["gb_s"]), row["gb_s"] or 0),
        "limit": (limit_cell(row).strip(), row["limit_ms"] / row["ms"] if row["limit_ms"] else 0),
    }


def _bar(bar: Bar, outer_scopes: set[str]) -> dict[str, Any]:
    packed: dict[str, Any] = {"name": bar.name, "ms": bar.ms, "launches": bar.launches}
    if row := bar.layer:
        packed["repeats"] = row["repeats"] if row["nodes"] else None
        packed["spread"] = spread_text(row["spread"])
        packed["outliers"] = [outlier_sentence(outlier, row["repeats"]) for outlier in row["outliers"]]
        if LIKE in row["name"] or row["name"] in row["nodes"]:
            packed["remark"] = f"{row['type']} {row['operands'] or ''}"
    elif bar.name in outer_scopes:
        packed["remark"] = "without the scopes in it"
    return packed


def _bars(grouped: Grouped) -> dict[str, Any]:
    outer_scopes: set[str] = set()
    if grouped.by == "scope":
        outer_scopes = {outer for bar in grouped.bars for outer in list(enclosing_scopes(bar.name))[1:]}
    return {"by": grouped.by, "rows": [_bar(bar, outer_scopes) for bar in grouped.bars]}


def _finding(finding: FindingRow) -> dict[str, Any]:
    texts = {"text": finding["text"], "evidence": finding["evidence"], "advice": finding["advice"]}
    return {**texts, "ms": finding["ms"], "launches": list(map(launch_number, finding["launches"]))}


def _add_graph(document: Document, capture: Capture, stage: str) -> list[dict[str, Any]]:
    """Adds a part if the stage's dataflow has edges, and returns the list of what it added."""
    graph = capture.graph(stage)
    if not graph or not any(op.inputs for op in graph.ops):
        return []
    return [{"stage": stage, "part": document.add(graph_tree(capture, stage))}]


def _add_memory(document: Document, capture: Capture) -> int | None:
    """Adds the part for the view of memory and returns its number, or None if there are no buffers."""
    known = find_plan(capture)
    if not known or not known.plan.buffers:
        return None
    result = memory_by_plan(capture, known)
    listing = capture.listing(result["stage"])
    notes = [note for note in result["notes"] if note not in capture.about.notes]
    steps = [
        (number, line.text.strip()[:_MAX_STEP_LENGTH], line.nodes) for number, line in listing if line.op
    ]
    return document.add({**result, "notes": plain_notes(notes), "alarms": alarms_in(notes), "steps": steps})


def _add_capture(
    document: Document, capture: Capture, by_launch: Top, budget: int, progress: Callable[[str], None]
) -> dict[str, Any]:
    """Adds the parts that a library's log lacks, and returns their index."""
    # Each step frees what it has read, so that a large model's graphs are not all in memory at once.
    source_graph = _add_graph(document, capture, SOURCE)
    nodes = node_table(capture)
    capture.release()
    executed_graph = _add_graph(document, capture, GRAPH)
    memory = _add_memory(document, capture)
    capture.release()
    lineage = add_lineage(document, capture, budget, progress)
    capture.release()
    return {
        **lineage,
        "nodes": nodes,
        "scopes": scope_table(capture),
        "graphs": [*executed_graph, *source_graph],
        "memory": memory,
        "timeline": add_timeline(document, capture, lineage["left_out"]),
        "roofline": roofline(capture, by_launch),
    }


def _views(parts: Mapping[str, Any]) -> list[str]:
    has_data = {
        "overview": True,
        "graph": bool(parts["graphs"]),
        "lineage": any(stage["part"] is not None for stage in parts["stages"]),
        "memory": parts["memory"] is not None,
        "scopes": bool(parts["scopes"]) and sum(map(bool, parts["scopes"]["ms"])) > 1,
        "timeline": parts["timeline"] is not None,
        "roofline": parts["roofline"] is not None,
    }
    return [view for view in has_data if has_data[view]]


def run_part(
    document: Document,
    contents: Capture | Log,
    budget: int,
    progress: Callable[[str], None],
    rounds_ms: float | None = None,
) -> dict[str, Any]:
    """Adds a run's parts to the document, and returns the data that refers to them.

    At most `budget` lines of passes are kept. `rounds_ms` is its latency in the rounds of a comparison.
    """
    top, groupings = overview(contents)
    parts: dict[str, Any] = {**_PARTS_OF_A_LOG, "stages": [], "graphs": [], "left_out": []}
    node_numbers = {}
    if not isinstance(contents, Log):
        parts = _add_capture(document, contents, top, budget, progress)
        node_numbers = {node.name: index for index, node in enumerate(contents.nodes)}
    notes = top["notes"]
    if top["elsewhere_ms"]:
        notes = notes[:-1]  # The last note is about the rows that were cut, in the terminal's terms.
        parts["left_out"].append(f"Only the slowest {MAX_ROWS:,} launches are listed.")
    return {
        **parts,
        "views": _views(parts),
        "title": run_title(top),
        "is_log": isinstance(contents, Log),
        "extent": "summed over the profile" if top["latency_ms"] is None else "as recorded",
        "total_ms": work_ms(top),
        "figures": figures(contents, top, rounds_ms),
        "balance": balance(top),
        "headroom": headroom_sentence(top),
        "device": device_part(contents.about),
        "findings": list(map(_finding, top["findings"])),
        "bars": list(map(_bars, groupings)),
        "rows": [_launch_row(row, node_numbers) for row in top["rows"]],
        "alarms": alarms_in(notes),
        "notes": plain_notes(notes),
        "facts": facts(contents.about),
    }
