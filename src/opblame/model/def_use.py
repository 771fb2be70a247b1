"""All the ops of a graph and of its bodies in one numbered list, and who feeds whom."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from opblame.model.graph import UNKNOWN, Graph, Op, Tensor
from opblame.model.op_kinds import Kind, is_random, kind_of_op

Feed = int | str | None
"""The op that computes an input; or the name of a graph's input; or None for a weight."""

_FARTHEST = 200
"""Ops that one search may visit. A fusion is far smaller, and the limit keeps matching linear."""


class Wiring:
    def __init__(self, graph: Graph) -> None:
        self.ops: list[Op] = []
        self.holders: list[Graph] = []
        self.parents: list[int | None] = []
        """The loop or branch whose body holds the op."""
        self.body_names: list[str] = []
        self.feeds: list[list[Feed]] = []
        self.before: list[list[int]] = []
        """The ops that feed it; for a loop or branch, also those that yield its bodies' results."""
        self.results = set(self._add(graph, None, "", []))
        self.kinds = [kind_of_op(op.type) for op in self.ops]
        self.after: list[list[int]] = [[] for _ in self.ops]
        for index, earlier in enumerate(self.before):
            for other in earlier:
                self.after[other].append(index)
        self.order = self._sorted()
        """Each op comes after all that feed it, which not every file sees to."""

    def _add(self, graph: Graph, parent: int | None, name: str, outer: list[dict[str, Feed]]) -> list[int]:
        defined: dict[str, Feed] = {**dict.fromkeys(graph.constants), **{key: key for key in graph.inputs}}
        scopes, index = [defined, *outer], len(self.ops)
        for op in graph.ops:
            defined |= dict.fromkeys(filter(None, op.outputs), index)
            index += 1 + sum(1 for body in op.bodies.values() for _ in body.walk())

        def feed(tensor: str) -> Feed:
            return (
                defined[tensor]
                if tensor in defined
                else next((s[tensor] for s in outer if tensor in s), None)
            )

        for op in graph.ops:
            index = len(self.ops)
            self.ops.append(op)
            self.holders.append(graph)
            self.parents.append(parent)
            self.body_names.append(name)
            self.feeds.append([feed(tensor) for tensor in op.inputs])
            self.before.append([found for found in self.feeds[index] if isinstance(found, int)])
            for key, body in op.bodies.items():
                self.before[index] += self._add(body, index, key, scopes)
        return [found for found in map(feed, graph.outputs) if isinstance(found, int)]

    def _sorted(self) -> list[int]:
        order: list[int] = []
        seen = [False] * len(self.ops)
        for root in range(len(self.ops)):
            stack = [] if seen[root] else [(root, iter(self.before[root]))]
            seen[root] = True
            while stack:
                if (earlier := next(stack[-1][1], None)) is None:
                    order.append(stack.pop()[0])
                elif not seen[earlier]:
                    seen[earlier] = True
                    stack.append((earlier, iter(self.before[earlier])))
        return order

    def tensor(self, index: int | None, name: str) -> Tensor:
        """As the op at `index` sees it."""
        while index is not None:
            if name in self.holders[index].tensors:
                return self.holders[index].tensors[name]
            index = self.parents[index]
        return UNKNOWN

    def inputs(self, index: int) -> list[Tensor]:
        return [self.tensor(index, name) for name in self.ops[index].inputs]

    def outputs(self, index: int) -> list[Tensor]:
        return [self.tensor(index, name) for name in self.ops[index].outputs]

    def upstream(self, starts: Iterable[int], passable: Callable[[int], bool]) -> Iterator[int]:
        """Nearest first: `starts`, and the passable ops that lead to them through others that are."""
        queue = deque(dict.fromkeys(starts))
        seen = set(queue)
        while queue and len(seen) < _FARTHEST:
            yield (index := queue.popleft())
            for earlier in self.before[index]:
                if earlier not in seen and passable(earlier):
                    seen.add(earlier)
                    queue.append(earlier)

    def foldable(self, roots: tuple[Kind, ...] = ()) -> set[int]:
        """The ops that depend on nothing but weights, and ops of the kinds in `roots`."""
        found: set[int] = set()
        for index in self.order:
            if self.kinds[index] in roots or (
                not is_random(self.ops[index].type)
                and not any(isinstance(feed, str) for feed in self.feeds[index])
                and found.issuperset(self.before[index])
            ):
                found.add(index)
        return found
