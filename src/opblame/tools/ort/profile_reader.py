"""Parses ONNX Runtime's profile, for recordings and imports alike.

A profile may have gigabytes, so it is read as a stream, and `ProfileReader._read_event` is a hot path.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from opblame.formats.chrome import events as chrome
from opblame.io.streams import InputFile
from opblame.model.graph import UNKNOWN, Shapes, Tensor
from opblame.tools.ort.sites import UNKNOWN_TYPE, Event, Kernel, OpId, new_event, profiled_tensor

KERNEL_SUFFIX = "_kernel_time"
"""The name of an op's event is the op's name with this suffix."""
INFERENCE_NAME = "model_run"
"""This is the name of the event that spans a whole inference."""
_MAX_DURATION = 1 << 48
_MAX_START = 1 << 56
"""An event that is longer or starts later than these, in microseconds, is damaged."""

_SYNCHRONOUS_PROVIDERS = (
    *("CPU", "Dnnl", "Xnnpack", "ACL", "ArmNN", "OpenVINO", "CoreML", "Nnapi", "QNN", "SNPE"),
    *("VitisAI", "VSINPU", "Rknpu", "Tvm", "Azure"),
)
"""These providers have done an op's work when its event ends."""


class ProfiledInference(NamedTuple):
    """Holds the duration of one inference, and the events of its ops."""

    microseconds: int
    events: list[Event]
    """They are in the order in which they ended, so a body comes before its loop."""
    start: int = 0
    """It started this many microseconds into the profile."""


class CountedPart(NamedTuple):
    """The inferences that count lie between these times of a file, in microseconds."""

    file: InputFile
    start: int
    end: int


def name_spellings(name: str) -> tuple[str, str]:
    """Returns both forms that a node's name may have in an event: as it is, and escaped for JSON."""
    return name, json.dumps(name, ensure_ascii=False)[1:-1]


def is_asynchronous(provider: str) -> bool:
    """Says whether an event of this provider may cover only the time to hand the work to a device."""
    return bool(provider) and provider.removesuffix("ExecutionProvider") not in _SYNCHRONOUS_PROVIDERS


def _parse_tensor(entry: object) -> Tensor:
    """Parses an entry such as `{"float": [1, 3]}`."""
    if not isinstance(entry, dict):
        return UNKNOWN
    for dtype, sizes in entry.items():
        if isinstance(sizes, list) and all(isinstance(size, int | float) for size in sizes):
            return profiled_tensor(dtype, list(map(int, sizes)))
    return UNKNOWN


def _parse_tensors(entries: object) -> tuple[Tensor, ...]:
    if not isinstance(entries, list):
        return ()
    return tuple(map(_parse_tensor, entries))


def op_id_of(event_name: str, arguments: chrome.Event) -> OpId:
    """Returns the id that the event of a node states."""
    digits = str(arguments.get("node_index", arguments.get("graph_index"))).removesuffix(".0")
    node_index = int(digits) if digits.isdecimal() else None
    return OpId(
        event_name.removesuffix(KERNEL_SUFFIX), str(arguments.get("op_name") or UNKNOWN_TYPE), node_index
    )


class _OpState:
    """Remembers an op's id and the shapes of its last call, which the next call mostly has too."""

    def __init__(self, op_id: OpId) -> None:
        self.id = op_id
        self.shapes = Shapes()
        self.json_shapes: tuple[object, object] = None, None
        """These are the JSON values of the inputs and outputs from which `shapes` was parsed."""


class _InferenceEvent(NamedTuple):
    """Is the event that spans a whole inference. Its times are in microseconds."""

    start: int
    duration: int
    thread: int


