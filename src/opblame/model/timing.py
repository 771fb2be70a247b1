"""What a run measures, and what becomes of it once it is tied to the program."""

from typing import Literal, NamedTuple

from opblame.model.compilation import Basis

_LEAST_REST = 0.1


class Track(NamedTuple):
    """Where a launch ran: on a thread of the host, or in a stream of a device."""

    kind: Literal["thread", "stream"]
    number: int
    """Threads are counted from 0, in the order in which they first ran a launch."""

    def __str__(self) -> str:
        return f"{self.kind} {self.number}"


FIRST_THREAD = Track("thread", 0)


class Span(NamedTuple):
    """One execution of a launch, in nanoseconds on the samples' clock."""

    launch: int
    start: int
    end: int
    track: Track = FIRST_THREAD
    """A tool that does not tell its threads apart has all its spans on the first."""


class Inference(NamedTuple):
    ms: float
    spans: list[Span]
    """Empty for an unprofiled inference."""


class Sample(NamedTuple):
    time: int
    thread: int
    address: int | None
    """An address of `asm`; None in code that the compiler did not make."""
    launch: int | None = None
    is_waiting: bool = False
    """Its thread was spinning. It has no address."""


class LaunchTime(NamedTuple):
    ms: float
    calls: float
    samples: int = 0
    profiler_ms: float = 0.0
    """What the profiler added to its events. That is not in `ms`."""
    waiting_ms: float = 0.0
    """The part of `ms` that goes by the samples of threads that waited."""

    @property
    def is_rough(self) -> bool:
        """Whether `ms` is so small a rest of what was measured that no rate should rest on it."""
        return self.ms < _LEAST_REST * (self.ms + self.profiler_ms)


class Work(NamedTuple):
    """What one call of a launch must do, by its shapes. None where they do not tell."""

    flops: int | None = None
    bytes: int | None = None


class Finding(NamedTuple):
    """Something that an expert would point at."""

    kind: str
    text: str
    ms: float
    """The time in question."""
    launches: list[int]
    evidence: str


class LineTime(NamedTuple):
    """The part of a launch's mean time that one line holds on behalf of one node."""

    launch: int
    line: int
    node: int | None
    """None where nothing measured how the launch's nodes share it."""
    ms: float
    samples: int
    basis: Basis


class Landmark(NamedTuple):
    """The lines that stand for a launch in one stage; 0 where there is none."""

    site: int
    lead: int
