"""Matches the events of IREE's profile to the launches of the schedule.

An event names a kernel, never the launch. But a submission runs the dispatches of one region of the
schedule in order, so its sequence of kernels says which region it was.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.errors import RunError
from opblame.model.timing import Span
from opblame.tools.iree.schedule import Region, Schedule, unowned_launch


class Dispatch(NamedTuple):
    position: int
    start: int
    end: int
    kernel: str


@dataclass
class Submission:
    buffer: int
    """Its command buffer, which a region keeps from one execution to the next."""
    start: int
    end: int
    dispatches: list[Dispatch] = field(default_factory=list)

    @property
    def kernels(self) -> tuple[str, ...]:
        return tuple(dispatch.kernel for dispatch in self.dispatches)


def read_inferences(rows: Iterable[str], count: int) -> list[list[Submission]]:
    """From `iree-profile export`, the submissions of each of `count` inferences."""
    submissions: dict[int, Submission] = {}
    flushes: dict[int, dict[int, None]] = {}
    for row in rows:
        if '"host_execution_event"' not in row:
            continue
        event = json.loads(row)
        if event.get("op") not in ("dispatch", "execute", "copy", "fill"):
            continue
        start, end, number = event["start_host_time_ns"], event["end_host_time_ns"], event["submission_id"]
        if number not in submissions:
            submissions[number] = Submission(event["command_buffer_id"], start, end)
            flushes.setdefault(event["source_record_index"], {})[number] = None
        submission = submissions[number]
        submission.start, submission.end = min(start, submission.start), max(end, submission.end)
        if event["op"] == "dispatch":
            submission.dispatches.append(Dispatch(event["command_index"], start, end, event["key"]))
    for submission in submissions.values():
        submission.dispatches.sort()

    # The profile is flushed after each inference, but a flush can come in several pieces.
    if len(flushes) == count:
        return [[submissions[number] for number in sorted(flush)] for flush in flushes.values()]
    ordered = [submissions[number] for number in sorted(submissions)]
    size = len(ordered) // count
    inferences = [ordered[index * size : (index + 1) * size] for index in range(count)]
    if len(ordered) % count or len({tuple(s.kernels for s in found) for found in inferences}) > 1:
        raise RunError(
            f"IREE's profile does not divide into {count} inferences; it may have dropped events",
            "record a smaller input, or fewer iterations of the model's loop",
        )
    return inferences


class Matcher:
    def __init__(self, schedule: Schedule) -> None:
        self._launches = schedule.launches
        self._regions: dict[tuple[str, ...], list[Region]] = {}
        for region in schedule.regions:
            kernels = (schedule.launches[index].kernel for index in region.launches)
            self._regions.setdefault(tuple(filter(None, kernels)), []).append(region)
        self._unowned: dict[str | None, int] = {}

    @property
    def notes(self) -> list[str]:
        kernels = [kernel for kernel in self._unowned if kernel]
        if not kernels:
            return []
        return [
            f"{len(kernels)} kernel(s), such as {kernels[0]}, run in control flow where the profile cannot "
            "tell which node called them; their time reaches no node"
        ]

    def spans(self, inference: list[Submission]) -> list[Span]:
        alike: dict[tuple[str, ...], list[Submission]] = {}
        for submission in inference:
            alike.setdefault(submission.kernels, []).append(submission)
        spans = []
        for kernels, submissions in alike.items():
            regions = _assign(submissions, self._regions.get(kernels, []))
            for submission, region in zip(submissions, regions, strict=True):
                launches = region.launches if region else list(map(self._unowned_launch, kernels or [None]))
                spans += self._spans_of(submission, launches)
        return spans

    def _unowned_launch(self, kernel: str | None) -> int:
        if kernel not in self._unowned:
            self._unowned[kernel] = len(self._launches)
            self._launches.append(unowned_launch(kernel))
        return self._unowned[kernel]

    def _spans_of(self, submission: Submission, launches: list[int]) -> list[Span]:
        """Fills and copies have no events: they get the gap between the dispatches around them."""
        spans = []
        done, position = submission.start, 0
        for launch in launches:
            if self._launches[launch].kernel:
                dispatch = submission.dispatches[position]
                spans.append(Span(launch, dispatch.start, dispatch.end))
                done, position = max(done, dispatch.end), position + 1
            else:
                resumed = min((d.start for d in submission.dispatches[position:]), default=submission.end)
                spans.append(Span(launch, done, max(done, resumed)))
        return spans


def _assign(submissions: list[Submission], regions: list[Region]) -> list[Region | None]:
    """Of regions that run the same kernels, the one behind each submission, where order proves it."""
    if len(regions) == 1:
        return [regions[0]] * len(submissions)
    looped = sum(region.in_loop for region in regions)
    if len({region.function for region in regions}) == 1:
        if not looped and len(submissions) == len(regions):
            return list(regions)
        buffers = list(dict.fromkeys(submission.buffer for submission in submissions))
        # Two regions in loops could be branches, which run in any order.
        if looped == 1 and len(buffers) == len(regions) < len(submissions):
            return [regions[buffers.index(submission.buffer)] for submission in submissions]
    return [None] * len(submissions)
