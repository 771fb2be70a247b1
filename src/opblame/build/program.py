"""What a tool hands to the builder for one stage."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from opblame.formats.mlir.unit_history import Part
from opblame.model.compilation import Listing
from opblame.model.graph import Graph


class ComputingOp(NamedTuple):
    """An op that computes some of the model's nodes."""

    type: str
    nodes: tuple[int, ...]


class Program(NamedTuple):
    """The program at one stage. Each op of its listing already has its origins and its nodes."""

    listing: Listing
    graph: Graph | None = None
    """The dataflow behind the listing, if it is to be stored."""

    ops: Sequence[ComputingOp] = ()
    """For a `GraphHistory`: the ops from which it tells what became of each node."""
    unplaced_nodes: Collection[int] = ()
    """For a `GraphHistory`: nodes that no op is known to compute, and that are not known to be gone."""

    parts: Sequence[Part] = ()
    """For a history of MLIR: the functions or modules that were printed, in the order of the listing."""
