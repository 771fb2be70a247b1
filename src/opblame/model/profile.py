"""Holds all that was measured of one model, whether opblame recorded it or another tool did."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from opblame.model.compilation import Basis
from opblame.model.device import DeviceWork
from opblame.model.timing import Finding, Inference, LaunchTime, Sample, Work


@dataclass(frozen=True)
class Profile:
    """A profile is the set of times that the builder carries back to the model.

    A recording's times are means per inference. An import's are sums over the other tool's file.
    """

    total_ms: float
    """This is all the time that is to be accounted for."""
    totals: Sequence[LaunchTime]
    """Each launch took this long. Together they take at most `total_ms`."""
    inferences: Sequence[Inference] = ()
    """These inferences were profiled. In an import, some or all may lack their spans."""
    disturbed: Collection[int] = ()
    """The profiled inferences at these positions do not count."""
    plain_inferences: Sequence[Inference] = ()
    """These inferences ran without a profiler, and give the latency."""
    samples: Sequence[Sample] = ()
    """These samples divide a launch's time among its instructions."""
    timeline: Basis = "exact"
    """This says how surely a sample is its launch's. It is `exact` if each span's start was measured."""
    totals_are_samples: bool = False
    """This says that nothing was timed, and `totals` only count the samples."""
    counted_work: Sequence[Work] = ()
    """The work of each launch, where the profile tells it and the capture has no graph to count it from."""
    findings: Sequence[Finding] = ()
    """The tool itself has found these. They are shown however little time they concern."""
    device_work: DeviceWork | None = None
    """A profile has this if its times are those of a device."""
