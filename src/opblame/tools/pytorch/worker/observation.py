"""Profiles one real call in a user's program. The call is made once, and nothing about it is changed."""

from __future__ import annotations

import sys
import threading
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

import torch

from . import private
from .dataflow import Values
from .description import Description, module_names
from .event_flow import EventFlow
from .line_trace import ClockTracer, Place
from .profiler import GRAPH, Profiler, timed_steps
from .statements import Statement
from .values import tensors_in

if TYPE_CHECKING:
    from collections.abc import Callable

    from .compiler import Caller, Compiler
    from .dynamo_graph import GraphCall
    from .module_names import ModuleNames
    from .profiler import Call

_MAX_LINES = 1_000_000
"""A call that runs more lines than this is given up, since the profiler keeps all events in memory."""


class Observation:
    """The profile of one call. If it `is_traced`, it also learns the call's lines and tensors."""

    def __init__(self, compiler: Compiler | None, is_traced: bool) -> None:
        self.thread = threading.get_ident()
        self.start = self.end = 0
        self.is_running = True
        self.is_too_long = False
        self.is_traced = is_traced
        self._compiler = compiler
        self._graph_values = Values()
        self._graph_calls: list[tuple[Caller, GraphCall | None]] = []
        self._profiler = Profiler(with_tensors=is_traced)
        self._block = self._profiler.inference()
        self._tracer = None
        if is_traced and sys.gettrace() is None:  # A debugger, or a tool for coverage, keeps its own.
            self._tracer = ClockTracer(_MAX_LINES, self._give_up)
            self._tracer.read_clocks()
        if compiler:
            compiler.switch_timers(on=True)
            compiler.on_call = self._call_graph

    @property
    def tracing_ns(self) -> int:
        """Gives the part of the call that our trace function took."""
        return self._tracer.own_ns if self._tracer else 0

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Makes the call. The stacks of its ops start below this frame."""
        self._block.__enter__()
        self.start = perf_counter_ns()
        if self._tracer:
            sys.settrace(self._tracer.trace)
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        finally:
            if self._tracer and sys.gettrace() is self._tracer.trace:
                sys.settrace(None)
            self.end = perf_counter_ns()

    def _call_graph(self, number: int, function: Any, arguments: Any) -> Any:
        assert self._compiler
        if threading.get_ident() != self.thread:
            return function(*arguments)
        results = self._compiler.timed_call(number, function, arguments)
        if self.is_traced:
            with private.guarded(private.GRAPHS):
                source = self._compiler.graphs[number].source
                call = source.call(self._graph_values, list(arguments), results) if source else None
                self._graph_calls.append((self._compiler.caller(number), call))
        return results

    def _give_up(self) -> None:
        self.is_too_long = True
        self.stop()

    def stop(self) -> None:
        """Switches everything off, at the call's end or before. Only the call's own thread may do that."""
        if not self.is_running:
            return
        self.is_running = False
        if self._tracer and sys.gettrace() is self._tracer.trace:
            sys.settrace(None)
        if self._compiler:
            self._compiler.switch_timers(on=False)
        self._block.__exit__(None, None, None)
        if self._tracer:
            self._tracer.read_clocks()
        self._profiler.switch_off()

    def describe(self, model: Any, inputs: dict[str, Any], result: Any, hook_file: str) -> dict[str, Any]:
        """Returns the steps of a call that has ended with their times, and what tracing found."""
        (calls,) = self._profiler.calls()
        log = self._compiler.log if self._compiler else []
        described: dict[str, Any] = {
            "steps": timed_steps(calls, log),
            "nanoseconds": self.end - self.start,
            "tracing_ns": self.tracing_ns,
            "threads": torch.get_num_threads(),
        }
        if self.is_traced:
            described["traced"] = self._traced(calls, model, inputs, result, hook_file)
            described["backend"] = "inductor" if self._graph_calls else "torch"
        return described

    def _traced(
        self, calls: list[Call], model: Any, inputs: dict[str, Any], result: Any, hook_file: str
    ) -> dict[str, Any]:
        lost = {} if self._tracer else {private.LINES: "the program has a trace function of its own"}
        places = [Place([], [])] * len(calls)
        if self._tracer:
            places = self._tracer.places_by_clock(calls, self._profiler.mark_times)
        names = module_names(model, places, [caller for caller, _ in self._graph_calls])
        has_graphs = any(call.name.startswith(GRAPH) for call in calls)
        flow = EventFlow({}, {})
        outputs: list[str] = []
        if has_graphs:
            flow.values = self._graph_values
        else:
            with private.guarded(private.DATAFLOW):
                flow, outputs = self._eager_flow(calls, names, inputs, result)

        description = Description(names, self._compiler if has_graphs else None, hook_file)
        graph_calls = iter(self._graph_calls)
        for call, place in zip(calls, places):  # noqa: B905
            if call.name.startswith(GRAPH):
                description.add_graph(call.name, *next(graph_calls))
            else:
                description.add_eager_op(call, place, flow.statements.get(call.start) or Statement())
        if has_graphs:
            flow.inputs, outputs = _border_of_graphs(flow.values, names, inputs, result)
        return {
            **description.with_values(flow.values, flow.inputs, outputs),
            "lost": {**private.lost, **lost},
        }

    def _eager_flow(
        self, calls: list[Call], names: ModuleNames, inputs: dict[str, Any], result: Any
    ) -> tuple[EventFlow, list[str]]:
        flow = EventFlow(inputs, names.weights)
        offset = self._profiler.clock_offset
        flow.read_events(self._profiler.event_tree(), {call.start - offset: call for call in calls})
        return flow, [flow.read_result(tensor) for tensor in tensors_in(result)]


def _border_of_graphs(
    values: Values, names: ModuleNames, inputs: dict[str, Any], result: Any
) -> tuple[list[str], list[str]]:
    """Returns the inputs and the results. All that the graphs read, and that is no weight, is an input."""
    outputs = [values.read(tensor) for tensor in tensors_in(result)]
    weights = set(map(id, names.weights.values()))
    read = [name for name, tensor in values.constants.items() if id(tensor) not in weights]
    for name in read:
        del values.constants[name]
    return read, outputs
