"""Reads a Chrome trace into a timeline, in one pass.

A trace has millions of events, but few kinds of them. So each kind is looked at once, and a batch's events
are then sorted into the tables by numpy. Python touches an event only to fetch one of its arguments.
"""

from collections.abc import Container, Sequence
from enum import IntEnum
from operator import attrgetter
from typing import Any

import numpy as np

from opblame.formats.chrome.device_tracks import DeviceTracks
from opblame.formats.chrome.events import MAX_DURATION_NS, EventReader
from opblame.formats.chrome.op_names import MAX_CACHED_KEYS, OpNames
from opblame.formats.chrome.typed_events import NO_TIME, Arguments, Batch, TypedEvent, typed_batches
from opblame.formats.timeline.columns import Numbering, Numbers, groups_of
from opblame.formats.timeline.events import (
    NO_CORRELATION,
    EventName,
    Stream,
    Thread,
    Timeline,
    XlaModule,
    check_op_count,
)
from opblame.formats.timeline.roles import Role, role_of
from opblame.model.privacy import without_paths

_Key = tuple[str, str, str, Any, Any]
"""This is an event's phase, category, name, process and thread."""

_key_of = attrgetter("ph", "cat", "name", "pid", "tid")
_HOST_CATEGORIES = ("cpu_op", "Operator", "user_annotation")
_MAX_NUMBER = 1 << 63


class _Action(IntEnum):
    """This says what is done with an event. Those from `OP` on need a valid duration."""

    SKIP = 0
    METADATA = 1
    BEGIN_OR_END = 2
    FLOW = 3
    OP = 4
    RANGE = 5
    FRAME = 6
    CALL = 7
    KERNEL = 8
    COPY = 9


_ACTION_OF_ROLE = {
    Role.IGNORED: _Action.SKIP,
    Role.OP: _Action.OP,
    Role.WRAPPER: _Action.OP,
    Role.FRAME: _Action.FRAME,
    Role.DEVICE_CALL: _Action.CALL,
    Role.KERNEL: _Action.KERNEL,
    Role.COPY: _Action.COPY,
}
_KIND = np.dtype([("action", "i4"), ("track", "i4"), ("name", "i4")])


def _packed(action: _Action, track: int = 0, name: int = 0) -> bytes:
    """Returns a row of `_KIND`. To join bytes is the quickest way from Python's objects to a table."""
    return b"".join(number.to_bytes(4, "little") for number in (action, track, name))


def _whole_numbers(values: Sequence[Any], otherwise: int) -> list[int]:
    """A program that rewrites a trace may turn such a number into a float."""
    return [
        int(value) if type(value) in (int, float) and 0 <= value < _MAX_NUMBER else otherwise
        for value in values
    ]


class _Kinds(dict[_Key, bytes]):
    """Says what to do with each kind of event, and gives the numbers of its track and of its name."""

    def __init__(self, timeline: Timeline, tracks: DeviceTracks, known: Container[str]) -> None:
        super().__init__()
        self._timeline = timeline
        self._tracks = tracks
        self._known = known

    def __missing__(self, key: _Key) -> bytes:
        phase, category, name, process, thread = key
        row = Thread(str(process), str(thread))
        if phase == "X":
            kind = self._complete_event(category, name, row)
        elif phase in ("B", "E"):
            kind = _packed(_Action.BEGIN_OR_END)
        elif phase in ("s", "f") and category == "fwdbwd":
            kind = _packed(_Action.FLOW, self._timeline.threads[row])
        else:
            kind = _packed(_Action.METADATA if phase == "M" else _Action.SKIP)
        if len(self) > MAX_CACHED_KEYS:
            self.clear()
        self[key] = kind
        return kind

    def _complete_event(self, category: str, full_name: str, row: Thread) -> bytes:
        timeline = self._timeline
        role, text = role_of(category, full_name)
        action = _ACTION_OF_ROLE.get(role, _Action.RANGE)
        if action in (_Action.KERNEL, _Action.COPY):
            self._tracks.device_processes.add(row.process)
            stream = Stream(row.process, row.thread.removeprefix("stream "))
            return _packed(action, timeline.streams[stream], timeline.texts[text])
        if role is Role.UNKNOWN_ON_DEVICE:
            self._tracks.streams.add(row)
            return _packed(_Action.RANGE, timeline.threads[row], timeline.names[EventName(role, "")])
        if full_name in self._known:
            return _packed(
                _Action.RANGE, timeline.threads[row], timeline.names[EventName(Role.KNOWN, full_name)]
            )
        if action is _Action.SKIP:
            return _packed(action)
        if action is _Action.CALL or role is Role.MODULE or category in _HOST_CATEGORIES:
            self._tracks.host_threads.add(row)
        if action is _Action.CALL:
            return _packed(action, timeline.threads[row], timeline.texts[text])
        if action is not _Action.FRAME:
            text = without_paths(text)  # In a scope, folders would look like more scopes.
        return _packed(action, timeline.threads[row], timeline.names[EventName(role, text)])


