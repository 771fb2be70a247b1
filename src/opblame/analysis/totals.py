"""What every answer starts with, and the sums that keep time conserved in each."""

from collections.abc import Iterable

from opblame.analysis.results import SCHEMA_VERSION, RunResult, Timed
from opblame.model.capture import Capture
from opblame.model.program import BASES, Basis
from opblame.model.timing import LineTime


def run_result(capture: Capture) -> RunResult:
    about = capture.about
    stopped = (
        [f"the recording stopped early, so there are no times: {about.failure}"] if about.failure else []
    )
    return {
        "schema_version": SCHEMA_VERSION,
        "notes": [*stopped, *about.notes],
        "model": about.model,
        "setup": about.setup,
        "threads": about.threads,
        "latency_ms": about.latency_ms,
        "total_ms": about.total_ms,
    }


def timed(capture: Capture, shown: Iterable[tuple[float, Basis | None]], elsewhere_ms: float) -> Timed:
    """All the time that is neither shown nor elsewhere is unattributed."""
    sums = _by_basis(shown)
    return {
        **run_result(capture),
        "elsewhere_ms": max(0.0, elsewhere_ms),
        "unattributed_ms": max(0.0, capture.about.total_ms - sum(sums.values()) - elsewhere_ms),
        "basis_ms": {basis: sums.get(basis, 0.0) for basis in BASES},
    }


def _by_basis(parts: Iterable[tuple[float, Basis | None]]) -> dict[Basis | None, float]:
    sums: dict[Basis | None, float] = {}
    for ms, basis in parts:
        sums[basis] = sums.get(basis, 0.0) + ms
    return sums


def main_basis(parts: Iterable[tuple[float, Basis | None]]) -> Basis | None:
    """The basis of most of the time."""
    sums = _by_basis(parts)
    return max(sums, key=sums.__getitem__, default=None)


def owners(capture: Capture, time: LineTime) -> tuple[int, ...]:
    """The node whose time this is, or the fused group that nothing divided it among."""
    return capture.launches[time.launch].nodes if time.node is None else (time.node,)


def names(capture: Capture, nodes: Iterable[int]) -> list[str]:
    return [capture.nodes[node].name for node in nodes]


def ms_by_line(times: Iterable[LineTime]) -> dict[int, float]:
    sums: dict[int, float] = {}
    for time in times:
        sums[time.line] = sums.get(time.line, 0.0) + time.ms
    return sums
