"""Measures how near two tensors are as wholes: their cosine, and their signal-to-noise ratio."""

import math

import numpy as np
from numpy.typing import NDArray

from opblame.analysis.accuracy.tolerances import Array
from opblame.analysis.results.layers import MAX_SQNR_DB
from opblame.model.dtypes import is_sequence, is_text

MASKING_MAGNITUDE = 1e30
"""A value of this size stands for infinity, as in the mask of an attention."""


def as_numbers(array: Array) -> NDArray[np.float64] | None:
    """Returns a tensor as one row of real numbers, or None if it holds no numbers."""
    if is_sequence(array) or is_text(array.dtype) or array.dtype.kind == "O":
        return None
    if array.dtype.kind == "c":
        return np.concatenate([array.real.ravel(), array.imag.ravel()]).astype(float)
    return array.astype(float).ravel()


class Similarity:
    """Adds up any number of pairs of tensors, as if they were one pair."""

    def __init__(self) -> None:
        self._signal = 0.0
        self._actual = 0.0
        self._product = 0.0
        self._noise = 0.0
        self._count = 0
        self._has_stray_infinity = False
        self._is_comparable = True

    def add(self, expected: Array, actual: Array) -> None:
        """Adds a pair. A NaN, an infinity or a masked value is left out if both tensors have it."""
        a = as_numbers(expected)
        b = as_numbers(actual)
        if a is None or b is None or expected.shape != actual.shape or a.size != b.size:
            self._is_comparable = False
            return
        is_ordinary = np.abs(a) < MASKING_MAGNITUDE
        if not np.array_equal(is_ordinary, np.abs(b) < MASKING_MAGNITUDE):
            self._has_stray_infinity = True
            return
        if not is_ordinary.all():
            a = a[is_ordinary]
            b = b[is_ordinary]
        error = b - a
        self._signal += float(a @ a)
        self._actual += float(b @ b)
        self._product += float(a @ b)
        self._noise += float(error @ error)
        self._count += a.size

    def _is_known(self) -> bool:
        return self._is_comparable and (self._count > 0 or self._has_stray_infinity)

    @property
    def cosine(self) -> float | None:
        """Gives the cosine of the angle between them. It is 0 if only one is all zeros, or not finite."""
        if not self._is_known():
            return None
        if self._has_stray_infinity:
            return 0.0
        if not self._noise:
            return 1.0
        lengths = math.sqrt(self._signal) * math.sqrt(self._actual)
        return max(-1.0, min(1.0, self._product / lengths)) if lengths else 0.0

    @property
    def sqnr_db(self) -> float | None:
        """Gives the power of the expected values over that of the error, in decibels."""
        if not self._is_known():
            return None
        if self._has_stray_infinity or (self._noise and not self._signal):
            return -MAX_SQNR_DB
        if not self._noise:
            return MAX_SQNR_DB
        return max(-MAX_SQNR_DB, min(MAX_SQNR_DB, 10 * math.log10(self._signal / self._noise)))
