"""The time of each op in a trace whose events nest, such as PyTorch's."""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

import numpy as np

from opblame.formats.chrome.events import Event, EventReader, arguments, interval
from opblame.formats.chrome.roles import GENERATED_CODE, Role, is_device_op, role_of
from opblame.formats.chrome.tracks import Track, TrackId, Tracks
from opblame.model.cold_start import is_cold
from opblame.model.errors import OpblameError
from opblame.model.privacy import without_paths

_MOST_NAMES = 200_000
_DEEPEST = 32
_LONGEST_EVENT = 1 << 56
_ROUNDING_NS = 1000
"""Neighbours may seem to overlap by this much, where a producer rounded its time stamps."""

# To look up a member of an enum takes as long as much else that is done for an event.
_OP, _KNOWN, _WRAPPER, _STEP = Role.OP, Role.KNOWN, Role.WRAPPER, Role.STEP
_DEVICE_WORK, _DEVICE_LAUNCH, _IGNORED = Role.DEVICE_WORK, Role.DEVICE_LAUNCH, Role.IGNORED


class XlaModule(NamedTuple):
    name: str
    program: str
    """Its number in the process, which tells two compilations of one function apart. It may be empty."""


class _Name(NamedTuple):
    role: Role
    text: str
    shapes: str = ""
    module: XlaModule | None = None


@dataclass
class TracedOp:
    scope: str
    type: str
    shapes: str
    module: XlaModule | None = None
    nanoseconds: int = 0
    calls: int = 0
    inner: Counter[str] = field(default_factory=Counter)
    """The own time of each op that it ran, itself among them."""
    nested_nanoseconds: int = 0
    """The time of the events directly inside it."""

    @property
    def name(self) -> str:
        own = self.type + self.shapes
        return f"{self.scope}/{own}" if self.scope else own


def _shapes(event: Event) -> str:
    dims = arguments(event).get("Input Dims")
    if not isinstance(dims, list):
        return ""
    return "".join([str(each) for each in dims[:2] if each and isinstance(each, list)]).replace(" ", "")


def _shareable(fields: tuple[Role, str, str, XlaModule | None]) -> _Name:
    """Folders must go before a name is made a part of a scope, where they would look like more scopes."""
    name = _Name._make(fields)
    return name if name.role is _KNOWN else name._replace(text=without_paths(name.text))


def _is_work(name: _Name, op: TracedOp) -> bool:
    """Whether an event's own time is a row. That of a scope is mostly the Python between its ops."""
    if name.role is Role.WRAPPER:
        return name.text == GENERATED_CODE or op.nanoseconds >= op.nested_nanoseconds
    if name.role is Role.ANNOTATION:
        return not op.nested_nanoseconds
    return name.role is not Role.MODULE


