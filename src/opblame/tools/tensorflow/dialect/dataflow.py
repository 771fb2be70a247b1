"""Turns the ops that a function can run into a graph."""

from collections.abc import Collection, Mapping, Sequence

from opblame.model.dtypes import abbreviated
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.tensors import Dimension
from opblame.tools.tensorflow.dialect.module import CONSTANTS, Function, Module, Type

Shapes = Mapping[int, Sequence[Sequence[Dimension] | None]]
"""This gives the shapes of an op's results, by the op's line."""


def _tensor(declared: Type, shape: Sequence[Dimension] | None) -> Tensor:
    return Tensor(abbreviated(declared.dtype), declared.shape if shape is None else tuple(shape))


def read_dataflow(
    module: Module,
    entry: Function,
    input_shapes: Sequence[Sequence[int]],
    shapes: Shapes,
    folded_lines: Collection[int] = (),
) -> Graph:
    """Returns one flat graph, in which the ops of regions and of callees stand beside the others.

    The ops on `folded_lines` count as constants.
    """
    graph = Graph(inputs=list(entry.body.arguments), outputs=entry.body.returned)
    for (name, declared), input_shape in zip(entry.body.arguments.items(), input_shapes, strict=True):
        graph.tensors[name] = _tensor(declared, input_shape)
    for index, function in enumerate([entry, *module.called_functions(entry.body.ops)]):
        suffix = f"@{index}" if index else ""  # Each function numbers its values anew.
        for op in function.body.walk():
            outputs = [name + suffix for name in op.results]
            result_shapes = shapes.get(op.line) or [None] * len(outputs)
            for name, declared, shape in zip(outputs, op.results.values(), result_shapes, strict=False):
                graph.tensors[name] = _tensor(declared, shape)
            if op.kind in CONSTANTS or op.line in folded_lines:
                graph.constants |= dict.fromkeys(outputs, "")
            else:
                inputs = [name + suffix for name in op.used_values()]
                graph.ops.append(Op(op.name, op.kind, inputs, outputs, line=op.line))
    return graph
