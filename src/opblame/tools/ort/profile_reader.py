"""Parses ONNX Runtime's profile, for recordings and imports alike. It may have gigabytes."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from opblame.formats.chrome import events as chrome
from opblame.io.streams import InputFile
from opblame.model.graph import UNKNOWN, Shapes, Tensor
from opblame.tools.ort.sites import UNKNOWN_TYPE, Event, Kernel, OpId, new_event, stated_tensor

_KERNEL_SUFFIX = "_kernel_time"
_INFERENCE_NAME = "model_run"
_MAX_LENGTH = 1 << 48
_MAX_START = 1 << 56
"""An event that is longer or starts later, in microseconds, is damaged."""

_CPU_WAITS_FOR = (
    *("CPU", "Dnnl", "Xnnpack", "ACL", "ArmNN", "OpenVINO", "CoreML", "Nnapi", "QNN", "SNPE"),
    *("VitisAI", "VSINPU", "Rknpu", "Tvm", "Azure"),
)
"""These providers have done an op's work when its event ends."""


class ProfiledInference(NamedTuple):
    microseconds: int
    events: list[Event]
    """In the order in which they ended, so that a body comes before its loop."""


def spellings(name: str) -> tuple[str, str]:
    """How a node's name may stand in an event."""
    return name, json.dumps(name, ensure_ascii=False)[1:-1]


def queues_its_work(provider: str) -> bool:
    """Whether an event of this provider may hold only the time that it takes to hand the work to a device."""
    return bool(provider) and provider.removesuffix("ExecutionProvider") not in _CPU_WAITS_FOR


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
        self.id = OpId(name.removesuffix(_KERNEL_SUFFIX), str(op_type or UNKNOWN_TYPE), number)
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

    def end(self, window: _Window | None) -> list[ProfiledInference]:
        """Returns the inferences that are whole once this one's event is read, or the file has ended."""
        whole = []
        if self._ahead:
            # In a file that was sorted by time, an inference's event comes before those of its ops.
            start, end = self._ahead.start, self._ahead.start + self._ahead.length
            inside = [event for event in self.pending if start <= event.start <= end]
            self.pending = [event for event in self.pending if not start <= event.start <= end]
            inside.sort(key=lambda event: (event.end, -event.start))
            whole.append(ProfiledInference(self._ahead.length, inside))
            self._ahead = None
        if window and self.pending:
            whole.append(ProfiledInference(window.length, self._take(window.thread)))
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


class ProfileReader:
    """Reads one file. Its attributes are complete once `inferences` has been read to its end."""

    def __init__(self, file: InputFile) -> None:
        self.kernels: dict[OpId, Kernel] = {}
        self.device_microseconds = 0
        """The time of the kernels that ran on a device, which are in no inference's events."""
        self._trace = chrome.EventReader(file)
        self._inferences = _Inferences()
        self._ops: dict[tuple[Any, Any, Any], _Op] = {}
        self._shapes: dict[str, Shapes] = {}
        """Equal shapes are one object."""

    @property
    def unfinished(self) -> list[Event]:
        """The events after the last whole inference, as where the profiler reached its limit."""
        return self._inferences.pending

    def notes(self) -> list[str]:
        """Says what was damaged or cut off."""
        return self._trace.notes()

    def inferences(self) -> Iterator[ProfiledInference]:
        """Yields each inference as soon as it is whole."""
        for event in self._trace:
            try:
                window = self._read_event(event)
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
                if event.get("ph") != "M":  # Metadata has no times.
                    self._trace.skip()
                continue
            if window:
                yield from self._inferences.end(window)
        yield from self._inferences.end(None)

    def _read_event(self, event: chrome.Event) -> _Window | None:
        """Returns the window of an event that stands for a whole inference. Raises if it is damaged."""
        name, start, length = event["name"], round(event["ts"]), round(event["dur"])
        if not (0 <= length < _MAX_LENGTH and 0 <= start < _MAX_START):
            raise ValueError
        thread = hash(event.get("tid"))
        if name.endswith(_KERNEL_SUFFIX):
            op = self._op(name, chrome.arguments(event))
            self._inferences.pending.append(new_event((op.id, start, start + length, op.shapes, thread)))
        elif name == _INFERENCE_NAME:
            return _Window(start, length, thread)
        elif event.get("cat") == "Kernel":
            self.device_microseconds += length
        elif event.get("cat") == "Node" and "_fence_" not in name:
            self._trace.skip()
        return None

    def _op(self, name: str, arguments: chrome.Event) -> _Op:
        """Returns the event's op, which then has the event's shapes."""
        index = arguments.get("node_index", arguments.get("graph_index"))
        key = name, arguments.get("op_name"), index
        op = self._ops.get(key)
        if op is None:
            op = self._ops[key] = _Op(*key)
            provider, weights = arguments.get("provider", ""), arguments.get("parameter_size", "")
            self.kernels[op.id] = Kernel.of(op.id, str(provider), str(weights))
        stated = arguments.get("input_type_shape"), arguments.get("output_type_shape")
        if stated != op.stated:
            text = repr(stated)
            if text not in self._shapes:
                self._shapes[text] = Shapes(*map(_tensors, stated))
            op.stated, op.shapes = stated, self._shapes[text]
        return op
