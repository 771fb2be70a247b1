from opblame.analysis.results.runs import Bench
from opblame.model.text import milliseconds, plural, size
from opblame.views.screen import Column, Screen
from opblame.views.shared_parts import overhead, run_title

_LATENCIES = ("min", "p50", "p90", "p99", "max")


def draw_bench(screen: Screen, result: Bench) -> None:
    rows = result["rows"]
    best = max(rows, key=lambda row: row["per_second"])
    rate = f"{milliseconds(best['per_second'])} a second" + f" with {best['requests']} in flight" * (
        len(rows) > 1
    )
    screen.paragraph(
        f"{run_title(result)}: {milliseconds(result['latency_ms'])} ms per inference"
        f"{overhead(result['call_overhead_ms'])}, {rate}",
        "bold",
    )
    titles = ("in flight", "per s", *(f"{name} ms" for name in _LATENCIES), "CPU", "count")
    screen.line()
    screen.table(
        [Column(title, right=True, optional=title[:3] in ("min", "max")) for title in titles],
        [
            [
                str(row["requests"]),
                milliseconds(row["per_second"]),
                *(milliseconds(row["latency_ms"][name]) for name in _LATENCIES),
                f"{row['cpu_percent']:.0f}%",
                f"{row['inferences']:,}",
            ]
            for row in rows
        ],
    )
    screen.line()
    for row in rows:
        cores = " ".join(f"{percent:.0f}%" for percent in row["core_percent"])
        screen.paragraph(f"each core, with {row['requests']} in flight: {cores}")
    warm_ups = plural(sum(row["warm_up_inferences"] for row in rows), "inference")
    screen.paragraph(
        f"not counted: the first inference, {milliseconds(result['first_ms'])} ms, and {warm_ups} of warm-up"
    )
    peak = f", and {size(result['peak_bytes'])} at the peak, loading included" if result["peak_bytes"] else ""
    screen.paragraph(f"memory: {size(result['resident_bytes'])} while running{peak}")
    screen.notes(result["notes"])
