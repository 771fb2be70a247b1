"""Draws the answer of `top`, which is also the first screen after `record` and `import`."""

from pathlib import Path

from opblame.analysis.programs.top import BY_WORKLOAD
from opblame.analysis.repeats.layers import LIKE
from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.python_lines import LinesTime
from opblame.analysis.results.top import Top, TopRow
from opblame.analysis.time.advice import RUN
from opblame.model.device import short_kernel_name
from opblame.model.text import milliseconds, plural, share
from opblame.views.device import bound_sentence, device_sentences, draw_devices, draw_gaps, draw_ranks
from opblame.views.headroom import Places, draw_findings, headroom_sentence, limit_cell
from opblame.views.onednn.top import draw_log_rows, draw_log_totals
from opblame.views.program import draw_workloads, program_balance, program_headline
from opblame.views.python_lines import draw_line_times, draw_slowest_line
from opblame.views.repeats import draw_outliers, spread_text
from opblame.views.screen import Column, Screen, command
from opblame.views.shared_parts import draw_balance, overhead_phrase, run_title

_MIN_WHOLE_RATE = 10_000
"""A GPU's rates are printed without decimals."""
_MIN_RATE = 0.01
_REASONS_NOT_RUN = {
    "idle": "in launches without time",
    "constant": "folded into constants",
    "removed": "removed",
    "absent": "matched to no launch",
}


def draw_headline(screen: Screen, result: Top) -> None:
    """Draws the run's name, its time, and the share of that which is on nodes."""
    if not result["total_ms"]:
        screen.paragraph(f"{run_title(result)}: no times", "bold")
        return
    if result["latency_ms"] is None:
        side = f" of {result['timeline']} time" if result["device"] else ""
        time = f"{milliseconds(result['total_ms'])} ms{side} in all"
    else:
        overhead = overhead_phrase(result["call_overhead_ms"])
        time = f"{milliseconds(result['latency_ms'])} ms per inference{overhead}"
    if result["by"] == "line":
        coverage = f"{share(result['line_ms'] or 0.0, work_ms(result))} on lines of Python"
    else:
        coverage = f"{share(result['attributed_ms'], work_ms(result))} attributed"
    screen.paragraph(f"{run_title(result)}: {time}, {coverage}", "bold")


def rate_cell(rate: float | None) -> str:
    """Returns the cell for GFLOP/s or GB/s. No rate above 0 is printed as 0."""
    if rate is None:
        return ""
    if rate >= _MIN_WHOLE_RATE:
        return f"{rate:,.0f}"
    if 0 < rate < _MIN_RATE:
        return f"<{_MIN_RATE}"
    return f"{rate:.1f}" if rate >= 1 else f"{rate:.2f}"


def _columns(result: Top, rates: bool) -> dict[str, Column]:
    """Returns the columns that say something about this grouping, under the keys of `_cells`."""
    by = result["by"]
    rows = result["rows"]
    columns = {
        "ms": Column("ms", right=True),
        "share": Column("share", right=True),
        "name": Column(by, shrink="end" if by == "launch" and not result["device"] else "middle"),
    }
    if by == "node":
        columns["type"] = Column("type", shrink="end")
    elif by == "layer":
        columns["repeats"] = Column("repeats", right=True)
        if any(row["spread"] for row in rows):
            columns["spread"] = Column("ms each")
        if any(LIKE in row["name"] for row in rows):
            columns["example"] = Column("type", shrink="end", optional=result["device"] is not None)
    elif by != "launch" or any(row["calls"] != 1 for row in rows):
        columns["calls"] = Column("calls", right=True)
    if rates and any(row["gflop_s"] for row in rows):
        columns["gflop_s"] = Column("GFLOP/s", right=True)
    if rates and any(row["gb_s"] for row in rows):
        columns["gb_s"] = Column("GB/s", right=True, optional=result["headroom"] is not None)
    if rates and any(row["limit_ms"] for row in rows):
        columns["limit"] = Column("of limit")
    columns["basis"] = Column("basis")
    if by == "launch":
        columns["id"] = Column("id")
        columns["kernel"] = (
            Column("kernel", shrink="end")
            if result["timeline"] == "device"
            else Column("kernel", optional=True)
        )
    return columns


def _cells(row: TopRow, total: float) -> dict[str, str]:
    return {
        "ms": milliseconds(row["ms"]),
        "share": share(row["ms"], total),
        "name": row["name"],
        "type": row["type"],
        "calls": f"{row['calls']:.0f}" if row["calls"] >= 1000 else f"{row['calls']:g}",
        "repeats": f"{row.get('repeats', 1):,}" if row["nodes"] else "",
        "example": f"{row['type']} {row.get('operands') or ''}".rstrip(),
        "spread": spread_text(row.get("spread")),
        "gflop_s": rate_cell(row["gflop_s"]),
        "gb_s": rate_cell(row["gb_s"]),
        "limit": limit_cell(row),
        "basis": row["basis"] or "no node",
        "id": row["id"],
        "kernel": row["kernel"] or "",
    }


def _lines_time(row: TopRow) -> LinesTime:
    return {
        **row["lines"][0],
        "id": row["id"],
        "lines": row["lines"],
        "ms": row["ms"],
        "basis": row["basis"],
        "line_is_guess": row["line_is_guess"],
    }