class _InferenceSplitter:
    """Splits the op events of one file into inferences.

    ONNX Runtime writes an inference's event after those of its ops. In a file that was sorted by time, it
    comes before them.
    """

    def __init__(self) -> None:
        self.pending: list[Event] = []
        """These op events belong to no inference yet."""
        self._open_inference: _InferenceEvent | None = None
        """This inference's event came before those of its ops."""

    def add_inference(self, inference: _InferenceEvent) -> list[ProfiledInference]:
        """Takes in an inference's event, and returns the inferences that are now complete."""
        complete = self.close_open_inference()
        if self.pending:
            events = self._take_events_of(inference.thread)
            complete.append(ProfiledInference(inference.duration, events, inference.start))
        else:
            self._open_inference = inference
        return complete

    def close_open_inference(self) -> list[ProfiledInference]:
        """Returns the open inference, if there is one, with the pending events that started within it."""
        inference = self._open_inference
        if inference is None:
            return []
        self._open_inference = None
        start = inference.start
        end = start + inference.duration
        inside = [event for event in self.pending if start <= event.start <= end]
        self.pending = [event for event in self.pending if not start <= event.start <= end]
        inside.sort(key=lambda event: (event.end, -event.start))
        return [ProfiledInference(inference.duration, inside, start)]

    def _take_events_of(self, thread: int) -> list[Event]:
        """Removes and returns the pending events of the inference that `thread` ran.

        Another thread that runs the same ops is in an inference of its own. Any other thread helps this one.
        """
        events = self.pending
        self.pending = []
        if len({event.thread for event in events}) == 1:
            return events
        ops_of_thread = {event.op for event in events if event.thread == thread}
        threads = {thread} | {event.thread for event in events if event.op not in ops_of_thread}
        self.pending = [event for event in events if event.thread not in threads]
        return [event for event in events if event.thread in threads]


class ProfileReader:
    """Reads one file. Its attributes are complete once `inferences` has been read to its end."""

    def __init__(self, file: InputFile) -> None:
        self.kernels: dict[OpId, Kernel] = {}
        self.has_device_events = False
        """The file has the kernels that ran on a device. They are in no inference's events."""
        self._trace = chrome.EventReader(file)
        self._splitter = _InferenceSplitter()
        self._ops: dict[tuple[Any, Any, Any], _OpState] = {}
        """The key is the name, the op type and the node index, as an event has them."""
        self._shapes_by_text: dict[str, Shapes] = {}
        """This cache makes equal shapes one object."""

    @property
    def unfinished(self) -> list[Event]:
        """Returns the events after the last whole inference. A profiler that hit its limit leaves some."""
        return self._splitter.pending

    def notes(self) -> list[str]:
        """Says what was damaged or cut off."""
        return self._trace.notes()

    def inferences(self) -> Iterator[ProfiledInference]:
        """Yields each inference as soon as it is whole."""
        for event in self._trace:
            try:
                inference = self._read_event(event)
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
                if event.get("ph") != "M":  # Metadata has no times.
                    self._trace.skip()
                continue
            if inference:
                yield from self._splitter.add_inference(inference)
        yield from self._splitter.close_open_inference()

    def _read_event(self, event: chrome.Event) -> _InferenceEvent | None:
        """Takes in one event, and returns it if it spans a whole inference. Raises if it is damaged."""
        name = event["name"]
        start = event["ts"]
        duration = event["dur"]
        if type(start) is not int or type(duration) is not int:  # Asking is quicker than rounding an int.
            start = round(start)
            duration = round(duration)
        if not (0 <= duration < _MAX_DURATION and 0 <= start < _MAX_START):
            raise ValueError
        thread = hash(event.get("tid"))
        if name.endswith(KERNEL_SUFFIX):
            op = self._update_op(name, chrome.arguments(event))
            self._splitter.pending.append(new_event((op.id, start, start + duration, op.shapes, thread)))
        elif name == INFERENCE_NAME:
            return _InferenceEvent(start, duration, thread)
        elif event.get("cat") == "Kernel":
            self.has_device_events = True
        elif event.get("cat") == "Node" and "_fence_" not in name:
            self._trace.skip()
        return None

    def _update_op(self, name: str, arguments: chrome.Event) -> _OpState:
        """Returns the state of the event's op, with the shapes of this event."""
        index = arguments.get("node_index", arguments.get("graph_index"))
        key = name, arguments.get("op_name"), index
        op = self._ops.get(key)
        if op is None:
            op = self._ops[key] = _OpState(op_id_of(name, arguments))
            provider = str(arguments.get("provider", ""))
            weight_bytes = str(arguments.get("parameter_size", ""))
            self.kernels[op.id] = Kernel.for_op(op.id, provider, weight_bytes)
        json_shapes = arguments.get("input_type_shape"), arguments.get("output_type_shape")
        if json_shapes != op.json_shapes:
            op.shapes = self._parse_shapes(*json_shapes)
            op.json_shapes = json_shapes
        return op

    def _parse_shapes(self, inputs: object, outputs: object) -> Shapes:
        text = repr((inputs, outputs))
        if text not in self._shapes_by_text:
            self._shapes_by_text[text] = Shapes(_parse_tensors(inputs), _parse_tensors(outputs))
        return self._shapes_by_text[text]
