"""Sums up imported profiles of ONNX Runtime, and keeps only the last of their events."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.graph import Shapes
from opblame.tools.ort.inference_shapes import Traits, traits_of
from opblame.tools.ort.profile_reader import ProfiledInference, ProfileReader
from opblame.tools.ort.sites import Event, Kernel, OpId, PlacedEvent, Scope, place_events, walk_sites

_MAX_KEPT_EVENTS = 50_000
"""This many of the last events are kept one by one, for the timeline and for the noise of `diff`."""


class RunSummary(NamedTuple):
    """Sums up one inference."""

    microseconds: int
    written_elements: int
    """The size of its ops' results tells an inference on larger inputs from a slower one."""
    number: int
    """This many inferences came before it in its file."""
    start: int
    traits: Traits


@dataclass
class FileTotals:
    """Holds what one file adds to the totals."""

    runs: list[RunSummary] = field(default_factory=list)
    first_events: list[PlacedEvent] = field(default_factory=list)
    """These are the events of its first inference, or all its events if no inference ended."""
    kernels: dict[OpId, Kernel] = field(default_factory=dict)
    unfinished_events: int = 0
    """This many events follow its last whole inference. They count only if there is none."""


class _WrittenElementsCache:
    """Remembers `Shapes.written` by the shapes' `id`, which is far quicker to look up than their value."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}
        self._keep_alive: list[Shapes] = []
        """While the shapes live, no other object gets their `id`."""

    def count(self, events: list[Event]) -> int:
        """Returns the number of elements in the results of all the events."""
        total = 0
        for event in events:
            elements = self._counts.get(id(event.shapes))
            if elements is None:
                elements = self._counts[id(event.shapes)] = event.shapes.written
                self._keep_alive.append(event.shapes)
            total += elements
        return total


def _kept_size(events: list[PlacedEvent]) -> int:
    """Counts an inference's own event too, so that empty inferences cannot pile up."""
    return len(events) + 1


def _add_to_sites(events: list[PlacedEvent], *, sign: int = 1) -> None:
    """Adds the events to the sums of their sites. A `sign` of -1 takes them out again."""
    for event, site, self_microseconds in events:
        site.microseconds += sign * self_microseconds
        site.calls[event.shapes] += sign


class Totals:
    """Holds the sums over all files, in microseconds. A loop's time is without that of its body."""

    def __init__(self) -> None:
        self.root: Scope = {}
        self.kernels: dict[OpId, Kernel] = {}
        self.files: list[FileTotals] = []
        self.has_device_events = False
        self.latest_events: deque[list[PlacedEvent]] = deque()
        """These are the events of the last of `runs`, with one list for each inference."""
        self._kept_events = 0
        self._written_elements = _WrittenElementsCache()

    @property
    def runs(self) -> list[RunSummary]:
        """Returns the inferences of all the files."""
        return [run for file in self.files for run in file.runs]

    @property
    def times(self) -> Counter[str]:
        """Returns the time of the ops, by their name."""
        times = Counter[str]()
        for site in walk_sites(self.root):
            times[site.op.name] += site.microseconds
        return times

    def read(self, reader: ProfileReader) -> FileTotals:
        """Adds the inferences of one file."""
        file = self.start_file(reader)
        for number, inference in enumerate(reader.inferences()):
            self.add_inference(number, inference)
        file.unfinished_events = len(reader.unfinished)
        if not file.runs:
            file.first_events = self._place(reader.unfinished)
        self.kernels |= file.kernels
        self.has_device_events |= reader.has_device_events
        return file

    def start_file(self, reader: ProfileReader) -> FileTotals:
        """Begins the file whose inferences `add_inference` is given next."""
        self.files.append(FileTotals(kernels=reader.kernels))
        return self.files[-1]

    def count_unfinished(self) -> None:
        """Adds the events of the files in which no inference ended to the sums."""
        for file in self.files:
            if not file.runs:
                _add_to_sites(file.first_events)

    def remove_first_run(self) -> RunSummary:
        """Takes the first inference of the file that was read last out of all the sums, and returns it."""
        file = self.files[-1]
        _add_to_sites(file.first_events, sign=-1)
        position = len(self.latest_events) - len(file.runs)
        if position >= 0:
            self._kept_events -= _kept_size(self.latest_events[position])
            del self.latest_events[position]
        return file.runs.pop(0)

    def _place(self, events: list[Event]) -> list[PlacedEvent]:
        """Places events of the file that is being read. Each file is a session, counted from 1."""
        return place_events(events, self.files[-1].kernels, self.root, session=len(self.files))

    def add_inference(self, number: int, inference: ProfiledInference) -> None:
        """Adds the inference that has this number in its file."""
        file = self.files[-1]
        microseconds, events, start = inference
        run = RunSummary(microseconds, self._written_elements.count(events), number, start, traits_of(events))
        placed = self._place(events)
        if not file.runs:
            file.first_events = placed
        file.runs.append(run)
        _add_to_sites(placed)
        self._keep_latest(placed[:_MAX_KEPT_EVENTS])

    def _keep_latest(self, events: list[PlacedEvent]) -> None:
        """Keeps the events of one inference, and drops the oldest inferences to make room."""
        self.latest_events.append(events)
        self._kept_events += _kept_size(events)
        while self._kept_events > _MAX_KEPT_EVENTS and len(self.latest_events) > 1:
            self._kept_events -= _kept_size(self.latest_events.popleft())
