"""Runs PyTorch's profiler, and finds the ops that Python itself called among its events."""

from __future__ import annotations

import statistics
import time
from typing import Any, NamedTuple

import torch

from . import private

GRAPH = "opblame graph "
"""An event whose name starts with this is a call of the compiled graph whose number follows."""
_INFERENCE = "opblame inference"
MARK = "opblame mark "
_OWN_PROFILE = "is_opblames"
_CLOCK_READINGS = 5


class Call(NamedTuple):
    """A call of an op that no other op made, or of a compiled graph."""

    name: str
    start: int
    """It is in nanoseconds on the monotonic clock, which the samples use too."""
    end: int
    nested: list[str]
    """It called these ops, in this order."""
    marks: list[int]
    """These marks were set during it."""
    next_mark: list[int]
    """This has the first mark after it, if there is one."""


def mark(number: int) -> None:
    """Puts a numbered event among the profiler's."""
    with private.marker(f"{MARK}{number}"):
        pass


def _monotonic_minus_real_ns() -> int:
    return int(statistics.median_low(time.monotonic_ns() - time.time_ns() for _ in range(_CLOCK_READINGS)))


def _is_op(event: Any, name: str) -> bool:
    """An op's name has a namespace. So may annotations, the ops that make them, and autograd's steps."""
    return (
        "::" in name and not name.startswith(("profiler::", "autograd::")) and not event.is_user_annotation()
    )


def is_ours(profile: Any) -> bool:
    """Tells one of our profiles from one that the user's program has made."""
    return hasattr(profile, _OWN_PROFILE)


def timed_steps(calls: list[Call], log: list[Any]) -> list[Any]:
    """Returns the steps of one inference: a name, a start, an end, and the launches of a graph.

    `log` is the compiler's, in which a graph's own entry follows those of its launches.
    """
    steps: list[Any] = [
        (call.name, call.start, call.end, []) for call in calls if not call.name.startswith(GRAPH)
    ]
    launches: list[Any] = []
    for entry in log:
        if entry[0]:
            launches.append(entry)
        else:
            steps.append((f"{GRAPH}{entry[3]}", entry[1], entry[2], launches))
            launches = []
    return sorted(steps, key=lambda step: step[1])


class Profiler:
    """Profiles from its creation until `stop`. Each inference must run in a block of `inference`."""

    def __init__(self, with_tensors: bool = False) -> None:
        self.clock_offset = 0
        """The profiler's times and this make those of the monotonic clock."""
        self.mark_times: dict[int, int] = {}
        """After `calls`, this has the middle of each mark that was set outside the inferences."""
        self._profile = torch.autograd.profiler.profile(
            use_kineto=True, record_shapes=with_tensors, profile_memory=with_tensors
        )
        setattr(self._profile, _OWN_PROFILE, True)
        self._profile.__enter__()

    def inference(self) -> Any:
        """Returns the block for one inference."""
        return private.marker(_INFERENCE)

    def stop(self) -> list[list[Call]]:
        """Ends the profile, and returns the calls of each inference."""
        self.switch_off()
        return self.calls()

    def switch_off(self) -> None:
        """Ends the profile."""
        self._profile.__exit__(None, None, None)
        self.clock_offset = _monotonic_minus_real_ns()

    def event_tree(self) -> Any:
        """Returns the outermost events of a profile that has ended, which have the others as `children`."""
        return self._profile.kineto_results.experimental_event_tree()

    def calls(self) -> list[list[Call]]:
        """Returns the calls of each inference of a profile that has ended."""
        offset = self.clock_offset
        # The profiler's own `events()` builds a tree of objects, at twenty times the cost.
        events = sorted(self._profile.kineto_results.events(), key=lambda e: (e.start_ns(), -e.duration_ns()))
        inferences: list[list[Call]] = []
        unmarked: list[Call] = []
        inference_end = call_end = thread = 0
        for event in events:
            name = event.name()
            start = event.start_ns() + offset
            if name == _INFERENCE:
                inferences.append([])
                inference_end = start + event.duration_ns()
                thread = event.start_thread_id()
            elif start > inference_end or event.start_thread_id() != thread:
                if name.startswith(MARK):
                    self.mark_times[int(name[len(MARK) :])] = start + event.duration_ns() // 2
            elif name.startswith(MARK):
                number = int(name[len(MARK) :])
                if start < call_end:
                    inferences[-1][-1].marks.append(number)
                while unmarked:
                    unmarked.pop().next_mark.append(number)
            elif start < call_end:
                inferences[-1][-1].nested.append(name)
            elif name.startswith(GRAPH) or _is_op(event, name):
                call_end = start + event.duration_ns()
                inferences[-1].append(Call(name, start, call_end, nested=[], marks=[], next_mark=[]))
                unmarked.append(inferences[-1][-1])
        return inferences
