"""Splits printed MLIR into ops, their nesting and their locations.

The printer puts one op on a line and indents what it encloses. An op that runs over several lines
has its location at the end of the last one.
Constants of more than 16 elements are left out, since a capture holds no weights.

The *form* of a line is its text without locations and without the names of values. A million lines have only
some thousands of forms, and each of those is read once.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain, repeat
from operator import attrgetter, is_not, itemgetter, not_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.formats.mlir.elided_constants import without_values, without_weights
from opblame.formats.mlir.syntax import (
    LOCATION_START,
    VALUE,
    comparable,
    op_name,
    single_location,
    split_locations,
)
from opblame.model.columns import Column, Indexes, as_indexes, concatenated, distinct

LABEL = -1
"""A block's label has this in place of a number of results. It defines all the values that it names."""

_ANY_VALUE = "%v"
_FORMS_CACHED = 1 << 15
_FINGERPRINT_BYTES = 5
"""The sum of millions of these still fits into 64 bits."""


class _Form(NamedTuple):
    op: str
    indent: int
    is_regular: bool
    """A line of this form has nothing to leave out, and its first ` loc(` is outside any string."""
    numbers: tuple[int, int, int]
    """These are its fingerprint, and its counts of values and of results."""


@dataclass
class Outline:
    """The structure of a text of MLIR. Each column has one entry for each line, and lines count from 1."""

    texts: list[str]
    """The text of the line, without locations."""
    op_column: Column[str]
    """The name of the op that starts on the line, or an empty string."""
    parent_array: Indexes
    """The line of the enclosing op, or 0."""
    location_column: Column[str | None]
    """What stands inside the `loc(...)` of the op that starts on the line."""
    fingerprints: NDArray[np.int64]
    """A hash of the line without its indent and the names of its values, which any pass may renumber."""
    value_counts: Indexes
    """The number of values that the line names."""
    result_counts: Indexes
    """How many of those, at the line's start, are its results. It is `LABEL` for a block's label."""

    @cached_property
    def ops(self) -> list[str]:
        """Gives `op_column` as a list."""
        return self.op_column.tolist()

    @cached_property
    def parents(self) -> list[int]:
        """Gives `parent_array` as a list."""
        parents: list[int] = self.parent_array.tolist()
        return parents

    @cached_property
    def locations(self) -> list[str | None]:
        """Gives `location_column` as a list."""
        return self.location_column.tolist()

    def last_lines(self, numbers: Indexes) -> Indexes:
        """Returns the line on which each op ends, given the line on which it starts."""
        lines = np.arange(len(self.texts) + 1)
        last_child = lines.copy()  # An op without children leads to itself.
        np.maximum.at(last_child, self.parent_array, lines[1:])
        while not np.array_equal(deeper := last_child[numbers], numbers):
            numbers = deeper
        return numbers

    def with_texts(self, texts: list[str]) -> "Outline":
        """Returns the same structure with other texts."""
        return Outline(
            texts, self.op_column, self.parent_array, self.location_column, *_numbers(_forms_of(texts))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the texts as one string, which takes a fraction of the time."""
        numbers = (self.parent_array, self.fingerprints, self.value_counts, self.result_counts)
        return _unpickle, ("\n".join(self.texts), self.op_column, self.location_column, np.stack(numbers))


def _unpickle(text: str, ops: Column[str], locations: Column[str | None], numbers: NDArray[Any]) -> Outline:
    parents, *others = numbers
    return Outline(text.split("\n") if len(parents) else [], ops, parents, locations, *others)


def join_outlines(outlines: Sequence[Outline]) -> Outline:
    """Returns the lines of one or more outlines, end to end."""
    if len(outlines) == 1:
        return outlines[0]
    lengths = [len(part.texts) for part in outlines]
    parents = np.concatenate([part.parent_array for part in outlines])
    shifts = np.repeat(np.cumsum([0, *lengths[:-1]]), lengths)
    return Outline(
        texts=list(chain.from_iterable(part.texts for part in outlines)),
        op_column=distinct(concatenated([part.op_column for part in outlines])),
        parent_array=np.where(parents, parents + shifts, 0),
        location_column=distinct(concatenated([part.location_column for part in outlines])),
        fingerprints=np.concatenate([part.fingerprints for part in outlines]),
        value_counts=np.concatenate([part.value_counts for part in outlines]),
        result_counts=np.concatenate([part.result_counts for part in outlines]),
    )


def _result_count(code: str) -> int:
    if code.startswith("^"):
        return LABEL
    if not code.startswith("%"):
        return 0
    return code.count("%", 0, max(0, code.find(" = ")))


def _is_regular(form: str) -> bool:
    parts = form.split('"')
    # What looked like a value inside a string was none, so the form does not show that string.
    has_plain_strings = len(parts) % 2 == 1 and "%" not in "".join(parts[1::2])
    return has_plain_strings and without_values(form).rstrip() == form


@lru_cache(maxsize=_FORMS_CACHED)
def _read_form(form: str) -> _Form:
    digest = hashlib.blake2b(comparable(form).encode(errors="replace"), digest_size=_FINGERPRINT_BYTES)
    return _Form(
        op=op_name(form),
        indent=len(form) - len(form.lstrip(" ")),
        is_regular=_is_regular(form),
        numbers=(int.from_bytes(digest.digest()), form.count(_ANY_VALUE), _result_count(form.lstrip())),
    )


def _forms_of(texts: Sequence[str]) -> Column[_Form]:
    forms = VALUE.sub(_ANY_VALUE, "\n".join(texts)).split("\n") if texts else []
    return Column.of(forms).map(_read_form)


@lru_cache(maxsize=_FORMS_CACHED // 4)
def read_line(line: str) -> tuple[str, str | None]:
    """Returns any line's text, and the location at its end if it has one."""
    text, location = split_locations(without_weights(line))
    return without_values(text).rstrip(), location


def _regular_location(rest: str) -> str | None:
    """Takes what follows a line's first ` loc(`, and returns the location if the line can be cut there."""
    return None if "dense<" in rest else single_location(rest)


def _read_lines(lines: list[str]) -> tuple[list[str], Column[_Form], Column[str | None]]:
    """Returns the text, the form and the location of each line."""
    parts = list(map(str.partition, lines, repeat(LOCATION_START)))
    texts = list(map(itemgetter(0), parts))
    forms = _forms_of(texts)
    rests = Column.of(list(map(itemgetter(2), parts)))
    locations = rests.map(_regular_location)

    is_regular = forms.array(attrgetter("is_regular")) & (locations.array(bool) | rests.array(not_))
    irregular = np.flatnonzero(~is_regular).tolist()
    if irregular:
        their_texts, their_locations = zip(*(read_line(lines[index]) for index in irregular), strict=True)
        for index, text in zip(irregular, their_texts, strict=True):
            texts[index] = text
        forms.put(irregular, _forms_of(their_texts).tolist())
        locations.put(irregular, their_locations)
    return texts, forms, locations


def _nest(texts: list[str], forms: Column[_Form], locations: Column[str | None]) -> Indexes:
    """Returns each line's parent, and moves the location at the end of an op to its first line.

    A leaf is an op that has its location on its first line, and so encloses nothing. One that follows a leaf
    of the same indent has the same parent. That is so for most lines, and only the others are visited.
    """
    has_op = forms.array(attrgetter("op"))
    has_location = locations.array(partial(is_not, None))
    indents = forms.array(attrgetter("indent"), np.intp)
    is_leaf = has_op & has_location
    is_visited = np.ones(len(texts), bool)
    is_visited[1:] = ~(is_leaf[1:] & is_leaf[:-1] & (indents[1:] == indents[:-1]))
    visited = np.flatnonzero(is_visited)

    parents: list[int] = []
    parent = 0
    parent_indent = -1
    outer_ops: list[tuple[int, int]] = []  # It has the line and the indent of each op around `parent`.
    last_lines: list[int] = []
    columns = (column[visited].tolist() for column in (has_op, has_location, indents))
    for index, starts_op, ends_op, indent in zip(visited.tolist(), *columns, strict=True):
        # An op without a location stays open until the indent says that it has ended.
        if starts_op:
            while parent_indent >= indent:
                parent, parent_indent = outer_ops.pop()
        elif texts[index].startswith(("}", "^"), indent):
            while parent_indent > indent:  # A brace or a label is indented like the op that it belongs to.
                parent, parent_indent = outer_ops.pop()
        parents.append(parent)
        if starts_op and not ends_op:
            outer_ops.append((parent, parent_indent))
            parent = index + 1
            parent_indent = indent
        elif ends_op and not starts_op:
            last_lines.append(index)
            if parent:
                locations.ids[parent - 1] = locations.ids[index]
                parent, parent_indent = outer_ops.pop()
    locations.put(last_lines, [None] * len(last_lines))
    return as_indexes(parents).repeat(np.diff(visited, append=len(texts)))


def _numbers(forms: Column[_Form]) -> NDArray[np.int64]:
    """Returns the columns of the fingerprints, the counts of values and the counts of results."""
    table = np.array([form.numbers for form in forms.values], np.int64).reshape(-1, 3)
    return table.T[:, forms.ids]


def outline(text: str) -> Outline:
    """Finds the ops of a text and their nesting. Empty lines are dropped."""
    texts, forms, locations = _read_lines(list(filter(None, text.split("\n"))))
    parents = _nest(texts, forms, locations)
    return Outline(
        texts, distinct(forms.map(attrgetter("op"))), parents, distinct(locations), *_numbers(forms)
    )
