"""Reads the `Kernel` events of a profile, which a build with CUDA's or ROCm's profiler writes.

Each names the event of its node in `parent_name`, and follows that event in the file. The node's event is
the host's time to queue the kernels, so it stands for their launch call.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from opblame.build.builder import CaptureBuilder
from opblame.build.device.launches import NO_OP, kernels_of_graph
from opblame.build.device.run import DeviceRun
from opblame.formats.chrome.events import Event, EventReader, arguments, interval
from opblame.formats.timeline.columns import Numbering
from opblame.formats.timeline.events import NO_CORRELATION, EventName, Stream, Thread, Timeline
from opblame.formats.timeline.roles import Role
from opblame.model.profile import Profile
from opblame.tools.base.device_import import with_host_timeline
from opblame.tools.ort.profile_reader import INFERENCE_NAME, KERNEL_SUFFIX, CountedPart, op_id_of
from opblame.tools.ort.sites import OpId, Site

_NS_PER_MICROSECOND = 1000
_ROWS_PER_BATCH = 1 << 16


class DeviceEvents:
    """Gathers the events of some files. Each has its own clock, so they are laid end to end."""

    def __init__(self, shown: str) -> None:
        self.timeline = Timeline(shown)
        self.ops = Numbering[OpId]()
        self.op_of_call: list[int] = []
        self._calls: list[tuple[int, ...]] = []
        self._ranges: list[tuple[int, ...]] = []
        self._work: list[tuple[int, ...]] = []
        self._last_end = 0

    def read(self, part: CountedPart) -> None:
        """Adds the inferences of one file that count, with the kernels of their nodes."""
        first, last = part.start * _NS_PER_MICROSECOND, part.end * _NS_PER_MICROSECOND
        shift = self._last_end - first
        latest_calls: dict[str, int | None] = {}  # By node. A call that does not count is None.
        for event in EventReader(part.file):
            span = interval(event)
            if span is None:
                continue
            name = str(event.get("name"))
            counts = first <= span[0] <= last
            start, end = span[0] + shift, span[0] + span[1] + shift
            if event.get("cat") == "Kernel":
                parent = str(arguments(event).get("parent_name"))
                call = latest_calls.get(parent, NO_CORRELATION if counts else None)
                if call is not None:
                    self._add_kernel(event, start, end, call)
            elif name.endswith(KERNEL_SUFFIX):
                latest_calls[name] = self._add_node(event, start, end) if counts else None
            elif name == INFERENCE_NAME and counts:
                self._add_range(event, start, end, EventName(Role.STEP, ""))
            if len(self._ranges) + len(self._work) >= _ROWS_PER_BATCH:
                self._flush()
        self._flush()

    def _add_range(self, event: Event, start: int, end: int, name: EventName) -> int:
        thread = self.timeline.threads[Thread("", str(event.get("tid")))]
        self._ranges.append((thread, start, end, self.timeline.names[name]))
        self._last_end = max(self._last_end, end)
        return thread

    def _add_node(self, event: Event, start: int, end: int) -> int:
        op = op_id_of(event["name"], arguments(event))
        thread = self._add_range(event, start, end, EventName(Role.OP, op.type, shapes=f" {op.name}"))
        call = len(self.op_of_call)
        self.op_of_call.append(self.ops[op])
        self._calls.append((start, end, call, thread, self.timeline.texts[op.type]))
        return call

    def _add_kernel(self, event: Event, start: int, end: int, call: int) -> None:
        name = str(event.get("name"))
        stream = self.timeline.streams[Stream("0", str(arguments(event).get("stream", 0)))]
        is_copy = name.lower().startswith(("memcpy", "memset", "hipmemcpy", "hipmemset"))
        self._work.append((start, end, call, stream, self.timeline.texts[name], is_copy))
        self._last_end = max(self._last_end, end)

    def _flush(self) -> None:
        timeline = self.timeline
        if self._ranges:
            timeline.add_ranges_of_threads(*np.array(self._ranges, np.int64).T)
        if self._calls:
            starts, ends, calls, threads, names = np.array(self._calls, np.int64).T
            timeline.calls.add(start=starts, end=ends, correlation=calls, thread=threads, name=names)
        if self._work:
            starts, ends, calls, streams, names, are_copies = np.array(self._work, np.int64).T
            timeline.work.add(
                start=starts, end=ends, correlation=calls, stream=streams, name=names, is_copy=are_copies
            )
        self._ranges, self._calls, self._work = [], [], []


def read_device_events(parts: Sequence[CountedPart]) -> DeviceEvents | None:
    """Returns None if no kernel belongs to the inferences that count."""
    events = DeviceEvents(str(parts[0].file) if parts else "")
    for part in parts:
        events.read(part)
    return events if len(events.timeline.work) else None


def device_profile(events: DeviceEvents, positions: Mapping[Site, int], builder: CaptureBuilder) -> Profile:
    """Divides the builder's launches by their kernels. `positions` has the launch of each site."""
    launch_of_op: dict[OpId, int] = {}
    for site, position in positions.items():
        launch = launch_of_op.setdefault(site.op.as_in_events, position)
        if launch != position and builder.launches[launch].nodes:  # Ops of two bodies look alike.
            builder.launches[launch] = builder.launches[launch]._replace(basis="guessed")
    run = DeviceRun(events.timeline)
    launch_of_call = np.array([launch_of_op.get(op, NO_OP) for op in events.ops], np.int64)[events.op_of_call]
    builder.note("ONNX Runtime cuts each kernel's time down to whole microseconds")
    return with_host_timeline(kernels_of_graph(run, builder, run.of_call(launch_of_call, NO_OP)), run)
