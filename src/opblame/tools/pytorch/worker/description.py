"""Describes one inference for the parent process: its ops in order, each with its place and its tensors.

The *steps* of an inference are its calls of eager ops and of compiled graphs. An eager op is one op of the
program, and the call of a graph is as many as the graph has nodes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .module_names import ModuleNames
from .profiler import GRAPH
from .statements import Statement

if TYPE_CHECKING:
    from collections.abc import Iterable

    from .compiler import Caller, Compiler
    from .dataflow import Values
    from .dynamo_graph import GraphCall
    from .line_trace import Frame, Place
    from .profiler import Call


def module_names(model: Any, places: Iterable[Place], callers: Iterable[Caller]) -> ModuleNames:
    """Returns the paths of the modules that eager ops and compiled graphs were called in."""
    used = [module for place in places for module in place.modules]
    used += [module for caller in callers for module in caller.modules.values() if module is not None]
    return ModuleNames(model, list({id(module): module for module in used}.values()))


class Description:
    """Collects the steps of an inference. Frames in `hidden_file` are left out."""

    def __init__(self, names: ModuleNames, compiler: Compiler | None, hidden_file: str = "") -> None:
        self.ops: list[dict[str, Any]] = []
        self.steps: list[dict[str, Any]] = []
        self._names = names
        self._compiler = compiler
        self._hidden_file = hidden_file
        self._frames: dict[Frame, int] = {}

    def add_eager_op(self, call: Call, place: Place, statement: Statement) -> None:
        """Adds a step that is one op."""
        nested = [name for name in call.nested if "::" in name]
        self.steps.append({"name": call.name, "first_op": len(self.ops), "nested": nested})
        self._add_op(call.name, place.frames, self._names.innermost(place.modules), statement)

    def add_graph(self, name: str, caller: Caller, call: GraphCall | None) -> None:
        """Adds a step that calls a compiled graph."""
        assert self._compiler
        number = int(name[len(GRAPH) :])
        source = self._compiler.graphs[number].source
        self.steps.append({"name": name, "first_op": len(self.ops), "graph": number})
        if call:
            self.steps[-1].update(parameters=call.parameters, results=call.results)
        for position, node in enumerate(source.nodes if source else ()):
            module = self._names.innermost([*caller.place.modules, caller.modules.get(node.module)])
            statement = call.statements[position] if call else Statement()
            self._add_op(node.type, [*caller.place.frames, *node.frames], module, statement)

    def _add_op(self, op_type: str, frames: list[Frame], module: str, statement: Statement) -> None:
        known = self._frames
        numbers = [known.setdefault(frame, len(known)) for frame in frames if frame.file != self._hidden_file]
        self.ops.append({"type": op_type, "frames": numbers, "module": module, **vars(statement)})

    def with_values(self, values: Values, inputs: list[str], outputs: list[str]) -> dict[str, Any]:
        """Returns the fields of a `Traced`, but for `lost`."""
        described = {
            "frames": list(self._frames),
            "ops": self.ops,
            "steps": self.steps,
            "values": {name: value._asdict() for name, value in values.types.items()},
            "constants": list(values.constants),
            "inputs": inputs,
            "outputs": outputs,
        }
        if self._compiler:
            numbers = sorted({step["graph"] for step in self.steps if "graph" in step})
            return {**described, "compilation": self._compiler.describe_all(numbers)}
        return described