class _TimelineReader:
    """Reads complete events (`X`), pairs of a begin (`B`) and an end (`E`), metadata and autograd's flows."""

    def __init__(self, reader: EventReader, shown: str, known: Container[str]) -> None:
        self._reader = reader
        self._timeline = Timeline(shown)
        self._tracks = DeviceTracks()
        self._kinds = _Kinds(self._timeline, self._tracks, known)
        self._op_names = OpNames(self._timeline)
        self._flow_ids = Numbering[str]()
        self._begun: dict[Thread, list[tuple[TypedEvent, int]]] = {}
        """Each thread has these events that have not ended yet, with their starts."""

    def read(self) -> Timeline:
        for batch in typed_batches(self._reader):
            self._add_batch(batch)
            check_op_count(len(self._timeline.names), self._timeline.shown)
        self._reader.skip(sum(map(len, self._begun.values())))
        self._tracks.remove_from(self._timeline)
        return self._timeline

    def _add_batch(self, batch: Batch) -> None:
        kinds = np.frombuffer(b"".join(map(self._kinds.__getitem__, map(_key_of, batch.events))), _KIND)
        is_damaged = (kinds["action"] >= _Action.OP) & (batch.ends == NO_TIME)
        self._reader.skip(int(is_damaged.sum()))
        for action, chosen in groups_of(np.where(is_damaged, _Action.SKIP, kinds["action"])):
            if action == _Action.SKIP:
                continue
            events = [batch.events[position] for position in chosen.tolist()]
            self._add_alike(
                _Action(action), Batch(events, batch.starts[chosen], batch.ends[chosen]), kinds[chosen]
            )

    def _add_alike(self, action: _Action, batch: Batch, kinds: Numbers) -> None:
        match action:
            case _Action.METADATA:
                for event in batch.events:
                    self._tracks.add_metadata(event)
            case _Action.BEGIN_OR_END:
                self._add_batch(self._pair_up(batch))
            case _Action.FLOW:
                self._add_flows(batch, kinds)
            case _Action.OP:
                self._add_ops(batch, kinds)
            case _Action.RANGE:
                self._add_ranges(batch, kinds)
            case _Action.FRAME:
                for thread, chosen in groups_of(kinds["track"]):
                    names = kinds["name"][chosen]
                    self._timeline.add_frames(thread, batch.starts[chosen], batch.ends[chosen], names)
            case _Action.CALL:
                self._add_calls(batch, kinds)
            case _:
                self._add_work(batch, kinds, is_copy=action is _Action.COPY)

    def _pair_up(self, batch: Batch) -> Batch:
        """Returns a complete event for each end."""
        events = []
        starts = []
        ends = []
        for event, time in zip(batch.events, batch.starts.tolist(), strict=True):
            begun = self._begun.setdefault(Thread(str(event.pid), str(event.tid)), [])
            if event.ph == "B":
                begun.append((event, time))
                continue
            opening, start = begun.pop() if begun else (event, NO_TIME)
            opening.ph = "X"
            events.append(opening)
            starts.append(start)
            ends.append(time if start != NO_TIME and 0 <= time - start < MAX_DURATION_NS else NO_TIME)
        return Batch(events, np.array(starts, np.int64), np.array(ends, np.int64))

    def _add_flows(self, batch: Batch, kinds: Numbers) -> None:
        self._timeline.flow_ends.add(
            start=batch.starts,
            id=[self._flow_ids[str(event.id)] for event in batch.events],
            thread=kinds["track"],
            is_forward=[event.ph == "s" for event in batch.events],
        )

    def _add_ops(self, batch: Batch, kinds: Numbers) -> None:
        all_arguments = [event.args for event in batch.events]
        names = np.array(self._op_names.numbers(kinds["name"].tolist(), all_arguments))
        self._timeline.add_ranges_of_threads(kinds["track"], batch.starts, batch.ends, names)

        numbers = np.array(_whole_numbers([args.sequence_number for args in all_arguments], -1))
        chosen = np.flatnonzero(numbers >= 0)
        forward_threads = [all_arguments[position].forward_thread for position in chosen.tolist()]
        self._timeline.sequenced.add(
            start=batch.starts[chosen],
            end=batch.ends[chosen],
            number=numbers[chosen],
            thread=kinds["track"][chosen],
            forward_thread=np.array(_whole_numbers(forward_threads, 0), np.int64),
        )

    def _add_ranges(self, batch: Batch, kinds: Numbers) -> None:
        names = kinds["name"].copy()
        for position, event in enumerate(batch.events):
            if event.args.hlo_module is not None:
                names[position] = self._instruction_name(int(names[position]), event.args)
            if event.args.stream is not None:
                self._tracks.streams.add(Thread(str(event.pid), str(event.tid)))
        self._timeline.add_ranges_of_threads(kinds["track"], batch.starts, batch.ends, names)

    def _instruction_name(self, bare_name: int, args: Arguments) -> int:
        names = self._timeline.names
        module = XlaModule(str(args.hlo_module), str(args.program_id))
        return names[EventName(Role.KNOWN, names.in_order[bare_name].text, module=module)]

    def _add_calls(self, batch: Batch, kinds: Numbers) -> None:
        texts = self._timeline.texts
        kernels = [event.args.kernel for event in batch.events]
        self._timeline.calls.add(
            start=batch.starts,
            end=batch.ends,
            correlation=_whole_numbers([event.args.correlation for event in batch.events], NO_CORRELATION),
            thread=kinds["track"],
            name=kinds["name"],
            kernel=[texts[kernel] if type(kernel) is str else 0 for kernel in kernels],
        )

    def _add_work(self, batch: Batch, kinds: Numbers, is_copy: bool) -> None:
        self._timeline.work.add(
            start=batch.starts,
            end=batch.ends,
            correlation=_whole_numbers([event.args.correlation for event in batch.events], NO_CORRELATION),
            bytes=_whole_numbers([event.args.size for event in batch.events], 0) if is_copy else 0,
            stream=kinds["track"],
            name=kinds["name"],
            is_copy=is_copy,
        )


def read_timeline(reader: EventReader, shown: str, known: Container[str] = ()) -> Timeline:
    """Reads all the events of an `exact` reader. `known` has the names of the model's nodes."""
    return _TimelineReader(reader, shown, known).read()
