"""Draws a stage's lines with their time, for `show` and for the hot loop of `blame`.

A listing can have tens of thousands of lines, so they are formatted directly, and not as a table.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.stages import LineRef, Show, ShowRow, StageIndex
from opblame.model.compilation import FATES
from opblame.model.text import milliseconds, share
from opblame.views.python_lines import draw_source
from opblame.views.screen import Screen, Style
from opblame.views.shared_parts import draw_balance, run_title

_HOT_SHARE = 0.01
"""A line with more than this share of the time is highlighted."""
_CHANGE_STYLES: dict[str, Style] = {"+": "added", "-": "removed"}

_TIME_HEADER = f"{'ms':>8} {'share':>6}"
_NO_TIME = " " * len(_TIME_HEADER)
_NUMBER_WIDTH = 6
_ADDRESS_WIDTH = 8
_NODES_WIDTH = 24
_BYTES_WIDTH = 20
_IR_MARGIN = " " * (len(_TIME_HEADER) + 1 + _NUMBER_WIDTH + 2)
"""It is as wide as all that stands before the column of nodes."""
_IR_GAP = f"{_NO_TIME} {'…':>{_NUMBER_WIDTH}}"
_ASM_GAP = f"{_NO_TIME}  {'…':>{_ADDRESS_WIDTH}}"
_ANNOTATION_INDENT = 4
"""A remark or a line of details is indented this far from the op above it."""


def _time_columns(ms: float, total: float) -> str:
    return f"{milliseconds(ms):>8} {share(ms, total):>6}" if ms else _NO_TIME


def _heat_style(ms: float, total: float) -> Style:
    return "hot" if ms > _HOT_SHARE * total else ""


@cache
def _node_label(first_name: str, node_count: int, is_exact: bool) -> str:
    """Returns the name of a line's first node, and the number of others. `~` marks an inexact origin."""
    mark = "" if is_exact else "~"
    others = f" +{node_count - 1}" if node_count > 1 else ""
    room = _NODES_WIDTH - len(mark) - len(others)
    if len(first_name) > room:  # The end of a name says most.
        first_name = "…" + first_name[-(room - 1) :]
    return mark + first_name + others


def _draw_ir_comment(screen: Screen, ir_line: LineRef | None, nodes: list[str]) -> None:
    """Draws the comment that says where the instructions below it came from."""
    place = f"{ir_line['stage']}:{ir_line['line']}  {ir_line['text']}" if ir_line else "no IR line"
    label = f"{_node_label(nodes[0], len(nodes), True)}  " if nodes else ""
    screen.line(f"{_NO_TIME}  ; {label}{place}", "dim")


def draw_instructions(screen: Screen, rows: Sequence[ShowRow], total: float, *, with_ir: bool = True) -> None:
    """Draws machine code. Each kernel gets a heading, unless there is only one."""
    header = f"{_TIME_HEADER}  {'address':>{_ADDRESS_WIDTH}}  {'bytes':<{_BYTES_WIDTH}}  instruction"
    screen.line(header, "dim")
    is_one_kernel = rows[0]["kernel"] == rows[-1]["kernel"]
    kernel = rows[0]["kernel"] if is_one_kernel else None
    ir_line: LineRef | None = None
    previous_line = 0
    for row in rows:
        if row["kernel"] != kernel:
            kernel = row["kernel"]
            ir_line = None
            screen.heading(f"{kernel}:")
        elif previous_line and row["line"] != previous_line + 1:
            screen.line(_ASM_GAP, "dim")
        previous_line = row["line"]
        if with_ir and row["ir"] is not ir_line:  # Instructions with the same origins share one object.
            ir_line = row["ir"]
            _draw_ir_comment(screen, ir_line, row["nodes"])
        time = _time_columns(row["ms"], total)
        mark = "~" if with_ir and row["basis"] in ("inferred", "guessed") else " "
        address = row["address"].rjust(_ADDRESS_WIDTH)
        encoding = row["bytes"].ljust(_BYTES_WIDTH)
        screen.line(f"{time} {mark}{address}  {encoding}  {row['text']}", _heat_style(row["ms"], total))


