"""Draws the answer of `bench` in the terminal."""

from opblame.analysis.results.runs import Bench, Load
from opblame.model.text import milliseconds, plural, size
from opblame.views.screen import Column, Screen
from opblame.views.shared_parts import overhead_phrase, run_title

_LATENCIES = ("min", "p50", "p90", "p99", "max")
_OPTIONAL_LATENCIES = ("min", "max")
"""A narrow terminal may leave these columns out."""


def _headline(result: Bench) -> str:
    best = max(result["rows"], key=lambda row: row["per_second"])
    latency = (
        f"{milliseconds(result['latency_ms'])} ms per inference{overhead_phrase(result['call_overhead_ms'])}"
    )
    throughput = f"{milliseconds(best['per_second'])} inferences a second"
    if len(result["rows"]) > 1:
        throughput += f" with {best['requests']} in flight"
    return f"{run_title(result)}: {latency}, {throughput}"


def _columns() -> list[Column]:
    return [
        Column("in flight", right=True),
        Column("per s", right=True),
        *(Column(f"{name} ms", right=True, optional=name in _OPTIONAL_LATENCIES) for name in _LATENCIES),
        Column("CPU", right=True),
        Column("count", right=True),
    ]


def _cells(row: Load) -> list[str]:
    return [
        str(row["requests"]),
        milliseconds(row["per_second"]),
        *(milliseconds(row["latency_ms"][name]) for name in _LATENCIES),
        f"{row['cpu_percent']:.0f}%",
        f"{row['inferences']:,}",
    ]


def _memory_text(result: Bench) -> str:
    text = f"memory: {size(result['resident_bytes'])} while running"
    if result["peak_bytes"]:
        text += f", and {size(result['peak_bytes'])} at the peak, loading included"
    return text


def _step_name(row: Load) -> str:
    return f"context {row['context']:,}" if row["context"] else f"prompt {row['prompt']:,}"


def _figure(value: float | None) -> str:
    return "" if value is None else milliseconds(value)


def _draw_decoder(screen: Screen, result: Bench) -> None:
    """Draws the times of a decoder's tokens, and then the tests that they come from."""
    screen.paragraph(f"{run_title(result)}: the time of a token", "bold")
    screen.line()
    titles = ("context", "first token ms", "later token ms", "tokens per s")
    cells = [
        [
            f"{times['context']:,}",
            _figure(times["first_token_ms"]),
            _figure(times["token_ms"]),
            _figure(times["tokens_per_second"]),
        ]
        for times in result["tokens"]
    ]
    screen.table([Column(title, right=True) for title in titles], cells)
    screen.line()
    screen.table([Column("test"), *_columns()], [[_step_name(row), *_cells(row)] for row in result["rows"]])
    screen.line()
    screen.paragraph("the times are the model's alone, without tokenising and without choosing a token")


def _draw_loads(screen: Screen, result: Bench) -> None:
    screen.paragraph(_headline(result), "bold")
    screen.line()
    screen.table(_columns(), [_cells(row) for row in result["rows"]])
    screen.line()
    for row in result["rows"]:
        cores = " ".join(f"{percent:.0f}%" for percent in row["core_percent"])
        screen.paragraph(f"use of each core, with {row['requests']} in flight: {cores}")


def draw_bench(screen: Screen, result: Bench) -> None:
    """Draws the latency and throughput of each load test, and what the process used."""
    rows = result["rows"]
    if result["tokens"]:
        _draw_decoder(screen, result)
    else:
        _draw_loads(screen, result)
    warm_ups = plural(sum(row["warm_up_inferences"] for row in rows), "inference")
    screen.paragraph(
        f"not counted: the first inference, {milliseconds(result['first_ms'])} ms, and {warm_ups} of warm-up"
    )
    screen.paragraph(_memory_text(result))
    screen.notes(result["notes"])
