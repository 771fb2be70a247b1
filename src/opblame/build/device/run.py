"""Joins the work of the devices to the host's calls that launched it, and to the steps of those."""

import re
from collections.abc import Callable

import numpy as np

from opblame.formats.timeline.columns import Numbering, Numbers, find_keys
from opblame.formats.timeline.events import NO_CORRELATION, Timeline
from opblame.formats.timeline.intervals import Intervals
from opblame.formats.timeline.roles import is_launch_call
from opblame.formats.timeline.steps import steps_of_one_process
from opblame.model.device import NO_STEP, is_collective

NO_CALL = -1


class DeviceRun:
    """Holds a timeline that has device work. Each column here has an entry for each row of `work`."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.work = timeline.work.table()
        self.calls = timeline.calls.table()
        self.durations = self.work["end"] - self.work["start"]
        self.start = int(self.work["start"].min())
        self.end = int(self.work["end"].max())

        device_numbers = Numbering[str]()
        used_streams = np.flatnonzero(np.bincount(self.work["stream"])).tolist()
        device_of_stream = np.zeros(len(timeline.streams), np.int32)
        for stream in sorted(
            used_streams, key=lambda stream: _natural(timeline.streams.in_order[stream].device)
        ):
            device_of_stream[stream] = device_numbers[timeline.streams.in_order[stream].device]
        self.devices = device_numbers.in_order
        self.device = device_of_stream[self.work["stream"]]

        self.is_kernel = ~self.work["is_copy"]
        self.is_collective = self.is_kernel & self._texts_that(is_collective)[self.work["name"]]
        self.call = self._launch_calls()
        """This row of `calls` launched it, or `NO_CALL` did."""
        self.has_call = self.call != NO_CALL
        self.has_work = np.zeros(len(self.calls), bool)
        """This has an entry for each call, and says whether the profile has work that it launched."""
        self.has_work[self.call[self.has_call]] = True
        self.is_replayed = self.of_call(self.calls_named("GraphLaunch"), False)

        self.steps = steps_of_one_process(timeline)
        self.step_of_call = self._steps_at(self.calls["start"])
        self.step = self.of_call(self.step_of_call, NO_STEP)
        self.busy = [self.union(self.device == device) for device in range(len(self.devices))]
        """This has the time for which each device was busy."""

    def _texts_that(self, predicate: Callable[[str], object]) -> Numbers:
        return np.array([bool(predicate(text)) for text in self.timeline.texts.in_order], bool)

    def calls_named(self, pattern: str) -> Numbers:
        """Says, for each call, whether the pattern occurs in its name."""
        chosen: Numbers = self._texts_that(re.compile(pattern).search)[self.calls["name"]]
        return chosen

    def launching_calls(self) -> Numbers:
        """Says, for each call, whether it is one that starts a kernel or a graph."""
        chosen: Numbers = self._texts_that(is_launch_call)[self.calls["name"]]
        return chosen

    def of_call(self, by_call: Numbers, otherwise: object) -> Numbers:
        """Gives each kernel or copy the value of its launch call."""
        values: Numbers = np.append(by_call, np.array([otherwise], by_call.dtype))[
            self.call
        ]  # NO_CALL is last.
        return values

    def union(self, chosen: Numbers) -> Intervals:
        """Returns the time in which any of the chosen work ran."""
        return Intervals.union(self.work["start"][chosen], self.work["end"][chosen])

    def _launch_calls(self) -> Numbers:
        """A call of the runtime and the driver's call inside it may share a correlation. The first counts."""
        by_time = np.argsort(self.calls["start"], kind="stable")
        found = find_keys(self.calls["correlation"][by_time], self.work["correlation"])
        found[self.work["correlation"] == NO_CORRELATION] = NO_CALL
        calls: Numbers = np.append(by_time, NO_CALL)[found]
        return calls

    def _steps_at(self, moments: Numbers) -> Numbers:
        if not self.steps:
            return np.full(len(moments), NO_STEP, np.int32)
        starts = np.array([step.start for step in self.steps])
        ends = np.array([step.end for step in self.steps])
        latest = np.searchsorted(starts, moments, side="right") - 1
        return np.where(moments < ends[latest], latest, NO_STEP).astype(np.int32)


def _natural(name: str) -> tuple[int, str]:
    """Sorts `2` before `10`."""
    return len(name), name
