"""How large the values of an integer input may be, judged by the tables that the model indexes with it."""

from opblame.model.graph import Graph
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.model.tensors import Dimension

_KEEP_VALUES = (Kind.CAST, Kind.CONCAT, Kind.EXPAND, Kind.IDENTITY, Kind.SLICE, Kind.TRANSPOSE, Kind.VIEW)
_KEEP_SHAPE = (Kind.CAST, Kind.IDENTITY, Kind.QUANTISE)


def index_limit(graph: Graph, name: str) -> int | None:
    """The size of the smallest such table; None if there is none."""
    shapes: dict[str, tuple[Dimension, ...] | None] = {}
    values: dict[str, str] = {}
    carriers, limits, seen = {name}, [], set()
    for holder, op in graph.walk():
        if id(holder) not in seen:
            seen.add(id(holder))
            shapes |= {key: tensor.shape for key, tensor in holder.tensors.items()}
            values |= holder.constants
        kind = kind_of_op(op.type)
        if kind in _KEEP_SHAPE and op.inputs and op.outputs and not shapes.get(op.outputs[0]):
            shapes[op.outputs[0]] = shapes.get(op.inputs[0])
        if kind in _KEEP_VALUES and op.type != "Range" and carriers.intersection(op.inputs):
            carriers.update(op.outputs)
        elif op.type in ("Gather", "GatherElements") and carriers.intersection(op.inputs[1:2]):
            given = values.get(op.inputs[2], "") if len(op.inputs) > 2 else op.attributes.get("axis", "0")
            axis = int(given.strip("[]")) if given.strip("[-]").isdecimal() else 0
            table = shapes.get(op.inputs[0]) or ()
            size = table[axis] if -len(table) <= axis < len(table) else None
            limits.append(size if isinstance(size, int) else 1)
    return min(limits, default=None)
