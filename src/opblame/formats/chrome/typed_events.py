"""Decodes batches of events into structures that have only the fields which are read.

That is several times as fast as dictionaries, and lets numpy convert the times of a batch at once.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from opblame.formats.chrome.events import (
    MAX_DURATION_NS,
    MAX_TIME_NS,
    Event,
    EventReader,
    arguments,
    nanoseconds,
)
from opblame.formats.timeline.columns import Numbers

NO_TIME = -MAX_TIME_NS
"""This stands for a time that is missing or invalid."""

_MAX_EXACT_FRACTION_US = 1 << 43
"""Below this many microseconds, a float is nearer to the nanosecond that it was read from than to another."""
_MAX_EXACT_WHOLE_US = MAX_TIME_NS // 1000
_NULL = msgspec.Raw(b"null")

_Scalar = int | float | str | None


class Arguments(msgspec.Struct, gc=False, frozen=True):
    """These are an event's `args`. Lists stay JSON, since most are never looked into."""

    correlation: Any = None
    stream: Any = None
    kernel: Any = None
    size: Any = msgspec.field(name="bytes", default=None)
    shapes: msgspec.Raw = msgspec.field(name="Input Dims", default=_NULL)
    values: msgspec.Raw = msgspec.field(name="Concrete Inputs", default=_NULL)
    call_stack: str = msgspec.field(name="Call stack", default="")
    sequence_number: Any = msgspec.field(name="Sequence number", default=None)
    forward_thread: Any = msgspec.field(name="Fwd thread id", default=None)
    hlo_module: Any = None
    program_id: Any = ""
    name: Any = None
    labels: Any = None


class TypedEvent(msgspec.Struct, gc=False):
    """This is one event of any phase."""

    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: _Scalar = None
    tid: _Scalar = None
    ts: _Scalar = None
    dur: _Scalar = None
    id: Any = None
    args: Arguments = Arguments()


class _ExactStart(msgspec.Struct, gc=False):
    ts: msgspec.Raw = _NULL


class Batch(NamedTuple):
    """These are some events, with their times in nanoseconds."""

    events: list[TypedEvent]
    starts: Numbers
    ends: Numbers
    """An event that lacks a valid start or duration has `NO_TIME` here."""


_decode_events = msgspec.json.Decoder(list[TypedEvent]).decode
_decode_starts = msgspec.json.Decoder(list[_ExactStart]).decode


def _one_time(microseconds: _Scalar) -> int:
    try:
        time = nanoseconds(microseconds)
    except (TypeError, ValueError, ArithmeticError):
        return NO_TIME
    return time if abs(time) < MAX_TIME_NS else NO_TIME


def _times_one_by_one(microseconds: Sequence[_Scalar]) -> Numbers:
    return np.array([_one_time(each) for each in microseconds], np.int64)


def _times_at_once(microseconds: Sequence[_Scalar]) -> Numbers | None:
    """Returns None if a float cannot hold all the digits, as with a time since 1970 that has a fraction."""
    try:
        floats = np.array(microseconds, np.float64)
    except (ValueError, OverflowError):
        return None
    is_missing = np.isnan(floats)
    floats[is_missing] = 0
    largest = np.abs(floats).max(initial=0)
    if largest >= _MAX_EXACT_FRACTION_US:
        has_fractions = not {float, str}.isdisjoint(map(type, microseconds))
        if has_fractions or largest >= _MAX_EXACT_WHOLE_US:
            return None
    whole = np.floor(floats)
    times: Numbers = whole.astype(np.int64) * 1000 + np.rint((floats - whole) * 1000).astype(np.int64)
    times[is_missing] = NO_TIME
    return times


def _decode(text: str | bytes) -> Batch:
    events = _decode_events(text)
    starts = _times_at_once([event.ts for event in events])
    if starts is None:
        starts = _times_one_by_one([bytes(each.ts).decode().strip('"') for each in _decode_starts(text)])
    stated_durations = [event.dur for event in events]
    durations = _times_at_once(stated_durations)
    if durations is None:
        durations = _times_one_by_one(stated_durations)
    is_valid = (starts != NO_TIME) & (durations >= 0) & (durations < MAX_DURATION_NS)
    return Batch(events, starts, np.where(is_valid, starts + durations, NO_TIME))


def _with_usual_types(event: Event) -> Event:
    """Returns an event that `TypedEvent` takes, whatever the types of its fields were."""
    texts: Event = {
        key: str(event[key]) for key in ("ph", "cat", "name", "pid", "tid", "ts", "dur") if key in event
    }
    args = arguments(event)
    return {**texts, "id": event.get("id"), "args": {**args, "Call stack": str(args.get("Call stack", ""))}}


def _convert(events: list[Event]) -> Batch:
    text = json.dumps([_with_usual_types(event) for event in events], ensure_ascii=False)
    return _decode(text.encode(errors="replace"))


def typed_batches(reader: EventReader) -> Iterator[Batch]:
    """Yields all the events of a reader, which must be `exact`."""
    return reader.batches(_decode, _convert)
