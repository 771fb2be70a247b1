"""Stores the events of each thread of a trace, and tells a device's threads from the host's."""

import re
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from opblame.formats.chrome.events import Event, arguments

TrackId = tuple[str, str]
"""A process and a thread. Like `TrackEvent`, it is a plain tuple because one is made for every event."""
TrackEvent = tuple[int, int, int]
"""An event's start, its duration and the number of its name."""

_DEVICE_PROCESS = re.compile(
    r"/device:(?!CPU|XLA_CPU|CUSTOM)|/gpu:\d|^(GPU|TPU|NPU|XPU|HPU) ?\d|^CUDA functions$|^Ascend Hardware"
)
_STREAM = re.compile(r"Stream #\d|stream \d|XLA Ops$")
_EVENTS_PER_BATCH = 1 << 16
"""Only this many events are turned into Python objects at a time."""


class Track:
    """The events of one thread as compact arrays, with times in nanoseconds."""

    def __init__(self) -> None:
        self.starts = array("q")
        self.durations = array("q")
        self.name_numbers = array("i")

    def in_order(self) -> Iterator[TrackEvent]:
        """Yields the events by their start, and each one before those inside it."""
        starts = np.asarray(self.starts)
        durations = np.asarray(self.durations)
        names = np.asarray(self.name_numbers)
        order = np.lexsort((-durations, starts))
        for first in range(0, len(order), _EVENTS_PER_BATCH):
            batch = order[first : first + _EVENTS_PER_BATCH]
            yield from zip(
                starts[batch].tolist(), durations[batch].tolist(), names[batch].tolist(), strict=True
            )


def _busy_nanoseconds(tracks: Iterable[Track]) -> int:
    """Returns the time for which at least one of the tracks has an event."""
    spans = sorted(span for track in tracks for span in zip(track.starts, track.durations, strict=True))
    busy = 0
    covered_until, _ = spans[0]
    for start, duration in spans:
        end = start + duration
        if end > covered_until:
            busy += end - max(start, covered_until)
            covered_until = end
    return busy


class Tracks:
    """All the tracks of a trace, and what its metadata says about them."""

    def __init__(self) -> None:
        self.by_id: dict[TrackId, Track] = {}
        self._device_processes: set[str] = set()
        self._streams: set[TrackId] = set()

    def add_metadata(self, event: Event) -> None:
        """Takes in an event that names a process or a thread."""
        args = arguments(event)
        process = str(event.get("pid"))
        title = str(args.get("name") or args.get("labels"))
        if event.get("name") in ("process_name", "process_labels") and _DEVICE_PROCESS.search(title):
            self._device_processes.add(process)
        elif event.get("name") == "thread_name" and _STREAM.match(title):
            self._streams.add((process, str(event.get("tid"))))

    def _is_device(self, process: str) -> bool:
        return process in self._device_processes or bool(_DEVICE_PROCESS.search(process))

    def _is_stream(self, track_id: TrackId) -> bool:
        _, thread = track_id
        return track_id in self._streams or bool(_STREAM.match(thread))

    def remove_devices(self) -> int:
        """Removes the devices' tracks, and returns the nanoseconds for which the devices were busy."""
        devices: dict[str, dict[TrackId, Track]] = {}
        for track_id in list(self.by_id):
            process, _ = track_id
            if self._is_device(process) or self._is_stream(track_id):
                devices.setdefault(process, {})[track_id] = self.by_id.pop(track_id)
        busy = 0
        for tracks in devices.values():
            # A device's other rows repeat its streams by step, module and scope, with the gaps in them.
            streams = [track for track_id, track in tracks.items() if self._is_stream(track_id)]
            busy += _busy_nanoseconds(streams or tracks.values())
        return busy
