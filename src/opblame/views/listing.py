"""A stage's lines with their time, for `show` and for the hot loop of `blame`."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from opblame.analysis.results.base import work_ms
from opblame.analysis.results.stages import LineRef, Show, ShowRow, StageIndex
from opblame.model.compilation import FATES
from opblame.model.text import milliseconds, share
from opblame.views.screen import Screen, Style
from opblame.views.shared_parts import balance, run_title

_HOT_SHARE = 0.01
_NO_TIME = " " * 15
_NODES_WIDTH, _BYTES_WIDTH = 24, 20
_CHANGE_STYLES: dict[str, Style] = {"+": "added", "-": "removed"}


def _lead(row: ShowRow, total: float) -> tuple[str, Style]:
    """The time columns, and the style of the line."""
    ms = row["ms"]
    style = _CHANGE_STYLES.get(row.get("change", ""), "hot" if ms > _HOT_SHARE * total else "")
    return f"{milliseconds(ms):>8} {share(ms, total):>6}" if ms else _NO_TIME, style


@cache
def _owner(first: str, count: int, exact: bool) -> str:
    """The end of a name says most. `~` marks an origin that was inferred."""
    mark, more = "" if exact else "~", f" +{count - 1}" if count > 1 else ""
    room = _NODES_WIDTH - len(mark) - len(more)
    return mark + (first if len(first) <= room else f"…{first[1 - room :]}") + more


def draw_instructions(screen: Screen, rows: Sequence[ShowRow], total: float, *, with_ir: bool = True) -> None:
    screen.line(f"{'ms':>8} {'share':>6}  {'address':>8}  {'bytes':<{_BYTES_WIDTH}}  instruction", "dim")
    source: LineRef | None = None
    kernel, last = rows[0]["kernel"] if rows[0]["kernel"] == rows[-1]["kernel"] else None, 0
    for row in rows:
        if row["kernel"] != kernel:
            kernel, source = row["kernel"], None
            screen.heading(f"{kernel}:")
        elif last and row["line"] != last + 1:
            screen.line(f"{'…':>25}", "dim")
        last = row["line"]
        if with_ir and row["ir"] is not source:
            source, nodes = row["ir"], row["nodes"]
            place = f"{source['stage']}:{source['line']}  {source['text']}" if source else "no IR line"
            owner = f"{_owner(nodes[0], len(nodes), True)}  " if nodes else ""
            screen.line(f"{_NO_TIME}  ; {owner}{place}", "dim")
        time, style = _lead(row, total)
        mark = "~" if with_ir and row["basis"] in ("inferred", "guessed") else " "
        screen.line(
            f"{time} {mark}{row['address']:>8}  {row['bytes'].ljust(_BYTES_WIDTH)}  {row['text']}", style
        )


def _draw_ir(screen: Screen, result: Show) -> None:
    rows, total = result["rows"], work_ms(result)
    named = result["base"] is not None  # In `source`, each line is its own node.
    owners = [
        _owner(nodes[0], len(nodes), row["basis"] == "exact")
        if named and row["basis"] and (nodes := row["nodes"])
        else ""
        for row in rows
    ]
    width = max(map(len, owners))
    screen.line(f"{'ms':>8} {'share':>6} {'line':>6}  {'node' if width else ''}", "dim")
    unit, last = None, 0
    for row, owner in zip(rows, owners, strict=True):
        if row.get("unit") != unit:
            unit, last = row["unit"], 0
            screen.line(f"{'':23} @@ {unit}", "heading")
        number = ""
        if "before" not in row:
            if last and row["line"] != last + 1:
                screen.line(f"{'…':>22}", "dim")
            last = row["line"]
            number = str(last)
        time, style = _lead(row, total)
        fate = f" ({FATES[row['fate']]})" if "fate" in row else ""
        text = f"{row.get('change', '')}{row['text']}{fate}"
        screen.line(
            f"{time} {number.rjust(6)}  {owner.ljust(width)} {text}", style or ("dim" if fate else "")
        )
        below = [remark["text"] for remark in row.get("remarks", ())]
        if details := row.get("details"):
            below.append("  ".join(f"{key}={value}" for key, value in details.items()))
        for text in below:
            screen.line(" " * (width + 29 + len(row["text"]) - len(row["text"].lstrip())) + text, "dim")


def draw_show(screen: Screen, result: Show, wide: bool = False) -> None:
    rows = result["rows"]
    screen.width = None if wide else screen.width
    kernels = {row["kernel"] for row in rows if "kernel" in row}
    title = f"{result['stage']} of {run_title(result)}" + (
        f", for {result['node']}" if result["node"] else ""
    )
    screen.paragraph(title + (f": {kernels.pop()}" if len(kernels) == 1 else ""), "bold")
    if rows:
        screen.line()
        if "address" in rows[0]:
            draw_instructions(screen, rows, work_ms(result))
        else:
            _draw_ir(screen, result)
    balance(screen, result, result["waiting_ms"])
    screen.notes(result["notes"])


def draw_written(screen: Screen, index: StageIndex, folder: Path) -> None:
    screen.paragraph(f"wrote {len(index['rows'])} stages and index.json to {folder}")
    screen.notes(index["notes"])
