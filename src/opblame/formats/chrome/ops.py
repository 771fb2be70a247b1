"""The time of each op in a trace whose events nest, such as PyTorch's."""

from array import array
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from opblame.formats.chrome.events import Event, EventReader, arguments, interval
from opblame.model.errors import OpblameError

_OP, _SCOPE, _STEP, _OTHER, _KNOWN = range(5)
_MODULE = "nn.Module: "
_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
_IGNORED = ("gpu_user_annotation", "cuda_runtime", "cuda_driver", "cuda_sync", "overhead", "Trace")
_MOST_NAMES, _DEEPEST, _BLOCK = 200_000, 32, 1 << 16


class _Name(NamedTuple):
    role: int
    text: str
    shapes: str = ""


@dataclass
class TracedOp:
    scope: str
    type: str
    shapes: str
    nanoseconds: int = 0
    calls: int = 0
    inner: Counter[str] = field(default_factory=Counter)
    """The own time of each op that it ran, itself among them."""

    @property
    def name(self) -> str:
        return f"{self.scope}/" * bool(self.scope) + self.type + self.shapes


def _name(event: Event, known: Container[str]) -> _Name | None:
    text, category = str(event.get("name", "")), event.get("cat")
    if text in known:
        return _Name(_KNOWN, text)
    if category == "cpu_op":
        dims = arguments(event).get("Input Dims")
        sizes = (
            [each for each in dims[:2] if each and isinstance(each, list)] if isinstance(dims, list) else []
        )
        return _Name(_OP, text, "".join(map(str, sizes)).replace(" ", ""))
    if text.startswith("ProfilerStep#"):
        return None if category in _IGNORED else _Name(_STEP, "")
    if category == "python_function":
        return _Name(_SCOPE, text.removeprefix(_MODULE)) if text.startswith(_MODULE) else None
    return None if category in _IGNORED else _Name(_SCOPE if category == "user_annotation" else _OTHER, text)


class Trace:
    """An op of PyTorch holds the time of those that it calls, and so does an event with a `known` name.
    Any other event has its own time, less that of the events inside it."""

    def __init__(self, reader: EventReader, shown: str, known: Container[str] = ()) -> None:
        self.ops: dict[tuple[str, _Name], TracedOp] = {}
        self.nanoseconds = self.steps = self.device_nanoseconds = 0
        self._shown, self._known = shown, known
        self._names: dict[_Name, int] = {}
        self._threads: dict[object, tuple[array[int], array[int], array[int]]] = {}
        self._read(reader)
        self.threads, names = len(self._threads), list(self._names)
        while self._threads:
            self._add_thread(_in_order(*self._threads.popitem()[1]), names)
        for op in self.ops.values():
            op.nanoseconds = op.inner.total()

    def _read(self, reader: EventReader) -> None:
        begun: dict[object, list[Event]] = {}
        for event in reader:
            if (phase := event.get("ph")) not in ("X", "B", "E"):
                continue
            thread = str(event.get("pid")), str(event.get("tid"))
            if phase == "B":
                begun.setdefault(thread, []).append(event)
                continue
            if phase == "E" and begun.get(thread) and (end := interval({**event, "dur": 0})):
                event = begun[thread].pop()
                start = interval({**event, "dur": 0})
                span = (start[0], end[0] - start[0]) if start and 0 <= end[0] - start[0] < 1 << 56 else None
            else:
                span = interval(event)
            if span is None:
                reader.skip()
            elif event.get("cat") in _DEVICE:
                self.device_nanoseconds += span[1]
            elif name := _name(event, self._known):
                if thread not in self._threads:
                    self._threads[thread] = array("q"), array("q"), array("i")
                starts, lengths, names = self._threads[thread]
                starts.append(span[0])
                lengths.append(span[1])
                names.append(self._names.setdefault(name, len(self._names)))
                self._check(len(self._names))
        for _ in range(sum(map(len, begun.values()))):
            reader.skip()

    def _check(self, count: int) -> None:
        if count > _MOST_NAMES:
            raise OpblameError(
                f"{self._shown} has more than {_MOST_NAMES:,} distinct ops",
                "trace a shorter run, or fewer kinds of event",
            )

    def _op(self, scope: str, name: _Name) -> TracedOp:
        if (op := self.ops.get((scope, name))) is None:
            op = self.ops[scope, name] = TracedOp(scope, name.text, name.shapes)
            self._check(len(self.ops))
        op.calls += 1
        return op

    def _add_thread(self, events: Iterator[tuple[int, int, int]], names: list[_Name]) -> None:
        around: list[tuple[int, str, TracedOp | None, _Name, bool]] = []
        """Each with its end, the scope inside it, who has its time, and whether that takes in all inside."""
        for start, length, number in events:
            while around and around[-1][0] <= start:
                around.pop()
            name, scope, op, is_whole = names[number], "", None, False
            if around:
                end, scope, op, outer, is_whole = around[-1]
                length = min(length, end - start)
                if op:
                    op.inner[outer.text] -= length
            else:
                self.nanoseconds += length
            if name.role == _KNOWN:
                op, is_whole = self._op("", name), True
            elif not is_whole:
                op, is_whole = self._op(scope, name) if name.role in (_OP, _OTHER) else None, name.role == _OP
                self.steps += name.role == _STEP
                if name.role in (_SCOPE, _OTHER) and len(around) < _DEEPEST:
                    scope = f"{scope}/{name.text}" if scope else name.text
            if op:
                op.inner[name.text] += length
            around.append((start + length, scope, op, name, is_whole))


def _in_order(*columns: "array[int]") -> Iterator[tuple[int, int, int]]:
    """Each event before those inside it."""
    starts, lengths, names = map(np.asarray, columns)
    order = np.lexsort((-lengths, starts))
    for at in range(0, len(order), _BLOCK):
        part = order[at : at + _BLOCK]
        yield from zip(starts[part].tolist(), lengths[part].tolist(), names[part].tolist(), strict=True)
