"""Sorts the events of a trace into the host's threads, and finds the profiler's steps among them."""

import json
from collections.abc import Container
from statistics import median
from typing import NamedTuple

import numpy as np

from opblame.formats.chrome.events import MAX_DURATION_NS, Event, EventReader, arguments, interval
from opblame.formats.chrome.roles import Role, is_device_op, role_of
from opblame.formats.chrome.tracks import Track, TrackId, Tracks
from opblame.model.cold_start import is_cold
from opblame.model.errors import OpblameError
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op
from opblame.model.privacy import without_paths

_MAX_DISTINCT_OPS = 200_000

# To look up a member of an enum takes as long as much else that is done for an event.
_OP = Role.OP
_KNOWN = Role.KNOWN
_WRAPPER = Role.WRAPPER
_STEP = Role.STEP
_DEVICE_WORK = Role.DEVICE_WORK
_DEVICE_LAUNCH = Role.DEVICE_LAUNCH
_IGNORED = Role.IGNORED

_HloModule = tuple[str, str]
"""The name and the program number of a module of XLA."""


class EventName(NamedTuple):
    """All that identifies an event, apart from its time and its thread."""

    role: Role
    text: str
    shapes: str
    module: _HloModule | None
    operands: str = ""
    """For a convolution or a product, JSON of the shapes and of the values of all its inputs."""


_NameFields = tuple[Role, str, str, _HloModule | None, str]
"""The fields of an `EventName` as a plain tuple, which is quicker to make for each event."""


class _Step(NamedTuple):
    start: int
    duration: int
    thread: TrackId


class StepCount(NamedTuple):
    """How many of the profiler's steps count. The other fields are set if a cold first step does not."""

    steps: int
    warm_from: int | None = None
    """The time at which the cold step ends."""
    cold_nanoseconds: int = 0
    later_step_nanoseconds: float = 0.0
    """The median duration of the other steps."""


def check_op_count(count: int, shown: str) -> None:
    """Raises if a trace has too many distinct ops."""
    if count > _MAX_DISTINCT_OPS:
        raise OpblameError(
            f"{shown} has more than {_MAX_DISTINCT_OPS:,} distinct ops",
            "trace a shorter run, or fewer kinds of event",
        )


def _input_shapes(event: Event) -> str:
    """Returns the shapes of an op's first two inputs, as in `[1,3][3,8]`, if PyTorch recorded them."""
    shapes = arguments(event).get("Input Dims")
    if not isinstance(shapes, list):
        return ""
    return "".join([str(shape) for shape in shapes[:2] if shape and isinstance(shape, list)]).replace(" ", "")


def _operands(event: Event) -> str:
    args = arguments(event)
    return json.dumps([args.get("Input Dims"), args.get("Concrete Inputs")])


def _hlo_module(event: Event) -> _HloModule | None:
    args = arguments(event)
    if "hlo_module" not in args:
        return None
    return str(args["hlo_module"]), str(args.get("program_id", ""))


def _interval_between(begin: Event, end: Event) -> tuple[int, int] | None:
    """Returns the start and the duration of a pair of `B` and `E` events, or None if they are invalid."""
    opening = interval({**begin, "dur": 0})
    closing = interval({**end, "dur": 0})
    if opening is None or closing is None:
        return None
    start = opening[0]
    duration = closing[0] - start
    return (start, duration) if 0 <= duration < MAX_DURATION_NS else None


def _without_folders(name: EventName) -> EventName:
    """Removes paths from a name before it joins a scope, where folders would look like more scopes."""
    if name.role is _KNOWN:
        return name
    return name._replace(text=without_paths(name.text))