def draw_rows(screen: Screen, result: Top, rates: bool = True) -> None:
    """Draws the table. With `rates`, it has GFLOP/s, GB/s and the limit where they are known."""
    if not result["rows"]:
        return
    if result["by"] == "line":
        screen.line()
        draw_line_times(screen, [_lines_time(row) for row in result["rows"]], work_ms(result))
        return
    columns = _columns(result, rates)
    table = []
    for row in result["rows"]:
        cells = _cells(row, work_ms(result))
        if result["timeline"] == "device":
            cells["kernel"] = short_kernel_name(cells["kernel"])
        table.append([cells[key] for key in columns])
    screen.line()
    screen.table(list(columns.values()), table)
    if result["by"] == "layer":
        draw_outliers(screen, result["rows"])


def _draw_node_counts(screen: Screen, result: Top) -> None:
    """Accounts for all the nodes, if some were not seen to run."""
    not_run = result["nodes_not_run"]
    if not not_run:
        return
    node_count = result["nodes_run"] + sum(len(names) for names in not_run.values())
    parts = [f"{result['nodes_run']:,} ran"]
    for reason, words in _REASONS_NOT_RUN.items():
        if reason in not_run:
            parts.append(f"{len(not_run[reason]):,} {words}")
    screen.paragraph(f"{plural(node_count, 'node')}: {', '.join(parts)}")


def _draw_program(screen: Screen, result: Top, places: Places) -> None:
    screen.paragraph(program_headline(result), "bold")
    if result["by"] == BY_WORKLOAD:
        draw_workloads(screen, result)
    else:
        draw_rows(screen, result)
    draw_findings(screen, result, places)
    screen.line()
    screen.paragraph(program_balance(result))


def _draw_capture(screen: Screen, result: Top, places: Places) -> None:
    device = result["device"]
    if device:
        screen.paragraph(bound_sentence(device), "bold")
    if result["ranks"]:
        draw_ranks(screen, result["ranks"])
    draw_headline(screen, result)
    if device:
        for sentence in device_sentences(device):
            screen.paragraph(sentence, indent="  ")
        draw_devices(screen, device)
    draw_rows(screen, result)
    if result["by"] in ("launch", "layer"):
        draw_slowest_line(screen, result)
    if device:
        draw_gaps(screen, device)
    if headroom := headroom_sentence(result):
        screen.line()
        screen.paragraph(headroom)
    draw_findings(screen, result, places)
    draw_balance(screen, result)
    _draw_node_counts(screen, result)


def draw_top(screen: Screen, result: Top, places: Places | None = None) -> None:
    """Draws the whole answer, for a capture, a program or a library's log."""
    places = places or {}
    if result["program"]:
        _draw_program(screen, result, places)
    elif result["log"]:
        draw_log_rows(screen, result, result["log"])
        draw_findings(screen, result, places)
        draw_log_totals(screen, result, result["log"])
    else:
        _draw_capture(screen, result, places)
    screen.notes(result["notes"])


def _next_commands_for_program(result: Top, capture: Path) -> list[str]:
    captured = [row for row in result["rows"] if row["method"]]
    commands = [command("top", f"{capture}:{row['id']}") for row in captured[:1]]
    if captured:
        commands.append(command("top", capture, "--by", "type"))
    if any(row["method"] == "profiled" for row in captured):
        commands.append(command("top", capture, "--by", "line"))
    return [*commands, command("diff", "EARLIER", capture)]


def _next_commands(result: Top, capture: Path) -> list[str]:
    if result["program"]:
        return _next_commands_for_program(result, capture)
    commands = []
    if slowest := result["slowest_line"]:
        commands.append(command("top", capture, "--by", "line"))
        target = f"{slowest['file']}:{slowest['line']}"
        commands.append(command("blame", capture, f"./{target}" if target.startswith("-") else target))
        commands.append(command("show", capture, "python"))
    if result["rows"]:
        commands.append(command("blame", capture, result["rows"][0]["id"]))
    if result["by"] == "layer":
        commands.append(command("top", capture, "--by", "launch"))
    if result["log"]:
        return [*commands, command("top", capture, "--by", "primitive"), command("diff", "EARLIER", capture)]
    if result["device"] and result["device"]["bound"]:
        views = [command("top", capture, "--by", "type"), command("top", capture, "--timeline", "host")]
        return [*commands, *views, command("diff", "EARLIER", capture)]
    if result["rows"] and result["by"] != "layer":
        commands.append(command("top", capture, "--by", "node"))
    elif not result["rows"]:
        commands.append(command("show", capture, "source"))
    return [*commands, command("passes", capture)]


def draw_recorded(screen: Screen, result: Top, capture: Path, places: Places | None = None) -> None:
    """Draws `top` for a new capture, and commands to try on it."""
    draw_top(screen, result, {**(places or {}), RUN: capture})
    kept_inputs = result["program"]["kept_inputs"] if result["program"] else {}
    for workload_id, commands in list(kept_inputs.items())[:1]:
        screen.heading(f"Kept real inputs. These use those of {workload_id}; the folder's README.md has all")
        for text in commands:
            screen.line(f"  {text}", whole=True)
    screen.heading(f"Wrote {capture}. Next, try")
    for text in _next_commands(result, capture):
        screen.line(f"  {text}", whole=True)
