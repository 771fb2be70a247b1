"""Computes the work of each launch, and the findings.

Both need the shapes of each call, so they are computed while the capture is built, and stored in it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from opblame.analysis.time.findings import find_all
from opblame.analysis.time.work import launch_work
from opblame.model.capture import Capture
from opblame.model.timing import Finding, Work


class Efficiency(NamedTuple):
    """Holds what a capture stores about how well its launches use the machine."""

    work: list[Work]
    """It has an entry for each launch."""
    findings: list[Finding]


def efficiency(capture: Capture, counted_work: Sequence[Work] = ()) -> Efficiency:
    """Analyses a capture that is being built, whose graphs still have their attributes and shapes.

    `counted_work` takes the place of what those graphs would give.
    """
    work = list(counted_work) or launch_work(capture)
    # No finding may rest on the rate of a launch whose time is only roughly known.
    well_timed_work = [
        Work() if time.is_rough else amount for amount, time in zip(work, capture.launch_times, strict=True)
    ]
    return Efficiency(work, find_all(capture, well_timed_work))
