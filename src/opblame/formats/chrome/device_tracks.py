"""Tells the rows of a trace that are a device's from the threads of the host."""

import re

import numpy as np

from opblame.formats.chrome.typed_events import TypedEvent
from opblame.formats.timeline.events import Thread, Timeline
from opblame.formats.timeline.intervals import Intervals

_DEVICE_PROCESS = re.compile(
    r"/device:(?!CPU|XLA_CPU|CUSTOM)|/gpu:\d|^(GPU|TPU|NPU|XPU|HPU) ?\d|^CUDA functions$|^Ascend Hardware"
)
_STREAM = re.compile(r"Stream #\d|stream \d|XLA Ops$")


class DeviceTracks:
    """Gathers the signs of whose a row is, which may come anywhere in the file."""

    def __init__(self) -> None:
        self.host_threads: set[Thread] = set()
        """These have events that only a host has. In a container, its process may have a device's number."""
        self.streams: set[Thread] = set()
        self.device_processes: set[str] = set()

    def add_metadata(self, event: TypedEvent) -> None:
        """Takes in an event that names a process or a thread."""
        title = str(event.args.name or event.args.labels)
        if event.name in ("process_name", "process_labels") and _DEVICE_PROCESS.search(title):
            self.device_processes.add(str(event.pid))
        elif event.name == "thread_name" and _STREAM.match(title):
            self.streams.add(Thread(str(event.pid), str(event.tid)))

    def _is_stream(self, row: Thread) -> bool:
        return row in self.streams or bool(_STREAM.match(row.thread))

    def _is_of_device(self, row: Thread) -> bool:
        if row in self.host_threads:
            return False
        is_device = row.process in self.device_processes or _DEVICE_PROCESS.search(row.process)
        return bool(is_device) or self._is_stream(row)

    def remove_from(self, timeline: Timeline) -> None:
        """Takes the devices' rows out of the host's ranges, and counts their time as unread."""
        rows_by_device: dict[str, list[int]] = {}
        for number in timeline.ranges:
            row = timeline.threads.in_order[number]
            if self._is_of_device(row):
                rows_by_device.setdefault(row.process, []).append(number)
        for rows in rows_by_device.values():
            # A device's other rows repeat its streams by step, module and scope, with the gaps in them.
            streams = [row for row in rows if self._is_stream(timeline.threads.in_order[row])]
            events = np.concatenate([timeline.ranges_of(row) for row in streams or rows])
            timeline.unread_device_ns += Intervals.union(events["start"], events["end"]).length
            for number in rows:
                del timeline.ranges[number]
