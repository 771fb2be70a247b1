"""Builds the part that every answer starts with, and the sums that keep time conserved in each."""

from collections.abc import Iterable

from opblame.analysis.results.common_keys import RunResult, Timed, new_result
from opblame.analysis.results.stages import RemarkRow
from opblame.model.capture import PYTHON_BETWEEN_LAUNCHES, About, Capture
from opblame.model.compilation import BASES, Basis, Launch
from opblame.model.library_log import Log
from opblame.model.notes import Unmeasured
from opblame.model.sums import summed
from opblame.model.timing import LineTime

NS_PER_MS = 1e6


def describe_run(about: About) -> dict[str, object]:
    """Returns what was run, where and how, as the `about` of an answer."""
    keys = ("model_sha256", "created", "versions", "settings", "machine", "inputs", "inputs_from", "sampler")
    return {key: getattr(about, key) for key in keys}


def whole_ms(about: About) -> float:
    """Returns the time of the whole run, of which a library's log may have seen only a part."""
    return max(about.total_ms, about.wall_ms or 0.0)


def notes_of(about: About) -> list[str]:
    """Returns the run's own notes, led by an alarm if the recording stopped early."""
    if not about.failure:
        return list(about.notes)
    consequence = "" if about.total_ms else ", so there are no times"
    return [Unmeasured(f"the recording stopped early{consequence}: {about.failure}"), *about.notes]


def run_result(capture: Capture | Log) -> RunResult:
    """Returns the keys that every answer about one run has."""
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


def python_ms(capture: Capture) -> float | None:
    """Returns the time that Python takes between the launches, or None if Python does not start them."""
    about = capture.about
    if about.between_launches != PYTHON_BETWEEN_LAUNCHES or about.device:
        return None
    launches_ms = sum(time.ms for time in capture.launch_times)
    return max(0.0, about.total_ms - about.profiler_ms - launches_ms)


def timed_result(capture: Capture, shown: Iterable[tuple[Basis | None, float]], elsewhere_ms: float) -> Timed:
    """Returns the keys that every answer with times has.

    `shown` gives the basis and the ms of each part of the rows. All the time that is neither shown nor
    elsewhere is unattributed.
    """
    ms_by_basis = summed(shown)
    return {
        **run_result(capture),
        "timeline": capture.about.timeline,
        "elsewhere_ms": max(0.0, elsewhere_ms),
        "unattributed_ms": max(0.0, capture.about.total_ms - sum(ms_by_basis.values()) - elsewhere_ms),
        "python_ms": python_ms(capture),
        "device_wait_ms": capture.about.waiting_ms,
        "basis_ms": {basis: ms_by_basis.get(basis, 0.0) for basis in BASES},
    }


def charged_nodes(capture: Capture, time: LineTime) -> tuple[int, ...]:
    """Returns the node that the time is charged to, or the whole fused group if no samples divided it."""
    return capture.launches[time.launch].nodes if time.node is None else (time.node,)


def node_names(capture: Capture, nodes: Iterable[int]) -> list[str]:
    """Returns the names of the nodes with these indexes."""
    return [capture.nodes[node].name for node in nodes]


def sum_ms(times: Iterable[LineTime]) -> float:
    """Adds up the times."""
    return sum([time.ms for time in times])


def ms_by_line(times: Iterable[LineTime]) -> dict[int, float]:
    """Adds up the times of each line."""
    return summed((time.line, time.ms) for time in times)


def times_by_launch(times: Iterable[LineTime]) -> dict[int, list[LineTime]]:
    """Groups the times by their launches."""
    by_launch: dict[int, list[LineTime]] = {}
    for time in times:
        by_launch.setdefault(time.launch, []).append(time)
    return by_launch


def launches_by_node(launches: Iterable[Launch]) -> dict[int, list[int]]:
    """Returns the launches of each node that has any."""
    by_node: dict[int, list[int]] = {}
    for index, launch in enumerate(launches):
        for node in launch.nodes:
            by_node.setdefault(node, []).append(index)
    return by_node


def slowest_first(capture: Capture, launches: Iterable[int]) -> list[int]:
    """Sorts launches by their time."""
    return sorted(launches, key=lambda index: -capture.launch_times[index].ms)


def total_ms(capture: Capture, launches: Iterable[int]) -> float:
    """Adds up the launches' time."""
    times = capture.launch_times
    return sum([times[index].ms for index in launches])


def remarks_by_line(capture: Capture) -> dict[int, list[RemarkRow]]:
    """Groups the compiler's remarks by their node's line in `source`."""
    rows: dict[int, list[RemarkRow]] = {}
    for remark in capture.remarks:
        line = capture.nodes[remark.node].line
        rows.setdefault(line, []).append(
            {"kind": remark.kind, "applied": remark.applied, "text": remark.text}
        )
    return rows
