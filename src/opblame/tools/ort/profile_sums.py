"""Sums up a profile that ONNX Runtime wrote for someone else."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.graph import Shapes
from opblame.tools.ort.profile_reader import ProfileReader
from opblame.tools.ort.sites import (
    Event,
    Kernel,
    OpId,
    Placed,
    Scope,
    place,
    walk,
)

_EVENTS_KEPT = 50_000
"""So many of the last events are kept one by one, for the timeline and for the noise of `diff`."""


class Run(NamedTuple):
    """One inference."""

    microseconds: int
    written: int
    """The elements that its ops wrote. It tells an inference on larger inputs from a slower one."""


@dataclass
class FileTotals:
    """What one file adds."""

    runs: list[Run] = field(default_factory=list)
    first: list[Placed] = field(default_factory=list)
    """The events of its first inference, or all of them if none ended."""
    kernels: dict[OpId, Kernel] = field(default_factory=dict)
    unfinished: int = 0
    """The events after its last whole inference. They count only if there is none."""


class _WrittenElements:
    """Remembers `Shapes.written` by the shapes' `id`, which is far quicker to look up than their value."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Shapes, int]] = {}
        """It holds the shapes too, so that no `id` is used again."""

    def of(self, shapes: Shapes) -> int:
        known = self._known.get(id(shapes))
        if known is None:
            known = self._known[id(shapes)] = shapes, shapes.written
        return known[1]


class Totals:
    """Times are in microseconds. A loop has only the time that its body leaves."""

    def __init__(self) -> None:
        self.top: Scope = {}
        self.kernels: dict[OpId, Kernel] = {}
        self.files: list[FileTotals] = []
        self.device_time = 0
        self.latest: deque[list[Placed]] = deque()
        """The events of the last of `runs`."""
        self._kept = 0

    @property
    def runs(self) -> list[Run]:
        return [run for file in self.files for run in file.runs]

    @property
    def times(self) -> Counter[str]:
        """The time under each name."""
        times = Counter[str]()
        for site in walk(self.top):
            times[site.op.name] += site.microseconds
        return times

    def read(self, reader: ProfileReader) -> FileTotals:
        """Adds the inferences of one file."""
        file = FileTotals(kernels=reader.kernels)
        self.files.append(file)
        written = _WrittenElements()
        for inference in reader.inferences():
            elements = sum(written.of(event.shapes) for event in inference.events)
            self._add_run(Run(inference.microseconds, elements), inference.events)
        file.unfinished = len(reader.unfinished)
        if not file.runs:
            file.first = place(reader.unfinished, file.kernels, self.top, len(self.files))
        self.kernels |= file.kernels
        self.device_time += reader.device_microseconds
        return file

    def count_unfinished(self) -> None:
        """Counts the events of the files in which no inference ended."""
        for file in self.files:
            if not file.runs:
                self._count(file.first, 1)

    def leave_out_first(self) -> Run:
        """Takes the first inference of the file that was read last out of all the sums."""
        file = self.files[-1]
        self._count(file.first, -1)
        if len(self.latest) >= len(file.runs):
            self._kept -= len(self.latest[-len(file.runs)]) + 1
            del self.latest[-len(file.runs)]
        return file.runs.pop(0)

    def _add_run(self, run: Run, events: list[Event]) -> None:
        file = self.files[-1]
        placed = place(events, file.kernels, self.top, len(self.files))
        if not file.runs:
            file.first = placed
        file.runs.append(run)
        self._count(placed, 1)
        self.latest.append(placed[:_EVENTS_KEPT])
        self._kept += len(self.latest[-1]) + 1
        while self._kept > _EVENTS_KEPT and len(self.latest) > 1:
            self._kept -= len(self.latest.popleft()) + 1

    def _count(self, placed: list[Placed], times: int) -> None:
        for event, site, own in placed:
            site.microseconds += times * own
            site.calls[event.shapes] += times
