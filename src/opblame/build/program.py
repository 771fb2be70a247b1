"""Defines what a tool hands to the builder for one stage."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from opblame.formats.mlir.units import Part
from opblame.model.compilation import Listing
from opblame.model.graph import Graph


class ComputingOp(NamedTuple):
    """This is an op that computes some of the model's nodes."""

    type: str
    nodes: tuple[int, ...]


class Program(NamedTuple):
    """This is the program at one stage. Each op of its listing already has its origins and its nodes."""

    listing: Listing
    graph: Graph | None = None
    """This is the dataflow behind the listing, if it is to be stored."""

    ops: Sequence[ComputingOp] = ()
    """A `GraphHistory` tells from these ops what became of each node."""
    unplaced_nodes: Collection[int] = ()
    """No op is known to compute these nodes, nor are they known to be gone. A `GraphHistory` skips them."""
    keeps_origins: bool = False
    """No origin was lost in making it, though it may have more ops of an origin that was lost before."""

    parts: Sequence[Part] = ()
    """A history of MLIR follows these functions or modules, which are in the order of the listing."""