def _node_labels(result: Show) -> list[str]:
    """Returns the column of nodes. In `source` it is empty, since each line is its own node."""
    if result["base"] is None:
        return [""] * len(result["rows"])
    labels = []
    for row in result["rows"]:
        nodes = row["nodes"]
        if nodes and row["basis"]:
            labels.append(_node_label(nodes[0], len(nodes), row["basis"] == "exact"))
        else:
            labels.append("")
    return labels


def _draw_annotations(screen: Screen, row: ShowRow, label_width: int) -> None:
    """Draws the compiler's remarks and the runtime's details below their line."""
    texts = [remark["text"] for remark in row.get("remarks", ())]
    if details := row.get("details"):
        texts.append("  ".join(f"{key}={value}" for key, value in details.items()))
    op_indent = len(row["text"]) - len(row["text"].lstrip())
    margin = _IR_MARGIN + " " * (label_width + 1 + op_indent + _ANNOTATION_INDENT)
    for text in texts:
        screen.line(margin + text, "dim")


def _draw_ir(screen: Screen, result: Show) -> None:
    """Draws any stage but `asm`. In a diff, each function has a heading."""
    total = work_ms(result)
    labels = _node_labels(result)
    label_width = max(map(len, labels))
    screen.line(f"{_TIME_HEADER} {'line':>{_NUMBER_WIDTH}}  {'node' if label_width else ''}", "dim")
    unit = None
    previous_line = 0
    margins = {label: f"  {label.ljust(label_width)} " for label in set(labels)}
    for row, label in zip(result["rows"], labels, strict=True):
        if row.get("unit") != unit:
            unit = row["unit"]
            previous_line = 0
            screen.line(f"{_IR_MARGIN}@@ {unit}", "heading")
        if "before" in row:  # The line was removed, so it has no number in this stage.
            number = ""
        else:
            if previous_line and row["line"] != previous_line + 1:
                screen.line(_IR_GAP, "dim")
            previous_line = row["line"]
            number = str(previous_line)

        change = row.get("change", "")
        ms = row["ms"]
        time = _time_columns(ms, total) if ms else _NO_TIME
        text = f"{time} {number.rjust(_NUMBER_WIDTH)}{margins[label]}{change}{row['text']}"
        style = _CHANGE_STYLES.get(change) or _heat_style(ms, total)
        if "fate" in row:
            text += f" ({FATES[row['fate']]})"
            style = style or "dim"
        screen.line(text, style)
        if "remarks" in row or "details" in row:
            _draw_annotations(screen, row, label_width)


def draw_show(screen: Screen, result: Show, wide: bool = False) -> None:
    """Draws the answer of `show`. With `wide`, no line is cut."""
    if wide:
        screen.width = None
    rows = result["rows"]
    title = f"{result['stage']} of {run_title(result)}"
    if result["node"]:
        title += f", for {result['node']}"
    kernels = {row["kernel"] for row in rows if "kernel" in row}
    if len(kernels) == 1:
        title += f": {kernels.pop()}"
    screen.paragraph(title, "bold")
    if rows:
        screen.line()
        if "address" in rows[0]:
            draw_instructions(screen, rows, work_ms(result))
        elif "file" in rows[0]:
            draw_source(screen, result)
        else:
            _draw_ir(screen, result)
    draw_balance(screen, result, result["waiting_ms"])
    screen.notes(result["notes"])


def draw_stages_written(screen: Screen, index: StageIndex, folder: Path) -> None:
    """Says what `show --all` wrote."""
    screen.paragraph(f"wrote {len(index['rows'])} stages and index.json to {folder}")
    screen.notes(index["notes"])
