"""Holds what the makers of findings have in common."""

from collections.abc import Iterable, Iterator

from opblame.analysis.totals import slowest_first, times_by_launch, total_ms
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Launch
from opblame.model.timing import Finding, LineTime


def matched_launches(capture: Capture) -> Iterator[tuple[int, Launch]]:
    """Yields the launches that ran, except for those that have no node or a guessed one."""
    for index, launch in enumerate(capture.launches):
        if launch.is_matched and capture.launch_times[index].calls:
            yield index, launch


def of_launches(capture: Capture, kind: str, text: str, launches: Iterable[int], evidence: str) -> Finding:
    """Returns a finding about all the time of some launches. The slowest is the subject of `evidence`."""
    ordered = slowest_first(capture, launches)
    subject = capture.launches[ordered[0]].name
    return Finding(kind, text, total_ms(capture, ordered), ordered, f"{subject} {evidence}")


def asm_times_by_launch(capture: Capture) -> dict[int, list[LineTime]]:
    """Groups the instructions' times that are known well enough for a finding."""
    # A binary that was imported without its model has no nodes, and its findings are about the code.
    return times_by_launch(
        time
        for time in capture.line_times(ASM)
        if time.basis != "guessed" and (capture.launches[time.launch].is_matched or not capture.nodes)
    )