class Timeline:
    """The host's events of a trace. Of a device, only the total time is kept."""

    def __init__(self, reader: EventReader, shown: str, known: Container[str]) -> None:
        """`known` has the names of the model's nodes, and `shown` names the trace in errors."""
        self.tracks = Tracks()
        self.device_nanoseconds = 0
        self._shown = shown
        self._known = known
        self._name_numbers: dict[_NameFields, int] = {}
        self._steps: list[_Step] = []
        self._last_launch_call = ""

        self._read(reader)
        self.device_nanoseconds += self.tracks.remove_devices()
        self.names = [_without_folders(EventName._make(fields)) for fields in self._name_numbers]
        """The names, by the numbers that the tracks use."""

    def device_sign(self) -> str:
        """Returns the name of an event that hands work to a device, or an empty string if there is none."""
        if self._last_launch_call:
            return self._last_launch_call
        return next((name.text for name in self.names if is_device_op(name.text)), "")

    def _read(self, reader: EventReader) -> None:
        """Reads complete events (`X`), pairs of a begin (`B`) and an end (`E`), and metadata (`M`)."""
        begun: dict[TrackId, list[Event]] = {}
        for event in reader:
            phase = event.get("ph")
            if phase not in ("X", "B", "E"):
                if phase == "M":
                    self.tracks.add_metadata(event)
                continue
            thread = str(event.get("pid")), str(event.get("tid"))
            if phase == "B":
                begun.setdefault(thread, []).append(event)
                continue
            end_event = None
            if phase == "E" and begun.get(thread):
                end_event = event
                event = begun[thread].pop()
            full_name = str(event.get("name", ""))
            role, text = role_of(str(event.get("cat", "")), full_name)
            if full_name in self._known and role is not _DEVICE_WORK:
                role = _KNOWN
                text = full_name
            if role is _IGNORED:
                continue
            span = _interval_between(event, end_event) if end_event else interval(event)
            if span is None:
                reader.skip()
            elif role is _DEVICE_WORK:
                _, duration = span
                self.device_nanoseconds += duration
            elif role is _DEVICE_LAUNCH:
                self._last_launch_call = full_name
            else:
                self._add_event(event, role, text, thread, span)
        never_ended = sum(map(len, begun.values()))
        for _ in range(never_ended):
            reader.skip()

    def _add_event(self, event: Event, role: Role, text: str, thread: TrackId, span: tuple[int, int]) -> None:
        start, duration = span
        name: _NameFields
        if role is _OP or role is _WRAPPER:
            operands = _operands(event) if kind_of_op(text) in CONTRACTIONS else ""
            name = role, text, _input_shapes(event), None, operands
        elif module := _hlo_module(event):
            name = _KNOWN, text, "", module, ""
        else:
            name = role, text, "", None, ""
            if role is _STEP:
                self._steps.append(_Step(start, duration, thread))
        track = self.tracks.by_id.get(thread)
        if track is None:
            track = self.tracks.by_id[thread] = Track()
        number = self._name_numbers.get(name)
        if number is None:
            number = self._name_numbers[name] = len(self._name_numbers)
            check_op_count(len(self._name_numbers), self._shown)
        track.starts.append(start)
        track.durations.append(duration)
        track.name_numbers.append(number)

    def _ends_with_empty_step(self, steps: list[_Step]) -> bool:
        """Detects the step that PyTorch opens after the last one, in which nothing runs."""
        if len(steps) < 2 or 2 * steps[-1].duration >= steps[-2].duration:
            return False
        events_since = 0
        for track in self.tracks.by_id.values():
            events_since += int((np.asarray(track.starts) >= steps[-1].start).sum())
        return events_since == 1  # That one is the step itself.

    def count_steps(self) -> StepCount:
        """Counts the profiler's steps, and sets the first one apart if it is cold."""
        steps = sorted(step for step in self._steps if step.thread in self.tracks.by_id)
        if self._ends_with_empty_step(steps):
            steps.pop()
        threads = {step.thread for step in steps}
        if len(threads) > 1 or not is_cold([step.duration for step in steps]):
            return StepCount(len(steps))
        cold, *warm = steps
        return StepCount(
            steps=len(warm),
            warm_from=min(cold.start + cold.duration, warm[0].start),
            cold_nanoseconds=cold.duration,
            later_step_nanoseconds=median(step.duration for step in warm),
        )
