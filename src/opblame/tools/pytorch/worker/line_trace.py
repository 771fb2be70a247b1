"""Finds the line of Python and the module that call each op, in one inference under `sys.settrace`.

Unlike a hook on each module, or a function mode, a trace function changes nothing that PyTorch can see, so
the same ops run as without it. Whenever Python moves on to another line, the trace function sets a mark among
the profiler's events. The ops before a mark belong to the line that has just ended.
"""

from __future__ import annotations

import re
import sys
from bisect import bisect_left
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from . import private
from .profiler import MARK, Call, Profiler, mark
from .user_code import OWN_FOLDER

if TYPE_CHECKING:
    from collections.abc import Callable

_SHORTEST_OP_NS = 400
"""A line that took less cannot have called an op under the profiler, and is spared its mark."""
_CLOCK_READINGS = 8
_MODULE_FILE = torch.nn.modules.module.__file__
"""Its lines only pass calls on, and are a third of all that run."""
_RESUMED_FUNCTION = re.compile(r"torch_dynamo_resume_in_(.*)_at_\d+")
"""Dynamo gives such a name to the rest of a function after a graph break."""


class Frame(NamedTuple):
    """One call on the way to an op."""

    file: str
    line: int
    function: str


class Place(NamedTuple):
    """Where an op was called."""

    frames: list[Frame]
    """The outermost comes first."""
    modules: list[Any]
    """These modules were being called, the outermost first."""


def new_frame(file: str, line: int | None, function: str) -> Frame:
    """Returns a frame, under the name that its function has in the source."""
    if function.startswith("torch_dynamo"):
        function = _RESUMED_FUNCTION.sub(r"\1", function)
    return Frame(file, line or 0, function)


def place_of(frame: Any, line: int | None) -> Place:
    """Returns the stack from the model's entry to a line of this frame."""
    place = Place([], [])
    while frame is not None and not frame.f_code.co_filename.startswith(OWN_FOLDER):
        place.frames.insert(0, new_frame(frame.f_code.co_filename, line, frame.f_code.co_name))
        module = private.module_being_called(frame)
        if isinstance(module, torch.nn.Module):
            place.modules.insert(0, module)
        frame = frame.f_back
        line = frame.f_lineno if frame else 0
    return place


class Tracer:
    """Notes each line that lasted long enough to call an op, and sets a mark after it.

    It runs for every line, also in a user's own program, so it only keeps a linked stack. An entry is a plain
    tuple: the caller's entry, the caller's line, the code, and the module that the code is calling.
    """

    def __init__(self) -> None:
        self.own_ns = 0
        """The trace function has taken this long."""
        self._lines: list[tuple[Any, int]] = []
        self._entry: Any = None
        self._line = 0
        self._since = 0
        self._callers: dict[int, Place] = {}
        """This has the place from which an entry was called, by the entry's `id`."""
        self.trace = self._on_event

    def _end_line(self, now: int) -> None:
        mark(len(self._lines))

    def _on_event(self, frame: Any, event: str, _: Any) -> Any:
        now = perf_counter_ns()
        if now - self._since >= _SHORTEST_OP_NS:
            self._end_line(now)
            self._lines.append((self._entry, self._line))
        if event == "line":
            self._line = frame.f_lineno
        elif event == "call":
            code = frame.f_code
            module = None
            if code.co_filename == _MODULE_FILE:
                frame.f_trace_lines = False
                module = private.module_being_called(frame)
            self._entry = (self._entry, frame.f_back.f_lineno, code, module)
            self._line = frame.f_lineno
        elif event == "return" and self._entry:
            self._entry, self._line = self._entry[:2]
        self._since = perf_counter_ns()
        self.own_ns += self._since - now
        return self.trace

    def places(self, calls: list[Call]) -> list[Place]:
        """Returns where each call was made."""
        return [
            self._place(*self._lines[call.next_mark[0]]) if call.next_mark else Place([], [])
            for call in calls
        ]

    def _place(self, entry: Any, line: int) -> Place:
        if entry is None or entry[2].co_filename.startswith(OWN_FOLDER):
            return Place([], [])
        caller, caller_line, code, module = entry
        if id(entry) not in self._callers:
            self._callers[id(entry)] = self._place(caller, caller_line)
        frames, modules = self._callers[id(entry)]
        if isinstance(module, torch.nn.Module):
            modules = [*modules, module]
        return Place([*frames, new_frame(code.co_filename, line, code.co_name)], modules)


class ClockTracer(Tracer):
    """Notes when each line ends, since in a profile with tensors a mark would cost 10 microseconds.

    Before and after the call, `read_clocks` sets a few marks at known times. They tell how the profiler's
    clock runs against ours to a fraction of a microsecond, and an op is further than that from another line.
    """

    def __init__(self, max_lines: int, on_full: Callable[[], None]) -> None:
        super().__init__()
        self._max_lines = max_lines
        self._on_full = on_full
        self._ends: list[int] = []
        self._readings: list[tuple[int, int]] = []
        """Each mark was set between these two times."""

    def _end_line(self, now: int) -> None:
        self._ends.append(now)
        if len(self._ends) == self._max_lines:
            self._on_full()

    def read_clocks(self) -> None:
        """Sets some marks. The profiler must be on."""
        for _ in range(_CLOCK_READINGS):
            block = private.marker(f"{MARK}{len(self._readings)}")
            before = perf_counter_ns()
            with block:
                pass
            self._readings.append((before, perf_counter_ns()))

    def places_by_clock(self, calls: list[Call], mark_times: dict[int, int]) -> list[Place]:
        """Returns where each call was made. `mark_times` are on the calls' clock."""
        pairs = []
        for first in (0, _CLOCK_READINGS):
            numbers = range(first, first + _CLOCK_READINGS)
            quickest = min(numbers, key=lambda number: self._readings[number][1] - self._readings[number][0])
            pairs.append((mark_times[quickest], sum(self._readings[quickest]) // 2))
        (their_start, our_start), (their_end, our_end) = pairs
        rate = (our_end - our_start) / (their_end - their_start)
        places = []
        for call in calls:
            middle = our_start + round(((call.start + call.end) // 2 - their_start) * rate)
            line = bisect_left(self._ends, middle)
            places.append(self._place(*self._lines[line]) if line < len(self._lines) else Place([], []))
        return places


for _function in (
    Tracer._on_event,
    Tracer._end_line,
    ClockTracer._end_line,
    mark,
    private.module_being_called,
):
    private.hide_from_dynamo(_function)


def trace_lines(infer: Callable[[], Any]) -> list[tuple[Call, Place]]:
    """Makes one inference, and returns each of its calls with the place that made it."""
    tracer = Tracer()
    earlier_trace = sys.gettrace()
    profiler = Profiler()
    try:
        with profiler.inference():
            sys.settrace(tracer.trace)
            try:
                infer()
            finally:
                sys.settrace(earlier_trace)
    finally:
        (calls,) = profiler.stop()
    return list(zip(calls, tracer.places(calls)))  # noqa: B905
