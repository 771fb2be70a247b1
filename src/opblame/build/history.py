"""Says what each stage changed against the stages before it.

A runtime prints its whole graph each time, so a stage is compared with the one before. An MLIR compiler
prints only the functions that a pass ran on, so each function is compared with its own last dump.
"""

from collections import Counter
from typing import NamedTuple, Protocol

from opblame.build.program import Program
from opblame.formats.mlir.unit_history import UnitHistory
from opblame.formats.mlir.units import Part
from opblame.model.compilation import Edit, Listing, NodeChange, Stage


class Changes(NamedTuple):
    """This is what one stage did to the text and to each node."""

    edits: list[Edit]
    by_node: dict[int, NodeChange]


class History(Protocol):
    """A history is shown `source`, and then each pass and phase in order."""

    def start(self, stage: Stage, program: Program) -> None:
        """Takes in the `source` stage."""

    def advance(self, stage: Stage, program: Program) -> Changes:
        """Takes in a later stage, and fills in its counts of ops."""


_Computation = tuple[tuple[str, ...], frozenset[int]]
"""One stage computes one node with ops of these types, which have these nodes in all."""


def _count_ops(listing: Listing) -> Counter[str]:
    return Counter(line.op for line in listing.lines if line.op)


def _ops_without_origin(stage: Stage) -> int:
    return stage.ops - stage.ops_with_origin


class GraphHistory:
    """Follows a program that is listed whole at every stage."""

    def __init__(self, node_types: list[str]) -> None:
        self._computations: list[_Computation] = [
            ((op_type,), frozenset((node,))) for node, op_type in enumerate(node_types)
        ]
        self._last_stage = Stage("", "", "source")
        self._last_listing = Listing([])

    def start(self, stage: Stage, program: Program) -> None:
        self._last_stage = stage
        self._last_listing = program.listing

    def advance(self, stage: Stage, program: Program) -> Changes:
        listing = program.listing
        stage.count_ops(listing)
        if listing is self._last_listing:
            edit = Edit("model", [(1, len(listing))], self._last_stage.name, [(1, len(listing))])
            self._last_stage = stage
            return Changes([edit], {})
        old_ops = _count_ops(self._last_listing)
        new_ops = _count_ops(listing)
        stage.removed = dict((old_ops - new_ops).most_common())
        stage.added = dict((new_ops - old_ops).most_common())
        # A compiler that states no origin at all has lost none.
        if stage.ops_with_origin and not program.keeps_origins:
            stage.origins_lost = max(0, _ops_without_origin(stage) - _ops_without_origin(self._last_stage))
        edit = Edit("model", [(1, len(listing))], self._last_stage.name, [(1, len(self._last_listing))])
        self._last_stage = stage
        self._last_listing = listing
        return Changes([edit], self._node_changes(stage.name, program))

    def _node_changes(self, stage: str, program: Program) -> dict[int, NodeChange]:
        computations: list[_Computation] = [((), frozenset())] * len(self._computations)
        for op in program.ops:
            group = frozenset(op.nodes)
            for node in group:
                op_types, fused_nodes = computations[node]
                # The nodes of a large fusion share one set, which keeps this linear.
                if op_types:
                    computations[node] = (tuple(sorted((*op_types, op.type))), fused_nodes | group)
                else:
                    computations[node] = ((op.type,), group)

        changes = {}
        for node, (old, new) in enumerate(zip(self._computations, computations, strict=True)):
            (old_types, old_nodes), (new_types, new_nodes) = old, new
            if (old_types == new_types and new_nodes <= old_nodes) or node in program.unplaced_nodes:
                continue
            before = Counter(old_types)
            after = Counter(new_types)
            changes[node] = NodeChange(
                stage,
                removed=dict(before - after),
                added=dict(after - before),
                ops=len(new_types),
                fused_with=sorted(new_nodes - old_nodes - {node}),
            )
        self._computations = computations
        return changes


class DumpHistory:
    """Follows an MLIR compiler's own files and pass dumps, which may lack locations."""

    def __init__(self) -> None:
        self._units = UnitHistory(merges_fuse=True)

    def differs(self, part: Part) -> bool:
        """Says whether a dump shows anything that the stages so far have not."""
        return self._units.differs(part)

    def start(self, stage: Stage, program: Program) -> None:
        if program.parts:  # A model that is no MLIR has no functions to follow.
            self._units.advance(Stage(stage.name, stage.title, stage.kind), program.parts, program.listing)

    def advance(self, stage: Stage, program: Program) -> Changes:
        changes = Changes(*self._units.advance(stage, program.parts, program.listing))
        if not stage.ops_with_origin:  # Locations that were not printed are not lost.
            stage.origins_lost = 0
        return changes
