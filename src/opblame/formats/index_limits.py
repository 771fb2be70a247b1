"""Finds how large the values of an integer input may be, from the tables that the model indexes with it."""

from collections.abc import Mapping

from opblame.model.graph import Graph, Op
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.model.tensors import Dimension

_VALUE_PRESERVING = (
    Kind.CAST,
    Kind.CONCAT,
    Kind.EXPAND,
    Kind.IDENTITY,
    Kind.SLICE,
    Kind.TRANSPOSE,
    Kind.VIEW,
)
_SHAPE_PRESERVING = (Kind.CAST, Kind.IDENTITY, Kind.QUANTISE)
_GATHERS = ("Gather", "GatherElements", "GatherBlockQuantized")


def _axis_attribute(gather: Op) -> str:
    return gather.attributes.get("axis", gather.attributes.get("gather_axis", "0"))


def _gather_axis(gather: Op, constants: Mapping[str, str]) -> int:
    """Returns the axis, which is the third input or else an attribute. It is 0 where it is not known."""
    has_axis_input = gather.type == "Gather" and len(gather.inputs) > 2
    text = constants.get(gather.inputs[2], "") if has_axis_input else _axis_attribute(gather)
    if not text.strip("[-]").isdecimal():
        return 0
    return int(text.strip("[]"))


def _table_size(shape: tuple[Dimension, ...], axis: int) -> int:
    """Returns the size along the axis. Where that is not known it is 0."""
    if not -len(shape) <= axis < len(shape):
        return 0
    size = shape[axis]
    return size if isinstance(size, int) else 0


def index_limit(graph: Graph, name: str) -> int | None:
    """Returns the size of the smallest table that the input `name` indexes, or None if it indexes none."""
    shapes: dict[str, tuple[Dimension, ...] | None] = {}
    constants: dict[str, str] = {}
    seen_graphs = set()
    index_tensors = {name}
    table_sizes = []
    for subgraph, op in graph.walk():
        if id(subgraph) not in seen_graphs:
            seen_graphs.add(id(subgraph))
            shapes |= {key: tensor.shape for key, tensor in subgraph.tensors.items()}
            constants |= subgraph.constants
        kind = kind_of_op(op.type)
        if kind in _SHAPE_PRESERVING and op.inputs and op.outputs and not shapes.get(op.outputs[0]):
            shapes[op.outputs[0]] = shapes.get(op.inputs[0])
        if kind in _VALUE_PRESERVING and op.type != "Range" and index_tensors.intersection(op.inputs):
            index_tensors.update(op.outputs)
        elif op.type in _GATHERS and len(op.inputs) > 1 and op.inputs[1] in index_tensors:
            table_shape = shapes.get(op.inputs[0]) or ()
            table_sizes.append(_table_size(table_shape, _gather_axis(op, constants)))
    return min(table_sizes, default=None)
