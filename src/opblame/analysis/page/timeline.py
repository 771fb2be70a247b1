"""Lays out what ran when: a device's whole profile beside its host, or one typical inference of a CPU."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from opblame.analysis.totals import NS_PER_MS
from opblame.model.capture import Capture
from opblame.model.device import MAX_HOST_EVENTS, DeviceSummary, DeviceWork, HostTracks
from opblame.model.timing import Inference

MAX_EVENTS = 100_000
"""The timeline ends after this many launches."""

_Event = tuple[int, int, int]
"""This is a start and an end in nanoseconds, and a launch or the number of a name."""


class Lane(NamedTuple):
    """Holds one track's events, in the order of their starts."""

    title: str
    kind: Literal["launches", "host"]
    events: list[_Event]


class Timeline(NamedTuple):
    """Holds the lanes, and what must be said of them."""

    lanes: list[Lane]
    names: list[str]
    """The events of the host have these."""
    inferences: int = 0
    """If it is of one inference, that is the median of this many."""
    is_end_to_end: bool = False
    """Each launch starts where the last one ends, as with a runtime that gives only durations."""
    cut_at_ns: int | None = None


def _side_by_side(title: str, events: Iterable[_Event]) -> Iterator[Lane]:
    """Divides a thread's events among lanes in which none overlap. A loop's body lies below the loop."""
    lanes: list[list[_Event]] = []
    for event in sorted(events, key=lambda event: (event[0], -event[1])):
        lane = next((lane for lane in lanes if lane[-1][1] <= event[0]), None)
        if lane is None:
            lanes.append([event])
        else:
            lane.append(event)
    for number, lane in enumerate(lanes):
        yield Lane("" if number else title, "launches", lane)


def _of_inference(typical: Inference, inference_count: int) -> Timeline:
    all_spans = sorted(typical.spans, key=lambda span: span.start)
    spans = all_spans[:MAX_EVENTS]
    origin = spans[0].start
    lanes: list[Lane] = []
    for track in sorted({span.track for span in spans}):
        events = [
            (span.start - origin, span.end - origin, span.launch) for span in spans if span.track == track
        ]
        lanes += _side_by_side(str(track), events)
    return Timeline(
        lanes,
        names=[],
        inferences=inference_count,
        is_end_to_end=len(spans) > 1 and all(first.end == second.start for first, second in pairwise(spans)),
        cut_at_ns=all_spans[MAX_EVENTS].start - origin if len(all_spans) > MAX_EVENTS else None,
    )


def _events_by_track(columns: dict[str, Any], item: str, until: int | None) -> dict[int, list[_Event]]:
    chosen = columns["start"].argsort(kind="stable")
    if until is not None:
        chosen = chosen[columns["start"][chosen] < until]
    by_track: dict[int, list[_Event]] = {}
    rows = zip(*(columns[name][chosen].tolist() for name in ("track", "start", "end", item)), strict=True)
    for track, start, end, number in rows:
        by_track.setdefault(track, []).append((start, end, number))
    return dict(sorted(by_track.items()))


def _end_of_known(work: DeviceWork, host: HostTracks | None) -> int | None:
    """Returns when the events get too many, or a track of the host's was cut. An empty lane would mislead."""
    ends = []
    starts = work.events["start"]
    if len(starts) > MAX_EVENTS:
        ends.append(int(starts[starts.argpartition(MAX_EVENTS)[MAX_EVENTS]]))
    if host:
        for track in range(len(host.tracks)):
            own_ends = host.events["end"][host.events["track"] == track]
            if len(own_ends) >= MAX_HOST_EVENTS:
                ends.append(int(own_ends.max()))
    return min(ends, default=None)


def _of_device(summary: DeviceSummary, work: DeviceWork, host: HostTracks | None) -> Timeline:
    until = _end_of_known(work, host)
    names = list(host.names) if host else []
    steps: list[_Event] = []
    for number, step in enumerate(summary["steps"]):
        start = round(step["start_ms"] * NS_PER_MS)
        if until is None or start < until:
            steps.append((start, start + round(step["ms"] * NS_PER_MS), len(names)))
            names.append(f"step {number}")
    lanes = [Lane("host, steps", "host", steps)] if steps else []
    if host:
        for track, events in _events_by_track(host.events, "name", until).items():
            lanes.append(Lane(f"host, {host.tracks[track]}", "host", events))
    by_track = _events_by_track(work.events, "launch", until)
    for track in sorted(by_track, key=lambda track: work.tracks[track].device):
        device, stream = work.tracks[track]
        lanes.append(Lane(f"{device}, stream {stream}", "launches", by_track[track]))
    return Timeline(lanes, names, cut_at_ns=until)


def timeline(capture: Capture) -> Timeline | None:
    """Returns the timeline, or None if the capture has only sums."""
    work = capture.device_work
    if work and work.events and capture.about.device:
        return _of_device(capture.about.device, work, capture.host_tracks())
    median = capture.median_inference()
    return _of_inference(*median) if median else None
