"""Draws the answers of `top` and `blame` for a log in the terminal."""

from opblame.analysis.results.stages import Blame
from opblame.analysis.results.top import LoggedOperation, LogTotals, Top, TopRow
from opblame.model.text import milliseconds, plural, share
from opblame.views.screen import Column, Screen

_GROUPING_TITLES = {"launch": "operation", "type": "primitive", "kernel": "implementation"}
"""oneDNN's word for each grouping of `top`."""
_REFERENCE_MARK = " (reference)"
_MAX_OPERATIONS = 5
"""`blame` describes at most this many operations."""
_INDENT = "  "


def _ms_or_blank(ms: float | None) -> str:
    return milliseconds(ms) if ms else ""


def _library_text(result: Top) -> str:
    """Returns oneDNN's version, its ISA and its threads, as far as the log states them."""
    versions = result["about"]["versions"]
    settings = result["about"]["settings"]
    assert isinstance(versions, dict)
    assert isinstance(settings, dict)
    parts = [f"oneDNN {''.join(versions.values())}".strip()]
    if settings.get("isa"):
        parts.append(settings["isa"])
    if result["threads"]:
        parts.append(plural(result["threads"], "thread"))
    return ", ".join(parts)


def _headline(result: Top, totals: LogTotals) -> str:
    logged_ms = result["attributed_ms"]
    total_ms = result["total_ms"]
    calls = plural(totals["lines"].get("exec", 0), "call")
    text = f"{result['model']} ({_library_text(result)}): {milliseconds(logged_ms)} ms in {calls}"
    if result["unattributed_ms"]:
        text += f", which cover {share(logged_ms, total_ms)} of the program's {milliseconds(total_ms)} ms"
    return text


def _columns(grouping: str, is_narrow: bool) -> dict[str, Column]:
    """Returns the columns that the table may have, by the key of their cells."""
    columns = {
        "ms": Column("ms", right=True),
        "share": Column("share", right=True),
        "calls": Column("calls", right=True),
        "first ms": Column("first ms", right=True, optional=True),
        "steady ms": Column("steady ms", right=True),
        "create ms": Column("create ms", right=True, optional=True),
        "GFLOP/s": Column("GFLOP/s", right=True, optional=True),
        "name": Column(_GROUPING_TITLES[grouping], shrink="end"),
    }
    if grouping == "launch":
        columns["implementation"] = Column("implementation", shrink="middle", optional=is_narrow)
        columns["id"] = Column("id")
    return columns


def _cells(row: TopRow, total_ms: float) -> dict[str, str]:
    mark = _REFERENCE_MARK if row["reference"] else ""
    is_named_by_kernel = row["id"].startswith("kernel:")
    return {
        "ms": milliseconds(row["ms"]),
        "share": share(row["ms"], total_ms),
        "calls": f"{row['calls']:,}",
        "first ms": _ms_or_blank(row["first_ms"]),
        "steady ms": _ms_or_blank(row["steady_ms"]),
        "create ms": _ms_or_blank(row["creation_ms"]),
        "GFLOP/s": f"{row['gflop_s']:.1f}" if row["gflop_s"] else "",
        "name": row["name"] + mark if is_named_by_kernel else row["name"],
        "implementation": (row["kernel"] or "") + mark,
        "id": row["id"],
    }


def draw_log_rows(screen: Screen, result: Top, totals: LogTotals) -> None:
    """Draws the headline and the table of `top`. A column that would be empty is left out."""
    screen.paragraph(_headline(result, totals), "bold")
    rows = [_cells(row, result["total_ms"]) for row in result["rows"]]
    if not rows:
        return
    columns = _columns(result["by"], screen.is_narrow)
    keys = [key for key in columns if any(row[key] for row in rows)]
    screen.line()
    screen.table([columns[key] for key in keys], [[row[key] for key in keys] for row in rows])


def draw_log_totals(screen: Screen, result: Top, totals: LogTotals) -> None:
    """Draws how the time divides into first calls, later calls and creation, and the counts of lines."""
    logged_ms = result["attributed_ms"]
    first_ms = totals["first_ms"]
    text = (
        f"{milliseconds(logged_ms)} ms of run time: {share(first_ms, logged_ms)} in first calls, "
        f"{share(logged_ms - first_ms, logged_ms)} in the steady state"
    )
    if totals["creation_ms"]:
        text += f". Creation took another {milliseconds(totals['creation_ms'])} ms"
    screen.line()
    screen.paragraph(text)
    line_counts = [f"{count:,} {kind}" for kind, count in totals["lines"].items()]
    screen.paragraph(f"verbose lines: {', '.join(line_counts)}")


def _draw_operation(screen: Screen, row: LoggedOperation) -> None:
    """Draws one operation's times, the fields of its line, and why other implementations were skipped."""
    screen.heading(f"{row['id']}  {row['name']}")
    times = {
        "in all": row["ms"],
        "first": row["first_ms"],
        "fastest": row["fastest_ms"],
        "median": row["median_ms"],
    }
    time_texts = [f"{label} {milliseconds(ms)} ms" for label, ms in times.items() if ms is not None]
    screen.paragraph(f"{plural(int(row['calls']), 'call')}: {', '.join(time_texts)}", indent=_INDENT)
    if row["creations"]:
        creations = plural(row["creations"], "creation")
        screen.paragraph(f"{creations}: {milliseconds(row['creation_ms'])} ms", indent=_INDENT)
    for name, text in row["fields"].items():
        if not text or text == "undef":
            continue
        mark = _REFERENCE_MARK if name == "implementation" and row["reference"] else ""
        screen.paragraph(f"{name}: {text}{mark}", indent=_INDENT)
    for reason in row["passed_over"]:
        screen.paragraph(f"passed over {reason}", "dim", _INDENT)


def draw_operations(screen: Screen, result: Blame) -> None:
    """Draws the answer of `blame`: the target's time, and its slowest operations."""
    rows = result["operations"]
    target_share = share(result["ms"], result["total_ms"])
    screen.paragraph(f"{result['name']}: {milliseconds(result['ms'])} ms, {target_share} of the log", "bold")
    for row in rows[:_MAX_OPERATIONS]:
        _draw_operation(screen, row)
    if len(rows) > _MAX_OPERATIONS:
        screen.line(f"and {plural(len(rows) - _MAX_OPERATIONS, 'operation')} more; --json has all")
    screen.notes(result["notes"])
