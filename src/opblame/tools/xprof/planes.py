"""Reads the planes of XLA's profile into a timeline. A plane is the host, a device, or the modules."""

import re
from typing import Any, NamedTuple

import numpy as np

from opblame.formats.timeline.columns import Numbering
from opblame.formats.timeline.events import (
    NO_CORRELATION,
    EventName,
    Stream,
    Thread,
    Timeline,
    XlaModule,
    check_op_count,
)
from opblame.formats.timeline.intervals import Intervals
from opblame.formats.timeline.roles import Role, role_of
from opblame.model.privacy import without_paths

_PS_PER_NS = 1000
_GPU_PLANE = re.compile(r"/device:GPU:(\d+)")
_OTHER_DEVICE_PLANE = re.compile(r"/device:(?!CPU|CUSTOM)")
_STREAM_LINE = re.compile(r"Stream #?(\d*)")
_MODULE_NAME = re.compile(r"(?P<name>.*)\((?P<program>\d+)\)")
_COPIED_BYTES = re.compile(r"(?:size|num_bytes):(\d{1,18})")


class KernelOrigin(NamedTuple):
    """This is what an event of a device says of where it came from. Any field may be empty."""

    module: XlaModule
    instruction: str
    scope: str
    """This is the framework's name of the op, such as `jit(f)/dot_general`."""
    tensorflow_op: str
    """This is `name:Type`, for an op that TensorFlow ran without XLA."""


class _Event(NamedTuple):
    name: str
    start: int
    end: int
    stats: dict[str, Any]


class _Plane:
    """Looks up the names and the stats of one plane's events."""

    def __init__(self, plane: Any) -> None:
        self._stat_names = {entry.key: entry.value.name for entry in plane.stat_metadata}
        self.metadata = {
            entry.key: (entry.value.name, self.stats(entry.value.stats)) for entry in plane.event_metadata
        }

    def stats(self, stats: Any) -> dict[str, Any]:
        names = self._stat_names
        return {
            names.get(stat.metadata_id, ""): names.get(stat.ref_value, "")
            if stat.ref_value
            else stat.str_value or stat.bytes_value or stat.uint64_value or stat.int64_value
            for stat in stats
        }

    def event(self, line_start: int, event: Any) -> _Event:
        name, shared_stats = self.metadata.get(event.metadata_id, ("", {}))
        start = line_start + event.offset_ps // _PS_PER_NS
        return _Event(
            name,
            start,
            start + max(0, event.duration_ps) // _PS_PER_NS,
            shared_stats | self.stats(event.stats),
        )


def _text(stats: dict[str, Any], name: str) -> str:
    return str(stats.get(name) or "")


def _module_of(stats: dict[str, Any]) -> XlaModule:
    return XlaModule(_text(stats, "hlo_module"), str(stats.get("program_id", "")))


def _correlation(stats: dict[str, Any]) -> int:
    correlation = stats.get("correlation_id")
    return correlation if type(correlation) is int and 0 <= correlation < 1 << 63 else NO_CORRELATION


