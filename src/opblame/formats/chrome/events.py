"""Streams the events of a trace of any size, even one that is damaged or was never closed."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any, TypeVar

from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError

Event = dict[str, Any]
Batch = TypeVar("Batch")
IS_TRACE = re.compile(r'"traceEvents"\s*:\s*\[|^\s*\[\s*\{.{0,4000}?"ph"\s*:\s*"', re.DOTALL)
"""Finds the key `traceEvents`, or a bare list whose first event has a phase."""

MAX_DURATION_NS = 1 << 56
MAX_TIME_NS = 1 << 62
"""With these two limits, the end of an event fits a 64-bit integer."""

_LIST_START = re.compile(r'"traceEvents"\s*:\s*\[|\A\s*\[')
_SEPARATOR = re.compile(r"[\s,]*")
_NEXT_EVENT_LINE = re.compile(r"\n(?= {0,4}\{)")
_EVENT_BOUNDARIES = (
    re.compile(r"\},\n {0,4}\{"),
    re.compile(r'\}\s*,\s*\{\s*"(?:ph|cat|name|pid|ts|args)"'),
)
"""These match between two events, and most likely not between two of their arguments."""
_BOUNDARY_SEARCH_CHARACTERS = 8192
_NAME_FIELD = re.compile(r'(?P<before>"name" ?: ?")(?P<name>.*?)(?P<after>", ?"(?:args|cat)")')
_MAX_EVENT_CHARACTERS = 1 << 24
"""An event may be this long, and so may the text before the first one."""
_BATCH_CHARACTERS = 1 << 18
_MAX_EXACT_FLOAT_US = 1e11
"""Below this many microseconds, a float tells one nanosecond from the next."""

_Decode = Callable[..., tuple[Any, int]]


def _escape_name(field: re.Match[str]) -> str:
    return field["before"] + json.dumps(field["name"])[1:-1] + field["after"]


def _repair_event(text: str, decode: _Decode) -> Event | None:
    """Parses an event whose name is not escaped, as ONNX Runtime and Glow write it. None if that fails."""
    try:
        event, _ = decode(_NAME_FIELD.sub(_escape_name, text, count=1))
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) else None


def _parse_in_bulk(text: str, decode: Callable[[str], Batch]) -> tuple[Batch, int] | None:
    """Parses all events up to the last boundary in one call, which is far quicker than one by one.

    Returns the events and the position after them, or None if the text cannot be cut so.
    """
    search_start = max(0, len(text) - _BOUNDARY_SEARCH_CHARACTERS)
    for pattern in _EVENT_BOUNDARIES:
        boundaries = list(pattern.finditer(text, search_start))
        if not boundaries:
            continue
        end = boundaries[-1].start() + 1
        try:
            return decode(f"[{text[:end]}]"), end
        except (ValueError, RecursionError):
            continue
    return None


class EventReader:
    """Iterates over the events of a trace, and counts those that it skips."""

    def __init__(self, file: InputFile, *, exact: bool = False) -> None:
        """With `exact`, a number with a fraction stays a string, from which `interval` reads every digit."""
        import msgspec  # Telling a file's kind needs only `IS_TRACE`, and does not wait for it.

        parse_float = str if exact else None
        self._decode_in_bulk = msgspec.json.Decoder(float_hook=parse_float).decode
        """It is twice as fast as `json`, but takes only a whole text of strict JSON."""
        self._decode = json.JSONDecoder(strict=False, parse_float=parse_float, parse_constant=str).raw_decode
        self.other_text = ""
        """This is what stands before the list of events and, once all are read, after it."""
        self._file = file
        self._skipped = 0
        self._is_closed = False
        """The list's closing bracket has been seen."""
        self._ends_inside_event = False

    def __iter__(self) -> Iterator[Event]:
        for events in self.batches(self._decode_dictionaries, lambda events: events):
            yield from events

    def _decode_dictionaries(self, text: str) -> list[Event]:
        return self._only_events(self._decode_in_bulk(text))

    def batches(
        self, decode: Callable[[str], Batch], convert: Callable[[list[Event]], Batch]
    ) -> Iterator[Batch]:
        """Yields the events in batches of the caller's own type.

        `decode` is given a list of events as JSON. Where it raises ValueError, they are parsed one by one,
        and `convert` is given those that are whole.
        """
        pieces = self._file.pieces()
        pending = [self._skip_to_list(pieces)]
        length = 0
        min_length = _BATCH_CHARACTERS
        for piece in pieces:
            if self._is_closed:
                self._keep_other_text(piece)
                continue
            pending.append(piece)
            length += len(piece)
            if length >= min_length:
                text = "".join(pending).lstrip(", \t\n")
                batch, position = _parse_in_bulk(text, decode) or self._parse_slowly(text, convert, False)
                pending = [text[position:]]
                length = len(text) - position
                # Without this, one long event would be parsed again for each piece.
                min_length = max(_BATCH_CHARACTERS, 2 * length)
                yield batch
        if self._is_closed:
            return
        text = "".join(pending).lstrip(", \t\n")
        if parsed := _parse_in_bulk(text, decode):
            batch, position = parsed
            text = text[position:]
            yield batch
        batch, position = self._parse_slowly(text, convert, is_last=True)
        self._ends_inside_event = bool(text[position:].strip())
        yield batch

    @property
    def is_cut_off(self) -> bool:
        """Says, once all events are read, whether later ones may be missing."""
        return not self._is_closed

    def _keep_other_text(self, text: str) -> None:
        if len(self.other_text) < _MAX_EVENT_CHARACTERS:
            self.other_text += text

    def _only_events(self, values: list[Any]) -> list[Event]:
        events = [value for value in values if type(value) is dict]
        self._skipped += len(values) - len(events)
        return events

    def _skip_to_list(self, pieces: Iterable[str]) -> str:
        """Reads up to the bracket that opens the list of events, and returns what it read past that."""
        text = ""
        for piece in pieces:
            text += piece
            if list_start := _LIST_START.search(text):
                self._keep_other_text(text[: list_start.start()])
                return text[list_start.end() :]
            if len(text) > _MAX_EVENT_CHARACTERS:
                break
        raise OpblameError(f"{self._file} has no list of trace events", "copy it again")

    def _parse_slowly(
        self, text: str, convert: Callable[[list[Event]], Batch], is_last: bool
    ) -> tuple[Batch, int]:
        """Returns the whole events at the start of the text, and the position after them."""
        values: list[Any] = []
        position = self._parse_one_by_one(text, values, is_last)
        if len(text) - position > _MAX_EVENT_CHARACTERS:
            raise OpblameError(
                f"{self._file} is damaged, or has an event of more than {_MAX_EVENT_CHARACTERS >> 20} MB",
                "copy it again",
            )
        return convert(self._only_events(values)), position

    def _parse_one_by_one(self, text: str, values: list[Any], is_last: bool) -> int:
        """Appends the events, with None for a damaged one. Returns where it stopped."""
        position = 0
        while True:
            position = _SEPARATOR.match(text, position).end()  # type: ignore[union-attr]
            if position == len(text):
                return position
            if text[position] == "]":
                self._is_closed = True
                self._keep_other_text(text[position:])
                return len(text)
            try:
                value, position = self._decode(text, position)
            except (ValueError, RecursionError):
                if next_line := _NEXT_EVENT_LINE.search(text, position):
                    value = _repair_event(text[position : next_line.start()], self._decode)
                    position = next_line.end()
                else:
                    value = _repair_event(text[position:], self._decode)
                    if not (is_last and value):
                        return position  # The rest of the event may be in the next piece.
                    self._is_closed = text.rstrip().endswith("]")
                    position = len(text)
            values.append(value)

    def skip(self, count: int = 1) -> None:
        """Counts events that lack a field, or have one of the wrong type."""
        self._skipped += count

    def notes(self) -> list[str]:
        """Says what could not be read."""
        name = self._file.name
        notes = self._file.damage_notes()
        if not self._is_closed and not notes:
            problem = "is cut off" if self._ends_inside_event else "was never closed"
            notes.append(f"{name} {problem}; it is read up to its last whole event")
        if self._skipped:
            notes.append(f"{name}: skipped events that are damaged: {self._skipped:,}")
        return notes


def nanoseconds(microseconds: Any) -> int:
    """Converts without losing digits, of which a time since 1970 has more than a float holds."""
    if type(microseconds) is int:
        return microseconds * 1000
    if type(microseconds) is str and microseconds[-4:-3] == "." and microseconds[-3:].isdecimal():
        return int(microseconds.replace(".", "", 1))  # It has exactly three decimals.
    number = float(microseconds)
    if abs(number) < _MAX_EXACT_FLOAT_US:
        return round(number * 1000)
    if abs(number) < MAX_TIME_NS:
        return round(Decimal(str(microseconds)) * 1000)
    raise ValueError(microseconds)


def interval(event: Event) -> tuple[int, int] | None:
    """Returns the start and the duration of a complete event in nanoseconds, or None if one is invalid."""
    try:
        start = nanoseconds(event["ts"])
        duration = nanoseconds(event["dur"])
    except (LookupError, TypeError, ValueError, ArithmeticError):
        return None
    if 0 <= duration < MAX_DURATION_NS and abs(start) < MAX_TIME_NS:
        return start, duration
    return None


def arguments(event: Event) -> Event:
    """Returns the event's `args`, or an empty dictionary if they are missing or of another type."""
    args = event.get("args")
    return args if type(args) is dict else {}
