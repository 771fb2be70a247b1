"""Makes the events of a Chrome trace from a device's timeline, at the times at which they were measured.

Each device is a process of the trace, with a thread for each stream. The host's steps have a process too.
"""

from collections.abc import Iterator
from typing import Any

from opblame.analysis.python_lines.times import BookedTimes
from opblame.analysis.totals import node_names
from opblame.model.capture import Capture
from opblame.model.device import NO_STEP

Event = dict[str, Any]

_NS_PER_US = 1e3
_US_PER_MS = 1e3
_FIRST_ROW = 1


def _title_event(kind: str, process: int, row: int, title: str) -> Event:
    return {"ph": "M", "name": kind, "pid": process, "tid": row, "args": {"name": title}}


def _launch_details(capture: Capture) -> list[dict[str, object]]:
    booked = BookedTimes(capture)
    details = []
    for index, launch in enumerate(capture.launches):
        own: dict[str, object] = {
            "nodes": node_names(capture, launch.nodes),
            "id": f"launch:{index}",
            "kernel": launch.kernel,
            "basis": launch.basis,
        }
        if lines := booked.frames_of(launch.nodes):
            own["python"] = [str(frame.place) for frame in lines]
        details.append(own)
    return details


class DeviceTrace:
    """Numbers the processes of a trace, which may show several ranks."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._process_count = 0

    def _new_process(self, capture: Capture, name: str) -> Event:
        rank = capture.about.device and capture.about.device["rank"]
        self._process_count += 1
        name = name if rank is None else f"rank {rank}, {name}"
        return _title_event("process_name", self._process_count, 0, f"{name} | {self._title}")

    def events(self, capture: Capture) -> Iterator[Event]:
        """Yields the kernels and copies of one capture, its steps, and the names of their rows."""
        work = capture.device_work
        assert work and capture.about.device
        steps = capture.about.device["steps"]
        origin_us = -_US_PER_MS * min([0.0, *(step["start_ms"] for step in steps)])
        processes: dict[str, int] = {}
        rows = {}
        for row, track in enumerate(work.tracks, _FIRST_ROW):
            if track.device not in processes:
                yield self._new_process(capture, track.device)
                processes[track.device] = self._process_count
            rows[row - _FIRST_ROW] = {"pid": processes[track.device], "tid": row}
            yield _title_event("thread_name", processes[track.device], row, f"stream {track.stream}")

        details = _launch_details(capture)
        columns = (work.events[name].tolist() for name in ("start", "end", "launch", "track", "step"))
        for start, end, index, track_number, step in zip(*columns, strict=True):
            yield {
                "ph": "X",
                "name": capture.launches[index].name,
                "cat": "gpu_memcpy" if work.launches[index].kind == "copy" else "kernel",
                "ts": round(origin_us + start / _NS_PER_US, 3),
                "dur": (end - start) / _NS_PER_US,
                **rows[track_number],
                "args": details[index] if step == NO_STEP else {**details[index], "step": step},
            }
        if steps:
            yield self._new_process(capture, "host")
            yield _title_event("thread_name", self._process_count, _FIRST_ROW, "steps")
        for number, totals in enumerate(steps):
            yield {
                "ph": "X",
                "name": f"step {number}",
                "cat": "step",
                "ts": round(origin_us + totals["start_ms"] * _US_PER_MS, 3),
                "dur": round(totals["ms"] * _US_PER_MS, 3),
                "pid": self._process_count,
                "tid": _FIRST_ROW,
            }
