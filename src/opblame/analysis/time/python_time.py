"""Makes the finding for a model that spends more time in Python than in any of its launches."""

from collections import Counter
from itertools import pairwise

from opblame.analysis.python_lines.booking import booked_frames
from opblame.analysis.totals import NS_PER_MS
from opblame.model.capture import Capture
from opblame.model.timing import Finding

_MIN_SHARE = 0.2
"""Below this share of an inference, Python is no finding, even if each launch is shorter still."""


def _name(capture: Capture, launch: int) -> str:
    """Names a launch by its line, if it has one."""
    nodes = capture.launches[launch].nodes
    frame = booked_frames(capture.nodes)[nodes[0]] if nodes else None
    return str(frame.place) if frame else capture.launches[launch].name


def find_python_time(capture: Capture) -> list[Finding]:
    """Returns the finding, if the time between launches is Python's and leads."""
    about = capture.about
    times = capture.launch_times
    work_ms = about.total_ms - about.profiler_ms
    python_ms = work_ms - sum(time.ms for time in times)
    calls = sum(time.calls for time in times)
    if not about.runs_python or not calls:
        return []
    if python_ms < max(_MIN_SHARE * work_ms, *(time.ms for time in times)):
        return []

    inferences = capture.inferences()
    gaps: Counter[tuple[int, int]] = Counter()
    for inference in inferences:
        for before, after in pairwise(inference.spans):
            gaps[before.launch, after.launch] += after.start - before.end
    evidence = f"that is {python_ms / calls * 1e3:.3g} microseconds for each of {calls:g} launches"
    launches = [max(range(len(times)), key=lambda launch: times[launch].ms)]
    for (before_gap, after_gap), nanoseconds in gaps.most_common(1):
        gap_ms = nanoseconds / len(inferences) / NS_PER_MS
        if gap_ms >= _MIN_SHARE * python_ms:
            launches = [after_gap]
            places = f"{_name(capture, before_gap)} and {_name(capture, after_gap)}"
            evidence = f"{gap_ms:.3g} ms of it lie between the ops of {places}"
    return [
        Finding(
            "python", "Python's time between ops is longer than any launch", python_ms, launches, evidence
        )
    ]
