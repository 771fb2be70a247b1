"""Estimates a memory plan where the compiler states none.

A tensor is taken to be live from its producer to its last consumer.
"""

from typing import NamedTuple

from opblame.model.def_use import DefUse
from opblame.model.graph import Graph
from opblame.model.memory import Buffer, Plan
from opblame.model.op_kinds import is_view


class KnownPlan(NamedTuple):
    """Holds a memory plan, as far as it is known."""

    plan: Plan
    unsized_tensors: int
    """The plan lacks this many tensors, since their size is not known."""


class _Value(NamedTuple):
    """Identifies one result of an op."""

    producer: int
    name: str


def _last_lines(def_use: DefUse) -> list[int]:
    """Returns each op's last line, with its bodies included."""
    last_lines = [op.line for op in def_use.ops]
    for index in reversed(range(len(last_lines))):
        parent = def_use.parents[index]
        if parent is not None:
            last_lines[parent] = max(last_lines[parent], last_lines[index])
    return last_lines


class _Liveness:
    """Is shown a graph's ops in topological order, and finds the live range of each result."""

    def __init__(self, graph: Graph, def_use: DefUse) -> None:
        self._graph = graph
        self._def_use = def_use
        self._last_lines = _last_lines(def_use)
        self._constant_ops = def_use.foldable()
        self._storage: dict[_Value, _Value | None] = {}
        """Maps a value to the one whose buffer it lies in. A view of an input or a weight has None."""
        self.buffers: dict[_Value, Buffer] = {}
        self.unsized: set[_Value] = set()
        self.graph_outputs: set[_Value | None] = set()

    def visit(self, index: int) -> None:
        """Takes in what the op reads and writes."""
        op = self._def_use.ops[index]
        inputs = [
            self._storage.get(_Value(producer, name)) if isinstance(producer, int) else None
            for producer, name in zip(self._def_use.definitions[index], op.inputs, strict=True)
        ]
        aliases_input = bool(inputs) and (is_view(op.type) or not op.line)

        for stored in dict.fromkeys(inputs):
            if stored and stored in self.buffers and op.line:
                is_aliased = aliases_input and stored == inputs[0]
                buffer = self.buffers[stored].with_use(op.line, "view" if is_aliased else "read")
                last = max(buffer.last, self._end_of_use(index, stored.producer))
                self.buffers[stored] = buffer._replace(last=last)

        for name, tensor in zip(op.outputs, self._def_use.outputs(index), strict=True):
            value = _Value(index, name)
            self._storage[value] = inputs[0] if aliases_input else value
            if name in self._graph.outputs and self._def_use.parents[index] is None:
                self.graph_outputs.add(self._storage[value])
            if aliases_input or not name or not op.line or index in self._constant_ops:
                continue
            size = tensor.bytes
            if size is None:
                self.unsized.add(value)
            else:
                last = self._last_lines[index]
                self.buffers[value] = Buffer(name, size, first=op.line, last=last, writers=(op.line,))

    def _end_of_use(self, consumer: int, producer: int) -> int:
        """Returns the last line on which a consumer needs a value.

        A value that a loop's body reads from outside must outlast the whole loop.
        """
        parents = self._def_use.parents
        parent = parents[consumer]
        while parent is not None and parent != parents[producer]:
            consumer = parent
            parent = parents[consumer]
        return self._last_lines[consumer]


def estimate_plan(stage: str, graph: Graph) -> KnownPlan:
    """Returns a plan with a buffer for each intermediate tensor of the graph."""
    def_use = DefUse(graph)
    liveness = _Liveness(graph, def_use)
    for index in def_use.topological_order:
        liveness.visit(index)
    buffers = [buffer for value, buffer in liveness.buffers.items() if value not in liveness.graph_outputs]
    plan = Plan(stage, buffers, arenas={}, source="tensor lifetimes")
    return KnownPlan(plan, len(liveness.unsized - liveness.graph_outputs))
