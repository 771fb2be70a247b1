"""Draws the parts of `top` that only a program has."""

from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.top import Top, TopRow
from opblame.model.text import milliseconds, share
from opblame.views.screen import Column, Screen
from opblame.views.shared_parts import MIN_PRINTED_SHARE

_PERCENTILES = ("p50", "p90", "p99")
_REASONS = {
    "python": "in Python between ops",
    "no_line": "without a line",
    "other": "in models outside their ops",
    "warm_up": "compiling and warming up",
    "no_capture": "in workloads without a capture",
    "loading": "loading models",
    "outside": "in other code and waiting",
}

WORKLOAD_COLUMNS = [
    Column("ms", right=True),
    Column("share", right=True),
    Column("calls", right=True),
    *(Column(f"{name} ms", right=True, optional=name == "p90") for name in _PERCENTILES),
    Column("id"),
    Column("runtime", optional=True),
    Column("shapes", shrink="end"),
]


def shapes_text(shapes: dict[str, str]) -> str:
    """Returns a workload's shapes in few words. Inputs that have the shape of an earlier one are left out."""
    first_names: dict[str, str] = {}
    names = list(shapes)
    if "context" in names[1:]:  # A long line is cut at its end.
        names.insert(1, names.pop(names.index("context")))
    for name in names:
        shape = shapes[name]
        if shape and (name == "context" or shape not in first_names.values()):
            first_names[name] = shape
    return ", ".join(f"{name} {shape}" for name, shape in first_names.items()) if shapes else "various"


def workload_cells(row: TopRow, total_ms: float) -> list[str]:
    """Returns the cells of a workload under `WORKLOAD_COLUMNS`."""
    return [
        milliseconds(row["ms"]),
        share(row["ms"], total_ms),
        f"{row['calls']:,.0f}",
        *(milliseconds(row["latency_ms"][name]) for name in _PERCENTILES),
        row["id"],
        row["runtime"],
        shapes_text(row["shapes"]),
    ]


def program_headline(result: Top) -> str:
    """Returns the program's wall time, and how much of that no model ran."""
    program = result["program"]
    assert program
    wall_ms = program["wall_ms"]
    outside_ms = program["outside_ms"]
    return (
        f"{result['model']}: {milliseconds(wall_ms)} ms of wall time, of which {milliseconds(outside_ms)} ms "
        f"({share(outside_ms, wall_ms)}) are outside any model"
    )


def program_balance(result: Top) -> str:
    """Returns the sentence that accounts for all of the time."""
    total = work_ms(result)
    parts = [
        ("in these rows", sum(row["ms"] for row in result["rows"])),
        ("in others", result["elsewhere_ms"]),
    ]
    parts += [(words, result["unattributed"].get(reason, 0.0)) for reason, words in _REASONS.items()]
    shares = [f"{share(ms, total)} {words}" for words, ms in parts if ms >= MIN_PRINTED_SHARE * total]
    extent = "in all"
    if result["profiler_ms"] >= MIN_PRINTED_SHARE * total:
        extent += f", without opblame's own {milliseconds(result['profiler_ms'])} ms"
    return f"{milliseconds(total)} ms {extent}: {', '.join(shares)}"


def draw_workloads(screen: Screen, result: Top) -> None:
    """Draws the table of workloads."""
    screen.line()
    screen.table(WORKLOAD_COLUMNS, [workload_cells(row, work_ms(result)) for row in result["rows"]])
