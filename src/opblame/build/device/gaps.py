"""Says what the host was doing while a device was idle.

A gap ends with some work. If the call that launched it had returned before the gap began, the host is not to
blame. Otherwise the gap goes to what the launching thread did, and where that did nothing, to what the main
thread did.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from opblame.build.device.run import NO_CALL, DeviceRun
from opblame.formats.timeline.columns import Numbers, find_keys, groups_of
from opblame.formats.timeline.intervals import Intervals, outermost
from opblame.formats.timeline.nesting import NOTHING, nest
from opblame.formats.timeline.roles import Role
from opblame.model.device import Gap

_MAX_CAUSES = 20
_MIN_PYTHON_NS = 1_000_000
_MIN_MAIN_SHARE = 0.25
_FOLDERS = r"^.*[/\\]"
DATA_LOADING = re.compile(r"DataLoader|dataloader\.py\(\d+\): __next__$|^IteratorGetNext")

_Cause = tuple[Any, str]
"""This is the `kind` and the `what` of a `Gap`."""

_QUEUED = ("queued", "work that was already queued")
_NO_CALL = ("unknown", "before work without a launch call")
_AFTER_LAST = ("unknown", "after a device's last work")
_BETWEEN_OPS = ("between_ops", "between ops")


class _Layer(NamedTuple):
    """This is one kind of what a thread does. Each stretch has the number of its cause in `causes`."""

    time: Intervals
    numbers: Numbers
    causes: list[_Cause]


def op_text(name: str) -> str:
    """Returns an op's name without the prefix that autograd gives to a backward op."""
    return name.rpartition("evaluate_function: ")[2]


def _frame_text(frame: str) -> str:
    return f"Python in {re.sub(_FOLDERS, '', frame)}"


def _outermost_layer(rows: Numbers, causes: list[_Cause]) -> _Layer:
    rows = rows[outermost(rows["start"], rows["end"])]
    return _Layer(Intervals(rows["start"], rows["end"]), rows["name"], causes)


def _innermost_layer(rows: Numbers, causes: list[_Cause]) -> _Layer:
    edges = np.sort(np.append(rows["start"], rows["end"]))
    nesting = nest(rows["start"], rows["end"], edges[:-1])
    is_inside = nesting.innermost != NOTHING
    names = rows["name"][nesting.ranges[nesting.innermost[is_inside]]]
    return _Layer(Intervals(edges[:-1][is_inside], edges[1:][is_inside]), names, causes)


