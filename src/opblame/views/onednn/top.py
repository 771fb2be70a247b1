"""`top` and `blame` on a log."""

from opblame.analysis.results.stages import Blame
from opblame.analysis.results.top import LogTotals, Top, TopRow
from opblame.model.text import milliseconds, plural, share
from opblame.views.screen import Column, Screen

_TITLES = {"launch": "operation", "type": "primitive", "kernel": "implementation"}
_OPERATIONS_SHOWN = 5


def _optional(ms: float | None) -> str:
    return milliseconds(ms) if ms else ""


def _library(result: Top) -> str:
    versions, settings = result["about"]["versions"], result["about"]["settings"]
    assert isinstance(versions, dict)
    assert isinstance(settings, dict)
    threads = plural(result["threads"], "thread") if result["threads"] else ""
    return ", ".join(
        filter(None, (f"oneDNN {''.join(versions.values())}".strip(), settings.get("isa"), threads))
    )


def _cells(row: TopRow, total: float) -> dict[str, str]:
    flag = " (reference)" * row["reference"]
    return {
        "ms": milliseconds(row["ms"]),
        "share": share(row["ms"], total),
        "calls": f"{row['calls']:,}",
        "first ms": _optional(row["first_ms"]),
        "steady ms": _optional(row["steady_ms"]),
        "create ms": _optional(row["creation_ms"]),
        "GFLOP/s": f"{row['gflop_s']:.1f}" if row["gflop_s"] else "",
        "name": row["name"] + flag * row["id"].startswith("kernel:"),
        "implementation": (row["kernel"] or "") + flag,
        "id": row["id"],
    }


def draw_log_rows(screen: Screen, result: Top, totals: LogTotals) -> None:
    by, total, calls = result["by"], result["total_ms"], plural(totals["lines"].get("exec", 0), "call")
    seen = f"{milliseconds(result['attributed_ms'])} ms in {calls}"
    if result["unattributed_ms"]:
        seen += (
            f", which cover {share(result['attributed_ms'], total)} of the program's {milliseconds(total)} ms"
        )
    screen.paragraph(f"{result['model']} ({_library(result)}): {seen}", "bold")
    rows = [_cells(row, total) for row in result["rows"]]
    columns = {
        **{key: Column(key, right=True) for key in ("ms", "share", "calls")},
        **{
            key: Column(key, right=True, optional=key != "steady ms")
            for key in ("first ms", "steady ms", "create ms", "GFLOP/s")
        },
        "name": Column(_TITLES[by], shrink="end"),
        "implementation": Column("implementation", shrink="middle", optional=screen.is_narrow),
        "id": Column("id"),
    }
    left_out = set() if by == "launch" else {"implementation", "id"}
    keys = [key for key in columns if key not in left_out and any(row[key] for row in rows)]
    if rows:
        screen.line()
        screen.table([columns[key] for key in keys], [[row[key] for key in keys] for row in rows])


def draw_log_totals(screen: Screen, result: Top, totals: LogTotals) -> None:
    total, first, creation = result["attributed_ms"], totals["first_ms"], totals["creation_ms"]
    screen.line()
    parts = f"{share(first, total)} in first calls, {share(total - first, total)} in the steady state"
    created = f". Creation took another {milliseconds(creation)} ms" * bool(creation)
    screen.paragraph(f"{milliseconds(total)} ms of run time: {parts}{created}")
    screen.paragraph(
        "verbose lines: " + ", ".join(f"{count:,} {kind}" for kind, count in totals["lines"].items())
    )


def draw_operations(screen: Screen, result: Blame) -> None:
    rows, total = result["operations"], result["total_ms"]
    screen.paragraph(
        f"{result['name']}: {milliseconds(result['ms'])} ms, {share(result['ms'], total)} of the log", "bold"
    )
    for row in rows[:_OPERATIONS_SHOWN]:
        screen.heading(f"{row['id']}  {row['name']}")
        times = {
            "in all": row["ms"],
            "first": row["first_ms"],
            "fastest": row["fastest_ms"],
            "median": row["median_ms"],
        }
        parts = [f"{word} {milliseconds(ms)} ms" for word, ms in times.items() if ms is not None]
        screen.paragraph(f"{plural(int(row['calls']), 'call')}: {', '.join(parts)}", indent="  ")
        if row["creations"]:
            screen.paragraph(
                f"{plural(row['creations'], 'creation')}: {milliseconds(row['creation_ms'])} ms", indent="  "
            )
        for name, text in row["fields"].items():
            if text and text != "undef":
                screen.paragraph(
                    f"{name}: {text}" + " (reference)" * (name == "implementation" and row["reference"]),
                    indent="  ",
                )
        for reason in row["passed_over"]:
            screen.paragraph(f"passed over {reason}", "dim", "  ")
    if len(rows) > _OPERATIONS_SHOWN:
        screen.line(f"and {plural(len(rows) - _OPERATIONS_SHOWN, 'operation')} more; --json has all")
    screen.notes(result["notes"])
