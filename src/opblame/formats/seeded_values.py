"""Made-up values in the place of a model's own, for a reproducer that must not give them away."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opblame.model.dtypes import as_sequence, is_narrow, is_whole

_INDEXES = 16
"""Wide integers are shapes, axes and indexes up to this many; more of them are a table or an int32 bias."""


def _rounded(value: float) -> float:
    """To a power of two, which is all that shows of the original."""
    return float(2.0 ** np.round(np.log2(value))) if 0 < value < np.inf else 1.0


def _numbered_texts(array: NDArray[Any]) -> NDArray[Any]:
    """Equal texts stay equal, and others stay apart, so that the keys of a table remain keys."""
    numbers: dict[object, int] = {}
    texts = [f"text{numbers.setdefault(text, len(numbers))}" for text in array.flat]
    return np.array(texts, object if array.dtype.kind == "O" else str).reshape(array.shape)


def seeded_like(array: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    """Of its rough size and its sign, so that a variance stays positive and an index in range.

    A single number stays, and so does one that is repeated: fusions depend on epsilons and bounds.
    """
    if array.dtype.kind == "O" and any(isinstance(each, np.ndarray) for each in array.flat):
        return as_sequence([seeded_like(each, random) for each in array])
    if array.dtype.kind in "SUO":
        return _numbered_texts(array)
    if array.size < 2 or (array == array.flat[0]).all():
        return array
    if array.dtype.kind == "b":
        return np.asarray(random.random(array.shape) < 0.5)
    if is_narrow(array.dtype) and is_whole(array.dtype):
        return seeded_like(array.astype(np.int8), random).astype(array.dtype)
    if array.dtype.kind in "iu":
        if array.dtype.itemsize > 1 and array.size <= _INDEXES:
            return array
        return np.asarray(random.integers(array.min(), array.max(), array.shape, array.dtype, endpoint=True))
    numbers = np.real(array).astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    size = _rounded(float(np.median(np.abs(finite[finite != 0]))) if finite.any() else 0.0)
    values = (
        random.uniform(0.5, 1.5, array.shape) if (finite >= 0).all() else random.standard_normal(array.shape)
    )
    return np.asarray((values * size).astype(array.dtype))
