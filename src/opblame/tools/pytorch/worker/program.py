"""Traces what one inference does, by making it twice: once for its lines, and once for its tensors."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, Any

import torch

from . import private
from .dataflow import Dataflow, Values, joined
from .description import Description, module_names
from .line_trace import trace_lines
from .profiler import GRAPH, Profiler
from .statements import Statement
from .values import results_in

if TYPE_CHECKING:
    from .compiler import Caller, Compiler
    from .dynamo_graph import GraphCall
    from .model import Model
    from .module_names import ModuleNames
    from .profiler import Call

_EXTRA_OPS = ("aten::detach",)
"""A dispatch mode makes PyTorch call these as well."""


def _same_calls(plain: list[str], seen: list[str]) -> dict[int, int]:
    """Returns, for each call of the plain inference, the position of that call under the dispatch mode."""
    pairs = {}
    position = 0
    for index, name in enumerate(plain):
        while position < len(seen) and seen[position] != name and seen[position] in _EXTRA_OPS:
            position += 1
        if position == len(seen) or seen[position] != name:
            blocks = SequenceMatcher(None, plain, seen, autojunk=False).get_matching_blocks()
            return {block.a + offset: block.b + offset for block in blocks for offset in range(block.size)}
        pairs[index] = position
        position += 1
    return pairs


class _Flow:
    """The values of one inference, and the statements of its steps."""

    def __init__(self, model: Model, names: ModuleNames, compiler: Compiler | None) -> None:
        self._model = model
        self._compiler = compiler
        self.values = Values()
        self.values.name_weights(names.weights)
        self.inputs = [self.values.define(tensor, name) for name, tensor in model.input_tensors().items()]
        self.outputs: list[str] = []
        self.graph_calls: list[GraphCall | None] = []
        self.calls: list[Call] = []
        self._dataflow = Dataflow(self.values)

    def trace(self, with_eager_ops: bool, below_autograd: bool = False) -> None:
        """Makes the inference. The dispatch mode is needed only `with_eager_ops`."""
        self._model.restore()
        with ExitStack() as stack:
            if self._compiler:
                self._compiler.on_call = self._call_graph
                stack.callback(setattr, self._compiler, "on_call", None)
            profiler = Profiler()
            stack.callback(lambda: self.calls.extend(profiler.stop()[0]))
            stack.enter_context(profiler.inference())
            if with_eager_ops:
                if self._compiler:
                    stack.enter_context(torch.compiler.set_stance("fail_on_recompile"))
                if below_autograd:
                    stack.enter_context(private.below_autograd())
                stack.enter_context(private.dispatch_mode(self._dataflow.on_call))
            result = self._model.infer()
        self.outputs = [
            self.values.read(each) if isinstance(each, torch.Tensor) else "" for each in results_in(result)
        ]

    def _call_graph(self, number: int, function: Any, arguments: Any) -> Any:
        assert self._compiler
        source = self._compiler.graphs[number].source
        with private.marker(f"{GRAPH}{number}"), private.without_dispatch_modes():
            results = function(*arguments)
            self.graph_calls.append(source.call(self.values, list(arguments), results) if source else None)
        return results

    def statement(self, position: int) -> Statement:
        """Returns what the call at a position did. One that the mode did not see has done nothing."""
        return joined([self._dataflow.statements[mark] for mark in self.calls[position].marks])


class Program:
    """The traced inference."""

    def __init__(self, model: Model, compiler: Compiler | None) -> None:
        self._model = model
        self._compiler = compiler
        self._callers: list[Caller] = []

        model.restore()
        if compiler:
            compiler.on_call = self._call_graph
        try:
            traced = trace_lines(model.infer)
        finally:
            if compiler:
                compiler.on_call = None
        self._names = module_names(model.original, [place for _, place in traced], self._callers)
        self.has_eager_ops = any(not call.name.startswith(GRAPH) for call, _ in traced)
        self.flow = self._trace_flow()

        seen = _same_calls([call.name for call, _ in traced], [call.name for call in self.flow.calls])
        graph_calls = iter(self.flow.graph_calls)
        graph_call_at = {
            position: next(graph_calls)
            for position, call in enumerate(self.flow.calls)
            if call.name.startswith(GRAPH)
        }
        callers = iter(self._callers)
        self._description = Description(self._names, compiler)
        for index, (call, place) in enumerate(traced):
            if call.name.startswith(GRAPH):
                self._description.add_graph(call.name, next(callers), graph_call_at.get(seen.get(index, -1)))
            else:
                statement = self.flow.statement(seen[index]) if index in seen else Statement()
                self._description.add_eager_op(call, place, statement)
        self.ops = self._description.ops

    def _call_graph(self, number: int, function: Any, arguments: Any) -> Any:
        assert self._compiler
        self._callers.append(self._compiler.caller(number))
        with private.marker(f"{GRAPH}{number}"):
            return function(*arguments)

    def _trace_flow(self) -> _Flow:
        """Returns the dataflow: without that of eager ops, if the model does not run under a mode."""
        # Autograd's dispatch keys must be on for Dynamo's guards, and for a model that takes gradients.
        if self.has_eager_ops and not self._compiler:
            with suppress(Exception):
                return self._new_flow(with_eager_ops=True, below_autograd=True)
        if self.has_eager_ops:
            with private.guarded(private.DATAFLOW):
                return self._new_flow(with_eager_ops=True)
        return self._new_flow(with_eager_ops=False)

    def _new_flow(self, *, with_eager_ops: bool, below_autograd: bool = False) -> _Flow:
        flow = _Flow(self._model, self._names, self._compiler)
        flow.trace(with_eager_ops, below_autograd)
        return flow

    def describe(self) -> dict[str, Any]:
        """Returns the program for the parent process."""
        return self._description.with_values(self.flow.values, self.flow.inputs, self.flow.outputs)
