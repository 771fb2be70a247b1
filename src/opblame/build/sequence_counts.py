"""Counts the arithmetic of ONNX's ops for attention and for recurrent layers. A multiply-add counts as two.

Only the products count. Each new token is counted against all the keys, also those that a mask hides.
"""

import math
from collections.abc import Callable, Sequence

from opblame.model.graph import UNKNOWN, Op, Tensor

_HEADS_APART = 4
"""A tensor of this rank is batch, heads, length and head size. One of a lower rank has its length second."""
_ONNX_PAST_KEY = 4
_FUSED_PAST = 4
_MULTI_HEAD_PAST_KEY = 6
_MULTI_HEAD_PAST_LENGTH = 8
"""These are positions among the ops' inputs."""


def _is_given(op: Op, position: int) -> bool:
    return position < len(op.inputs) and bool(op.inputs[position])


def _at(tensors: Sequence[Tensor], position: int) -> Tensor:
    return tensors[position] if position < len(tensors) else UNKNOWN


def _length(tensor: Tensor) -> int | None:
    """Returns how many tokens a tensor of queries or keys has."""
    sizes = tensor.sizes
    if not sizes or len(sizes) < 3:
        return None
    return sizes[2] if len(sizes) == _HEADS_APART else sizes[1]


def _with_past(op: Op, inputs: Sequence[Tensor], past: int, new_keys: int | None) -> int | None:
    """Returns the number of keys, with those of the cache at the position `past`."""
    if new_keys is None or not _is_given(op, past):
        return new_keys
    sizes = _at(inputs, past).sizes
    return new_keys + sizes[-2] if sizes and len(sizes) >= _HEADS_APART else None


def _two_products(query_elements: int | None, result: Tensor, keys: int | None) -> int | None:
    """Each element of the queries meets each key once, and each element of the result each value."""
    if query_elements is None or result.elements is None or keys is None:
        return None
    return 2 * (query_elements + result.elements) * keys


def _attention(op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int | None:
    """Counts ONNX's own op, or else ONNX Runtime's, whose second input is the weights of its projections."""
    source = _at(inputs, 0)
    second = _at(inputs, 1)
    result = _at(outputs, 0)
    if not op.inputs or not source.sizes or not second.sizes or not result.sizes:
        return None
    if len(second.sizes) > 2:
        return _two_products(source.elements, result, _with_past(op, inputs, _ONNX_PAST_KEY, _length(second)))
    if op.attributes.get("past_present_share_buffer", "0") != "0":
        return None
    tokens = math.prod(source.sizes[:-1])
    query_width = (second.sizes[-1] - result.sizes[-1]) // 2
    products = _two_products(
        tokens * query_width, result, _with_past(op, inputs, _FUSED_PAST, _length(source))
    )
    return None if products is None else products + 2 * tokens * math.prod(second.sizes)


def _multi_head(op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int | None:
    if not op.inputs or _is_given(op, _MULTI_HEAD_PAST_LENGTH):  # Only a value tells how full the cache is.
        return None
    query = _at(inputs, 0)
    result = _at(outputs, 0)
    if _is_given(op, 1):
        query_elements, new_keys = query.elements, _length(_at(inputs, 1))
    else:  # Queries, keys and values are packed into one tensor.
        query_elements, new_keys = result.elements, _length(query)
    return _two_products(query_elements, result, _with_past(op, inputs, _MULTI_HEAD_PAST_KEY, new_keys))


def _group_query(op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int | None:
    """The cache that it returns has all the keys, unless that is a buffer which it only fills further."""
    result = _at(outputs, 0)
    present = _at(outputs, 1)
    if not inputs or any(tensor.sizes == present.sizes for tensor in inputs):
        return None
    keys = _length(present)
    window = int(op.attributes.get("local_window_size", "-1"))
    if keys is not None and 0 < window < keys:
        return None
    return _two_products(result.elements, result, keys)


def _recurrent(op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int | None:
    """Each step of each sequence uses every weight for the input, and every one for the state, once."""
    sequences = _at(inputs, 0).sizes
    input_weights = _at(inputs, 1).elements
    state_weights = _at(inputs, 2).elements
    if not op.inputs or not sequences or input_weights is None or state_weights is None:
        return None
    return 2 * math.prod(sequences[:-1]) * (input_weights + state_weights)


SEQUENCE_COUNTS: dict[str, Callable[[Op, Sequence[Tensor], Sequence[Tensor]], int | None]] = {
    "Attention": _attention,
    "MultiHeadAttention": _multi_head,
    "GroupQueryAttention": _group_query,
    "LSTM": _recurrent,
    "DynamicQuantizeLSTM": _recurrent,
    "GRU": _recurrent,
    "RNN": _recurrent,
}
"""Each function is given an op and the types of its inputs and outputs. An op that is known only from a
profile has no `inputs`, and there a tensor's position does not tell which one it is."""
