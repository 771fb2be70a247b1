"""When each op, or each of XLA's thunks, ran."""

import tempfile
import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.tsl.profiler.protobuf import xplane_pb2

from opblame.tools.tensorflow.executor.loaded_module import Callable

Event = tuple[str, int, int]
"""A name, a start and an end, in nanoseconds of the monotonic clock."""

_RUN, _ENDED, _TASK = "SessionRun", "end: ", "ThreadpoolListener::StartRegion"


class OpProfiler:
    def __init__(self, function: Callable) -> None:
        options = config_pb2.CallableOptions()
        options.CopyFrom(function.options)
        options.run_options.trace_level = config_pb2.RunOptions.SOFTWARE_TRACE
        self._function, self._run = function, function.instantiated(options)
        self._traces: list[Any] = []

    def call(self, arrays: Sequence[Any]) -> Any:
        self._traces.append(config_pb2.RunMetadata())
        try:
            return self._run(*arrays, run_metadata=self._traces[-1])
        except tf.errors.OpError as error:
            self._function.fail(error)

    def finish(self) -> list[list[Event]]:
        """For each call. TensorFlow's own clock is the real-time one."""
        pairs = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(5)]
        before, real, after = min(pairs, key=lambda pair: pair[2] - pair[0])
        shift = (before + after) // 2 - real
        return [
            [
                (
                    node.node_name,
                    (zero := node.all_start_nanos + shift) + node.op_start_rel_nanos,
                    zero + node.op_end_rel_nanos,
                )
                for device in trace.step_stats.dev_stats
                for node in device.node_stats
            ]
            for trace in self._traces
        ]


class Traced(NamedTuple):
    start: int
    end: int
    name: str
    thread: int
    is_thunk: bool


def thunk_spans(events: Sequence[Traced]) -> list[Event]:
    """`events` are sorted.

    A thunk that hands its work to other threads returns at once, and an `end:` event says when it was done.
    But the thread that finishes it first runs all that was waiting for it, and notes the end only then. So it
    ended when that thread, within that task, began another thunk.
    """
    starts: dict[int, list[int]] = {}
    tasks: dict[int, int] = {}
    running: dict[str, list[Traced]] = {}
    spans = []
    for event in events:
        if event.is_thunk:
            running.setdefault(event.name, []).append(event)
            starts.setdefault(event.thread, []).append(event.start)
        elif event.name == _TASK:
            tasks[event.thread] = event.start
        elif event.name.startswith(_ENDED) and (begun := running.get(event.name.removeprefix(_ENDED))):
            thunk, own = begun.pop(), starts.get(event.thread, [])
            later = bisect_left(own, max(thunk.end, tasks.get(event.thread, 0)))
            spans.append(
                (thunk.name, thunk.start, max(thunk.end, own[later] if later < len(own) else event.start))
            )
    return sorted(
        [*spans, *((e.name, e.start, e.end) for left in running.values() for e in left)], key=lambda s: s[1]
    )


class ThunkProfiler:
    def __init__(self, function: Callable, folder: Path, is_restored: bool) -> None:
        """With `is_restored`, the session runs once before each call, to restore the model's state."""
        self._is_restored = is_restored
        self._function, self._folder = function, tempfile.TemporaryDirectory(dir=folder)
        self._middles: list[int] = []
        options = tf.profiler.experimental.ProfilerOptions(host_tracer_level=1, device_tracer_level=0)
        tf.profiler.experimental.start(self._folder.name, options)

    def call(self, arrays: Sequence[Any]) -> Any:
        start = time.monotonic_ns()
        results = self._function.call(arrays)
        self._middles.append((start + time.monotonic_ns()) // 2)
        return results

    def finish(self) -> list[list[Event]]:
        """The profiler's clock drifts, so each call's events are centred on that call."""
        tf.profiler.experimental.stop()
        with self._folder as folder:
            space = xplane_pb2.XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
        events = []
        for plane in space.planes:
            marks = {number for number, stat in plane.stat_metadata.items() if stat.name == "hlo_op"}
            names = {number: each.name for number, each in plane.event_metadata.items()}
            for thread, line in enumerate(plane.lines):
                for event in line.events:
                    start = line.timestamp_ns + event.offset_ps // 1000
                    is_thunk = any(stat.metadata_id in marks for stat in event.stats)
                    events.append(
                        Traced(
                            start,
                            start + event.duration_ps // 1000,
                            names[event.metadata_id],
                            thread,
                            is_thunk,
                        )
                    )
        events.sort()
        runs = [event for event in events if event.name == _RUN]
        if self._is_restored:
            runs = runs[1::2]
        if len(runs) != len(self._middles):
            raise RuntimeError(f"its profiler saw {len(runs)} of {len(self._middles)} calls")
        begins, calls = [run.start for run in runs], [list[Event]() for _ in runs]
        for name, start, end in thunk_spans(events):
            index = max(0, bisect_right(begins, start) - 1)
            shift = self._middles[index] - (runs[index].start + runs[index].end) // 2
            calls[index].append((name, start + shift, min(end, runs[index].end) + shift))
        return calls
