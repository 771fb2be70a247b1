"""Chooses the part of a model that a reproducer needs."""

from collections.abc import Callable, Collection, Iterable

from opblame.model.capture import Capture
from opblame.model.def_use import DefUse
from opblame.model.op_kinds import Kind
from opblame.model.piece import Cutter, Piece

_WIDELY_SHARED = 4
"""A node in more launches than this was copied into each, and does not make them one."""


def with_their_launches(capture: Capture, names: Iterable[str]) -> set[str]:
    """These nodes, and those that run as one with them: alone, a node would get another kernel."""
    groups: dict[str, list[list[str]]] = {}
    for launch in capture.launches:
        members = [] if launch.inserted else [capture.nodes[node].name for node in launch.nodes]
        for name in members:
            groups.setdefault(name, []).append(members)
    found = set(names)
    for name in list(found):
        own = groups.get(name, [])
        found.update(*(g for g in own if len(own) <= _WIDELY_SHARED or g[0] == name))
    return found


class Planner:
    def __init__(self, cutter: Cutter) -> None:
        self._graph, self._opaque = cutter.graph, cutter.opaque
        self._nodes_by_op = cutter.nodes_by_op
        self.def_use = DefUse(cutter.graph)
        self._constant = self.def_use.foldable()
        self._from_shapes = self.def_use.foldable((Kind.SHAPE,)) - self._constant

    def ops_of(self, names: Collection[str]) -> set[int]:
        return {
            index for index, nodes in enumerate(self._nodes_by_op) if any(name in names for name in nodes)
        }

    def names_of(self, ops: Iterable[int]) -> list[str]:
        return list(dict.fromkeys(name for index in ops for name in self._nodes_by_op[index]))

    def computed(self) -> list[int]:
        """The ops that depend on the inputs, in an order in which they can run."""
        return [index for index in self.def_use.topological_order if index not in self._constant]

    def grown(self, names: Collection[str]) -> set[str]:
        """With the nodes that feed them or that they feed."""
        ops, def_use = self.ops_of(names) - self._constant - self._from_shapes, self.def_use
        near = {
            other for index in ops for other in (*def_use.predecessors[index], *def_use.successors[index])
        }
        return {*names, *self.names_of(near - self._constant - self._from_shapes)}

    def piece(self, names: Collection[str]) -> Piece:
        """What makes its weights comes along, so that a runtime sees the pattern that it saw in the model."""
        own = self.ops_of(names)
        ops = self._closed(own, lambda tensor, producer: producer in self._constant or tensor in self._opaque)
        def_use, graph = self.def_use, self._graph
        read = list(dict.fromkeys(name for index in sorted(ops) for name in graph.ops[index].inputs))
        fed = [name for name in read if name not in graph.constants and def_use.producer(name) not in ops]
        outputs = [
            name
            for index in sorted(own - self._constant)
            for name in graph.ops[index].outputs
            if (name in graph.outputs or not ops.issuperset(def_use.consumers(name)))
            and name not in self._opaque
        ]
        fixed = [name for name in fed if def_use.producer(name) in self._from_shapes]
        fixed = fixed if len(fixed) < len(fed) else []
        inputs = [name for name in fed if name not in fixed]
        return Piece([index for index in def_use.topological_order if index in ops], inputs, outputs, fixed)

    def up_to(self, tensors: Iterable[str]) -> Piece:
        """The model from its inputs to these tensors, which are its outputs."""
        producers = {name: op for name in tensors if (op := self.def_use.producer(name)) is not None}
        outputs = list(producers)
        ops = self._closed(set(producers.values()), lambda tensor, producer: True)
        return Piece(
            [index for index in self.def_use.topological_order if index in ops],
            self._graph.inputs,
            outputs,
            [],
        )

    def _closed(self, start: set[int], follows: Callable[[str, int], bool]) -> set[int]:
        ops, pending = set(start), list(start)
        while pending:
            for tensor in self._graph.ops[pending.pop()].inputs:
                producer = self.def_use.producer(tensor)
                if producer is not None and producer not in ops and follows(tensor, producer):
                    ops.add(producer)
                    pending.append(producer)
        return ops
