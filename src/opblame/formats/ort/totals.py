"""Sums up a profile that ONNX Runtime wrote for someone else. It may have gigabytes."""

from array import array
from collections import Counter, deque
from typing import Any

from opblame.formats.chrome import events as chrome
from opblame.formats.onnx.graph import short_dtype
from opblame.formats.op_kinds import Kind, kind_of_op
from opblame.formats.ort.profile import Event, Kernel
from opblame.model.graph import UNKNOWN, Tensor

_KERNEL, _RUN = "_kernel_time", "model_run"
_EVENTS_KEPT = 50_000
_FIELDS = 5
"""Of an event: the number of its name, its start, its length, its own time, and its thread."""


def _tensor(stated: object) -> Tensor:
    """From `{"float": [1, 3]}`."""
    for dtype, sizes in stated.items() if isinstance(stated, dict) else ():
        if isinstance(sizes, list) and all(isinstance(size, int) and size >= 0 for size in sizes):
            return Tensor(short_dtype(dtype.lower()), tuple(sizes))
    return UNKNOWN


def _kernel(arguments: chrome.Event) -> Kernel:
    outputs = arguments.get("output_type_shape")
    tensors = list(map(_tensor, outputs)) if isinstance(outputs, list) else []
    return Kernel(str(arguments.get("op_name", "?")), str(arguments.get("provider", "")), tensors)


def _inside(run: "array[int]", start: int, thread: int) -> int:
    """The time of a loop's body, whose events come just before the loop's own."""
    total = 0
    for at in range(len(run) - _FIELDS, -1, -_FIELDS):
        if run[at + 4] == thread:
            if run[at + 1] < start:
                break
            total += run[at + 3]
    return total


class Totals:
    """Times are in microseconds. A loop has only the time that its body leaves."""

    def __init__(self) -> None:
        self.times, self.calls = Counter[str](), Counter[str]()
        self.kernels: dict[str, Kernel] = {}
        """As the first event of each name has it."""
        self.runs = array("q")
        self.unfinished = 0
        """Events after the last whole run. They count only if there is none."""
        self.device_time = 0
        self._numbers: dict[str, int] = {}
        self._names: list[str] = []
        self._loops: set[int] = set()
        self._latest: deque[array[int]] = deque()
        self._kept = 0

    def read(self, reader: chrome.EventReader) -> None:
        run, numbers = array("q"), self._numbers
        for event in reader:
            try:
                name, start, length = event["name"], event["ts"], event["dur"]
                if not (0 <= length < 1 << 48 and 0 <= start < 1 << 56):
                    raise ValueError
                if (number := numbers.get(name)) is not None or name.endswith(_KERNEL):
                    number, thread = (
                        self._add_name(name, event) if number is None else number,
                        hash(event.get("tid")),
                    )
                    own = max(0, length - _inside(run, start, thread)) if number in self._loops else length
                    run.fromlist([number, start, length, own, thread])
                elif name == _RUN:
                    self.runs.append(length)
                    self._add(run)
                    run = array("q")
                elif event.get("cat") == "Kernel":
                    self.device_time += length
            except (LookupError, TypeError, ValueError, AttributeError):
                reader.skip()
        self.unfinished += len(run) // _FIELDS
        if not self.runs:
            self._add(run)

    def latest(self) -> list[list[Event]]:
        """The events of the last runs."""
        return [
            [
                Event(self._names[run[at]], run[at + 1], run[at + 1] + run[at + 2])
                for at in range(0, len(run), _FIELDS)
            ]
            for run in self._latest
        ]

    def _add_name(self, stated: str, event: dict[str, Any]) -> int:
        number = self._numbers[stated] = len(self._names)
        self._names.append(name := stated.removesuffix(_KERNEL))
        self.kernels[name] = _kernel(chrome.arguments(event))
        if kind_of_op(self.kernels[name].type) is Kind.CONTROL:
            self._loops.add(number)
        return number

    def _add(self, run: "array[int]") -> None:
        names = list(map(self._names.__getitem__, run[::_FIELDS]))
        self.calls.update(names)
        for name, own in zip(names, run[3::_FIELDS], strict=True):
            self.times[name] += own
        self._latest.append(run[: _FIELDS * _EVENTS_KEPT])
        self._kept += len(self._latest[-1]) + 1
        while self._kept > _FIELDS * _EVENTS_KEPT and len(self._latest) > 1:
            self._kept -= len(self._latest.popleft()) + 1