class Trace:
    """An op of PyTorch holds the time of those that it calls, and so does an event with a `known` name.
    Any other event has its own time, less that of the events inside it. All times are the host's."""

    def __init__(self, reader: EventReader, shown: str, known: Container[str] = ()) -> None:
        self.ops: dict[tuple[str, _Name], TracedOp] = {}
        self.scopes: list[TracedOp] = []
        """Those whose own time is in no row."""
        self.nanoseconds = 0
        self.steps = 0
        self.cold_nanoseconds = 0
        """The length of the first step, if that is set apart."""
        self.later_step_nanoseconds = 0.0
        self.clipped_nanoseconds = 0
        """The time by which events outlast the event that they began in."""
        self.device_nanoseconds = 0
        self.device_sign = ""
        """The name of a host's event that hands work to a device."""
        self._shown, self._known = shown, known
        self._names: dict[tuple[Role, str, str, XlaModule | None], int] = {}
        self._tracks = Tracks()
        self._steps: list[tuple[int, int, TrackId]] = []

        self._read(reader)
        self.device_nanoseconds += self._tracks.remove_devices()
        self.threads, names = len(self._tracks.by_id), list(map(_shareable, self._names))
        self.device_sign = self.device_sign or next((n.text for n in names if is_device_op(n.text)), "")
        self._module_scopes = _module_scopes({name.module for name in names if name.module})
        warm_from = self._count_steps()
        while self._tracks.by_id:
            events = self._tracks.by_id.popitem()[1].in_order()
            self._add_thread(events if warm_from is None else _from(warm_from, events), names)
        for key, op in list(self.ops.items()):
            op.nanoseconds = op.inner.total()
            if not _is_work(key[1], op):
                self.scopes.append(self.ops.pop(key))

    def _read(self, reader: EventReader) -> None:
        begun: dict[TrackId, list[Event]] = {}
        for event in reader:
            if (phase := event.get("ph")) not in ("X", "B", "E"):
                if phase == "M":
                    self._tracks.add_metadata(event)
                continue
            thread = str(event.get("pid")), str(event.get("tid"))
            if phase == "B":
                begun.setdefault(thread, []).append(event)
                continue
            end = None
            if phase == "E" and begun.get(thread):
                end, event = event, begun[thread].pop()
            text = str(event.get("name", ""))
            role, plain = role_of(str(event.get("cat", "")), text)
            if text in self._known and role is not _DEVICE_WORK:
                role, plain = _KNOWN, text
            if role is _IGNORED:
                continue
            if (span := _between(event, end) if end else interval(event)) is None:
                reader.skip()
            elif role is _DEVICE_WORK:
                self.device_nanoseconds += span[1]
            elif role is _DEVICE_LAUNCH:
                self.device_sign = text
            else:
                self._add_event(event, role, plain, thread, span)
        for _ in range(sum(map(len, begun.values()))):
            reader.skip()

    def _add_event(self, event: Event, role: Role, text: str, thread: TrackId, span: tuple[int, int]) -> None:
        start, length = span
        name: tuple[Role, str, str, XlaModule | None]
        if role is _OP or role is _WRAPPER:
            name = role, text, _shapes(event), None
        elif module := _xla_module(event):
            name = _KNOWN, text, "", module
        else:
            name = role, text, "", None
            if role is _STEP:
                self._steps.append((start, length, thread))
        if (track := self._tracks.by_id.get(thread)) is None:
            track = self._tracks.by_id[thread] = Track()
        if (number := self._names.get(name)) is None:
            number = self._names[name] = len(self._names)
            self._check(len(self._names))
        track.starts.append(start)
        track.lengths.append(length)
        track.names.append(number)

    def _check(self, count: int) -> None:
        if count > _MOST_NAMES:
            raise OpblameError(
                f"{self._shown} has more than {_MOST_NAMES:,} distinct ops",
                "trace a shorter run, or fewer kinds of event",
            )

    def _count_steps(self) -> int | None:
        """Returns the end of the first step, if that is cold and so does not count."""
        tracks = self._tracks.by_id
        steps = sorted(step for step in self._steps if step[2] in tracks)
        if len(steps) > 1 and 2 * steps[-1][1] < steps[-2][1]:
            # PyTorch opens one more step after the last one, and nothing runs in it.
            begun = sum(int((np.asarray(track.starts) >= steps[-1][0]).sum()) for track in tracks.values())
            if begun == 1:
                steps.pop()
        self.steps = len(steps)
        if len({thread for _, _, thread in steps}) > 1 or not is_cold([length for _, length, _ in steps]):
            return None
        self.steps -= 1
        self.later_step_nanoseconds = median(length for _, length, _ in steps[1:])
        start, self.cold_nanoseconds, _ = steps[0]
        return min(start + self.cold_nanoseconds, steps[1][0])

    def _op(self, scope: str, name: _Name) -> TracedOp:
        if (op := self.ops.get((scope, name))) is None:
            op = self.ops[scope, name] = TracedOp(scope, name.text, name.shapes, name.module)
            self._check(len(self.ops))
        op.calls += 1
        return op

    def _add_thread(self, events: Iterator[tuple[int, int, int]], names: list[_Name]) -> None:
        # Each open event has its end, the scope inside it, the op that has its time, its name, and
        # whether that op takes in all that is inside.
        around: list[tuple[int, str, TracedOp | None, _Name, bool]] = []
        earliest = -(1 << 62)
        for start, length, number in events:
            while around:
                overlap = around[-1][0] - start
                if overlap > 0 and (overlap > _ROUNDING_NS or 2 * overlap >= length):
                    break
                earliest = max(earliest, around.pop()[0])
            if start > earliest:
                earliest = start
            name, scope, op, is_whole = names[number], "", None, False
            if around:
                end, scope, op, outer, is_whole = around[-1]
                if earliest + length > end:
                    self.clipped_nanoseconds += earliest + length - end
                    length = end - earliest
                if op:
                    op.inner[outer.text] -= length
                    op.nested_nanoseconds += length
            else:
                self.nanoseconds += length
            role = name.role
            if role is _KNOWN:
                op, is_whole = self._op(self._module_scopes.get(name.module, ""), name), True
            elif not is_whole:
                op = None if role is _STEP else self._op(scope, name)
                is_whole = role is _OP
                if op and not is_whole and len(around) < _DEEPEST:
                    scope = f"{scope}/{name.text}" if scope else name.text
            if op:
                op.inner[name.text] += length
            around.append((earliest + length, scope, op, name, is_whole))


def _between(begin: Event, end: Event) -> tuple[int, int] | None:
    first, last = interval({**begin, "dur": 0}), interval({**end, "dur": 0})
    if first and last and 0 <= last[0] - first[0] < _LONGEST_EVENT:
        return first[0], last[0] - first[0]
    return None


def _from(moment: int, events: Iterator[tuple[int, int, int]]) -> Iterator[tuple[int, int, int]]:
    """Yields what is left of the events from that moment on."""
    for start, length, name in events:
        if start >= moment:
            yield start, length, name
        elif start + length > moment + _ROUNDING_NS:
            yield moment, start + length - moment, name


def _xla_module(event: Event) -> XlaModule | None:
    stated = arguments(event)
    if "hlo_module" not in stated:
        return None
    return XlaModule(str(stated["hlo_module"]), str(stated.get("program_id", "")))


def _module_scopes(modules: set[XlaModule]) -> dict[XlaModule | None, str]:
    """A module's number differs between runs, so it is shown only where its name is not enough."""
    uses = Counter(module.name for module in modules)
    return {
        module: f"{module.name}({module.program})" if uses[module.name] > 1 else module.name
        for module in modules
    }
