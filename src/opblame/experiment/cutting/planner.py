"""Chooses the part of a model that a reproducer or a search needs."""

from collections.abc import Callable, Collection, Iterable

from opblame.model.capture import Capture
from opblame.model.def_use import DefUse
from opblame.model.op_kinds import Kind
from opblame.model.piece import Cutter, Piece

_MAX_LAUNCHES_OF_A_NODE = 4
"""A node in more launches than this was copied into each. It then brings along only those that it leads."""


def with_fused_nodes(capture: Capture, names: Iterable[str]) -> set[str]:
    """Returns these nodes and those that share a launch with them. Alone, a node would get another kernel."""
    launches_by_node: dict[str, list[list[str]]] = {}
    for launch in capture.launches:
        if launch.inserted:
            continue
        members = [capture.nodes[node].name for node in launch.nodes]
        for name in members:
            launches_by_node.setdefault(name, []).append(members)

    chosen = set(names)
    fused = set()
    for name in chosen:
        launches = launches_by_node.get(name, [])
        was_copied = len(launches) > _MAX_LAUNCHES_OF_A_NODE
        for members in launches:
            if not was_copied or members[0] == name:
                fused.update(members)
    return chosen | fused


class Planner:
    """Chooses pieces of one model. An op is known by its position in the cutter's graph."""

    def __init__(self, cutter: Cutter) -> None:
        self.def_use = DefUse(cutter.graph)
        self._graph = cutter.graph
        self._non_tensors = cutter.opaque
        self._nodes_by_op = cutter.nodes_by_op
        self._constant_ops = self.def_use.foldable()
        self._shape_ops = self.def_use.foldable((Kind.SHAPE,)) - self._constant_ops
        """The results of these follow from shapes and constants alone."""

    def ops_of(self, names: Collection[str]) -> set[int]:
        """Returns the ops that are these nodes, or hold one of them in a body."""
        return {op for op, nodes in enumerate(self._nodes_by_op) if any(node in names for node in nodes)}

    def names_of(self, ops: Iterable[int]) -> list[str]:
        """Returns the nodes of these ops, with those in their bodies."""
        return list(dict.fromkeys(name for op in ops for name in self._nodes_by_op[op]))

    def computed_ops(self) -> list[int]:
        """Returns the ops that depend on the inputs, in an order in which they can run."""
        return [op for op in self.def_use.topological_order if op not in self._constant_ops]

    def grown(self, capture: Capture, names: Collection[str]) -> set[str]:
        """Returns these nodes, their producers and consumers, and all that is fused with any of them."""
        foldable = self._constant_ops | self._shape_ops
        neighbours: set[int] = set()
        for op in self.ops_of(names) - foldable:
            neighbours.update(self.def_use.predecessors[op], self.def_use.successors[op])
        return with_fused_nodes(capture, [*names, *self.names_of(neighbours - foldable)])

    def piece(self, names: Collection[str]) -> Piece:
        """Returns the piece that computes these nodes.

        The ops that make its weights come along, so that a runtime sees the pattern that it saw in the model.
        """

        def comes_along(tensor: str, producer: int) -> bool:
            return producer in self._constant_ops or tensor in self._non_tensors

        chosen_ops = self.ops_of(names)
        ops = self._with_producers(chosen_ops, comes_along)
        live_in = self._live_in(ops)
        fixed = [tensor for tensor in live_in if self.def_use.producer(tensor) in self._shape_ops]
        if len(fixed) == len(live_in):  # The piece would be left without an input.
            fixed = []
        return Piece(
            ops=self._in_running_order(ops),
            inputs=[tensor for tensor in live_in if tensor not in fixed],
            outputs=self._live_out(chosen_ops - self._constant_ops, ops),
            fixed=fixed,
        )

    def up_to(self, tensors: Iterable[str]) -> Piece:
        """Returns the model from its inputs to these tensors. Those that an op produces are its outputs."""
        producers = {}
        for tensor in tensors:
            producer = self.def_use.producer(tensor)
            if producer is not None:
                producers[tensor] = producer
        ops = self._with_producers(set(producers.values()), lambda tensor, producer: True)
        return Piece(self._in_running_order(ops), self._graph.inputs, outputs=list(producers), fixed=[])

    def tensors_up_to(self, tensors: Iterable[str]) -> set[str]:
        """Returns the results of all ops that are needed to compute these tensors."""
        return {tensor for op in self.up_to(tensors).ops for tensor in self._graph.ops[op].outputs}

    def _live_in(self, ops: set[int]) -> list[str]:
        """Returns the tensors that these ops read from outside, but for constants."""
        operands = dict.fromkeys(tensor for op in sorted(ops) for tensor in self._graph.ops[op].inputs)
        return [
            tensor
            for tensor in operands
            if tensor not in self._graph.constants and self.def_use.producer(tensor) not in ops
        ]

    def _live_out(self, producers: set[int], piece_ops: set[int]) -> list[str]:
        """Returns the results of `producers` that are outputs of the model, or are read outside the piece."""
        tensors = []
        for op in sorted(producers):
            for tensor in self._graph.ops[op].outputs:
                is_read_outside = not piece_ops.issuperset(self.def_use.consumers(tensor))
                if (tensor in self._graph.outputs or is_read_outside) and tensor not in self._non_tensors:
                    tensors.append(tensor)
        return tensors

    def _in_running_order(self, ops: set[int]) -> list[int]:
        return [op for op in self.def_use.topological_order if op in ops]

    def _with_producers(self, start: set[int], is_wanted: Callable[[str, int], bool]) -> set[int]:
        """Adds, transitively, the producer of each operand for which `is_wanted(tensor, producer)` holds."""
        ops = set(start)
        pending = list(start)
        while pending:
            for tensor in self._graph.ops[pending.pop()].inputs:
                producer = self.def_use.producer(tensor)
                if producer is not None and producer not in ops and is_wanted(tensor, producer):
                    ops.add(producer)
                    pending.append(producer)
        return ops
