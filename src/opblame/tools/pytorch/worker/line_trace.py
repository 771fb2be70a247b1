"""Finds the line of Python and the module that call each op, in one inference under `sys.settrace`.

Unlike a hook on each module, or a function mode, a trace function changes nothing that PyTorch can see, so
the same ops run as without it. Whenever Python moves on to another line, the trace function sets a mark among
the profiler's events. The ops before a mark belong to the line that has just ended.
"""

from __future__ import annotations

import re
import sys
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from . import private
from .profiler import Call, Profiler, mark
from .user_code import OWN_FOLDER

if TYPE_CHECKING:
    from collections.abc import Callable

_SHORTEST_OP_NS = 400
"""A line that took less cannot have called an op under the profiler, and is spared its mark."""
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
    return Frame(file, line or 0, _RESUMED_FUNCTION.sub(r"\1", function))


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


class _Tracer:
    """Keeps the place of each line that lasted long enough to call an op."""

    def __init__(self, is_compiled: bool) -> None:
        self.places: list[Place] = []
        self._frame: Any = None
        self._line: int | None = 0
        self._since = 0
        # Dynamo would otherwise try to compile the trace function itself.
        self.trace: Any = torch.compiler.disable(self._on_event) if is_compiled else self._on_event

    def _on_event(self, frame: Any, event: str, _: Any) -> Any:
        if perf_counter_ns() - self._since >= _SHORTEST_OP_NS:
            mark(len(self.places))
            self.places.append(place_of(self._frame, self._line))
        self._frame = frame.f_back if event == "return" else frame
        self._line = self._frame.f_lineno
        self._since = perf_counter_ns()
        return self.trace


def trace_lines(infer: Callable[[], Any], is_compiled: bool) -> list[tuple[Call, Place]]:
    """Makes one inference, and returns each of its calls with the place that made it."""
    tracer = _Tracer(is_compiled)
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
    return [(call, tracer.places[call.next_mark[0]] if call.next_mark else Place([], [])) for call in calls]
