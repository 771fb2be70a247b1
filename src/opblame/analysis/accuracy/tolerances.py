"""How far a value may be off before it counts as wrong."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.model.dtypes import is_whole
from opblame.model.graph import Graph

Array = NDArray[Any]

_RTOL = {"float64": 1e-9, "complex128": 1e-9, "float16": 1e-2, "bfloat16": 5e-2}
_RTOL_32, _RTOL_8 = 1e-3, 0.25
_OF_THE_SCALE = 0.1
"""`atol` is this share of `rtol` times the values' scale: a sum near 0 has the error of its terms."""
_OVER_THE_QUARTILE = 20
"""A scale is at most this many times the lower quartile, so that a mask's -1e9 excuses nothing."""
_ENOUGH_VALUES = 8
"""A channel with this many values other than 0 shows its own scale. Fewer may all be sums near 0."""
_FEW_VALUES, _SHORT_AXIS, _OF_THE_TENSOR = 3, 16, 0.05
"""A channel with only a few, or one along a short axis such as a box and its score, has at least this share
of the tensor's scale. Any other has all of it: one of a thousand logits is near 0 by chance."""
_LAST_PLACES = 8
"""Activation functions are right to so many units in the last place of 1, however small their result is."""
_MOST_SORTED = 100_000

_PASSING = ("Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Concat", "Slice", "Cast")


class Tolerance(NamedTuple):
    """A value may be off by `atol + rtol * |expected|`. What is None follows from the type and the values."""

    rtol: float | None = None
    atol: float | None = None
    probabilities: Collection[str] = ()
    """The tensors that a sigmoid makes."""

    @property
    def is_given(self) -> bool:
        return self.rtol is not None or self.atol is not None


def default_rtol(dtype: str) -> float:
    return _RTOL.get(dtype, _RTOL_32)


def rtol_of(dtype: np.dtype[Any]) -> float:
    if is_whole(dtype):
        return 0.0
    return _RTOL_8 if dtype.itemsize == 1 else default_rtol(dtype.name)


def epsilon(dtype: str) -> float:
    return 2.0 ** -{"float64": 52, "complex128": 52, "float16": 10, "bfloat16": 7}.get(dtype, 23)


def probabilities_in(graph: Graph) -> set[str]:
    """The tensors that hold results of a sigmoid and nothing else."""
    found: set[str] = set()
    for op in graph.ops:
        kind, data = op.type.rpartition(".")[2], op.inputs if op.type == "Concat" else op.inputs[:1]
        if kind == "Sigmoid" or (kind in _PASSING and found.issuperset(data)):
            found.update(op.outputs)
    return found


def _scales(rows: Array) -> tuple[Array, Array]:
    """Of each row of sizes: a large one that is no outlier, and how many are not 0."""
    # A stride that fits the tensor's layout would see only some of its channels.
    if rows.shape[1] > _MOST_SORTED:
        rows = rows[:, np.random.default_rng(0).integers(0, rows.shape[1], _MOST_SORTED)]
    rows = np.sort(rows, axis=1)
    counts = np.count_nonzero(rows, axis=1)
    quartile = np.minimum(rows.shape[1] - counts + counts // 4, rows.shape[1] - 1)
    return np.minimum(rows[:, -1], _OVER_THE_QUARTILE * rows[np.arange(len(rows)), quartile]), counts


def default_atol(sizes: Array, rtol: float, dtype: str, is_probability: bool) -> Array:
    """For each of a tensor's sizes, by the smallest scale of the channels that it lies in, along any axis."""
    if not sizes.size or not rtol:
        return np.zeros(())
    whole = float(_scales(sizes.reshape(1, -1))[0][0]) or 1e-3
    scale = np.full((), whole)
    for axis, length in enumerate(sizes.shape):
        own, counts = _scales(np.moveaxis(sizes, axis, 0).reshape(length, -1))
        least = whole * np.where((counts >= _FEW_VALUES) | (length <= _SHORT_AXIS), _OF_THE_TENSOR, 1)
        own = np.where(counts >= _ENOUGH_VALUES, own, np.maximum(own, least))
        scale = np.minimum(
            scale, own.reshape([length if other == axis else 1 for other in range(sizes.ndim)])
        )
    last_place = min(epsilon(dtype), epsilon("float32"), rtol)
    floor = _LAST_PLACES * last_place * (1.0 if is_probability else min(1.0, whole))
    return np.asarray(np.maximum(_OF_THE_SCALE * rtol * scale, floor))
