"""Reads the trace that `-auto-instrument` gives, which has one event for each instruction that ran."""

from collections import Counter
from typing import NamedTuple

from opblame.formats.chrome.events import EventReader, arguments, interval
from opblame.model.cold_start import is_cold

_MAX_KEPT_EVENTS = 50_000
"""This many events are kept for the timeline. Later ones count only in the totals."""
_INSTRUCTION_CATEGORIES = ("Operator", "glow")
"""Before 2020, every event was of the category `glow`."""


class InstructionEvent(NamedTuple):
    """One run of one instruction. Times are in nanoseconds."""

    start: int
    duration: int
    name: str


class Timings(NamedTuple):
    """Holds what a trace says of each instruction, by the instruction's name."""

    kinds: dict[str, str]
    """The keys are in the order of the instructions' first events."""
    nanoseconds: dict[str, int]
    calls: dict[str, int]
    events: list[InstructionEvent]
    """These are the events that were kept, sorted by their start."""


def without_cold_start(timings: Timings) -> tuple[Timings, float | None]:
    """Takes the first inference out if it is cold, and returns its ms too. Otherwise that is None."""
    inference_durations: list[int] = []
    first_durations: dict[str, int] = {}
    later_events = []
    calls_seen = Counter[str]()
    for event in timings.events:
        inference = calls_seen[event.name]
        calls_seen[event.name] += 1
        if inference == len(inference_durations):
            inference_durations.append(0)
        inference_durations[inference] += event.duration
        if inference == 0:
            first_durations[event.name] = event.duration
        else:
            later_events.append(event)

    complete_inferences = min(calls_seen.values(), default=0)
    has_whole_first = first_durations.keys() == timings.calls.keys()
    if not has_whole_first or not is_cold(inference_durations[:complete_inferences]):
        return timings, None
    warm = Timings(
        kinds=timings.kinds,
        nanoseconds={name: total - first_durations[name] for name, total in timings.nanoseconds.items()},
        calls={name: count - 1 for name, count in timings.calls.items()},
        events=later_events,
    )
    return warm, inference_durations[0] / 1e6


def read_timings(reader: EventReader) -> Timings:
    """Sums the events of each instruction."""
    earliest: dict[str, tuple[int, str]] = {}  # The start and the kind of each instruction's first event.
    nanoseconds: dict[str, int] = {}
    calls: dict[str, int] = {}
    events: list[InstructionEvent] = []
    for event in reader:
        if event.get("cat") not in _INSTRUCTION_CATEGORIES:
            continue
        kind = arguments(event).get("kind")
        if not kind:
            continue
        span = interval(event)
        if span is None:
            reader.skip()
            continue
        start, duration = span
        name = str(event.get("name"))
        start_and_kind = (start, str(kind))
        if name not in earliest or start_and_kind < earliest[name]:
            earliest[name] = start_and_kind
        nanoseconds[name] = nanoseconds.get(name, 0) + duration
        calls[name] = calls.get(name, 0) + 1
        if len(events) < _MAX_KEPT_EVENTS:
            events.append(InstructionEvent(start, duration, name))

    first_starts = {name: start for name, (start, _) in earliest.items()}
    kinds = {name: kind for name, (_, kind) in earliest.items()}
    in_run_order = sorted(kinds, key=lambda name: first_starts[name])
    events.sort(key=lambda event: event.start)
    return Timings({name: kinds[name] for name in in_run_order}, nanoseconds, calls, events)
