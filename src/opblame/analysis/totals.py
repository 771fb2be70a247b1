"""What every answer starts with, and the sums that keep time conserved in each."""

from collections.abc import Iterable

from opblame.analysis.results.base import RunResult, Timed, new_result
from opblame.analysis.results.stages import RemarkRow
from opblame.model.capture import About, Capture
from opblame.model.compilation import BASES, Basis
from opblame.model.library_log import Log
from opblame.model.notes import Unmeasured
from opblame.model.sums import summed
from opblame.model.timing import LineTime


def circumstances(about: About) -> dict[str, object]:
    keys = ("model_sha256", "created", "versions", "settings", "machine", "inputs", "inputs_from", "sampler")
    return {key: getattr(about, key) for key in keys}


def whole_ms(about: About) -> float:
    """The time of the whole run, of which a library's log may have seen only a part."""
    return max(about.total_ms, about.wall_ms or 0.0)


def notes_of(about: About) -> list[str]:
    """The run's own notes, led by an alarm if it did not end."""
    if not about.failure:
        return list(about.notes)
    effect = "" if about.total_ms else ", so there are no times"
    return [Unmeasured(f"the recording stopped early{effect}: {about.failure}"), *about.notes]


def run_result(capture: Capture | Log) -> RunResult:
    about = capture.about
    return {
        **new_result(notes_of(about)),
        "model": about.model,
        "setup": about.setup,
        "threads": about.threads,
        "latency_ms": about.latency_ms,
        "total_ms": whole_ms(about),
        "profiler_ms": about.profiler_ms,
    }


def timed(capture: Capture, shown: Iterable[tuple[Basis | None, float]], elsewhere_ms: float) -> Timed:
    """All the time that is neither shown nor elsewhere is unattributed."""
    sums = summed(shown)
    return {
        **run_result(capture),
        "elsewhere_ms": max(0.0, elsewhere_ms),
        "unattributed_ms": max(0.0, capture.about.total_ms - sum(sums.values()) - elsewhere_ms),
        "basis_ms": {basis: sums.get(basis, 0.0) for basis in BASES},
    }


def owners(capture: Capture, time: LineTime) -> tuple[int, ...]:
    """The node whose time this is, or the fused group that nothing divided it among."""
    return capture.launches[time.launch].nodes if time.node is None else (time.node,)


def names(capture: Capture, nodes: Iterable[int]) -> list[str]:
    return [capture.nodes[node].name for node in nodes]


def ms_by_line(times: Iterable[LineTime]) -> dict[int, float]:
    return summed((time.line, time.ms) for time in times)


def remarks_by_line(capture: Capture) -> dict[int, list[RemarkRow]]:
    """By their nodes' lines in `source`."""
    found: dict[int, list[RemarkRow]] = {}
    for node, kind, applied, text in capture.remarks:
        found.setdefault(capture.nodes[node].line, []).append(
            {"kind": kind, "applied": applied, "text": text}
        )
    return found
