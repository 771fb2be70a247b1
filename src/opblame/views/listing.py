"""A stage's lines with their time, for `show` and for the hot loop of `blame`."""

from collections.abc import Sequence
from pathlib import Path

from opblame.analysis.results import LineRef, Show, ShowRow, StageIndex
from opblame.views.common import balance, run_title, some
from opblame.views.screen import Screen, Style, milliseconds, share

_HOT_SHARE = 0.01
_NODES_WIDTH, _BYTES_WIDTH = 24, 20
_CHANGE_STYLES: dict[str, Style] = {"+": "added", "-": "removed"}


def _time(row: ShowRow, total: float) -> str:
    return f"{milliseconds(row['ms']):>8} {share(row['ms'], total):>6}" if row["ms"] else " " * 15


def _style(row: ShowRow, total: float) -> Style:
    return _CHANGE_STYLES.get(row.get("change", ""), "hot" if row["ms"] > _HOT_SHARE * total else "")


def _owner(row: ShowRow) -> str:
    """The end of a name says most. `~` marks an origin that was inferred."""
    nodes = row["nodes"]
    if not nodes or row["basis"] is None:
        return ""
    mark, more = "" if row["basis"] == "exact" else "~", f" +{len(nodes) - 1}" if len(nodes) > 1 else ""
    room = _NODES_WIDTH - len(mark) - len(more)
    return mark + (nodes[0] if len(nodes[0]) <= room else f"…{nodes[0][1 - room :]}") + more


def draw_instructions(screen: Screen, rows: Sequence[ShowRow], total: float, *, with_ir: bool = True) -> None:
    screen.line(f"{'ms':>8} {'share':>6}  {'address':>8}  {'bytes':<{_BYTES_WIDTH}}  instruction", "dim")
    source: LineRef | None = None
    previous: ShowRow | None = None
    for row in rows:
        if previous and row["kernel"] == previous["kernel"] and row["line"] != previous["line"] + 1:
            screen.line(f"{'…':>25}", "dim")
        if (
            with_ir
            and rows[0]["kernel"] != rows[-1]["kernel"]
            and (not previous or row["kernel"] != previous["kernel"])
        ):
            screen.heading(f"{row['kernel']}:")
        if with_ir and row["ir"] != source:
            source = row["ir"]
            place = f"{source['stage']}:{source['line']}  {source['text']}" if source else "no IR line"
            screen.line(f"{'':17}; {some(row['nodes'], 1)}{'  ' * bool(row['nodes'])}{place}", "dim")
        mark = "~" if with_ir and row["basis"] == "inferred" else " "
        text = f"{_time(row, total)} {mark}{row['address']:>8}  {row['bytes']:<{_BYTES_WIDTH}}  {row['text']}"
        screen.line(text, _style(row, total))
        previous = row


def _draw_ir(screen: Screen, result: Show) -> None:
    rows, total = result["rows"], result["total_ms"]
    # In `source` and the summaries, each line already names its nodes.
    owners = ["" if result["stage"] in ("source", "graph", "schedule") else _owner(row) for row in rows]
    width = max(map(len, owners))
    screen.line(f"{'ms':>8} {'share':>6} {'line':>6}  {'node' if width else ''}", "dim")
    unit, last = None, 0
    for row, owner in zip(rows, owners, strict=True):
        if row.get("unit") != unit:
            unit, last = row["unit"], 0
            screen.line(f"{'':23} @@ {unit}", "heading")
        if "before" not in row:
            if last and row["line"] != last + 1:
                screen.line(f"{'…':>22}", "dim")
            last = row["line"]
        number = "" if "before" in row else row["line"]
        text = f"{_time(row, total)} {number:>6}  {owner:<{width}} {row.get('change', '')}{row['text']}"
        screen.line(text, _style(row, total))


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
            draw_instructions(screen, rows, result["total_ms"])
        else:
            _draw_ir(screen, result)
    balance(screen, result)
    screen.notes(result["notes"])


def draw_written(screen: Screen, index: StageIndex, folder: Path) -> None:
    screen.paragraph(f"wrote {len(index['rows'])} stages and index.json to {folder}")
    screen.notes(index["notes"])
