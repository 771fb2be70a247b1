"""A graph and its schedule side by side."""

import re
from collections.abc import Mapping
from typing import TypeVar

from opblame.analysis.results.memory import Levels, PairedRow, Relation
from opblame.model.text import milliseconds, plural, some
from opblame.views.screen import Column, Screen, Style
from opblame.views.shared_parts import balance, run_title

_NODES = {
    "kept": "kept",
    "lowered": "lowered to several instructions",
    "fused": "fused with others",
    "view": "only views",
    "constant": "folded into constants",
    "removed": "removed",
    "absent": "tied to no instruction",
}
_OPS: dict[Relation, str] = {
    "kept": "with one instruction",
    "lowered": "lowered to several",
    "fused": "sharing one",
    "view": "only views",
    "removed": "with none",
    "unknown": "not tied to any",
}
_INSTRUCTIONS: dict[Relation, str] = {
    "kept": "for one op",
    "lowered": "for a part of one",
    "fused": "for several",
    "added": "for none",
    "unknown": "not tied to any",
    "memory": "only managing memory",
    "control": "only ordering others",
}
_STYLES: dict[Relation, Style] = {"memory": "dim", "control": "dim", "removed": "removed", "added": "added"}
_CALL = re.compile(r"[^=]* = ([^(\s]+)\(.*\)  # (.*)")
_WIDEST = 70
Key = TypeVar("Key")


def _sum(counts: Mapping[Key, int], words: Mapping[Key, str], noun: str) -> str:
    parts = ", ".join(f"{counts[key]:,} {text}" for key, text in words.items() if key in counts)
    return f"{plural(sum(counts.values()), noun)}: {parts}"


def _cells(row: PairedRow, before: PairedRow | None, wide: bool) -> list[str]:
    def side(number: int, text: str, is_repeated: bool) -> list[str]:
        if call := not wide and _CALL.fullmatch(text):
            text = f"{call[1]} {call[2]}"
        text = text if wide or len(text) <= _WIDEST else f"{text[: _WIDEST - 1]}…"
        return [str(number), '"' if is_repeated else text] if number else ["", ""]

    mark = "~" * (row["basis"] in ("inferred", "guessed") and bool(row["nodes"]))
    return [
        milliseconds(row["ms"]) if row["ms"] else "",
        *side(row["line"], row["text"], bool(before and before["line"] == row["line"])),
        row["relation"],
        *side(row["with_line"], row["with_text"], bool(before and before["with_line"] == row["with_line"])),
        "for " * (row["inserted"] and bool(row["nodes"])) + mark + some(row["nodes"], 2),
    ]


def draw_levels(screen: Screen, result: Levels, wide: bool = False) -> None:
    left, right, rows = result["stage"], result["with_stage"], result["rows"]
    screen.width = None if wide else screen.width
    screen.paragraph(f"{left} against {right} of {run_title(result)}", "bold")
    counts = {fate: len(names) for fate, names in result["nodes"].items()}
    sums = [f"the model has {_sum(counts, _NODES, 'node')}"]
    sums += [f"{left} has {_sum(result['ops'], _OPS, 'op')}"] * (left != "source")
    for text in (*sums, f"{right} has {_sum(result['instructions'], _INSTRUCTIONS, 'instruction')}"):
        screen.paragraph(text, indent="  ")
    number = Column("line", right=True)
    columns = [
        Column("ms" * bool(result["total_ms"]), right=True),
        number,
        Column(left, shrink="end"),
        Column(""),
    ]
    screen.line()
    screen.table(
        [*columns, number, Column(right, shrink="end"), Column("nodes", shrink="middle")],
        [_cells(row, before, wide) for row, before in zip(rows, [None, *rows], strict=False)],
        [_STYLES.get(row["relation"], "") for row in rows],
    )
    for fate in ("constant", "removed", "absent"):
        if names := not result["node"] and result["nodes"].get(fate):
            screen.paragraph(f"Nodes {_NODES[fate]}: {some(names, 6)}", "dim", "  ")
    balance(screen, result)
    screen.notes(result["notes"])
