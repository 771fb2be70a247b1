"""Computes the work of each launch, what that asks of the machine, and the findings.

All need the shapes of each call, so they are computed while the capture is built, and stored in it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from opblame.analysis.time.demands import Demand, launch_demands
from opblame.analysis.time.findings import find_all
from opblame.analysis.time.work import launch_work
from opblame.model.capture import Capture
from opblame.model.timing import Finding, Work


class Efficiency(NamedTuple):
    """Holds what is known of how well a capture's launches use the machine."""

    work: list[Work]
    demands: list[Demand]
    """These two have an entry for each launch."""
    findings: list[Finding]


def efficiency(capture: Capture, counted_work: Sequence[Work] = ()) -> Efficiency:
    """Analyses a capture that is being built, whose graphs still have their attributes and shapes.

    `counted_work` takes the place of what those graphs would give.
    """
    work = list(counted_work) or launch_work(capture)
    demands = launch_demands(capture, work)
    # No finding may rest on the rate of a launch whose time is only roughly known.
    well_timed_work = [
        Work() if time.is_rough else amount for amount, time in zip(work, capture.launch_times, strict=True)
    ]
    return Efficiency(work, demands, find_all(capture, well_timed_work, demands))
