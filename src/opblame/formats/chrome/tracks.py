"""The threads of a trace, and which of them are a device's and not the host's."""

import re
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from opblame.formats.chrome.events import Event, arguments

TrackId = tuple[str, str]
"""A process and a thread."""

_DEVICE_PROCESS = re.compile(
    r"/device:(?!CPU|XLA_CPU|CUSTOM)|/gpu:\d|^(GPU|TPU|NPU|XPU|HPU) ?\d|^CUDA functions$|^Ascend Hardware"
)
_STREAM = re.compile(r"Stream #\d|stream \d|XLA Ops$")
_BLOCK = 1 << 16


class Track:
    """The events of one thread, in nanoseconds. Each has the number of its name."""

    def __init__(self) -> None:
        self.starts, self.lengths, self.names = array("q"), array("q"), array("i")

    def in_order(self) -> Iterator[tuple[int, int, int]]:
        """Yields each event's start, length and name, and each event before those inside it."""
        starts, lengths, names = map(np.asarray, (self.starts, self.lengths, self.names))
        order = np.lexsort((-lengths, starts))
        for at in range(0, len(order), _BLOCK):
            part = order[at : at + _BLOCK]
            yield from zip(starts[part].tolist(), lengths[part].tolist(), names[part].tolist(), strict=True)


def _busy_nanoseconds(tracks: Iterable[Track]) -> int:
    spans = sorted(span for track in tracks for span in zip(track.starts, track.lengths, strict=True))
    busy, reached = 0, spans[0][0]
    for start, length in spans:
        busy += max(0, start + length - max(start, reached))
        reached = max(reached, start + length)
    return busy


class Tracks:
    def __init__(self) -> None:
        self.by_id: dict[TrackId, Track] = {}
        self._device_processes: set[str] = set()
        self._streams: set[TrackId] = set()

    def add_metadata(self, event: Event) -> None:
        stated, process = arguments(event), str(event.get("pid"))
        title = str(stated.get("name") or stated.get("labels"))
        if event.get("name") in ("process_name", "process_labels") and _DEVICE_PROCESS.search(title):
            self._device_processes.add(process)
        elif event.get("name") == "thread_name" and _STREAM.match(title):
            self._streams.add((process, str(event.get("tid"))))

    def _is_stream(self, track: TrackId) -> bool:
        return track in self._streams or bool(_STREAM.match(track[1]))

    def remove_devices(self) -> int:
        """Leaves the host's tracks, and returns the nanoseconds for which the devices were busy."""
        devices: dict[str, dict[TrackId, Track]] = {}
        for track in list(self.by_id):
            process = track[0]
            if process in self._device_processes or _DEVICE_PROCESS.search(process) or self._is_stream(track):
                devices.setdefault(process, {})[track] = self.by_id.pop(track)
        busy = 0
        for tracks in devices.values():
            # A device's other rows repeat its streams by step, module and scope, with the gaps in them.
            streams = [events for track, events in tracks.items() if self._is_stream(track)]
            busy += _busy_nanoseconds(streams or tracks.values())
        return busy
