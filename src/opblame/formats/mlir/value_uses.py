"""Finds which ops of an outline use each other's values.

An *index* is a position in the columns of an outline, and so one less than the number of its line.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.formats.mlir.op_roles import is_function
from opblame.formats.mlir.outline import LABEL, Outline
from opblame.formats.mlir.syntax import VALUE
from opblame.model.columns import Indexes, first_positions


class Neighbours:
    """Lists some other ops for each op, in the order of the uses that join them."""

    def __init__(self, ops: Indexes, neighbours: Indexes, is_wanted: NDArray[np.bool_]) -> None:
        """The first two have an entry for each use. Only the ops that are wanted get their neighbours."""
        kept = is_wanted[ops]
        ops, neighbours = ops[kept], neighbours[kept]
        self._neighbours: list[int] = neighbours[np.argsort(ops, kind="stable")].tolist()
        self._starts: list[int] = [0, *np.cumsum(np.bincount(ops, minlength=len(is_wanted))).tolist()]

    def __getitem__(self, index: int) -> list[int]:
        return self._neighbours[self._starts[index] : self._starts[index + 1]]


class _Lines(NamedTuple):
    """These are the lines that are read."""

    indexes: Indexes
    functions: Indexes
    """This is the index of the function around each."""


def _lines_around(outline: Outline, indexes: list[int]) -> _Lines:
    """Returns the lines of each function that has one of these ops. An op outside any stands for itself."""
    parents = outline.parent_array
    starts_function = outline.op_column.array(is_function)
    ops = np.array(indexes, np.intp)
    around = ops
    while (goes_on := ~starts_function[around] & (parents[around] > 0)).any():
        around = np.where(goes_on, parents[around] - 1, around)
    starts = np.unique(np.where(starts_function[around], around, ops))
    ends = np.where(starts_function[starts], outline.last_lines(starts + 1), starts + 1)

    functions = np.full(len(parents), -1)
    for start, end in zip(starts[::-1].tolist(), ends[::-1].tolist(), strict=True):
        functions[start:end] = start  # A function inside another is read as a part of that one.
    read = np.flatnonzero(functions >= 0)
    return _Lines(read, functions[read])


def _latest_before(keys: Indexes, order: Indexes, is_candidate: NDArray[np.bool_]) -> Indexes:
    """Returns, for each row, the last candidate with its key that is no later in `order`, or else -1."""
    by_key = np.argsort(keys * (order.max(initial=0) + 1) + order, kind="stable")
    positions = np.maximum.accumulate(np.where(is_candidate[by_key], np.arange(len(keys)), -1))
    candidates = by_key[positions]
    latest = np.empty_like(keys)
    latest[by_key] = np.where((positions >= 0) & (keys[candidates] == keys[by_key]), candidates, -1)
    return latest


def _uses(outline: Outline, lines: _Lines) -> tuple[Indexes, Indexes]:
    """Returns the producer and the consumer of each use of a value, in the order of the text."""
    text = "\n".join(map(outline.texts.__getitem__, lines.indexes.tolist()))
    # From here on, each array has an entry for each time that a value is named.
    names = first_positions(VALUE.findall(text))
    counts = outline.value_counts[lines.indexes]
    index = np.repeat(lines.indexes, counts)
    function = np.repeat(lines.functions, counts)
    position_in_line = np.arange(len(names)) - np.repeat(np.cumsum(counts) - counts, counts)
    is_argument = outline.result_counts[index] == LABEL
    is_result = position_in_line < outline.result_counts[index]
    starts_op = outline.op_column.array(bool)[index]

    # A name is reused only after its scope has closed, so the latest definition is the right one.
    # An op's results are defined after its operands are read.
    definition = _latest_before(names, 2 * index + is_result, is_argument | (is_result & starts_op))
    producer = index[definition]
    consumer = np.where(starts_op, index, outline.parent_array[index] - 1)  # Other lines continue an op.
    is_defined_by_op = (definition >= 0) & ~is_argument[definition] & (function[definition] == function)
    is_use = ~is_argument & ~is_result & is_defined_by_op & (producer != consumer) & (consumer >= 0)
    return producer[is_use], consumer[is_use]


def _blocks(outline: Outline, lines: _Lines) -> Indexes:
    """Returns the line of each op's block label, or of its parent if the block has no label."""
    blocks = outline.parent_array.copy()
    indexes = lines.indexes
    is_label = outline.result_counts[indexes] == LABEL
    if is_label.any():
        label = _latest_before(blocks[indexes], indexes, is_label)
        is_in_block = (label >= 0) & ~is_label
        blocks[indexes[is_in_block]] = indexes[label[is_in_block]] + 1
    return blocks


class ValueUses:
    """The producers and the consumers of some ops, and the block that each op is in."""

    def __init__(self, outline: Outline, indexes: list[int]) -> None:
        """Only the functions around the ops at these indexes are read."""
        lines = _lines_around(outline, indexes)
        producers, consumers = _uses(outline, lines)
        is_wanted = np.zeros(len(outline.texts), bool)
        is_wanted[indexes] = True
        self.producers = Neighbours(consumers, producers, is_wanted)
        self.consumers = Neighbours(producers, consumers, is_wanted)
        self.blocks: list[int] = _blocks(outline, lines).tolist()
