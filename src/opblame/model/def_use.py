"""The def-use index of a graph says which op produces each tensor, and which ops consume it."""

from collections import ChainMap, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from opblame.model.graph import UNKNOWN, Graph, Op, Tensor
from opblame.model.op_kinds import Kind, is_varying, kind_of_op

Definition = int | str | None
"""An op's input comes from the op of this index, or is the graph's input of this name. A weight is None."""

_MAX_VISITED_OPS = 200
"""One search visits at most this many ops. A fusion is far smaller, and the limit keeps matching linear."""


def _ops_among(definitions: Iterable[Definition]) -> list[int]:
    return [definition for definition in definitions if isinstance(definition, int)]


class DefUse:
    """This index numbers the ops of a graph and of its bodies, and holds the edges between them.

    An op's index is its position in `Graph.walk`. Each list but `topological_order` has an entry for
    each op. The index does not follow later changes to the graph's ops.
    """

    def __init__(self, graph: Graph) -> None:
        self.ops: list[Op] = []
        """These are the ops of the graph and of all its bodies."""
        self.graphs: list[Graph] = []
        """The op is in this graph or body."""
        self.parents: list[int | None] = []
        """The op is in a body of this loop or branch. An op of the outermost graph has None."""
        self.body_names: list[str] = []
        """The op's parent has this name for the body. An op of the outermost graph has an empty one."""
        self.definitions: list[list[Definition]] = []
        """These define the op's inputs, in the order of the inputs."""
        self.predecessors: list[list[int]] = []
        """These ops produce the op's inputs and, for a loop or branch, the results of its bodies."""
        self._outermost = self._scope_of(graph)
        self._consumers: dict[str, list[int]] | None = None
        self.output_producers = set(self._add(graph, None, "", [self._outermost]))
        """These ops produce the outputs of the outermost graph."""
        self.kinds = [kind_of_op(op.type) for op in self.ops]
        """The op does this kind of work."""

    @cached_property
    def successors(self) -> list[list[int]]:
        """Gives the ops that have the op in their `predecessors`. One that reads it twice is listed twice."""
        successors: list[list[int]] = [[] for _ in self.ops]
        for index, producers in enumerate(self.predecessors):
            for producer in producers:
                successors[producer].append(index)
        return successors

    @cached_property
    def topological_order(self) -> list[int]:
        """Gives a topological order of the ops, which not every file has."""
        if all(
            producer < index for index, producers in enumerate(self.predecessors) for producer in producers
        ):
            return list(range(len(self.ops)))
        return self._sort_topologically()

    def _scope_of(self, graph: Graph) -> dict[str, Definition]:
        """Returns what defines each of a graph's own tensors. Its ops must be the next to be added."""
        scope: dict[str, Definition] = dict.fromkeys(graph.constants)
        for name in graph.inputs:
            scope[name] = name
        index = len(self.ops)
        for op in graph.ops:
            for name in op.outputs:
                if name:
                    scope[name] = index
            index += 1
            if op.bodies:
                index += sum(1 for body in op.bodies.values() for _ in body.walk())
        return scope

    def _add(
        self, graph: Graph, parent: int | None, body_name: str, scopes: list[dict[str, Definition]]
    ) -> list[int]:
        """Adds a graph's ops, and returns the producers of its outputs. Its own scope is the first."""

        definition_of = (ChainMap(*scopes) if len(scopes) > 1 else scopes[0]).get
        for op in graph.ops:
            definitions = list(map(definition_of, op.inputs))
            self.ops.append(op)
            self.graphs.append(graph)
            self.parents.append(parent)
            self.body_names.append(body_name)
            self.definitions.append(definitions)
            self.predecessors.append(_ops_among(definitions))
            if op.bodies:
                index = len(self.ops) - 1
                for name, body in op.bodies.items():
                    self.predecessors[index] += self._add(body, index, name, [self._scope_of(body), *scopes])
        return _ops_among(map(definition_of, graph.outputs))

    def _sort_topologically(self) -> list[int]:
        """Returns the ops in the post-order of a depth-first search, which needs no recursion."""
        order: list[int] = []
        seen = [False] * len(self.ops)
        for root in range(len(self.ops)):
            if seen[root]:
                continue
            seen[root] = True
            stack = [(root, iter(self.predecessors[root]))]
            while stack:
                index, producers = stack[-1]
                producer = next(producers, None)
                if producer is None:
                    stack.pop()
                    order.append(index)
                elif not seen[producer]:
                    seen[producer] = True
                    stack.append((producer, iter(self.predecessors[producer])))
        return order

    def producer(self, tensor: str) -> int | None:
        """Returns the op of the outermost graph that writes the tensor, or None if none does."""
        definition = self._outermost.get(tensor)
        return definition if isinstance(definition, int) else None

    def consumers(self, tensor: str) -> Sequence[int]:
        """Returns the ops that read a tensor of this name, in any body, each once and in rising order."""
        if self._consumers is None:  # Most users of the index never ask.
            self._consumers = {}
            for index, op in enumerate(self.ops):
                for name in dict.fromkeys(filter(None, op.inputs)):
                    self._consumers.setdefault(name, []).append(index)
        return self._consumers.get(tensor, ())

    def tensor(self, index: int | None, name: str) -> Tensor:
        """Returns the tensor's type in the op's own graph, or else in the nearest one around that."""
        while index is not None:
            if tensor := self.graphs[index].tensors.get(name):
                return tensor
            index = self.parents[index]
        return UNKNOWN

    def inputs(self, index: int) -> list[Tensor]:
        """Returns the types of the op's inputs."""
        return [self.tensor(index, name) for name in self.ops[index].inputs]

    def outputs(self, index: int) -> list[Tensor]:
        """Returns the types of the op's outputs."""
        return [self.tensor(index, name) for name in self.ops[index].outputs]

    def upstream(self, starts: Iterable[int], passable: Callable[[int], bool]) -> Iterator[int]:
        """Yields `starts`, and then the ops that lead to them along passable ops, the nearest first."""
        queue = deque(dict.fromkeys(starts))
        seen = set(queue)
        while queue and len(seen) < _MAX_VISITED_OPS:
            index = queue.popleft()
            yield index
            for producer in self.predecessors[index]:
                if producer not in seen and passable(producer):
                    seen.add(producer)
                    queue.append(producer)

    def foldable(self, roots: tuple[Kind, ...] = ()) -> set[int]:
        """Returns the ops of the kinds in `roots`, and the ops that depend only on those and on weights."""
        foldable: set[int] = set()
        for index in self.topological_order:
            if self.kinds[index] in roots:
                foldable.add(index)
            elif foldable.issuperset(self.predecessors[index]) and not is_varying(self.ops[index].type):
                reads_graph_input = any(isinstance(definition, str) for definition in self.definitions[index])
                if not reads_graph_input:
                    foldable.add(index)
        return foldable
