"""Draws the answer of `memory`: the peak, and then each buffer with its lifetime as a bar."""

from opblame.analysis.results.memory import Access, BufferRow, Memory
from opblame.model.text import list_some, size
from opblame.views.screen import Column, Screen
from opblame.views.shared_parts import run_title

_BAR_WIDTH = 20


def _accessors(accesses: list[Access]) -> str:
    """Names those who write or read a buffer: each op's leading node, or the op if it has none."""
    names = (access["nodes"][0] if access["nodes"] else access["op"] for access in accesses)
    return list_some(list(dict.fromkeys(names)), 2)


def _lifetime_bar(row: BufferRow, start: int, end: int) -> str:
    """Returns a bar whose whole width stands for the lines from `start` up to `end`."""
    first_cell = (row["first"] - start) * _BAR_WIDTH // (end - start)
    last_cell = (row["last"] - start) * _BAR_WIDTH // (end - start)
    return ("·" * first_cell + "█" * (last_cell - first_cell + 1)).ljust(_BAR_WIDTH, "·")


def _describe_storage(row: BufferRow) -> str:
    parts = []
    if row["in_place"]:
        parts.append("in place")
    if row["offset"] is not None:
        parts.append(f"at {row['offset']:,}")
    if row["reuses"]:
        parts.append(f"after {list_some(row['reuses'], 1)}")
    return ", ".join(parts)


def _draw_peak(screen: Screen, result: Memory) -> None:
    peak_bytes = result["peak_bytes"]
    amount = f"{peak_bytes:,} bytes ({size(peak_bytes)})"
    source = f"ESTIMATED from {result['source']}" if result["estimated"] else f"by {result['source']}"
    screen.paragraph(f"{run_title(result)}: {amount} of activations at the peak, {source}", "bold")
    if peak := result["peak"]:
        screen.line(f"  at {peak['stage']}:{peak['line']}  {peak['text']}")
        nodes = list_some(result["peak_nodes"], 8) or "no node"
        screen.paragraph(f"live there: the results of {nodes}", indent="  ")


def _draw_buffers(screen: Screen, result: Memory) -> None:
    rows = result["rows"]
    timeline = result["timeline"]
    start = min(timeline[0]["line"], *(row["first"] for row in rows))
    end = max(timeline[-1]["line"], *(row["last"] + 1 for row in rows))
    has_storage = any(_describe_storage(row) for row in rows)
    columns = [
        Column("bytes", right=True),
        Column(""),  # It marks the buffers that are live at the peak.
        Column("lines"),
        Column("lifetime", optional=screen.is_narrow),
        Column("buffer", shrink="middle"),
        Column("written by", shrink="middle"),
        Column("read by", shrink="middle"),
        Column("storage" if has_storage else "", shrink="end"),
    ]
    cells = [
        [
            f"{row['bytes']:,}",
            "peak" if row["at_peak"] else "",
            f"{row['first']}-{row['last']}",
            _lifetime_bar(row, start, end),
            row["name"],
            _accessors(row["writers"]),
            _accessors(row["readers"]),
            _describe_storage(row),
        ]
        for row in rows
    ]
    screen.line()
    screen.table(columns, cells, ["hot" if row["at_peak"] else "" for row in rows])


def draw_memory(screen: Screen, result: Memory) -> None:
    """Draws the peak, the table of buffers, and their total."""
    _draw_peak(screen, result)
    if result["rows"] and result["timeline"]:
        _draw_buffers(screen, result)
    total = f"All buffers add up to {size(result['unshared_bytes'])}"
    if result["allocated_bytes"] is not None:
        total += f", and lie in {size(result['allocated_bytes'])} that the compiler allocates"
    screen.line()
    screen.paragraph(f"{total}. Inputs, outputs and weights do not count.")
    screen.notes(result["notes"])
