"""Counts what one call of an ATen op must do, from the tensors that it read and wrote.

A count is right or absent, and a multiply-add is two operations.
"""

import math
from collections.abc import Mapping, Sequence

from opblame.model.graph import UNKNOWN, Op, Tensor
from opblame.model.op_kinds import ELEMENTWISE, Kind, kind_of_op
from opblame.model.timing import Work
from opblame.tools.pytorch.traced import Value, tensor_of

Sizes = tuple[int, ...]

_LEFT_FACTOR = {"mm": 0, "bmm": 0, "matmul": 0, "mv": 0, "dot": 0, "addmm": 1, "baddbmm": 1, "addmv": 1}
"""This is the position of a product's left side among its tensors."""
_FORWARD_CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")
_TRANSPOSED_CONVOLUTIONS = ("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
_MIN_ATTENTION_TENSORS = 3
_DYNAMOS_IS_CAUSAL = "arg5"
"""Dynamo's graph does not name the arguments that were given by position."""


def _attention(op: Op, inputs: Sequence[Sizes]) -> int | None:
    """Counts the two products. A causal kernel may skip some blocks, so it has no count."""
    is_causal = "True" in (op.attributes.get("is_causal"), op.attributes.get(_DYNAMOS_IS_CAUSAL))
    if is_causal or len(inputs) < _MIN_ATTENTION_TENSORS:
        return None
    query, key, value = inputs[:_MIN_ATTENTION_TENSORS]
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _convolution(places: Sizes, weights: Sizes) -> int | None:
    """Each weight is used once at each place: of the result, or of the input if it is transposed."""
    channel_axis = 1 - len(weights)
    if len(places) < -channel_axis or places[channel_axis] != weights[0] or not weights[0]:
        return None
    return 2 * math.prod(places) // weights[0] * math.prod(weights)


def _contraction(op: Op, inputs: Sequence[Sizes], result: Sizes) -> int | None:
    name = op.type.removeprefix("aten::")
    if name == "scaled_dot_product_attention":
        return _attention(op, inputs)
    position = _LEFT_FACTOR.get(name, 0)
    if len(inputs) < position + 2 or not inputs[position] or not inputs[position + 1]:
        return None
    left, right = inputs[position : position + 2]
    if name in _FORWARD_CONVOLUTIONS:
        return _convolution(result, right)
    if name in _TRANSPOSED_CONVOLUTIONS:
        return _convolution(left, right)
    if name == "linear":
        right_depth = right[-1]
    elif name in _LEFT_FACTOR:
        right_depth = right[-2] if len(right) > 1 else right[0]
    else:
        return None
    return 2 * math.prod(result) * left[-1] if left[-1] == right_depth else None


def operations(op: Op, tensors: Mapping[str, Tensor]) -> int | None:
    """Returns an op's arithmetic operations: 0 if it only moves data, and None if that is not known."""
    kind = kind_of_op(op.type)
    inputs = [tensors.get(name, UNKNOWN).sizes for name in op.inputs]
    known_inputs = [sizes for sizes in inputs if sizes is not None]
    result = tensors.get(op.outputs[0], UNKNOWN).sizes if op.outputs else None
    if result is None or len(known_inputs) < len(inputs):
        return None
    if kind in (Kind.MATMUL, Kind.CONV):
        return _contraction(op, known_inputs, result)
    if kind in ELEMENTWISE:
        return math.prod(result)
    if kind in (Kind.REDUCE, Kind.NORMALISE):
        return math.prod(known_inputs[0]) if known_inputs else None
    return None if kind in (Kind.OTHER, Kind.POOL) else 0


def _bytes_of(value: Value) -> int | None:
    """Returns the bytes that a tensor covers. Along an axis with no stride, it repeats the same ones."""
    if value.shape is None or value.strides is None:
        return None
    distinct = [size for size, stride in zip(value.shape, value.strides, strict=True) if stride or not size]
    return tensor_of(value.dtype, distinct).bytes


def _bytes_moved(op: Op, values: Mapping[str, Value], is_in_place: bool) -> int | None:
    if not op.outputs or not all(name in values for name in (*op.inputs, *op.outputs)):
        return None
    kind = kind_of_op(op.type)
    is_view = not is_in_place and all(values[name].storage != name for name in op.outputs)
    if is_view or kind in (Kind.OTHER, Kind.EXPAND):  # Such an op need not read its inputs, or all of them.
        return None
    read = op.outputs if kind is Kind.GATHER else dict.fromkeys(op.inputs)
    sizes = [_bytes_of(values[name]) for name in (*read, *op.outputs)]
    return None if None in sizes else sum(filter(None, sizes))


def eager_work(op: Op, tensors: Mapping[str, Tensor], values: Mapping[str, Value], is_in_place: bool) -> Work:
    """Returns the work of an op that runs by itself."""
    return Work(operations(op, tensors) or None, _bytes_moved(op, values, is_in_place))
