"""Finds the profiler's steps among the ranges of the host."""

from collections import Counter
from statistics import median
from typing import NamedTuple

from opblame.formats.timeline.events import Timeline
from opblame.formats.timeline.roles import Role
from opblame.model.cold_start import is_cold


class Step(NamedTuple):
    """A step is one inference, or one iteration of training, as the host saw it."""

    start: int
    end: int
    thread: int

    @property
    def duration(self) -> int:
        """Gives its length in nanoseconds."""
        return self.end - self.start


class StepCount(NamedTuple):
    """How many of the profiler's steps count. The other fields are set if a cold first step does not."""

    steps: int
    warm_from: int | None = None
    """The time at which the cold step ends."""
    cold_nanoseconds: int = 0
    later_step_nanoseconds: float = 0.0
    """The median duration of the other steps."""


def all_steps(timeline: Timeline) -> list[Step]:
    """Returns the steps of all threads, in the order of time."""
    is_step = timeline.has_role(Role.STEP)
    steps = []
    for thread in timeline.ranges:
        ranges = timeline.ranges_of(thread)
        steps += [Step(start, end, thread) for start, end, _ in ranges[is_step[ranges["name"]]].tolist()]
    return sorted(steps)


def steps_of_one_process(timeline: Timeline) -> list[Step]:
    """Returns the steps of the process that has most. Those of other ranks are the same steps again."""
    steps = all_steps(timeline)
    processes = [timeline.threads.in_order[step.thread].process for step in steps]
    chosen = [process for process, _ in Counter(processes).most_common(1)]
    return [step for step, process in zip(steps, processes, strict=True) if process in chosen]


def _ends_with_empty_step(timeline: Timeline, steps: list[Step]) -> bool:
    """Detects the step that PyTorch opens after the last one, in which nothing runs."""
    if len(steps) < 2 or 2 * steps[-1].duration >= steps[-2].duration:
        return False
    is_counted = ~timeline.has_role(Role.WAITING)  # The profiler waits for the device when it stops.
    events_since = 0
    for thread in timeline.ranges:
        ranges = timeline.ranges_of(thread)
        events_since += int(is_counted[ranges["name"][ranges["start"] >= steps[-1].start]].sum())
    return events_since == 1  # That one is the step itself.


def count_steps(timeline: Timeline) -> StepCount:
    """Counts the profiler's steps, and sets the first one apart if it is cold."""
    steps = all_steps(timeline)
    if _ends_with_empty_step(timeline, steps):
        steps.pop()
    threads = {step.thread for step in steps}
    if len(threads) > 1 or not is_cold([step.duration for step in steps]):
        return StepCount(len(steps))
    cold, *warm = steps
    return StepCount(
        steps=len(warm),
        warm_from=min(cold.end, warm[0].start),
        cold_nanoseconds=cold.duration,
        later_step_nanoseconds=median(step.duration for step in warm),
    )
