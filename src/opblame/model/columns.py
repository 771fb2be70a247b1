"""Holds a long list with few distinct values, and a listing, in a form that numpy can work on.

A pass log has millions of lines, but each dump has only hundreds of distinct ops, locations and origins.
So Python handles each distinct value once, and numpy handles the lines.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from opblame.model.compilation import Basis, Line, Listing, new_line

Indexes = NDArray[np.intp]
Value = TypeVar("Value")
Other = TypeVar("Other")
Key = TypeVar("Key", bound=Hashable)

_MAX_KEY = 1 << 62


def as_indexes(numbers: Sequence[int]) -> Indexes:
    """Returns a list of numbers as an array."""
    return np.fromiter(numbers, np.intp, len(numbers))


def first_positions(items: Iterable[Hashable]) -> Indexes:
    """Returns, for each item, the position of the first that equals it."""
    first_by_item: dict[Hashable, int] = {}
    return np.fromiter(map(first_by_item.setdefault, items, count()), np.intp)


class Groups(NamedTuple):
    """The rows that have equal keys form a group. Groups are numbered in the order of their first rows."""

    first_rows: Indexes
    of_row: Indexes


def _groups_by_first(first_of_row: Indexes) -> Groups:
    is_first = first_of_row == np.arange(len(first_of_row))
    return Groups(is_first.nonzero()[0], (is_first.cumsum() - 1)[first_of_row])


def group_rows(*columns: Indexes) -> Groups:
    """Groups the rows that are equal in all these columns, whose numbers must not be negative."""
    keys = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        width = int(column.max(initial=0)) + 1
        if (int(keys.max(initial=0)) + 1) * width > _MAX_KEY:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * width + column
    _, first_rows, of_row = np.unique(keys, return_index=True, return_inverse=True)
    return _groups_by_first(first_rows[of_row])


@dataclass
class Column(Generic[Value]):
    """Row `i` of a column has the value `values[ids[i]]`. A value may be listed twice, or be in no row."""

    values: list[Value]
    ids: Indexes

    @staticmethod
    def of(items: Sequence[Key]) -> "Column[Key]":
        """Returns the column of these items, with each distinct one listed once, in their order."""
        first_rows, ids = _groups_by_first(first_positions(items))
        return Column(list(map(items.__getitem__, first_rows.tolist())), ids)

    def map(self, function: Callable[[Value], Other]) -> "Column[Other]":
        """Returns the column of the function's results. It is called once for each value."""
        return Column(list(map(function, self.values)), self.ids)

    def array(self, function: Callable[[Value], Any], dtype: DTypeLike = bool) -> NDArray[Any]:
        """Returns the function's result for each row. It is called once for each value."""
        return np.fromiter(map(function, self.values), dtype, len(self.values))[self.ids]

    def at(self, rows: Indexes) -> list[Value]:
        """Returns the values of these rows."""
        return list(map(self.values.__getitem__, self.ids[rows].tolist()))

    def tolist(self) -> list[Value]:
        """Returns the value of each row."""
        return list(map(self.values.__getitem__, self.ids.tolist()))

    def put(self, rows: Sequence[int], values: Sequence[Value]) -> None:
        """Gives each of these rows a new value."""
        self.ids[list(rows)] = range(len(self.values), len(self.values) + len(values))
        self.values += values


def concatenated(columns: Sequence[Column[Value]]) -> Column[Value]:
    """Returns the rows of one or more columns, end to end."""
    values: list[Value] = []
    ids = []
    for column in columns:
        ids.append(column.ids + len(values))
        values += column.values
    return Column(values, np.concatenate(ids))


def distinct(column: Column[Key]) -> Column[Key]:
    """Returns the same rows, with each value listed once, and only if some row has it."""
    is_used = np.zeros(len(column.values), bool)
    is_used[column.ids] = True
    used = Column.of(list(compress(column.values, is_used.tolist())))
    return Column(used.values, used.ids[is_used.cumsum() - 1][column.ids] if used.values else column.ids)


Link = tuple[str, int, tuple[int, ...], Basis | None, tuple[int, ...]]
"""These are the op, the weight, the origins, the basis and the nodes of a `Line`."""


class ColumnListing(Listing):
    """This listing makes its `Line`s only if they are asked for. Those of most passes never are."""

    def __init__(self, texts: Sequence[str], parents: Indexes, links: Column[Link]) -> None:
        self.texts = texts
        self.parents = parents
        self.links = links

    @cached_property
    def lines(self) -> list[Line]:  # type: ignore[override]
        rows = zip(self.texts, self.parents.tolist(), self.links.tolist(), strict=True)
        return [
            new_line((text, op, parent, weight, origins, basis, nodes))
            for text, parent, (op, weight, origins, basis, nodes) in rows
        ]

    def __len__(self) -> int:
        return len(self.texts)

    def count_bases(self) -> Counter[Basis | None]:
        counts: Counter[Basis | None] = Counter()
        line_counts = np.bincount(self.links.ids, minlength=len(self.links.values)).tolist()
        for (op, _, _, basis, _), line_count in zip(self.links.values, line_counts, strict=True):
            if op:
                counts[basis] += line_count
        return counts


def in_columns(listing: Listing) -> ColumnListing:
    """Returns the listing in columns."""
    if isinstance(listing, ColumnListing):
        return listing
    columns = list(zip(*listing.lines, strict=True)) or [()] * len(Line._fields)
    texts, ops, parents, weights, origins, bases, nodes = columns
    # Lines share their tuples of origins and of nodes, which can be too long to hash for each line.
    keys = zip(ops, weights, map(id, origins), bases, map(id, nodes), strict=True)
    first_rows, ids = _groups_by_first(first_positions(keys))
    links = [(ops[row], weights[row], origins[row], bases[row], nodes[row]) for row in first_rows.tolist()]
    return ColumnListing(texts, as_indexes(parents), Column(links, ids))
