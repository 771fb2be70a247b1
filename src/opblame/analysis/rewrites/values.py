"""Finds the tensors of two models that hold the same values, from a sample of each."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.analysis.accuracy.similarity import MASKING_MAGNITUDE, as_numbers
from opblame.analysis.accuracy.tolerances import Array
from opblame.analysis.rewrites.anchors import MAX_DISTANCE

_SAMPLE_SIZE = 512
_MIN_ELEMENTS = 8
"""Fewer values may agree by chance."""
_TIE = 1e-12
"""Distances within this of each other are equal, as they are for a tensor and its copy."""


class Sample(NamedTuple):
    """Some values of a tensor, from places that depend only on its size."""

    shape: tuple[int, ...]
    values: NDArray[np.float64] | None
    """It is None if they are no evidence: too few, all equal, or no numbers."""


class ValuePair(NamedTuple):
    """Two tensors of which each is nearest to the other."""

    distance: float
    a: str
    b: str


@cache
def _places(size: int) -> NDArray[np.int64]:
    return np.random.default_rng(size).choice(size, min(size, _SAMPLE_SIZE), replace=False)


def sample_of(array: Array) -> Sample:
    """Returns a tensor's sample. Large values are damped, or a few would decide every distance."""
    values = as_numbers(array.reshape(-1)[_places(array.size)]) if array.size >= _MIN_ELEMENTS else None
    if values is None:
        return Sample(array.shape, None)
    values = np.arcsinh(np.where(np.abs(values) < MASKING_MAGNITUDE, values, 0.0))
    return Sample(array.shape, values if np.ptp(values) else None)


class _Table(NamedTuple):
    """The distances between all tensors of one shape, with a row for each of A's."""

    a: dict[str, int]
    b: dict[str, int]
    distances: NDArray[np.float64]


def _by_shape(samples: Mapping[str, Sample]) -> dict[tuple[int, ...], dict[str, Array]]:
    by_shape: dict[tuple[int, ...], dict[str, Array]] = {}
    for name, sample in samples.items():
        if sample.values is not None:
            by_shape.setdefault(sample.shape, {})[name] = sample.values
    return by_shape


def _table(a: Mapping[str, Array], b: Mapping[str, Array]) -> _Table:
    rows = np.array(list(a.values()))
    columns = np.array(list(b.values()))
    squares = np.square(rows).sum(axis=1)[:, np.newaxis] + np.square(columns).sum(axis=1)
    errors = np.maximum(squares - 2 * rows @ columns.T, 0) / rows.shape[1]
    return _Table(
        a={name: index for index, name in enumerate(a)},
        b={name: index for index, name in enumerate(b)},
        distances=errors / rows.var(axis=1)[:, np.newaxis],
    )


class Distances:
    """Says how far tensors of B are from those of A: their mean squared error, over the variance of A's."""

    def __init__(self, a: Mapping[str, Sample], b: Mapping[str, Sample]) -> None:
        self.a = a
        self.b = b
        b_by_shape = _by_shape(b)
        self._tables = {
            shape: _table(values, b_by_shape[shape])
            for shape, values in _by_shape(a).items()
            if shape in b_by_shape
        }

    def between(self, a: str, b: str) -> float | None:
        """Returns the distance of two tensors, or None if their values are no evidence."""
        table = self._tables.get(self.a[a].shape) if a in self.a else None
        if table and a in table.a and b in table.b:
            return float(table.distances[table.a[a], table.b[b]])
        return None

    def is_nearly_best(self, a: str, b: str, factor: float) -> bool:
        """Says whether two tensors agree, and neither has a partner that is nearer by this factor."""
        distance = self.between(a, b)
        if distance is None or distance > MAX_DISTANCE:
            return False
        table = self._tables[self.a[a].shape]
        best = min(table.distances[table.a[a]].min(), table.distances[:, table.b[b]].min())
        return bool(distance <= max(factor * best, _TIE))

    def mutual_pairs(self) -> Iterator[ValuePair]:
        """Yields the pairs that agree and have no nearer partner. Equal tensors come in the models' order."""
        for table in self._tables.values():
            a_names = list(table.a)
            b_names = list(table.b)
            distances = table.distances
            best = np.minimum(distances.min(axis=1)[:, np.newaxis], distances.min(axis=0))
            for row, column in np.argwhere((distances <= best + _TIE) & (distances <= MAX_DISTANCE)):
                yield ValuePair(float(distances[row, column]), a_names[row], b_names[column])
