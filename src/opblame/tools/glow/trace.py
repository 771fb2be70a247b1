"""The events that `-auto-instrument` gives, one for each instruction that ran."""

from collections import Counter
from typing import NamedTuple

from opblame.formats.chrome.events import EventReader, arguments, interval
from opblame.model.cold_start import is_cold

_SPANS_KEPT = 50_000


class Timings(NamedTuple):
    kinds: dict[str, str]
    """By instruction, in the order of their first events."""
    nanoseconds: dict[str, int]
    calls: dict[str, int]
    first: list[tuple[int, int, str]]
    """The earliest events: their starts, lengths and names."""


def without_cold_start(timings: Timings) -> tuple[Timings, float | None]:
    """Also returns the ms of the first inference, if that is cold and so was taken out."""
    lengths: list[int] = []
    first: dict[str, int] = {}
    later, seen = [], Counter[str]()
    for event in timings.first:
        _, length, name = event
        if seen[name] == len(lengths):
            lengths.append(0)
        lengths[seen[name]] += length
        if seen[name]:
            later.append(event)
        else:
            first[name] = length
        seen[name] += 1
    whole = min(seen.values(), default=0)
    if first.keys() != timings.calls.keys() or not is_cold(lengths[:whole]):
        return timings, None
    nanoseconds = {name: total - first[name] for name, total in timings.nanoseconds.items()}
    calls = {name: count - 1 for name, count in timings.calls.items()}
    return Timings(timings.kinds, nanoseconds, calls, later), lengths[0] / 1e6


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
