"""All that was measured of one model, whether opblame recorded it or another tool did."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from opblame.model.compilation import Basis
from opblame.model.timing import Inference, LaunchTime, Sample


@dataclass(frozen=True)
class Profile:
    """A recording's times are means per inference. An import's are sums over the other tool's file."""

    total_ms: float
    totals: Sequence[LaunchTime]
    """The time of each launch. Together they are at most `total_ms`."""
    inferences: Sequence[Inference] = ()
    """The profiled ones. In an import, some or all may lack their spans."""
    disturbed: Collection[int] = ()
    """The positions of those inferences that do not count."""
    plain_inferences: Sequence[Inference] = ()
    """The unprofiled ones, which give the latency."""
    samples: Sequence[Sample] = ()
    timeline: Basis = "exact"
    """How surely a sample is its launch's. It is `exact` if the start of each span was measured."""
    totals_are_samples: bool = False
    """Whether nothing was timed, and `totals` only count the samples."""
