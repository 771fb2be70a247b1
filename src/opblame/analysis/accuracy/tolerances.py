"""Says how far a value may be off before it counts as wrong.

The default `atol` follows from the scale of the values, which is a large magnitude that is no outlier. A
channel is all of a tensor's values with one index along some axis, and has a scale of its own.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.model.dtypes import is_integral
from opblame.model.graph import Graph

Array = NDArray[Any]

_RTOL_BY_DTYPE = {"float64": 1e-9, "complex128": 1e-9, "float16": 1e-2, "bfloat16": 5e-2}
_FLOAT32_RTOL = 1e-3
_FLOAT8_RTOL = 0.25
_MANTISSA_BITS_BY_DTYPE = {"float64": 52, "complex128": 52, "float16": 10, "bfloat16": 7}
_FLOAT32_MANTISSA_BITS = 23

_ATOL_SHARE = 0.1
"""`atol` is this share of `rtol` times the values' scale: a sum near 0 has the error of its terms."""
_MAX_SCALE_OVER_QUARTILE = 20
"""A scale is at most this many times the lower quartile, so that a mask's -1e9 excuses nothing."""
_ALL_ZERO_SCALE = 1e-3
"""A tensor of zeros is taken to have this scale."""
_ENOUGH_VALUES = 8
"""A channel with this many values other than 0 shows its own scale. Fewer may all be sums near 0."""
_MIN_CHANNEL_SHARE = 0.05
"""A channel with fewer has at least this share of the tensor's scale, if it has a few or its axis is short.

Any other has the tensor's whole scale: one of a thousand logits is near 0 by chance.
"""
_FEW_VALUES = 3
"""A channel has a few values if this many are not 0."""
_SHORT_AXIS = 16
"""An axis up to this long may hold quantities of different scales, such as a box and its score."""
_ACTIVATION_ULPS = 8
"""Activation functions are right to so many units in the last place of 1, however small their result is."""
_MAX_SORTED_VALUES = 100_000
"""The scale of more values than this is taken from a sample of them."""

_VALUE_PRESERVING_OPS = (
    *("Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze"),
    *("Flatten", "Concat", "Slice", "Cast"),
)


class Tolerance(NamedTuple):
    """A value may be off by `atol + rtol * |expected|`. What is None follows from the type and the values."""

    rtol: float | None = None
    atol: float | None = None
    probabilities: Collection[str] = ()
    """The names of the tensors that hold results of a sigmoid."""

    @property
    def is_given(self) -> bool:
        """Says whether the user set `rtol` or `atol`."""
        return self.rtol is not None or self.atol is not None


class _Scales(NamedTuple):
    """The scale of each of some channels."""

    scales: Array
    nonzero_counts: Array
    """How many of the values that each scale rests on are not 0."""


def default_rtol(dtype: str) -> float:
    """Returns the relative tolerance of a float type of 16 bits or more, given by numpy's name."""
    return _RTOL_BY_DTYPE.get(dtype, _FLOAT32_RTOL)


def rtol_of(dtype: np.dtype[Any]) -> float:
    """Returns the relative tolerance of any type of number. Integers have none."""
    if is_integral(dtype):
        return 0.0
    if dtype.itemsize == 1:
        return _FLOAT8_RTOL
    return default_rtol(dtype.name)


def epsilon(dtype: str) -> float:
    """Returns the gap between 1 and the next number of a float type."""
    return 2.0 ** -_MANTISSA_BITS_BY_DTYPE.get(dtype, _FLOAT32_MANTISSA_BITS)


def probabilities_in(graph: Graph) -> set[str]:
    """Returns the tensors that hold results of a sigmoid and nothing else."""
    probabilities: set[str] = set()
    for op in graph.ops:
        op_type = op.type.rpartition(".")[2]
        data_inputs = op.inputs if op.type == "Concat" else op.inputs[:1]
        passes_them_on = op_type in _VALUE_PRESERVING_OPS and probabilities.issuperset(data_inputs)
        if op_type == "Sigmoid" or passes_them_on:
            probabilities.update(op.outputs)
    return probabilities


def _row_scales(rows: Array) -> _Scales:
    """Returns the scale of each row of a matrix of magnitudes."""
    if rows.shape[1] > _MAX_SORTED_VALUES:
        # The sample is random, since a stride that fits the tensor's layout would see only some channels.
        rows = rows[:, np.random.default_rng(0).integers(0, rows.shape[1], _MAX_SORTED_VALUES)]
    rows = np.sort(rows, axis=1)
    row_count, width = rows.shape
    nonzero_counts = np.count_nonzero(rows, axis=1)
    # The zeros sort first, and the quartile is that of the other values.
    zero_counts = width - nonzero_counts
    quartile_columns = np.minimum(zero_counts + nonzero_counts // 4, width - 1)
    lower_quartiles = rows[np.arange(row_count), quartile_columns]
    maxima = rows[:, -1]
    return _Scales(np.minimum(maxima, _MAX_SCALE_OVER_QUARTILE * lower_quartiles), nonzero_counts)


def _channel_scales(magnitudes: Array, axis: int, tensor_scale: float) -> Array:
    """Returns the scale of each channel along an axis, in a shape that broadcasts to the tensor's."""
    length = magnitudes.shape[axis]
    scales, nonzero_counts = _row_scales(np.moveaxis(magnitudes, axis, 0).reshape(length, -1))
    may_be_small = (nonzero_counts >= _FEW_VALUES) | (length <= _SHORT_AXIS)
    min_scales = tensor_scale * np.where(may_be_small, _MIN_CHANNEL_SHARE, 1)
    scales = np.where(nonzero_counts >= _ENOUGH_VALUES, scales, np.maximum(scales, min_scales))
    shape = [1] * magnitudes.ndim
    shape[axis] = length
    return scales.reshape(shape)


def default_atol(magnitudes: Array, rtol: float, dtype: str, is_probability: bool) -> Array:
    """Returns each value's absolute tolerance, by the smallest scale of the channels that it lies in."""
    if not magnitudes.size or not rtol:
        return np.zeros(())
    tensor_scale = float(_row_scales(magnitudes.reshape(1, -1)).scales[0]) or _ALL_ZERO_SCALE
    scales = np.full((), tensor_scale)
    for axis in range(magnitudes.ndim):
        scales = np.minimum(scales, _channel_scales(magnitudes, axis, tensor_scale))

    last_place = min(epsilon(dtype), epsilon("float32"), rtol)
    unit = 1.0 if is_probability else min(1.0, tensor_scale)
    min_atol = _ACTIVATION_ULPS * last_place * unit
    return np.asarray(np.maximum(_ATOL_SHARE * rtol * scales, min_atol))
