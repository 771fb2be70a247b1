"""A part of a model, as a model of its own."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from opblame.model.graph import Graph


class Piece(NamedTuple):
    ops: list[int]
    """Positions in the cutter's graph, in an order in which they can run."""
    inputs: list[str]
    outputs: list[str]
    fixed: list[str]
    """Tensors that follow from shapes alone. They become constants, as they do for a compiler."""


class Cutter(Protocol):
    """A model's file, in its own format."""

    suffix: str
    graph: Graph
    """With no bodies: a loop reads what its body reads."""
    nodes_by_op: list[tuple[str, ...]]
    """Each op of `graph` holds the model's nodes of these names, as a loop holds those of its body."""
    opaque: Collection[str]
    """Values that are no tensors, and cannot be an input or an output."""

    def write(
        self, piece: Piece, values: Mapping[str, Any], path: Path, seed: int | None = None
    ) -> list[str]:
        """Returns the names of its inputs. `values` has an array for each of them and for each fixed tensor.

        With a `seed`, the weights are made up.
        """


def input_names(tensors: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """Names that are safe in a file and on a command line, and that no other tensor has."""
    names: dict[str, str] = {}
    for tensor in tensors:
        name = re.sub(r"\W+", "_", tensor, flags=re.ASCII).strip("_")[-60:] or "input"
        while name in (*names.values(), "file", "allow_pickle") or (name != tensor and name in taken):
            name += "_"
        names[tensor] = name
    return names


def flattened(graph: Graph) -> Graph:
    """Returns the graph without bodies. A loop or branch reads what its bodies read from outside."""

    def captured(body: Graph) -> list[str]:
        own = {*body.inputs, *body.constants, *(name for op in body.ops for name in op.outputs)}
        read = [*(name for op in flattened(body).ops for name in op.inputs), *body.outputs]
        return [name for name in read if name not in own]

    flat = Graph(graph.inputs, graph.outputs, [], graph.tensors, graph.constants)
    for op in graph.ops:
        inputs = [*op.inputs, *(name for body in op.bodies.values() for name in captured(body))]
        outputs = list(filter(None, op.outputs))
        flat.ops.append(replace(op, inputs=list(filter(None, inputs)), outputs=outputs, bodies={}))
    return flat


def nested_node_names(graph: Graph) -> list[tuple[str, ...]]:
    """Returns, for each op that `flattened` keeps, its own name and those of the ops in its bodies."""
    names = []
    for op in graph.ops:
        nested = [inner.name for body in op.bodies.values() for _, inner in body.walk()]
        names.append((op.name, *nested))
    return names
