"""Describes a part of a model that is cut out to run as a model of its own."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from opblame.model.graph import Graph

PIECE_FUNCTION = "build"
"""A piece that is a file of Python has a function of this name, which makes the model and its inputs."""

_MAX_INPUT_NAME_LENGTH = 60
_RESERVED_NAMES = ("file", "allow_pickle")
"""`numpy.savez` has parameters of these names, so it cannot save an array under one."""


class Piece(NamedTuple):
    """A piece is a set of ops, with the tensors that cross its border."""

    ops: list[int]
    """These are positions in the cutter's graph, in an order in which they can run."""
    inputs: list[str]
    """The piece is given these tensors."""
    outputs: list[str]
    """The piece returns these tensors."""
    fixed: list[str]
    """These tensors follow from shapes alone. They become constants, as they do for a compiler."""
    is_flexible: bool = False
    """Says that it will run on inputs of other sizes too, if its format can leave those open."""


class Cutter(Protocol):
    """A cutter holds a model's file, and writes pieces of it in the same format."""

    suffix: str
    """The name of a piece's file ends with this."""
    graph: Graph
    """This is the model without bodies: a loop reads what its body reads."""
    nodes_by_op: list[tuple[str, ...]]
    """Each op of `graph` holds the model's nodes of these names, as a loop holds those of its body."""
    opaque: Collection[str]
    """These values are not tensors, and so cannot be an input or an output."""

    def write(
        self, piece: Piece, values: Mapping[str, Any], path: Path, seed: int | None = None
    ) -> list[str]:
        """Writes the piece to `path`, and returns the names that its inputs have there.

        `values` has an array for each input and each fixed tensor. With a `seed`, the weights are made up.
        """


def input_names(tensors: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """Gives each tensor a name that is safe in a file and on a command line, and that no other has."""
    names: dict[str, str] = {}
    for tensor in tensors:
        words = re.sub(r"\W+", "_", tensor, flags=re.ASCII).strip("_")
        name = words[-_MAX_INPUT_NAME_LENGTH:] or "input"
        while name in _RESERVED_NAMES or name in names.values() or (name != tensor and name in taken):
            name += "_"
        names[tensor] = name
    return names


def _outer_tensors(body: Graph) -> list[str]:
    """Returns the tensors that a body reads or returns, and does not define itself."""
    defined = {*body.inputs, *body.constants}
    for op in body.ops:
        defined.update(op.outputs)
    read = [name for op in flattened(body).ops for name in op.inputs]
    return [name for name in (*read, *body.outputs) if name not in defined]


def flattened(graph: Graph) -> Graph:
    """Returns the graph without bodies. A loop or branch reads what its bodies read from outside."""
    ops = []
    for op in graph.ops:
        read = list(op.inputs)
        for body in op.bodies.values():
            read += _outer_tensors(body)
        inputs = [name for name in read if name]
        outputs = [name for name in op.outputs if name]
        ops.append(replace(op, inputs=inputs, outputs=outputs, bodies={}))
    return Graph(graph.inputs, graph.outputs, ops, tensors=graph.tensors, constants=graph.constants)


def nested_node_names(graph: Graph) -> list[tuple[str, ...]]:
    """Returns, for each op that `flattened` keeps, its own name and those of the ops in its bodies."""
    names = []
    for op in graph.ops:
        nested = [inner.name for body in op.bodies.values() for _, inner in body.walk()]
        names.append((op.name, *nested))
    return names
