"""Records when each op, or each of XLA's thunks, ran."""

import tempfile
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.tsl.profiler.protobuf import xplane_pb2

from opblame.tools.tensorflow.executor.loaded_function import LoadedFunction

_SESSION_RUN = "SessionRun"
_THUNK_END_PREFIX = "end: "
_TASK_START = "ThreadpoolListener::StartRegion"
_CLOCK_READINGS = 5
"""The offset between two clocks is read this often, since a reading may be interrupted."""


class OpSpan(NamedTuple):
    """One run of an op or a thunk. The profilers give its times in nanoseconds of the monotonic clock."""

    name: str
    start: int
    end: int


def _real_to_monotonic_offset() -> int:
    """Returns what must be added to a time of the real-time clock to get one of the monotonic clock."""
    offsets_by_duration = {}
    for _ in range(_CLOCK_READINGS):
        before = time.monotonic_ns()
        real = time.time_ns()
        after = time.monotonic_ns()
        offsets_by_duration[after - before] = (before + after) // 2 - real
    return offsets_by_duration[min(offsets_by_duration)]


class OpProfiler:
    """Calls a function with TensorFlow's step statistics on."""

    def __init__(self, function: LoadedFunction) -> None:
        options = config_pb2.CallableOptions()
        options.CopyFrom(function.options)
        options.run_options.trace_level = config_pb2.RunOptions.SOFTWARE_TRACE
        self._function = function
        self._run = function.instantiate(options)
        self._traces: list[Any] = []

    def call(self, arrays: Sequence[Any]) -> Any:
        """Runs the function once, and keeps that call's statistics."""
        trace = config_pb2.RunMetadata()
        self._traces.append(trace)
        try:
            return self._run(*arrays, run_metadata=trace)
        except tf.errors.OpError as error:
            raise self._function.explain(error) from None

    def finish(self) -> list[list[OpSpan]]:
        """Returns the spans of each call."""
        offset = _real_to_monotonic_offset()  # TensorFlow's own clock is the real-time one.
        return [list(_op_spans(trace, offset)) for trace in self._traces]


def _op_spans(trace: Any, offset: int) -> Iterator[OpSpan]:
    for device in trace.step_stats.dev_stats:
        for node in device.node_stats:
            origin = node.all_start_nanos + offset
            yield OpSpan(node.node_name, origin + node.op_start_rel_nanos, origin + node.op_end_rel_nanos)


class Traced(NamedTuple):
    """One event of TensorFlow's profiler, in nanoseconds of that profiler's clock."""

    start: int
    end: int
    name: str
    thread: int
    is_thunk: bool


def thunk_spans(events: Sequence[Traced]) -> list[OpSpan]:
    """Returns when each thunk ran, from events that are sorted by their start.

    A thunk that hands its work to other threads returns at once, and an `end:` event says when it was done.
    But the thread that finishes it first runs all that was waiting for it, and notes the end only then. So it
    ended when that thread, within that task, began another thunk.
    """
    thunk_starts_by_thread: dict[int, list[int]] = {}
    task_start_by_thread: dict[int, int] = {}
    unfinished: dict[str, list[Traced]] = {}
    spans = []
    for event in events:
        if event.is_thunk:
            unfinished.setdefault(event.name, []).append(event)
            thunk_starts_by_thread.setdefault(event.thread, []).append(event.start)
        elif event.name == _TASK_START:
            task_start_by_thread[event.thread] = event.start
        elif event.name.startswith(_THUNK_END_PREFIX):
            namesakes = unfinished.get(event.name.removeprefix(_THUNK_END_PREFIX))
            if not namesakes:
                continue
            thunk = namesakes.pop()
            thunk_starts = thunk_starts_by_thread.get(event.thread, [])
            earliest_end = max(thunk.end, task_start_by_thread.get(event.thread, 0))
            next_thunk = bisect_left(thunk_starts, earliest_end)
            end = thunk_starts[next_thunk] if next_thunk < len(thunk_starts) else event.start
            spans.append(OpSpan(thunk.name, thunk.start, max(thunk.end, end)))
    for thunks in unfinished.values():
        spans += [OpSpan(thunk.name, thunk.start, thunk.end) for thunk in thunks]
    return sorted(spans, key=lambda span: span.start)


def _read_events(xplane_file: Path) -> Iterator[Traced]:
    for plane in xplane_pb2.XSpace.FromString(xplane_file.read_bytes()).planes:
        hlo_op_stats = {number for number, stat in plane.stat_metadata.items() if stat.name == "hlo_op"}
        names = {number: metadata.name for number, metadata in plane.event_metadata.items()}
        for thread, line in enumerate(plane.lines):
            for event in line.events:
                start = line.timestamp_ns + event.offset_ps // 1000
                end = start + event.duration_ps // 1000
                is_thunk = any(stat.metadata_id in hlo_op_stats for stat in event.stats)
                yield Traced(start, end, names[event.metadata_id], thread, is_thunk)


class ThunkProfiler:
    """Calls a function that XLA has compiled, with TensorFlow's profiler on.

    With `restores_state`, the session also runs once before each call, to restore the model's state.
    """

    def __init__(self, function: LoadedFunction, folder: Path, *, restores_state: bool) -> None:
        self._function = function
        self._restores_state = restores_state
        self._folder = tempfile.TemporaryDirectory(dir=folder)
        self._call_midpoints: list[int] = []
        options = tf.profiler.experimental.ProfilerOptions(host_tracer_level=1, device_tracer_level=0)
        tf.profiler.experimental.start(self._folder.name, options)

    def call(self, arrays: Sequence[Any]) -> Any:
        """Runs the function once, and notes when."""
        start = time.monotonic_ns()
        results = self._function.call(arrays)
        self._call_midpoints.append((start + time.monotonic_ns()) // 2)
        return results

    def finish(self) -> list[list[OpSpan]]:
        """Returns the spans of each call. The profiler's clock drifts, so they are centred on that call."""
        tf.profiler.experimental.stop()
        with self._folder as folder:
            events = sorted(_read_events(next(Path(folder).rglob("*.xplane.pb"))))
        runs = [event for event in events if event.name == _SESSION_RUN]
        if self._restores_state:
            runs = runs[1::2]
        if len(runs) != len(self._call_midpoints):
            raise RuntimeError(f"its profiler saw {len(runs)} of {len(self._call_midpoints)} calls")

        run_starts = [run.start for run in runs]
        spans_by_call: list[list[OpSpan]] = [[] for _ in runs]
        for span in thunk_spans(events):
            call = max(0, bisect_right(run_starts, span.start) - 1)
            run = runs[call]
            offset = self._call_midpoints[call] - (run.start + run.end) // 2
            spans_by_call[call].append(
                OpSpan(span.name, span.start + offset, min(span.end, run.end) + offset)
            )
        return spans_by_call
