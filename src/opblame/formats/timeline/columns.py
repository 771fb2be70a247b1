"""Stores millions of events compactly: as rows of numbers, with each text replaced by a number."""

from collections.abc import Hashable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Key = TypeVar("Key", bound=Hashable)
Numbers = NDArray[Any]
"""This is a column of numbers, or with a structured type a table of them."""


class Numbering(dict[Key, int], Generic[Key]):
    """Gives each key that is looked up a number, counting from 0."""

    def __init__(self) -> None:
        super().__init__()
        self.in_order: list[Key] = []

    def __missing__(self, key: Key) -> int:
        number = self[key] = len(self.in_order)
        self.in_order.append(key)
        return number


class Rows:
    """A table that grows in place, so that it never needs twice its size."""

    def __init__(self, row_type: np.dtype[Any]) -> None:
        self._row_type = row_type
        self._data = bytearray()

    def __len__(self) -> int:
        return len(self._data) // self._row_type.itemsize

    def add(self, *, start: ArrayLike, **other_columns: ArrayLike) -> None:
        """Adds a row for each start. A single value stands for all rows, and a column left out for 0."""
        rows = np.zeros(np.size(start), self._row_type)
        rows["start"] = start
        for name, values in other_columns.items():
            rows[name] = values
        self._data += rows.tobytes()

    def table(self) -> Numbers:
        """Returns the rows without copying them. None can be added while that array is in use."""
        return np.frombuffer(self._data, self._row_type)


def groups_of(keys: Numbers) -> list[tuple[int, Numbers]]:
    """Returns each distinct key, with the positions that have it in ascending order."""
    if not len(keys):
        return []
    order = np.argsort(keys, kind="stable")
    cuts = np.flatnonzero(np.diff(keys[order])) + 1
    return [(int(keys[positions[0]]), positions) for positions in np.split(order, cuts)]


def find_keys(keys: Numbers, wanted: Numbers) -> Numbers:
    """Returns the first position in `keys` of each wanted key, or -1 for one that is not there."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = np.argsort(keys, kind="stable")
    places = np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)
    found = order[places]
    return np.where(keys[found] == wanted, found, -1)
