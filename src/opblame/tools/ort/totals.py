"""Sums up a profile that ONNX Runtime wrote for someone else. It may have gigabytes."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opblame.formats.chrome import events as chrome
from opblame.model.graph import UNKNOWN, Shapes, Tensor
from opblame.tools.ort.sites import (
    UNKNOWN_TYPE,
    Event,
    Kernel,
    OpId,
    Placed,
    Scope,
    new_event,
    place,
    stated_tensor,
    walk,
)

_KERNEL, _RUN = "_kernel_time", "model_run"
_EVENTS_KEPT = 50_000
"""So many of the last events are kept one by one, for the timeline and for the noise of `diff`."""
_LONGEST, _LATEST = 1 << 48, 1 << 56
"""An event that is longer or starts later, in microseconds, is damaged."""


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


def _tensor(stated: object) -> Tensor:
    """Reads `{"float": [1, 3]}`."""
    for dtype, sizes in stated.items() if isinstance(stated, dict) else ():
        if isinstance(sizes, list) and all(isinstance(size, int | float) for size in sizes):
            return stated_tensor(dtype, list(map(int, sizes)))
    return UNKNOWN


def _tensors(listed: object) -> tuple[Tensor, ...]:
    return tuple(map(_tensor, listed)) if isinstance(listed, list) else ()


class _Op:
    """An op of the file that is being read. Its calls mostly have the shapes of the one before."""

    def __init__(self, name: str, op_type: object, index: object) -> None:
        digits = str(index).removesuffix(".0")
        number = int(digits) if digits.isdecimal() else None
        self.id = OpId(name.removesuffix(_KERNEL), str(op_type or UNKNOWN_TYPE), number)
        self.stated: tuple[object, object] = None, None
        self.shapes = Shapes()


class _Window(NamedTuple):
    """The event of a whole inference."""

    start: int
    length: int
    thread: int


class _Inferences:
    """Cuts one file's events into inferences."""

    def __init__(self) -> None:
        self.pending: list[Event] = []
        self._ahead: _Window | None = None

    def end(self, window: _Window | None) -> list[tuple[_Window, list[Event]]]:
        """Returns the inferences that are whole once this one's event is read, or the file has ended."""
        whole = []
        if self._ahead:
            # In a file that was sorted by time, an inference's event comes before those of its ops.
            start, end = self._ahead.start, self._ahead.start + self._ahead.length
            inside = [event for event in self.pending if start <= event.start <= end]
            self.pending = [event for event in self.pending if not start <= event.start <= end]
            whole.append((self._ahead, sorted(inside, key=lambda event: (event.end, -event.start))))
            self._ahead = None
        if window and self.pending:
            whole.append((window, self._take(window.thread)))
        else:
            self._ahead = window
        return whole

    def _take(self, thread: int) -> list[Event]:
        """Another thread that runs the same ops is in an inference of its own; any other one is helping."""
        events, self.pending = self.pending, []
        threads = {event.thread for event in events}
        if len(threads) == 1:
            return events
        own = {event.op for event in events if event.thread == thread}
        helping = {thread} | {event.thread for event in events if event.op not in own}
        self.pending = [event for event in events if event.thread not in helping]
        return [event for event in events if event.thread in helping]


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
        self._shapes: dict[str, Shapes] = {}
        self._written: dict[int, int] = {}
        """For each of `_shapes`, by its `id`, which is far quicker to look up than its value."""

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

    def read(self, reader: chrome.EventReader) -> FileTotals:
        self.files.append(file := FileTotals())
        inferences = _Inferences()
        ops: dict[tuple[Any, Any, Any], _Op] = {}
        for event in reader:
            try:
                name, start, length = event["name"], round(event["ts"]), round(event["dur"])
                if not (0 <= length < _LONGEST and 0 <= start < _LATEST):
                    raise ValueError
                thread = hash(event.get("tid"))
                if name.endswith(_KERNEL):
                    op = self._op(name, chrome.arguments(event), ops)
                    inferences.pending.append(new_event((op.id, start, start + length, op.shapes, thread)))
                elif name == _RUN:
                    for window, events in inferences.end(_Window(start, length, thread)):
                        self._add_run(window, events)
                elif event.get("cat") == "Kernel":
                    self.device_time += length
                elif event.get("cat") == "Node" and "_fence_" not in name:
                    reader.skip()
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
                if event.get("ph") != "M":  # Metadata has no times.
                    reader.skip()
        for window, events in inferences.end(None):
            self._add_run(window, events)
        file.unfinished = len(inferences.pending)
        if not file.runs:
            file.first = place(inferences.pending, file.kernels, self.top, len(self.files))
        self.kernels |= file.kernels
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

    def _op(self, name: str, arguments: chrome.Event, ops: dict[tuple[Any, Any, Any], _Op]) -> _Op:
        """Returns the event's op, which then has the event's shapes."""
        index = arguments.get("node_index", arguments.get("graph_index"))
        key = name, arguments.get("op_name"), index
        if (op := ops.get(key)) is None:
            op = ops[key] = _Op(*key)
            provider, weights = arguments.get("provider", ""), arguments.get("parameter_size", "")
            self.files[-1].kernels[op.id] = Kernel.of(op.id, str(provider), str(weights))
        stated = arguments.get("input_type_shape"), arguments.get("output_type_shape")
        if stated != op.stated:
            if (text := repr(stated)) not in self._shapes:
                self._shapes[text] = shapes = Shapes(*map(_tensors, stated))
                self._written[id(shapes)] = shapes.written
            op.stated, op.shapes = stated, self._shapes[text]
        return op

    def _add_run(self, window: _Window, events: list[Event]) -> None:
        file = self.files[-1]
        placed = place(events, file.kernels, self.top, len(self.files))
        if not file.runs:
            file.first = placed
        file.runs.append(Run(window.length, sum(self._written.get(id(event.shapes), 0) for event in events)))
        self._count(placed, 1)
        self.latest.append(placed[:_EVENTS_KEPT])
        self._kept += len(self.latest[-1]) + 1
        while self._kept > _EVENTS_KEPT and len(self.latest) > 1:
            self._kept -= len(self.latest.popleft()) + 1

    def _count(self, placed: list[Placed], times: int) -> None:
        for event, site, own in placed:
            site.microseconds += times * own
            site.calls[event.shapes] += times