class PlaneReader:
    """Fills its attributes from the planes of one profile."""

    def __init__(self, space: Any, shown: str) -> None:
        self.timeline = Timeline(shown)
        self.origins = Numbering[KernelOrigin]()
        self.origin_of_work: list[int] = []
        self.modules: dict[XlaModule, bytes] = {}
        """This has the HLO of each module, as a protocol buffer."""
        self._host_names: dict[tuple[str, XlaModule | None], int | None] = {}
        for plane in space.planes:
            if plane.name == "/host:metadata":
                self._read_modules(plane)
            elif gpu := _GPU_PLANE.match(plane.name):
                self._read_gpu(plane, device=gpu[1])
            elif _OTHER_DEVICE_PLANE.match(plane.name):
                self._count_as_unread(plane)
            elif plane.name.startswith("/host:"):
                self._read_host(plane)

    def _read_modules(self, plane: Any) -> None:
        for key, (title, stats) in _Plane(plane).metadata.items():
            if isinstance(stats.get("Hlo Proto"), bytes):
                named = _MODULE_NAME.fullmatch(title)
                module = XlaModule(named["name"], named["program"]) if named else XlaModule(title, str(key))
                self.modules[module] = stats["Hlo Proto"]

    def _read_gpu(self, plane: Any, device: str) -> None:
        """A device's other lines repeat its streams by step, module and scope."""
        timeline = self.timeline
        lookup = _Plane(plane)
        for line in plane.lines:
            stream = _STREAM_LINE.match(line.name)
            if not stream or not line.events:
                continue
            rows = []
            for event in line.events:
                name, start, end, stats = lookup.event(line.timestamp_ns, event)
                is_copy = "kernel_details" not in stats
                size = is_copy and _COPIED_BYTES.search(_text(stats, "memcpy_details"))
                rows.append(
                    (
                        start,
                        end,
                        _correlation(stats),
                        int(size[1]) if size else 0,
                        timeline.texts[name],
                        is_copy,
                    )
                )
                origin = KernelOrigin(
                    _module_of(stats), _text(stats, "hlo_op"), _text(stats, "name"), _text(stats, "tf_op")
                )
                self.origin_of_work.append(self.origins[origin])
            starts, ends, correlations, sizes, names, are_copies = np.array(rows, np.int64).T
            timeline.work.add(
                start=starts,
                end=ends,
                correlation=correlations,
                bytes=sizes,
                stream=timeline.streams[Stream(device, stream[1] or str(line.id))],
                name=names,
                is_copy=are_copies,
            )

    def _count_as_unread(self, plane: Any) -> None:
        lines = [line for line in plane.lines if line.name == "XLA Ops"] or plane.lines
        spans = [
            (line.timestamp_ns + e.offset_ps // _PS_PER_NS, e.duration_ps // _PS_PER_NS)
            for line in lines
            for e in line.events
        ]
        if spans:
            starts, durations = np.array(spans, np.int64).T
            self.timeline.unread_device_ns += Intervals.union(starts, starts + durations).length

    def _host_name(self, event: _Event) -> int | None:
        """Returns the number of a range's name, or None for a range that says nothing."""
        if "step_num" in event.stats:
            return self.timeline.names[EventName(Role.STEP, "")]
        module = _module_of(event.stats) if "hlo_op" in event.stats else None
        key = event.name, module
        if key not in self._host_names:
            role, text = (Role.KNOWN, event.name) if module else role_of("", event.name)
            # With `$`, the profiler's tracer of Python names a function. Those enclose all else.
            is_range = role in (Role.KNOWN, Role.OTHER, Role.MODULE) and not text.startswith("$")
            self._host_names[key] = (
                self.timeline.names[EventName(role, without_paths(text), module=module)] if is_range else None
            )
            check_op_count(len(self._host_names), self.timeline.shown)
        return self._host_names[key]

    def _read_host(self, plane: Any) -> None:
        timeline = self.timeline
        lookup = _Plane(plane)
        for line in plane.lines:
            thread = timeline.threads[Thread("host", str(line.id))]
            calls = []
            ranges = []
            for stated in line.events:
                event = lookup.event(line.timestamp_ns, stated)
                if "correlation_id" in event.stats:
                    calls.append(
                        (event.start, event.end, _correlation(event.stats), timeline.texts[event.name])
                    )
                elif event.end > event.start and (name := self._host_name(event)) is not None:
                    ranges.append((event.start, event.end, name))
            if calls:
                starts, ends, correlations, names = np.array(calls, np.int64).T
                timeline.calls.add(
                    start=starts, end=ends, correlation=correlations, thread=thread, name=names
                )
            if ranges:
                timeline.add_ranges(thread, *np.array(ranges, np.int64).T)
