"""The answer of `memory`: the peak, then each buffer with its lifetime as a bar."""

from opblame.analysis.results.memory import Access, BufferRow, Memory
from opblame.model.text import size, some
from opblame.views.screen import Column, Screen
from opblame.views.shared_parts import run_title

_BAR = 20


def _who(accesses: list[Access]) -> str:
    names = (each["nodes"][0] if each["nodes"] else each["op"] for each in accesses)
    return some(list(dict.fromkeys(names)), 2)


def _bar(row: BufferRow, start: int, end: int) -> str:
    first, last = ((line - start) * _BAR // (end - start) for line in (row["first"], row["last"]))
    return ("·" * first + "█" * (last - first + 1)).ljust(_BAR, "·")


def _storage(row: BufferRow) -> str:
    parts = ["in place"] * row["in_place"]
    parts += [f"at {row['offset']:,}"] if row["offset"] is not None else []
    return ", ".join(parts + [f"after {some(row['reuses'], 1)}"] * bool(row["reuses"]))


def draw_memory(screen: Screen, result: Memory) -> None:
    peak, rows = result["peak_bytes"], result["rows"]
    how = f"{'ESTIMATED from' if result['estimated'] else 'by'} {result['source']}"
    screen.paragraph(
        f"{run_title(result)}: {peak:,} bytes ({size(peak)}) of activations at the peak, {how}", "bold"
    )
    if at := result["peak"]:
        screen.line(f"  at {at['stage']}:{at['line']}  {at['text']}")
        screen.paragraph(
            f"live there: the results of {some(result['peak_nodes'], 8) or 'no node'}", indent="  "
        )
    if rows and result["timeline"]:
        start, end = min(row["first"] for row in rows), max(row["last"] for row in rows) + 1
        start, end = min(start, result["timeline"][0]["line"]), max(end, result["timeline"][-1]["line"])
        columns = [
            Column("bytes", right=True),
            Column(""),
            Column("lines"),
            Column("lifetime", optional=screen.is_narrow),
        ]
        columns += [Column(title, shrink="middle") for title in ("buffer", "written by", "read by")]
        cells = [
            [
                f"{row['bytes']:,}",
                "peak" * row["at_peak"],
                f"{row['first']}-{row['last']}",
                _bar(row, start, end),
                row["name"],
                _who(row["writers"]),
                _who(row["readers"]),
                _storage(row),
            ]
            for row in rows
        ]
        screen.line()
        storage = Column("storage" * any(row[-1] for row in cells), shrink="end")
        screen.table([*columns, storage], cells, ["hot" if row["at_peak"] else "" for row in rows])
    screen.line()
    allocated = result["allocated_bytes"]
    screen.paragraph(
        f"All buffers add up to {size(result['unshared_bytes'])}"
        + ("" if allocated is None else f", and lie in {size(allocated)} that the compiler allocates")
        + ". Inputs, outputs and weights do not count."
    )
    screen.notes(result["notes"])
