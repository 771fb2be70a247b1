"""The events of a trace of any size, even one that was never closed."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any

from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError

Event = dict[str, Any]
IS_TRACE = re.compile(r'"traceEvents"\s*:\s*\[|^\s*\[\s*\{.{0,4000}?"ph"\s*:\s*"', re.DOTALL)

_OPENING = re.compile(r'"traceEvents"\s*:\s*\[|\A\s*\[')
_GAP = re.compile(r"[\s,]*")
_NEXT_LINE = re.compile(r"\n(?= {0,4}\{)")
_BORDERS = re.compile(r"\},\n {0,4}\{"), re.compile(r'\}\s*,\s*\{\s*"(?:ph|cat|name|pid|ts|args)"')
"""Between two events, and most likely not between two of their arguments."""
_NAME = re.compile(r'("name" ?: ?")(.*?)(", ?"(?:args|cat)")')
_LONGEST = 1 << 24
"""Of an event, and of what may come before the first."""
_EXACT_FLOAT = 1e11
"""Below this many microseconds, a float tells one nanosecond from the next."""

_Decode = Callable[..., tuple[Any, int]]


def _repaired(text: str, decode: _Decode) -> Event | None:
    """ONNX Runtime and Glow write a name as it is, with any quotes and backslashes."""
    try:
        event = decode(_NAME.sub(lambda name: name[1] + json.dumps(name[2])[1:-1] + name[3], text, 1))[0]
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) else None


def _whole_events(text: str, decode: _Decode) -> tuple[list[Any], int]:
    """At once, which is far quicker, if the text can be cut after an event; and where they end."""
    for border in _BORDERS:
        if not (
            end := max(
                (each.start() + 1 for each in border.finditer(text, max(0, len(text) - 8192))), default=0
            )
        ):
            continue
        try:
            events, length = decode(f"[{text[:end]}]")
        except (ValueError, RecursionError):
            continue
        if length == end + 2:
            return events, end
    return [], 0


class EventReader:
    def __init__(self, file: InputFile, *, exact: bool = False) -> None:
        """With `exact`, a number with a fraction stays a text, from which `interval` reads every digit."""
        self._decode = json.JSONDecoder(strict=False, parse_float=str if exact else None).raw_decode
        self._file = file
        self._skipped = 0
        self._is_closed = self._is_cut = False

    def __iter__(self) -> Iterator[Event]:
        pieces = self._file.pieces()
        held, waiting = self._after_opening(pieces), 0
        for piece in pieces:
            held += piece
            if len(held) >= waiting and not self._is_closed:
                events, held = self._take(held, False)
                waiting = 2 * len(held)  # Or one long event would be parsed again for each piece.
                yield from events
        if not self._is_closed:
            events, held = self._take(held, True)
            self._is_cut = bool(held.strip())
            yield from events

    def _after_opening(self, pieces: Iterable[str]) -> str:
        held = ""
        for piece in pieces:
            held += piece
            if opening := _OPENING.search(held):
                return held[opening.end() :]
            if len(held) > _LONGEST:
                break
        raise OpblameError(f"{self._file} has no list of trace events", "copy it again")

    def _take(self, text: str, is_last: bool) -> tuple[list[Event], str]:
        text = text.lstrip(", \t\n")
        events, at = _whole_events(text, self._decode)
        while (at := _GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            if text[at] == "]":
                self._is_closed, at = True, len(text)
                break
            try:
                event, at = self._decode(text, at)
            except (ValueError, RecursionError):
                following = _NEXT_LINE.search(text, at)
                event = _repaired(text[at : following.start() if following else None], self._decode)
                if not following and not (is_last and event):
                    break
                self._is_closed = not following and text.rstrip().endswith("]")
                at = following.end() if following else len(text)
            events.append(event)
        if len(text) - at > _LONGEST:
            raise OpblameError(
                f"{self._file} is damaged, or has an event of more than {_LONGEST >> 20} MB", "copy it again"
            )
        kept = [event for event in events if type(event) is dict]
        self._skipped += len(events) - len(kept)
        return kept, text[at:]

    def skip(self) -> None:
        """Counts an event that lacks a field, or has one of the wrong type."""
        self._skipped += 1

    def notes(self) -> list[str]:
        name, notes = self._file.name, self._file.damage_notes()
        if not self._is_closed and not notes:
            how = "is cut off" if self._is_cut else "was never closed"
            notes.append(f"{name} {how}; it is read up to its last whole event")
        return notes + [f"{name}: skipped events that are damaged: {self._skipped:,}"] * bool(self._skipped)


def _nanoseconds(microseconds: Any) -> int:
    """A time since 1970 has more digits than a float holds."""
    if type(microseconds) is int:
        return microseconds * 1000
    if type(microseconds) is str and microseconds[-4:-3] == "." and microseconds[-3:].isdecimal():
        return int(microseconds.replace(".", "", 1))
    number = float(microseconds)
    if abs(number) < _EXACT_FLOAT:
        return round(number * 1000)
    if abs(number) < 1 << 62:
        return round(Decimal(str(microseconds)) * 1000)
    raise ValueError(microseconds)


def interval(event: Event) -> tuple[int, int] | None:
    """The start and the length of a complete event in nanoseconds; None if they are no such numbers."""
    try:
        start, length = _nanoseconds(event["ts"]), _nanoseconds(event["dur"])
    except (LookupError, TypeError, ValueError, ArithmeticError):
        return None
    return (start, length) if 0 <= length < 1 << 56 and abs(start) < 1 << 62 else None


def arguments(event: Event) -> Event:
    found = event.get("args")
    return found if type(found) is dict else {}
