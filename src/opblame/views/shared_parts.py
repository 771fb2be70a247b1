"""The parts that several views draw."""

from collections.abc import Mapping, Sequence

from opblame.analysis.results.base import RunResult, Timed, work_ms
from opblame.analysis.results.runs import Bench
from opblame.model.capture import About
from opblame.model.notes import alarms_in
from opblame.model.text import milliseconds, plural, share
from opblame.views.screen import Screen

_LEAST_SHARE = 0.0005
"""A smaller one would be printed as 0.0%."""
_LEAST_MS = 0.00005
"""A shorter time would be printed as 0.0000."""


def run_title(result: RunResult | Bench) -> str:
    threads = result["threads"]
    stated = f", {plural(threads, 'thread')}" if threads and "threads=" not in result["setup"] else ""
    return f"{result['model']} on {result['setup']}{stated}"


def export_title(about: About, notes: Sequence[str]) -> str:
    """For a format whose viewer shows a title, and has no other place for alarms."""
    return " | ".join([*alarms_in(notes), f"{about.model} on {about.setup}"])


def balance(screen: Screen, result: Timed, waiting_ms: float = 0.0) -> None:
    """The sum that every timed view ends with."""
    total, profiler_ms = work_ms(result), result["profiler_ms"]
    if not total:
        return
    unattributed_ms = max(0.0, result["unattributed_ms"] - profiler_ms - waiting_ms)
    parts = [*result["basis_ms"].items(), ("elsewhere", result["elsewhere_ms"]), ("waiting", waiting_ms)]
    parts.append(("in rows without a node", total - unattributed_ms - sum(ms for _, ms in parts)))
    shown = [f"{share(ms, total)} {name}" for name, ms in parts if ms / total >= _LEAST_SHARE]
    shown.append(f"{share(unattributed_ms, total)} unattributed")
    screen.line()
    of = "in all" if result["latency_ms"] is None else "per profiled inference"
    if profiler_ms >= max(_LEAST_SHARE * total, _LEAST_MS):
        of += f", without the profiler's {milliseconds(profiler_ms)} ms"
    screen.paragraph(f"{milliseconds(total)} ms {of}: {', '.join(shown)}")


def op_changes(removed: Mapping[str, int], added: Mapping[str, int], most: int = 3) -> str:
    def side(sign: str, counts: Mapping[str, int]) -> list[str]:
        shown = [f"{sign}{count} {op}" for op, count in list(counts.items())[:most]]
        return shown + [f"{sign}…"] * (len(counts) > most)

    return "  ".join([*side("-", removed), *side("+", added)])


def overhead(ms: float | None) -> str:
    """It follows a latency."""
    return "" if ms is None else f" ({milliseconds(ms)} of it call overhead)"
