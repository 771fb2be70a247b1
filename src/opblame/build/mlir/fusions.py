"""Finds fused ops that kept only the location of their last part, as a Conv that took in its Relu."""

from collections import Counter
from functools import cached_property
from itertools import count

from opblame.formats.mlir.dataflow import read_dataflow
from opblame.formats.mlir.op_roles import Role, is_function, role
from opblame.formats.mlir.syntax import Outline
from opblame.model.compilation import Listing
from opblame.model.graph import Graph

_LONGEST_CHAIN = 8


def _is_same_work(op: str, other: str) -> bool:
    if role(op) is Role.CONTRACT and role(other) is Role.CONTRACT:
        return True
    return op.rpartition(".")[2].lower() == other.rpartition(".")[2].lower()


class Fusions:
    def __init__(self, base: Listing, graph: Graph | None = None) -> None:
        """Without `graph`, the dataflow is read from the base's text."""
        self._base, self._graph = base, graph

    @cached_property
    def _feeders(self) -> dict[int, list[int]]:
        """By line: the lines of the working ops that feed it, and nothing else."""
        functions = (number for number, line in self._base if is_function(line.op))
        graph = self._graph or read_dataflow(self._base, functions)
        users: dict[str, set[int]] = {name: {0} for name in graph.outputs}
        for op in graph.ops:
            for name in op.inputs:
                users.setdefault(name, set()).add(op.line)
        feeders: dict[int, list[int]] = {}
        for op in graph.ops:
            own = {user for name in op.outputs for user in users.get(name, ())}
            if len(own) == 1 and role(op.type) >= Role.COMPUTE:
                feeders.setdefault(own.pop(), []).append(op.line)
        return feeders

    def _chain(self, op: str, last: int, present: set[int]) -> tuple[int, ...]:
        """Returns the lines from a vanished op of this kind up to `last`, if all between are gone too."""
        chains: list[tuple[int, ...]] = [(last,)]
        for _ in range(_LONGEST_CHAIN):
            chains = [
                (feeder, *chain)
                for chain in chains
                for feeder in self._feeders.get(chain[0], ())
                if feeder not in present
            ]
            if fitting := [chain for chain in chains if _is_same_work(op, self._base[chain[0]].op)]:
                return fitting[0] if len(fitting) == 1 else ()
        return ()

    def in_outline(self, outline: Outline, origins: list[tuple[int, ...]]) -> dict[int, tuple[int, ...]]:
        """Returns the origins of each op that does a vanished op's work under a later name, by index."""
        uses = Counter(origins)
        indexes = dict(zip(origins, count(), strict=False))
        present = {line for lines in uses for line in lines}
        found = {}
        for lines, times in uses.items():
            if times > 1 or len(lines) > 1 or not lines:
                continue
            op, named = outline.ops[indexes[lines]], self._base[lines[0]].op
            if op == named or role(op) < Role.COMPUTE or _is_same_work(op, named):
                continue
            if chain := self._chain(op, lines[0], present):
                found[indexes[lines]] = chain
        return found
