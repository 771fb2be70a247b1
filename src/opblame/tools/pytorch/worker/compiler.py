"""Stands between Dynamo and Inductor: it sees each graph compiled, and then each call of the result."""

from __future__ import annotations

import re
import sys
from time import monotonic_ns
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from . import private
from .dynamo_graph import DynamoGraph, keep_frames
from .interruptions import Interruptions
from .kernels import KernelWatcher, Lowering
from .line_trace import Place, place_of
from .passes import Lineage, PassWatcher
from .profiler import GRAPH
from .user_code import OWN_FOLDER
from .wrapper_code import WrapperCode

if TYPE_CHECKING:
    from collections.abc import Callable

_STEP = re.compile(r"""\[(?:'([^']*)'|(-?\d+))\]|\.?([^.\[]+)""")
"""This matches one step of Dynamo's way to a module: a key, an index or an attribute."""


class Graph(NamedTuple):
    """One compiled graph."""

    source: DynamoGraph | None
    lowering: Lowering | None
    code: WrapperCode | None


class Caller(NamedTuple):
    """Where a compiled graph was called."""

    place: Place
    """It ends with the call of the function that Dynamo compiled."""
    modules: dict[str, Any]
    """In this call, Dynamo's expressions stand for these modules. One graph can serve many instances."""


def _follow(expression: str, frame: Any) -> Any:
    """Returns the module that an expression such as `L['self'].blocks.0` gives in a frame, or None."""
    value: Any = {"L": frame.f_locals, "G": frame.f_globals}
    try:
        for key, index, attribute in _STEP.findall(expression):
            if index or (attribute.isdecimal() and not hasattr(value, attribute)):
                value = value[int(index or attribute)]
            elif isinstance(value, dict) and not hasattr(value, attribute or " "):
                value = value[key or attribute]
            else:
                value = value[key] if key and not hasattr(value, key) else getattr(value, key or attribute)
    except (LookupError, AttributeError, TypeError):
        return None
    return value if isinstance(value, torch.nn.Module) else None


def _caller(graph: Graph) -> Caller:
    """Looks up the stack from a graph's call. Only frames of ours and of `eval_frame.py` lie between."""
    frame: Any = sys._getframe()
    while frame.f_code.co_filename.startswith(OWN_FOLDER) or frame.f_code.co_filename.endswith(
        "eval_frame.py"
    ):
        frame = frame.f_back
    expressions = {node.module for node in graph.source.nodes if node.module} if graph.source else ()
    modules = {expression: _follow(expression, frame) for expression in sorted(expressions)}
    return Caller(place_of(frame.f_back, frame.f_back.f_lineno), modules)


class Compiler:
    """Watches all that `torch.compile` compiles in this process, also where the user's own code asks for it.

    With `watch`, it keeps each graph and follows its compilation. With `skip`, it keeps each graph and runs
    that as it is, which is enough to cut pieces out.
    """

    def __init__(self, *, watch: bool, with_passes: bool, skip: bool) -> None:
        self.graphs: list[Graph] = []
        self.log: list[Any] = []
        """While the timers are on, this gets a line and two times for each launch, and for each graph."""
        self.on_call: Callable[[int, Callable[..., Any], Any], Any] | None = None
        """If this is set, it makes each call of a graph. It is given its number, function and arguments."""
        self._watch = watch
        self._with_passes = with_passes
        self._skip = skip
        self._is_compiling = False
        self._loaded: Any = None
        self._code_by_module: dict[Any, WrapperCode] = {}
        self.interruptions = Interruptions()
        private.wrap(private.COMPILE, self._compile)
        private.after(private.LOAD_CODE, self._on_load)
        if watch or skip:
            keep_frames()
        self._watchers = (PassWatcher(), KernelWatcher()) if watch else None

    def _on_load(self, module: Any, *_: Any, **__: Any) -> None:
        if hasattr(module, "call"):
            self._loaded = module

    def _compile(self, original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_compiling:  # It calls itself, once it has applied its options.
            return original(module, *args, **kwargs)
        source = lowering = code = None
        if self._watch or self._skip:
            with private.guarded(private.GRAPHS):
                source = DynamoGraph(module)
        if source and self._watch:
            with private.guarded(private.LAUNCHES):
                types = [node.type for node in source.nodes]
                lowering = Lowering(Lineage(module, types, self._with_passes), self._with_passes)

        self._loaded = None
        self._follow(lowering)
        self._is_compiling = True
        try:
            function = module.forward if self._skip else original(module, *args, **kwargs)
        finally:
            self._is_compiling = False
            self._follow(None)

        with private.guarded(private.LAUNCHES):
            if lowering and lowering.graph:
                lowering.finish()
            if self._loaded:
                if self._loaded not in self._code_by_module:
                    self._code_by_module[self._loaded] = WrapperCode(self._loaded, self.log)
                code = self._code_by_module[self._loaded]
        self.graphs.append(Graph(source, lowering, code))
        return self._observable(len(self.graphs) - 1, function)

    def _follow(self, lowering: Lowering | None) -> None:
        if self._watchers:
            passes, kernels = self._watchers
            passes.lineage = lowering.lineage if lowering else None
            kernels.lowering = lowering

    def _observable(self, number: int, function: Callable[..., Any]) -> Callable[..., Any]:
        def call_graph(*arguments: Any) -> Any:
            if self.on_call is None:
                return function(*arguments)
            return self.on_call(number, function, arguments)

        return call_graph

    def caller(self, number: int) -> Caller:
        """Returns where the graph that is now running was called."""
        return _caller(self.graphs[number])

    def timed_call(self, number: int, function: Callable[..., Any], arguments: Any) -> Any:
        """Calls a graph. Its own entry in the log follows those of its launches, and has the line 0."""
        with private.marker(f"{GRAPH}{number}"):
            start = monotonic_ns()
            results = function(*arguments)
            self.log.append((0, start, monotonic_ns(), number))
        return results

    def switch_timers(self, on: bool) -> None:
        """Starts or stops the timing of graphs and launches."""
        self.on_call = self.timed_call if on else None
        for code in self._code_by_module.values():
            code.switch_timers(on)

    def describe_all(self, numbers: list[int]) -> dict[str, Any]:
        """Returns the compilation of these graphs, with its breaks and recompiles, for the parent process."""
        compilation = {
            "graphs": [self._describe(number) for number in numbers],
            "is_watched": private.find(private.COMPILE) is not None,
            "breaks": self.interruptions.breaks,
        }
        with private.guarded(private.BREAKS):
            compilation["recompiles"] = self.interruptions.recompiles()
        return compilation

    def _describe(self, number: int) -> dict[str, Any]:
        source, lowering, code = self.graphs[number]
        described: dict[str, Any] = {"number": number, "ends_at": source and source.ends_at}
        # Tags that reach only some of a kernel's nodes would give those the time of all.
        if lowering and private.LAUNCHES not in private.lost and any(op["origins"] for op in lowering.ops):
            described = {
                **described,
                "passes": lowering.lineage.passes,
                "ops": lowering.ops,
                "ir": lowering.ir,
                "written": lowering.launches,
                "buffers": lowering.buffers,
            }
        if code:
            with private.guarded(private.LAUNCHES):
                described.update(code.describe(), text=code.text)
            with private.guarded(private.STATEMENTS):
                described["kernels"] = code.kernels()
        return described
