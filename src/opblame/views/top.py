from pathlib import Path

from opblame.analysis.results.base import work_ms
from opblame.analysis.results.top import Top
from opblame.model.text import milliseconds, plural, share
from opblame.views.onednn.top import draw_log_rows, draw_log_totals
from opblame.views.screen import Column, Screen, command
from opblame.views.shared_parts import balance, overhead, run_title

_FATES = {
    "idle": "in launches without time",
    "constant": "folded into constants",
    "removed": "removed",
    "absent": "tied to no launch",
}


def draw_headline(screen: Screen, result: Top) -> None:
    latency = result["latency_ms"]
    if not result["total_ms"]:
        screen.paragraph(f"{run_title(result)}: no times", "bold")
        return
    attributed = share(result["attributed_ms"], work_ms(result))
    time = f"{milliseconds(result['total_ms'])} ms in all"
    if latency is not None:
        time = f"{milliseconds(latency)} ms per inference{overhead(result['call_overhead_ms'])}"
    screen.paragraph(f"{run_title(result)}: {time}, {attributed} attributed", "bold")


def _rate(rate: float | None) -> str:
    return "" if rate is None else f"{rate:.{1 if rate >= 1 else 2}f}"


def draw_rows(screen: Screen, result: Top, rates: bool = True) -> None:
    by = result["by"]
    columns = {
        "ms": Column("ms", right=True),
        "share": Column("share", right=True),
        "name": Column(by, shrink="end" if by == "launch" else "middle"),
        "type": Column("type", shrink="end"),
        "calls": Column("calls", right=True),
        "gflop_s": Column("GFLOP/s", right=True),
        "gb_s": Column("GB/s", right=True),
        "basis": Column("basis"),
        "id": Column("id"),
        "kernel": Column("kernel", optional=True),
    }
    left_out = {"launch": {"type"}, "node": {"id", "calls", "kernel"}}.get(by, {"id", "type", "kernel"})
    if by == "launch" and all(row["calls"] == 1 for row in result["rows"]):
        left_out.add("calls")
    left_out |= {
        key for key in ("gflop_s", "gb_s") if not rates or not any(row.get(key) for row in result["rows"])
    }
    rows = [
        {
            "ms": milliseconds(row["ms"]),
            "share": share(row["ms"], work_ms(result)),
            "name": row["name"],
            "type": row["type"],
            "calls": f"{row['calls']:g}",
            "gflop_s": _rate(row["gflop_s"]),
            "gb_s": _rate(row["gb_s"]),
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


def _draw_findings(screen: Screen, result: Top) -> None:
    if result["findings"]:
        screen.heading("Worth a look")
    for finding in result["findings"]:
        time = f"{milliseconds(finding['ms'])} ms, {share(finding['ms'], work_ms(result))}"
        screen.paragraph(f"{time}: {finding['text']}", "hot", "  ")
        screen.paragraph(f"{finding['evidence']} ({finding['launches'][0]})", "dim", "    ")


def _draw_nodes(screen: Screen, result: Top) -> None:
    others = result["nodes_not_run"]
    if others:
        total = result["nodes_run"] + sum(map(len, others.values()))
        parts = [f"{len(others[fate]):,} {words}" for fate, words in _FATES.items() if fate in others]
        screen.paragraph(f"{plural(total, 'node')}: {result['nodes_run']:,} ran, {', '.join(parts)}")


def draw_top(screen: Screen, result: Top) -> None:
    if result["log"]:
        draw_log_rows(screen, result, result["log"])
        _draw_findings(screen, result)
        draw_log_totals(screen, result, result["log"])
        screen.notes(result["notes"])
        return
    draw_headline(screen, result)
    draw_rows(screen, result)
    _draw_findings(screen, result)
    balance(screen, result)
    _draw_nodes(screen, result)
    screen.notes(result["notes"])


def draw_recorded(screen: Screen, result: Top, capture: Path) -> None:
    draw_top(screen, result)
    screen.heading(f"Wrote {capture}. Next, try")
    slowest = [("blame", capture, row["id"]) for row in result["rows"][:1]]
    if result["log"]:
        others = [("top", capture, "--by", "primitive"), ("diff", "EARLIER", capture)]
    else:
        first = ("top", capture, "--by", "node") if result["rows"] else ("show", capture, "source")
        others = [first, ("passes", capture)]
    for words in (*slowest, *others):
        screen.line(f"  {command(*words)}", whole=True)
