"""Holds the state that the matcher's steps share: which op has claimed which node so far."""

from collections import deque

from opblame.build.matching.source_index import SourceIndex
from opblame.model.compilation import Basis
from opblame.model.def_use import Definition, DefUse
from opblame.model.op_kinds import Kind

_MAX_STEPS_BACK = 64
"""A walk along first inputs ends after this many steps, also in a graph that has a cycle."""
_MAX_OPS_AHEAD = 32
"""A search through an op's consumers visits at most this many ops."""


def first_definition(def_use: DefUse, index: int) -> Definition:
    """Returns what defines the first input of an op or a node. One without inputs has None."""
    definitions = def_use.definitions[index]
    return definitions[0] if definitions else None


def first_predecessor(def_use: DefUse, index: int) -> int | None:
    """Returns the producer of the first input that has one."""
    predecessors = def_use.predecessors[index]
    return predecessors[0] if predecessors else None


class Claims:
    """This is a matching in the making. An op *claims* a node when a step finds that it computes it."""

    def __init__(self, index: SourceIndex, target: DefUse) -> None:
        self.index = index
        self.source = index.def_use
        """This is the model, whose members are called nodes."""
        self.target = target
        """This is the runtime's graph, whose members are called ops."""
        self.nodes_of: list[dict[int, Basis]] = [{} for _ in target.ops]
        """Each op has claimed these nodes, and each claim is that sure."""
        self.ops_of: list[list[int]] = [[] for _ in self.source.ops]
        """Each node has been claimed by these ops."""
        self.closed_ops: set[int] = set()
        """These ops write a tensor of the model, and so compute no node that comes after that tensor."""
        self.served_nodes: dict[int, list[int]] = {}
        """Each of these ops computes no node, and is known to work for the sake of those nodes."""
        self.duplicate_of: dict[int, int] = {}
        """The runtime dropped each of these nodes, and kept that equal one."""
        self.ops_guessed_by_name: set[int] = set()
        """These ops have claimed a node because of a guess from their name."""

    def claim(self, op: int, node: int, basis: Basis) -> None:
        """Records that the op computes the node. A second claim does not change the basis of the first."""
        if node not in self.nodes_of[op]:
            self.nodes_of[op][node] = basis
            self.ops_of[node].append(op)

    def release(self, op: int, node: int) -> None:
        """Takes a claim back."""
        del self.nodes_of[op][node]
        self.ops_of[node].remove(op)

    def is_free(self, node: int) -> bool:
        """Says whether the node still needs an op: it is unclaimed, not constant, and not a duplicate."""
        if self.ops_of[node]:
            return False
        return node not in self.index.constant_nodes and node not in self.duplicate_of

    def operands(self, node: int) -> list[int | str]:
        """Returns the nodes and the model's inputs that a node reads, without weights and constant nodes."""
        constants = self.index.constant_nodes
        return [
            definition
            for definition in self.source.definitions[node]
            if definition is not None and definition not in constants
        ]

    # The next two methods both answer with an op of the target, or with the name of an input of the model.
    # So the steps can compare what an op reads with what a node reads.

    def op_behind_op_input(self, definition: Definition) -> Definition:
        """Returns where an op's input comes from, looking past ops that compute no node, such as reorders."""
        for _ in range(_MAX_STEPS_BACK):
            if not isinstance(definition, int) or self.nodes_of[definition]:
                break
            definition = first_definition(self.target, definition)
        return definition

    def op_behind_node_input(self, definition: Definition, *, past_unclaimed: bool = False) -> Definition:
        """Returns the op that computes a node's input, or None if that is not known yet.

        It looks past unclaimed Identity nodes, and with `past_unclaimed` past all unclaimed nodes.
        """
        for _ in range(_MAX_STEPS_BACK):
            if not isinstance(definition, int):
                return definition
            node = self.duplicate_of.get(definition, definition)
            if self.ops_of[node]:
                return self.ops_of[node][0]
            if not past_unclaimed and self.source.kinds[node] is not Kind.IDENTITY:
                return None
            operands = self.operands(node)
            definition = operands[0] if operands else None
        return None

    def nodes_ahead(self, op: int) -> list[int]:
        """Returns the nodes of the op's nearest consumers that have any, on each path."""
        queue = deque(self.target.successors[op])
        seen = {op}
        nodes: list[int] = []
        while queue and len(seen) < _MAX_OPS_AHEAD:
            consumer = queue.popleft()
            if consumer in seen:
                continue
            seen.add(consumer)
            if self.nodes_of[consumer]:
                nodes.extend(self.nodes_of[consumer])
            else:
                queue.extend(self.target.successors[consumer])
        return nodes
