"""The events that `-auto-instrument` gives, one for each instruction that ran."""

from typing import NamedTuple

from opblame.formats.chrome.events import EventReader, arguments, interval

_SPANS_KEPT = 50_000


class Timings(NamedTuple):
    kinds: dict[str, str]
    """By instruction, in the order of their first events."""
    nanoseconds: dict[str, int]
    calls: dict[str, int]
    first: list[tuple[int, int, str]]
    """The earliest events: their starts, lengths and names."""


def read_timings(reader: EventReader) -> Timings:
    starts: dict[str, tuple[int, str]] = {}
    found = Timings({}, {}, {}, [])
    for event in reader:
        # Before 2020, every event was of the category `glow`.
        if event.get("cat") not in ("Operator", "glow") or not (kind := arguments(event).get("kind")):
            continue
        if (span := interval(event)) is None:
            reader.skip()
            continue
        name = str(event.get("name"))
        starts[name] = min(starts.get(name, (span[0], str(kind))), (span[0], str(kind)))
        found.nanoseconds[name] = found.nanoseconds.get(name, 0) + span[1]
        found.calls[name] = found.calls.get(name, 0) + 1
        if len(found.first) < _SPANS_KEPT:
            found.first.append((*span, name))
    found.kinds.update((name, starts[name][1]) for name in sorted(starts, key=lambda name: starts[name][0]))
    found.first.sort(key=lambda event: event[0])
    return found
