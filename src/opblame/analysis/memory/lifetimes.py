"""Estimates a memory plan where the compiler states none.

A tensor is taken to be live from its producer to its last consumer.
"""

from dataclasses import dataclass, field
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


_Value = tuple[int, str]
"""Identifies one result of an op by that op and its name."""


@dataclass(slots=True)
class _Storage:
    """Holds one result, and any views of it."""

    producer: int
    name: str
    bytes: int | None
    last: int
    is_counted: bool
    """It is an activation, and not a constant or an output of the graph."""
    readers: list[int] = field(default_factory=list)
    views: list[int] = field(default_factory=list)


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
        self._outputs = set(graph.outputs)
        self._def_use = def_use
        self._last_lines = _last_lines(def_use)
        self._constant_ops = def_use.foldable()
        self._storage_of: dict[_Value, _Storage | None] = {}
        """A view of an input or a weight has None."""
        self.storages: list[_Storage] = []

    def visit(self, index: int) -> None:
        """Takes in what the op reads and writes."""
        def_use = self._def_use
        op = def_use.ops[index]
        inputs = [
            self._storage_of.get((producer, name)) if isinstance(producer, int) else None
            for producer, name in zip(def_use.definitions[index], op.inputs, strict=True)
        ]
        aliases_input = bool(inputs) and (is_view(op.type) or not op.line)

        for storage in inputs:
            if storage and op.line:
                uses = storage.views if aliases_input and storage is inputs[0] else storage.readers
                if not uses or uses[-1] != op.line:  # One line may use a buffer twice.
                    uses.append(op.line)
                storage.last = max(storage.last, self._end_of_use(index, storage.producer))

        for name in op.outputs:
            if aliases_input:
                storage = inputs[0]
            else:
                is_counted = bool(name and op.line) and index not in self._constant_ops
                size = def_use.tensor(index, name).bytes
                storage = _Storage(index, name, size, self._last_lines[index], is_counted)
                self.storages.append(storage)
            self._storage_of[index, name] = storage
            if storage and name in self._outputs and def_use.parents[index] is None:
                storage.is_counted = False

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


def estimate_plan(stage: str, graph: Graph, def_use: DefUse) -> KnownPlan:
    """Returns a plan with a buffer for each intermediate tensor of the graph."""
    liveness = _Liveness(graph, def_use)
    for index in def_use.topological_order:
        liveness.visit(index)
    counted = [storage for storage in liveness.storages if storage.is_counted]
    buffers = []
    for storage in counted:
        if storage.bytes is not None:
            line = def_use.ops[storage.producer].line
            readers, views = tuple(storage.readers), tuple(storage.views)
            buffers.append(Buffer(storage.name, storage.bytes, line, storage.last, (line,), readers, views))
    plan = Plan(stage, buffers, arenas={}, source="tensor lifetimes")
    return KnownPlan(plan, unsized_tensors=len(counted) - len(buffers))
