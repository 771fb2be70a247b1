"""Describes what a run measures, and what becomes of that once it is matched to the program."""

from typing import Literal, NamedTuple

from opblame.model.compilation import Basis

_MIN_RELIABLE_SHARE = 0.1
"""A launch's time is rough if less than this share of the measurement is left without the profiler's cost."""


class Track(NamedTuple):
    """A track is where a span ran. A device's streams are in `model/device.py`, with their events."""

    kind: Literal["thread"]
    number: int
    """Threads count from 0, in the order of their first launches."""

    def __str__(self) -> str:
        return f"{self.kind} {self.number}"


FIRST_THREAD = Track("thread", 0)


class Span(NamedTuple):
    """A span is one execution of a launch."""

    launch: int
    """This launch ran."""
    start: int
    """It started at this time, in nanoseconds on the samples' clock."""
    end: int
    """It ended at this time, on the same clock."""
    track: Track = FIRST_THREAD
    """It ran here. A tool that does not tell its threads apart has all its spans on the first."""


class Inference(NamedTuple):
    """An inference is one call of the whole model."""

    ms: float
    """The call took this long."""
    spans: list[Span]
    """These launches ran in it. An unprofiled inference has no spans."""


class Sample(NamedTuple):
    """A sample says what one thread was executing at one moment."""

    time: int
    """It was taken at this time, in nanoseconds."""
    thread: int
    """It was taken in this thread."""
    address: int | None
    """The thread was at this address of `asm`. It is None in code that `asm` does not list."""
    launch: int | None = None
    """This launch was running, if that is known."""
    is_waiting: bool = False
    """The thread was spinning, not working. Such a sample has no address."""


class LaunchTime(NamedTuple):
    """This sums up the spans of one launch: per inference in a recording, or over the file in an import."""

    ms: float
    """The launch took this long, over all its calls."""
    calls: float
    """It ran this many times."""
    samples: int = 0
    """This many samples fell in it, in the whole run."""
    profiler_ms: float = 0.0
    """The profiler added this much to its events. That is not in `ms`."""
    waiting_ms: float = 0.0
    """Threads spent this part of `ms` waiting, to judge by the samples."""

    @property
    def is_rough(self) -> bool:
        """Says whether `ms` is so small a part of what was measured that no rate should be based on it."""
        measured_ms = self.ms + self.profiler_ms
        return self.ms < _MIN_RELIABLE_SHARE * measured_ms


class Work(NamedTuple):
    """This is what one call of a launch must do, by its shapes. A count is None if they do not tell."""

    flops: int | None = None
    """It must do this many arithmetic operations. A multiply-add counts as two."""
    bytes: int | None = None
    """It must read and write this many bytes."""


class Finding(NamedTuple):
    """A finding is something in a profile that an expert would point at."""

    kind: str
    """Scripts tell findings apart by this short name."""
    text: str
    """This says what was found."""
    ms: float
    """The finding concerns this much time."""
    launches: list[int]
    """It concerns these launches."""
    evidence: str
    """This says what the finding rests on."""


class LineTime(NamedTuple):
    """This is the part of a launch's time that belongs to one line and to one node."""

    launch: int
    """The time is a part of this launch's."""
    line: int
    """It belongs to this line of the stage."""
    node: int | None
    """It belongs to this node. That is None if nothing measured how the launch's nodes share the time."""
    ms: float
    """The part is this long."""
    samples: int
    """It was worked out from this many samples, or 0 if it is the whole launch."""
    basis: Basis
    """This says how surely the time belongs to the line."""


class Landmark(NamedTuple):
    """A landmark has the lines that stand for a launch in one stage. A line is 0 if there is none."""

    site: int
    """This line starts the launch."""
    lead: int
    """This line has the launch's heaviest op."""
