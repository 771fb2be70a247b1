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
_MARK = "opblame mark "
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
    with private.marker(f"{_MARK}{number}"):
        pass


def _monotonic_minus_real_ns() -> int:
    return int(statistics.median_low(time.monotonic_ns() - time.time_ns() for _ in range(_CLOCK_READINGS)))


def _is_op(event: Any, name: str) -> bool:
    """An op's name has a namespace. So may annotations, the ops that make them, and autograd's steps."""
    return (
        "::" in name and not name.startswith(("profiler::", "autograd::")) and not event.is_user_annotation()
    )


class Profiler:
    """Profiles from its creation until `stop`. Each inference must run in a block of `inference`."""

    def __init__(self) -> None:
        self._profile = torch.autograd.profiler.profile(use_kineto=True)
        self._profile.__enter__()

    def inference(self) -> Any:
        """Returns the block for one inference."""
        return private.marker(_INFERENCE)

    def stop(self) -> list[list[Call]]:
        """Returns the calls of each inference."""
        self._profile.__exit__(None, None, None)
        offset = _monotonic_minus_real_ns()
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
                continue
            elif name.startswith(_MARK):
                number = int(name[len(_MARK) :])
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
