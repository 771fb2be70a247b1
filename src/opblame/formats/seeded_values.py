"""Makes up values to replace a model's own, for a reproducer that must not give them away."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opblame.model.dtypes import as_sequence, is_integral, is_narrow

_MAX_KEPT_INTEGERS = 16
"""Up to this many integers that are wider than a byte are a shape, axes or indexes, and are kept.
More of them are a table or an int32 bias."""


def _rough_magnitude(finite: NDArray[Any]) -> float:
    """Returns the median size of the non-zero values as a power of two. No more shows of the original."""
    if not finite.any():
        return 1.0
    magnitude = float(np.median(np.abs(finite[finite != 0])))
    if not 0 < magnitude < np.inf:
        return 1.0
    return float(2.0 ** np.round(np.log2(magnitude)))


def _seeded_floats(array: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    numbers = np.real(array).astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    is_non_negative = (finite >= 0).all()
    values = random.uniform(0.5, 1.5, array.shape) if is_non_negative else random.standard_normal(array.shape)
    return np.asarray((values * _rough_magnitude(finite)).astype(array.dtype))


def _numbered_texts(array: NDArray[Any]) -> NDArray[Any]:
    """Replaces strings by `text0`, `text1` and so on. Equal ones stay equal, so a table's keys still work."""
    numbers: dict[object, int] = {}
    texts = [f"text{numbers.setdefault(text, len(numbers))}" for text in array.flat]
    return np.array(texts, object if array.dtype.kind == "O" else str).reshape(array.shape)


def seeded_like(array: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    """Returns random values with the array's type, shape, sign and rough magnitude.

    So a variance stays positive, and an index stays in range. A single number is kept, and so is one that is
    repeated, because fusions depend on epsilons and bounds.
    """
    if array.dtype.kind == "O" and any(isinstance(element, np.ndarray) for element in array.flat):
        return as_sequence([seeded_like(tensor, random) for tensor in array])
    if array.dtype.kind in "SUO":
        return _numbered_texts(array)
    if array.size < 2 or (array == array.flat[0]).all():
        return array
    if array.dtype.kind == "b":
        return np.asarray(random.random(array.shape) < 0.5)
    if is_narrow(array.dtype) and is_integral(array.dtype):
        return seeded_like(array.astype(np.int8), random).astype(array.dtype)
    if array.dtype.kind in "iu":
        if array.dtype.itemsize > 1 and array.size <= _MAX_KEPT_INTEGERS:
            return array
        return np.asarray(random.integers(array.min(), array.max(), array.shape, array.dtype, endpoint=True))
    return _seeded_floats(array, random)
