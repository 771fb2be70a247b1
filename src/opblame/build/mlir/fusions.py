"""Finds fused ops that kept only the location of their last part, as a Conv that absorbed its Relu.

Such an op does other work than the line that it names. Its real origins are a chain of vanished lines, which
starts with a line that does the op's work, and ends with the named one.
"""

from collections import Counter
from functools import cached_property
from itertools import count

from opblame.formats.mlir.dataflow import read_dataflow
from opblame.formats.mlir.op_roles import Role, is_function, role
from opblame.formats.mlir.outline import Outline
from opblame.model.compilation import Listing
from opblame.model.graph import Graph

_MAX_ABSORBED_OPS = 8
"""The search goes back at most this many ops from the named line."""
_GRAPH_OUTPUT = 0
"""This is no line. It stands for the consumer of the graph's outputs."""


def _is_same_work(op: str, other: str) -> bool:
    """Says whether two ops are both contractions, or have one name apart from dialect and case."""
    if role(op) is Role.CONTRACT and role(other) is Role.CONTRACT:
        return True
    return op.rpartition(".")[2].lower() == other.rpartition(".")[2].lower()


class Fusions:
    """Recovers the origins of fused ops from the dataflow of one phase, the base."""

    def __init__(self, base: Listing, graph: Graph | None = None) -> None:
        """Without `graph`, the dataflow is read from the base's text."""
        self._base = base
        self._graph = graph

    @cached_property
    def _exclusive_producers(self) -> dict[int, list[int]]:
        """Gives, for each line, the lines of the computing ops that feed it and nothing else."""
        functions = (number for number, line in self._base if is_function(line.op))
        graph = self._graph or read_dataflow(self._base, functions)
        consumers_by_tensor = {name: {_GRAPH_OUTPUT} for name in graph.outputs}
        for op in graph.ops:
            for name in op.inputs:
                consumers_by_tensor.setdefault(name, set()).add(op.line)

        producers: dict[int, list[int]] = {}
        for op in graph.ops:
            consumers = {line for name in op.outputs for line in consumers_by_tensor.get(name, ())}
            if len(consumers) == 1 and role(op.type) >= Role.COMPUTE:
                producers.setdefault(consumers.pop(), []).append(op.line)
        return producers

    def _absorbed_chain(self, op: str, last_line: int, surviving_lines: set[int]) -> tuple[int, ...]:
        """Returns the lines from a vanished op of this kind up to `last_line`, if all between are gone too.

        If two chains of one length fit, it returns neither.
        """
        chains: list[tuple[int, ...]] = [(last_line,)]
        for _ in range(_MAX_ABSORBED_OPS):
            longer_chains = []
            for chain in chains:
                for producer in self._exclusive_producers.get(chain[0], ()):
                    if producer not in surviving_lines:
                        longer_chains.append((producer, *chain))
            chains = longer_chains
            fitting = [chain for chain in chains if _is_same_work(op, self._base[chain[0]].op)]
            if fitting:
                return fitting[0] if len(fitting) == 1 else ()
        return ()

    def in_outline(self, outline: Outline, origins: list[tuple[int, ...]]) -> dict[int, tuple[int, ...]]:
        """Returns the origins of each op that does a vanished op's work under a later name, by index."""
        # `origins` has an entry for each line of a dump, so only its distinct values are looped over.
        op_counts = Counter(origins)
        index_by_origins = dict(zip(origins, count(), strict=False))
        surviving_lines = {line for lines in op_counts for line in lines}
        fused_origins = {}
        for lines, op_count in op_counts.items():
            if op_count > 1 or len(lines) != 1:
                continue
            [named_line] = lines
            index = index_by_origins[lines]
            op = outline.ops[index]
            named_op = self._base[named_line].op
            if op == named_op or role(op) < Role.COMPUTE or _is_same_work(op, named_op):
                continue
            if chain := self._absorbed_chain(op, named_line, surviving_lines):
                fused_origins[index] = chain
        return fused_origins
