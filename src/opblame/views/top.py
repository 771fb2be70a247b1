from pathlib import Path

from opblame.analysis.results import Top
from opblame.views.common import balance, run_title
from opblame.views.screen import Column, Screen, command, milliseconds, share


def draw_headline(screen: Screen, result: Top) -> None:
    latency = result["latency_ms"]
    if latency is None:
        screen.paragraph(f"{run_title(result)}: no times", "bold")
        return
    attributed = share(result["attributed_ms"], result["total_ms"])
    screen.paragraph(
        f"{run_title(result)}: {milliseconds(latency)} ms per inference, {attributed} attributed", "bold"
    )


def draw_rows(screen: Screen, result: Top) -> None:
    by = result["by"]
    columns = {
        "ms": Column("ms", right=True),
        "share": Column("share", right=True),
        "name": Column(by, shrink="end" if by == "launch" else "middle"),
        "type": Column("type", shrink="end"),
        "calls": Column("calls", right=True),
        "basis": Column("basis"),
        "id": Column("id"),
        "kernel": Column("kernel", optional=True),
    }
    left_out = {"launch": {"type"}, "node": {"id", "calls", "kernel"}}.get(by, {"id", "type", "kernel"})
    if by == "launch" and all(row["calls"] == 1 for row in result["rows"]):
        left_out.add("calls")
    rows = [
        {
            "ms": milliseconds(row["ms"]),
            "share": share(row["ms"], result["total_ms"]),
            "name": row["name"],
            "type": row["type"],
            "calls": f"{row['calls']:g}",
            "basis": row["basis"] or "no node",
            "id": row["id"],
            "kernel": row["kernel"] or "",
        }
        for row in result["rows"]
    ]
    keys = [key for key in columns if key not in left_out]
    if rows:
        screen.line()
        screen.table([columns[key] for key in keys], [[row[key] for key in keys] for row in rows])


def draw_top(screen: Screen, result: Top) -> None:
    draw_headline(screen, result)
    draw_rows(screen, result)
    balance(screen, result)
    screen.notes(result["notes"])


def draw_recorded(screen: Screen, result: Top, capture: Path) -> None:
    draw_top(screen, result)
    screen.heading(f"Wrote {capture}. Next, try")
    slowest = [("blame", capture, row["id"]) for row in result["rows"][:1]]
    for words in (*slowest, ("top", capture, "--by", "node"), ("passes", capture)):
        screen.line(f"  {command(*words)}", whole=True)
