"""Holds the phrases and the lines that several views have in common."""

from collections.abc import Mapping, Sequence

from opblame.analysis.results.common_keys import RunResult, Timed, work_ms
from opblame.analysis.results.runs import Bench
from opblame.model.capture import About
from opblame.model.notes import alarms_in
from opblame.model.text import milliseconds, plural, share
from opblame.views.screen import Screen

MIN_PRINTED_SHARE = 0.0005
"""A smaller share would be printed as 0.0%."""
_MIN_PRINTED_MS = 0.00005
"""A shorter time would be printed as 0.0000."""


def run_title(result: RunResult | Bench) -> str:
    """Returns `MODEL on SETUP`, with the number of threads if the setup does not state it."""
    title = f"{result['model']} on {result['setup']}"
    threads = result["threads"]
    if threads and "threads=" not in result["setup"]:
        title += f", {plural(threads, 'thread')}"
    return title


def export_title(about: About, notes: Sequence[str]) -> str:
    """Returns a title that is led by the alarms, for a format that has no other place for them."""
    return " | ".join([*alarms_in(notes), f"{about.model} on {about.setup}"])


def ms_and_share(ms: float, total: float) -> str:
    """Returns a phrase such as `1.20 ms, 3.4%`."""
    return f"{milliseconds(ms)} ms, {share(ms, total)}"


def ms_cell(ms: float) -> str:
    """Returns a table's cell for a time. It is empty if there is no time."""
    return milliseconds(ms) if ms else ""


def draw_balance(screen: Screen, result: Timed, waiting_ms: float = 0.0) -> None:
    """Draws the line that ends every view with times, which accounts for all of the time."""
    total = work_ms(result)
    if not total:
        return
    profiler_ms = result["profiler_ms"]
    python_ms = result["python_ms"] or 0.0
    waiting_ms += result["device_wait_ms"]
    unattributed_ms = max(0.0, result["unattributed_ms"] - profiler_ms - waiting_ms - python_ms)
    parts = [
        *result["basis_ms"].items(),
        ("elsewhere", result["elsewhere_ms"]),
        ("waiting", waiting_ms),
        ("in Python between ops", python_ms),
    ]
    rest_ms = total - unattributed_ms - sum(ms for _, ms in parts)
    parts.append(("in rows without a node", rest_ms))
    shares = [f"{share(ms, total)} {name}" for name, ms in parts if ms / total >= MIN_PRINTED_SHARE]
    shares.append(f"{share(unattributed_ms, total)} unattributed")

    extent = "in all" if result["latency_ms"] is None else "per profiled inference"
    if result["timeline"] == "device":
        extent = f"of device time {extent}"
    if profiler_ms >= max(MIN_PRINTED_SHARE * total, _MIN_PRINTED_MS):
        extent += f", without the profiler's {milliseconds(profiler_ms)} ms"
    screen.line()
    screen.paragraph(f"{milliseconds(total)} ms {extent}: {', '.join(shares)}")


def op_changes(removed: Mapping[str, int], added: Mapping[str, int], max_ops: int = 3) -> str:
    """Returns a phrase such as `-2 Add  +1 Gemm`, with at most `max_ops` names for each sign."""
    words = []
    for sign, counts in (("-", removed), ("+", added)):
        words += [f"{sign}{count} {op}" for op, count in list(counts.items())[:max_ops]]
        if len(counts) > max_ops:
            words.append(f"{sign}…")
    return "  ".join(words)


def overhead_phrase(ms: float | None) -> str:
    """Returns the words that follow a latency and give its call overhead, if that was measured."""
    return "" if ms is None else f" ({milliseconds(ms)} of it call overhead)"
