"""Matches the events of IREE's profile to the launches of the schedule.

An event names a kernel, never the launch. But a submission runs the dispatches of one region of the
schedule in order, so its sequence of kernels says which region it was.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opblame.model.errors import RunError
from opblame.model.timing import Span
from opblame.tools.iree.schedule import Region, Schedule, launch_without_nodes

Kernels = tuple[str, ...]
"""The kernels of a submission or a region, in their order."""


class Dispatch(NamedTuple):
    """One run of a kernel. Its times are in nanoseconds."""

    position: int
    """Its index among the commands of its command buffer."""
    start: int
    end: int
    kernel: str


@dataclass
class Submission:
    """One execution of a command buffer. Its times are in nanoseconds."""

    command_buffer: int
    """A region keeps the same one from one execution to the next."""
    start: int
    end: int
    dispatches: list[Dispatch] = field(default_factory=list)

    @property
    def kernels(self) -> Kernels:
        """The kernels that it ran."""
        return tuple(dispatch.kernel for dispatch in self.dispatches)


def read_inferences(rows: Iterable[str], count: int) -> list[list[Submission]]:
    """Reads the output of `iree-profile export`, and returns the submissions of each inference."""
    submissions: dict[int, Submission] = {}
    ids_by_flush: dict[int, list[int]] = {}
    for event in _execution_events(rows):
        start = event["start_host_time_ns"]
        end = event["end_host_time_ns"]
        submission_id = event["submission_id"]
        if submission_id not in submissions:
            submissions[submission_id] = Submission(event["command_buffer_id"], start, end)
            ids_by_flush.setdefault(event["source_record_index"], []).append(submission_id)
        submission = submissions[submission_id]
        submission.start = min(start, submission.start)
        submission.end = max(end, submission.end)
        if event["op"] == "dispatch":
            submission.dispatches.append(Dispatch(event["command_index"], start, end, event["key"]))
    for submission in submissions.values():
        submission.dispatches.sort()

    def in_order(ids: Iterable[int]) -> list[Submission]:
        return [submissions[submission_id] for submission_id in sorted(ids)]

    # The profile is flushed after each inference, but a flush can come in several pieces.
    if len(ids_by_flush) == count:
        return [in_order(ids) for ids in ids_by_flush.values()]
    return _split_evenly(in_order(submissions), count)


def _execution_events(rows: Iterable[str]) -> Iterator[dict[str, Any]]:
    for row in rows:
        if '"host_execution_event"' in row:  # This spares the parsing of all other rows.
            event = json.loads(row)
            if event.get("op") in ("dispatch", "execute", "copy", "fill"):
                yield event


def _split_evenly(submissions: list[Submission], count: int) -> list[list[Submission]]:
    """Splits the submissions into `count` inferences, which must all run the same kernels."""
    size, left_over = divmod(len(submissions), count)
    inferences = [submissions[index * size : (index + 1) * size] for index in range(count)]
    sequences = {tuple(submission.kernels for submission in inference) for inference in inferences}
    if left_over or len(sequences) > 1:
        raise RunError(
            f"IREE's profile does not divide into {count} inferences; it may have dropped events",
            "record a smaller input, or fewer iterations of the model's loop",
        )
    return inferences


class Matcher:
    """Turns submissions into spans.

    Where it cannot tell which region ran, it appends a launch without nodes to the schedule's list.
    """

    def __init__(self, schedule: Schedule) -> None:
        self._launches = schedule.launches
        self._regions: dict[Kernels, list[Region]] = {}
        for region in schedule.regions:
            kernels = [schedule.launches[index].kernel for index in region.launches]
            self._regions.setdefault(tuple(filter(None, kernels)), []).append(region)
        self._unmatched_launches: dict[str | None, int] = {}
        """The launches that have been appended, by kernel. None stands for fills and copies."""

    @property
    def notes(self) -> list[str]:
        """What the capture must say about the kernels that could not be matched so far."""
        kernels = [kernel for kernel in self._unmatched_launches if kernel]
        if not kernels:
            return []
        return [
            f"{len(kernels)} kernel(s), such as {kernels[0]}, run in control flow where the profile cannot "
            "tell which node called them; their time reaches no node"
        ]

    def spans(self, inference: list[Submission]) -> list[Span]:
        """Returns a span for each launch that ran in one inference."""
        by_kernels: dict[Kernels, list[Submission]] = {}
        for submission in inference:
            by_kernels.setdefault(submission.kernels, []).append(submission)
        spans = []
        for kernels, submissions in by_kernels.items():
            regions = _match_regions(submissions, self._regions.get(kernels, []))
            for submission, region in zip(submissions, regions, strict=True):
                if region:
                    launches = region.launches
                elif kernels:
                    launches = [self._unmatched_launch(kernel) for kernel in kernels]
                else:
                    launches = [self._unmatched_launch(None)]
                spans += self._spans_of(submission, launches)
        return spans

    def _unmatched_launch(self, kernel: str | None) -> int:
        if kernel not in self._unmatched_launches:
            self._unmatched_launches[kernel] = len(self._launches)
            self._launches.append(launch_without_nodes(kernel))
        return self._unmatched_launches[kernel]

    def _spans_of(self, submission: Submission, launches: list[int]) -> list[Span]:
        """Times the launches. Fills and copies have no events, and get the gap between the dispatches."""
        spans = []
        busy_until = submission.start
        next_dispatch = 0
        for launch in launches:
            if self._launches[launch].kernel:
                dispatch = submission.dispatches[next_dispatch]
                spans.append(Span(launch, dispatch.start, dispatch.end))
                busy_until = max(busy_until, dispatch.end)
                next_dispatch += 1
            else:
                remaining = submission.dispatches[next_dispatch:]
                gap_end = min((dispatch.start for dispatch in remaining), default=submission.end)
                spans.append(Span(launch, busy_until, max(busy_until, gap_end)))
        return spans


def _match_regions(submissions: list[Submission], regions: list[Region]) -> list[Region | None]:
    """Returns the region behind each submission, or None unless their order proves it.

    All the submissions and all the regions run the same kernels.
    """
    if len(regions) == 1:
        return [regions[0]] * len(submissions)
    are_in_one_function = len({region.function for region in regions}) == 1
    if are_in_one_function:
        regions_in_loops = sum(region.in_loop for region in regions)
        if not regions_in_loops and len(submissions) == len(regions):
            return list(regions)
        buffers = list(dict.fromkeys(submission.command_buffer for submission in submissions))
        # Two regions in loops could be branches, which run in any order.
        if regions_in_loops == 1 and len(buffers) == len(regions) < len(submissions):
            return [regions[buffers.index(submission.command_buffer)] for submission in submissions]
    return [None] * len(submissions)
