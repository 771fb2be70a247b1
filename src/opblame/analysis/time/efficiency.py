"""The work of each launch and the findings. Both need the shapes of each call, so they are stored."""

from typing import NamedTuple

from opblame.analysis.time.findings import find_all
from opblame.analysis.time.work import launch_work
from opblame.model.capture import Capture
from opblame.model.timing import Finding, Work


class Efficiency(NamedTuple):
    work: list[Work]
    """By launch."""
    findings: list[Finding]


def efficiency(capture: Capture) -> Efficiency:
    """Takes a capture that is being built, whose graphs still have their attributes and shapes."""
    work = launch_work(capture)
    rated = [Work() if time.is_rough else own for own, time in zip(work, capture.launch_times, strict=True)]
    return Efficiency(work, find_all(capture, rated))
