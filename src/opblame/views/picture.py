"""Draws what `graph` prints beside the file that it writes."""

from collections.abc import Sequence
from pathlib import Path

from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.drawing import Drawing, Summary, Vertex
from opblame.model.text import milliseconds, plural, share
from opblame.views.screen import Column, Screen
from opblame.views.shared_parts import draw_balance, run_title

_MAX_ROWS = 5


def _draw_slowest(screen: Screen, title: str, rows: Sequence[Summary | Vertex], total: float) -> None:
    """Draws a table of the slowest rows, with their cumulative share."""
    if not rows:
        return
    cells = []
    cumulative_ms = 0.0
    for row in sorted(rows, key=lambda row: -row["ms"])[:_MAX_ROWS]:
        ms = row["ms"]
        cumulative_ms += ms
        cells.append([milliseconds(ms), share(ms, total), share(cumulative_ms, total), row["name"]])
    columns = [
        Column("ms", right=True),
        Column("share", right=True),
        Column("so far", right=True),
        Column(title, shrink="middle"),
    ]
    screen.line()
    screen.table(columns, cells)


def draw_graph_written(screen: Screen, result: Drawing, file: Path) -> None:
    """Says what the file shows, and lists its slowest types, nodes and closed scopes."""
    ops = [row for row in result["rows"] if row["kind"] == "op"]
    scopes = [row for row in result["rows"] if row["kind"] == "scope"]
    contents = plural(len(ops), "op")
    if scopes:
        contents += f" and {plural(len(scopes), 'closed scope')}"
    screen.paragraph(f"Wrote {file}: {contents} of stage {result['stage']} of {run_title(result)}", "bold")
    total = work_ms(result)
    _draw_slowest(screen, "type", result["by_type"], total)
    _draw_slowest(screen, "node", result["by_node"], total)
    _draw_slowest(screen, "closed scope", scopes, total)
    draw_balance(screen, result)
    screen.notes(result["notes"])
