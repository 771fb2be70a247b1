"""Draws the answer of `show --with`: a graph and its schedule side by side."""

import re
from collections.abc import Mapping
from typing import TypeVar

from opblame.analysis.results.memory import Levels, PairedRow, Relation
from opblame.model.text import list_some, plural
from opblame.views.screen import Column, Screen, Style
from opblame.views.shared_parts import draw_balance, ms_cell, run_title

# These say in words what became of the nodes, the ops and the instructions, in the order of printing.
_NODE_FATES = {
    "kept": "kept",
    "lowered": "lowered to several instructions",
    "fused": "fused with others",
    "view": "only views",
    "constant": "folded into constants",
    "removed": "removed",
    "absent": "matched to no instruction",
}
_OP_RELATIONS: dict[Relation, str] = {
    "kept": "with one instruction",
    "lowered": "lowered to several",
    "fused": "sharing one",
    "view": "only views",
    "removed": "with none",
    "unknown": "not matched to any",
}
_INSTRUCTION_RELATIONS: dict[Relation, str] = {
    "kept": "for one op",
    "lowered": "for a part of one",
    "fused": "for several",
    "added": "for none",
    "unknown": "not matched to any",
    "memory": "only managing memory",
    "control": "only ordering others",
}
_STYLES: dict[Relation, Style] = {"memory": "dim", "control": "dim", "removed": "removed", "added": "added"}
_OP_LINE = re.compile(r"[^=]* = (?P<op>[^(\s]+)\(.*\)  # (?P<comment>.*)")
"""It matches a line such as `y = Conv(x, w)  # conv1`, which is shown as `Conv conv1` to save room."""
_MAX_TEXT_WIDTH = 70
_DITTO = '"'
_Key = TypeVar("_Key")


def _tally(counts: Mapping[_Key, int], words: Mapping[_Key, str], noun: str) -> str:
    """Returns a phrase such as `9 nodes: 7 kept, 2 removed`."""
    parts = ", ".join(f"{counts[key]:,} {text}" for key, text in words.items() if key in counts)
    return f"{plural(sum(counts.values()), noun)}: {parts}"


def _abbreviate(text: str) -> str:
    if match := _OP_LINE.fullmatch(text):
        text = f"{match['op']} {match['comment']}"
    if len(text) > _MAX_TEXT_WIDTH:
        return f"{text[: _MAX_TEXT_WIDTH - 1]}…"
    return text


def _side_cells(number: int, text: str, number_above: int, wide: bool) -> list[str]:
    """Returns the line number and the text of one side of a row."""
    if not number:
        return ["", ""]
    if number == number_above:
        return [str(number), _DITTO]
    return [str(number), text if wide else _abbreviate(text)]


def _nodes_cell(row: PairedRow) -> str:
    if not row["nodes"]:
        return ""
    text = list_some(row["nodes"], 2)
    if row["basis"] in ("inferred", "guessed"):
        text = f"~{text}"
    return f"for {text}" if row["inserted"] else text


def _table_cells(rows: list[PairedRow], wide: bool) -> list[list[str]]:
    cells = []
    left_above = 0
    right_above = 0
    for row in rows:
        left = _side_cells(row["line"], row["text"], left_above, wide)
        right = _side_cells(row["with_line"], row["with_text"], right_above, wide)
        cells.append([ms_cell(row["ms"]), *left, row["relation"], *right, _nodes_cell(row)])
        left_above = row["line"]
        right_above = row["with_line"]
    return cells


def _draw_tallies(screen: Screen, result: Levels) -> None:
    node_counts = {fate: len(names) for fate, names in result["nodes"].items()}
    screen.paragraph(f"the model has {_tally(node_counts, _NODE_FATES, 'node')}", indent="  ")
    if result["stage"] != "source":
        screen.paragraph(f"{result['stage']} has {_tally(result['ops'], _OP_RELATIONS, 'op')}", indent="  ")
    instructions = _tally(result["instructions"], _INSTRUCTION_RELATIONS, "instruction")
    screen.paragraph(f"{result['with_stage']} has {instructions}", indent="  ")


def draw_levels(screen: Screen, result: Levels, wide: bool = False) -> None:
    """Draws the tallies, the table, and the nodes that have no instruction. With `wide`, nothing is cut."""
    if wide:
        screen.width = None
    screen.paragraph(f"{result['stage']} against {result['with_stage']} of {run_title(result)}", "bold")
    _draw_tallies(screen, result)

    columns = [
        Column("ms" if result["total_ms"] else "", right=True),
        Column("line", right=True),
        Column(result["stage"], shrink="end"),
        Column(""),  # It has the relation.
        Column("line", right=True),
        Column(result["with_stage"], shrink="end"),
        Column("nodes", shrink="middle"),
    ]
    styles = [_STYLES.get(row["relation"], "") for row in result["rows"]]
    screen.line()
    screen.table(columns, _table_cells(result["rows"], wide), styles)

    if not result["node"]:
        for fate in ("constant", "removed", "absent"):
            if names := result["nodes"].get(fate):
                screen.paragraph(f"Nodes {_NODE_FATES[fate]}: {list_some(names, 6)}", "dim", "  ")
    draw_balance(screen, result)
    screen.notes(result["notes"])
