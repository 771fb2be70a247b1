"""The ops that a function can run, as a graph."""

from collections.abc import Collection, Mapping, Sequence

from opblame.model.dtypes import abbreviated
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.tensors import Dimension
from opblame.tools.tensorflow.dialect.module import CONSTANTS, Function, Module, Type

Shapes = Mapping[int, Sequence[Sequence[Dimension] | None]]
"""Of each op's results, by its line."""


def _tensor(kind: Type, shape: Sequence[Dimension] | None = None) -> Tensor:
    return Tensor(abbreviated(kind.dtype), kind.shape if shape is None else tuple(shape))


def read_dataflow(
    module: Module,
    entry: Function,
    inputs: Sequence[Sequence[int]],
    shapes: Shapes,
    folded: Collection[int] = (),
) -> Graph:
    """The ops of bodies stand beside the others. Those on the lines `folded` count as constants."""
    graph = Graph(list(entry.body.arguments), entry.body.returned)
    for (name, kind), shape in zip(entry.body.arguments.items(), inputs, strict=True):
        graph.tensors[name] = _tensor(kind, shape)
    for index, function in enumerate([entry, *module.reached(entry.body.ops)]):
        suffix = f"@{index}" if index else ""  # Each function numbers its values anew.
        for op in function.body.walk():
            outputs = [name + suffix for name in op.results]
            known = shapes.get(op.line) or [None] * len(outputs)
            graph.tensors |= dict(zip(outputs, map(_tensor, op.results.values(), known), strict=False))
            if op.kind in CONSTANTS or op.line in folded:
                graph.constants |= dict.fromkeys(outputs, "")
            else:
                read = [name + suffix for name in op.reads()]
                graph.ops.append(Op(op.name, op.kind, read, outputs, line=op.line))
    return graph
