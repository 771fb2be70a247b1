"""Counts the operations of ATen's convolutions and products, from the inputs that `record_shapes` records.

A trace does not have the shapes of results, so those are worked out. A count is right or absent, and a
multiply-add is two operations.
"""

import json
import math
from itertools import zip_longest

from opblame.formats.timeline.op_times import TracedOp

Sizes = list[int]

_FIRST_FACTOR = {
    "aten::mm": 0,
    "aten::bmm": 0,
    "aten::matmul": 0,
    "aten::_int_mm": 0,
    "aten::_scaled_mm": 0,
    "aten::addmm": 1,
    "aten::baddbmm": 1,
}
"""The position of a product's left side among its inputs. The right side follows it."""
_CONVOLUTIONS = ("aten::conv1d", "aten::conv2d", "aten::conv3d")
_GENERAL_CONVOLUTIONS = ("aten::convolution", "aten::_convolution")
"""Their input at `_IS_TRANSPOSED` says whether they are transposed."""
_STRIDE, _PADDING, _DILATION, _IS_TRANSPOSED = 3, 4, 5, 6
_BACKWARD_IS_TRANSPOSED, _WANTED_GRADIENTS = 7, 10
_IS_CAUSAL = 5


def _sizes(stated: object) -> Sizes:
    """Raises ValueError for anything but a list of one or more sizes, such as a nested tensor's."""
    if (
        not isinstance(stated, list)
        or not stated
        or not all(type(size) is int and size >= 0 for size in stated)
    ):
        raise ValueError(stated)
    return stated


def _product(left: Sizes, right: Sizes) -> int | None:
    """Counts `torch.matmul`. Its batch dimensions broadcast, and a vector counts as one row or column."""
    *left_batch, rows, depth = left if len(left) > 1 else [1, *left]
    *right_batch, right_depth, columns = right if len(right) > 1 else [*right, 1]
    if depth != right_depth:
        return None
    pairs = zip_longest(reversed(left_batch), reversed(right_batch), fillvalue=1)
    batch = math.prod(second if first == 1 else first for first, second in pairs)
    return 2 * batch * rows * depth * columns


def _for_each_axis(stated: str, axes: int) -> Sizes:
    """Reads an option such as `[2, 2]`. A single number holds for all axes."""
    values = _sizes(json.loads(stated))
    return values * axes if len(values) == 1 else values


def _convolution(data: Sizes, weights: Sizes, values: list[str]) -> int | None:
    """Counts a convolution. It uses each weight once at each place of the result."""
    window = weights[2:]
    axes = len(window)
    if not axes or len(data) not in (axes + 1, axes + 2):  # The batch dimension may be left out.
        return None
    options = (_for_each_axis(values[position], axes) for position in (_STRIDE, _PADDING, _DILATION))
    places = math.prod(data[: -axes - 1])
    for size, kernel, stride, padding, dilation in zip(data[-axes:], window, *options, strict=True):
        reach = dilation * (kernel - 1) + 1
        places *= max(0, (size + 2 * padding - reach) // stride + 1)
    return 2 * places * math.prod(weights)


def _convolution_backward(shapes: list[Sizes], values: list[str]) -> int | None:
    """Counts the gradients of the data and of the weights, which each cost as much as the forward pass."""
    gradient, _, weights = map(_sizes, shapes[:3])
    if values[_BACKWARD_IS_TRANSPOSED] != "False":
        return None
    wanted = values[_WANTED_GRADIENTS].strip("[]").split(", ")[:2].count("True")
    return 2 * wanted * math.prod(gradient) * math.prod(weights[1:])


def _attention(shapes: list[Sizes], values: list[str]) -> int | None:
    """Counts the two products. A causal kernel may skip some blocks, so it has no count."""
    if values[_IS_CAUSAL] != "False":
        return None
    query, key, value = map(_sizes, shapes[:3])
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _count_call(op_type: str, operands: str) -> int | None:
    shapes, values = json.loads(operands)
    if op_type in _FIRST_FACTOR:
        first = _FIRST_FACTOR[op_type]
        return _product(_sizes(shapes[first]), _sizes(shapes[first + 1]))
    if op_type == "aten::linear":
        return _product(_sizes(shapes[0]), _sizes(shapes[1])[::-1])
    if op_type in _CONVOLUTIONS or (op_type in _GENERAL_CONVOLUTIONS and values[_IS_TRANSPOSED] == "False"):
        return _convolution(_sizes(shapes[0]), _sizes(shapes[1]), values)
    if op_type == "aten::convolution_backward":
        return _convolution_backward(shapes, values)
    if op_type == "aten::scaled_dot_product_attention":
        return _attention(shapes, values)
    return None


def count_operations(op_type: str, operands: str) -> int | None:
    """Returns the operations of one call, given `EventName.operands`, or None if those do not tell."""
    try:
        return _count_call(op_type, operands)
    except (ValueError, TypeError, LookupError, AttributeError, ZeroDivisionError):
        return None  # An older release records less, and so does `padding="same"`.


def operations_per_call(op: TracedOp) -> int | None:
    """Returns the mean over the op's calls, or None if the trace does not tell it for all of them."""
    if op.calls_by_operands.total() != op.calls:
        return None
    total = 0
    for operands, calls in op.calls_by_operands.items():
        count = count_operations(op.type, operands)
        if count is None:
            return None
        total += count * calls
    return total // op.calls or None
