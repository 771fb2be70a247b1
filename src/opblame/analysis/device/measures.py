"""Measures groups of launches in one capture of a device: in each step, or else over the whole profile."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from opblame.analysis.changes.pairs import Measure
from opblame.analysis.device.steps import comparable_steps
from opblame.model.capture import Capture


class GroupTimes(NamedTuple):
    """These are the times of some launches in one run. All are per step, if the run is compared by steps."""

    samples: list[float]
    """They took this many ms in each step. Without steps there is one sample."""
    op_calls: float
    kernels: float

    @property
    def ms(self) -> float:
        """Gives the mean of the samples."""
        return sum(self.samples) / len(self.samples)

    def measure(self, calls: float) -> Measure:
        """Returns them as this many calls. A step in which they did not run is no fast one."""
        ran = sorted(filter(None, self.samples)) or [0.0]
        scale = len(ran) / len(self.samples) / calls
        typical_ms = scale * median(ran)
        return Measure(self.ms, calls, scale * ran[0], typical_ms, first_ms=typical_ms, is_steady=True)


class DeviceSide:
    """Holds the part of one run that is compared.

    Work without a launch call was queued before the profile began, and its amount is chance. It is left out,
    unless there is no other.
    """

    def __init__(self, capture: Capture, by_steps: bool) -> None:
        assert capture.device_work and capture.about.device
        self.capture = capture
        self.summary = capture.about.device
        self.details = capture.device_work.launches
        self.steps = comparable_steps(self.summary) if by_steps else []
        self.sample_count = len(self.steps) or 1

        events = capture.device_work.events or self._events_of_sums()
        sample_of_step = np.full(
            len(self.summary["steps"]) + 1, -1 if by_steps else 0
        )  # The last is for no step.
        sample_of_step[self.steps] = np.arange(len(self.steps))
        samples = sample_of_step[events["step"]]
        has_call = np.array([detail.reason != "no_launch_call" for detail in self.details])[events["launch"]]
        counts = (samples >= 0) & (has_call if has_call.any() else True)
        self._samples = samples[counts]
        self._launches = events["launch"][counts]
        self._op_calls = events["op_call"][counts]
        self._ms = (events["end"] - events["start"])[counts] / 1e6
        launch_ms = np.bincount(self._launches, self._ms, len(self.details)) / self.sample_count
        self.launch_ms: list[float] = launch_ms.tolist()
        self.launches: list[int] = np.flatnonzero(np.bincount(self._launches)).tolist()
        """These launches ran in the part that is compared."""

    def _events_of_sums(self) -> dict[str, np.ndarray]:
        """Lets each launch of a profile without time stamps stand for one event."""
        ends = np.array([time.ms * 1e6 for time in self.capture.launch_times])
        numbers = np.arange(len(ends))
        return {
            "start": 0 * ends,
            "end": ends,
            "launch": numbers,
            "step": 0 * numbers - 1,
            "op_call": numbers,
        }

    def times(self, groups: Sequence[Sequence[int]]) -> list[GroupTimes | None]:
        """Returns the times of each of some groups of launches, or None for one that did not run."""
        group_of_launch = np.full(len(self.details), len(groups))  # The last group has all other launches.
        for number, launches in enumerate(groups):
            group_of_launch[list(launches)] = number
        group = group_of_launch[self._launches]
        cells = np.bincount(
            group * self.sample_count + self._samples, self._ms, (len(groups) + 1) * self.sample_count
        )
        samples = cells.reshape(-1, self.sample_count)
        kernels = np.bincount(group, minlength=len(groups))

        order = np.lexsort((self._op_calls, group))
        is_new_call = np.ones(len(order), bool)
        is_new_call[1:] = (np.diff(group[order]) != 0) | (np.diff(self._op_calls[order]) != 0)
        op_calls = np.bincount(group[order][is_new_call], minlength=len(groups))
        return [
            GroupTimes(
                samples[number].tolist(),
                int(op_calls[number]) / self.sample_count,
                int(kernels[number]) / self.sample_count,
            )
            if kernels[number]
            else None
            for number in range(len(groups))
        ]