class _HostActivity:
    """Divides stretches of time among what the threads did."""

    def __init__(self, run: DeviceRun) -> None:
        self._run = run
        self._timeline = run.timeline
        names = run.timeline.names.in_order
        self._is_data_loading = np.array([bool(DATA_LOADING.search(name.text)) for name in names], bool)
        self._is_op = run.timeline.has_role(Role.OP, Role.KNOWN)
        self._is_scope = run.timeline.has_role(Role.ANNOTATION, Role.WRAPPER, Role.OTHER)
        self._loading_causes: list[_Cause] = [("data_loading", "data loading")] * len(names)
        self._op_causes: list[_Cause] = [("op", op_text(name.text)) for name in names]
        self._scope_causes: list[_Cause] = [("between_ops", f"between ops in {name.text}") for name in names]
        self._frame_causes: list[_Cause] = [("python", _frame_text(name.text)) for name in names]
        self._call_causes: list[_Cause] = [("call", text) for text in run.timeline.texts.in_order]
        self.nanoseconds = Counter[_Cause]()

    def _layers(self, thread: int) -> Iterator[_Layer]:
        """Yields what the thread did. Where layers overlap, the earlier one says more."""
        ranges = self._timeline.ranges_of(thread)
        for rows in (ranges, self._timeline.frames_of(thread)):
            yield _outermost_layer(rows[self._is_data_loading[rows["name"]]], self._loading_causes)
        calls = self._run.calls
        yield _outermost_layer(calls[calls["thread"] == thread], self._call_causes)
        yield _outermost_layer(ranges[self._is_op[ranges["name"]]], self._op_causes)

    def _book(self, idle: Intervals, layer: _Layer) -> Intervals:
        by_number = np.bincount(layer.numbers, idle.overlap(*layer.time))
        for number in np.flatnonzero(by_number).tolist():
            self.nanoseconds[layer.causes[number]] += int(by_number[number])
        return idle.without(layer.time)

    def _take_python(self, idle: Intervals, thread: int) -> Intervals:
        """Names a long stretch without an op after its function. The many short ones have no one cause."""
        is_long = idle.ends - idle.starts >= _MIN_PYTHON_NS
        frames = self._timeline.frames_of(thread)
        if not is_long.any() or not len(frames):
            return idle
        stretches = Intervals(idle.starts[is_long], idle.ends[is_long])
        frames = frames[frames["end"] - frames["start"] >= _MIN_PYTHON_NS]
        left = self._book(stretches, _innermost_layer(frames, self._frame_causes))
        return idle.without(stretches.without(left))

    def take(self, idle: Intervals, launching_thread: int) -> None:
        """Books the idle time to what that thread did, and the rest to what the main thread did."""
        for thread in dict.fromkeys([launching_thread, self._main_thread(launching_thread)]):
            for layer in self._layers(thread):
                idle = self._book(idle, layer)
            idle = self._take_python(idle, thread)
            ranges = self._timeline.ranges_of(thread)
            idle = self._book(
                idle, _innermost_layer(ranges[self._is_scope[ranges["name"]]], self._scope_causes)
            )
        self.nanoseconds[_BETWEEN_OPS] += idle.length

    def _main_thread(self, launching_thread: int) -> int:
        """Returns the thread of the same process that has the steps, or else the most events."""
        threads = self._timeline.threads.in_order
        process = threads[launching_thread].process
        siblings = [thread for thread in self._timeline.ranges if threads[thread].process == process]
        with_steps = [step.thread for step in self._run.steps[:1] if step.thread in siblings]
        return max(
            with_steps or siblings,
            key=lambda each: len(self._timeline.ranges[each]),
            default=launching_thread,
        )


def _book_gaps(run: DeviceRun, device: int, activity: _HostActivity) -> None:
    busy = run.busy[device]
    activity.nanoseconds[_AFTER_LAST] += run.end - int(busy.ends[-1])
    starts = np.append(run.start, busy.ends[:-1])
    ends = busy.starts
    own_work = np.flatnonzero(run.device == device)
    calls = run.call[own_work[find_keys(run.work["start"][own_work], ends)]]

    has_call = calls != NO_CALL
    activity.nanoseconds[_NO_CALL] += int((ends - starts)[~has_call].sum())
    starts, ends, calls = starts[has_call], ends[has_call], run.calls[calls[has_call]]
    is_queued = calls["end"] <= starts
    activity.nanoseconds[_QUEUED] += int((ends - starts)[is_queued].sum())

    starts, ends, threads = starts[~is_queued], ends[~is_queued], calls["thread"][~is_queued]
    returned = np.minimum(ends, calls["end"][~is_queued])
    activity.nanoseconds[_QUEUED] += int((ends - returned).sum())
    for thread, chosen in groups_of(threads):
        activity.take(Intervals(starts[chosen], returned[chosen]), thread)


def main_activity(run: DeviceRun, time: Intervals) -> str | None:
    """Says what the host did for most of some other time, if anything stands out."""
    if not run.has_work.any() or not time.length:
        return None
    activity = _HostActivity(run)
    activity.take(time, launching_thread=int(run.calls["thread"][run.has_work.argmax()]))
    [((_, what), nanoseconds)] = activity.nanoseconds.most_common(1)
    return what if nanoseconds >= _MIN_MAIN_SHARE * time.length else None


def idle_causes(run: DeviceRun) -> list[Gap]:
    """Divides all the time in which a device was idle, between the first work and the last."""
    activity = _HostActivity(run)
    for device in range(len(run.devices)):
        _book_gaps(run, device, activity)
    causes = (+activity.nanoseconds).most_common()
    gaps: list[Gap] = [
        {"kind": kind, "what": what, "ms": ns / 1e6} for (kind, what), ns in causes[:_MAX_CAUSES]
    ]
    if rest := causes[_MAX_CAUSES:]:
        gaps.append({"kind": "other", "what": f"{len(rest):,} others", "ms": sum(ns for _, ns in rest) / 1e6})
    return gaps
