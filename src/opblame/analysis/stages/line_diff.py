"""Says what a stage changed, line by line, against the last time that each of its functions was printed."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rapidfuzz.distance import Indel

from opblame.formats.mlir.syntax import VALUE, comparable
from opblame.model.capture import Capture
from opblame.model.compilation import Edit, Line, Ranges

_CONTEXT_LINES = 2
"""This many unchanged lines are shown on each side of a change."""

NumberedLine = tuple[int, Line]
Opcode = tuple[str, int, int, int, int]
"""It has difflib's form: a tag, the start and the end in the old text, and those in the new text."""


class Hunk(NamedTuple):
    """Holds lines that were removed, that were added, or that are unchanged and near a change."""

    edit: Edit
    change: str
    """It is `-`, `+` or a space."""
    lines: list[NumberedLine]


def line_numbers(ranges: Ranges) -> list[int]:
    """Returns every line of the ranges."""
    return list(chain.from_iterable(range(first, last + 1) for first, last in ranges))


def _numbered_texts(text: str, numbers: dict[str, int]) -> list[int]:
    """Returns a number for each line, the same for equal lines, and adds the new ones to `numbers`."""
    if not text:
        return []
    return [numbers.setdefault(line, len(numbers)) for line in text.split("\n")]


def diff_opcodes(old: Sequence[str], new: Sequence[str]) -> list[Opcode]:
    """Returns the steps that turn the old lines into the new ones.

    The names of values are ignored, since one new op renumbers all that follow, unless nothing else differs.
    """
    if old == new:
        return [("equal", 0, len(old), 0, len(new))] if old else []
    # The lines are joined so that the regular expression runs once for each side.
    old_text = "\n".join(map(comparable, old))
    new_text = "\n".join(map(comparable, new))
    old_without_names = VALUE.sub("%", old_text)
    new_without_names = VALUE.sub("%", new_text)
    if old_without_names != new_without_names:
        old_text = old_without_names
        new_text = new_without_names
    numbers: dict[str, int] = {}
    return Indel.opcodes(_numbered_texts(old_text, numbers), _numbered_texts(new_text, numbers)).as_list()


def _hunks_of_edit(edit: Edit, old: list[NumberedLine], new: list[NumberedLine]) -> Iterator[Hunk]:
    """Yields, for each run of equal lines, what was removed and added before it, and its context lines."""
    opcodes = diff_opcodes([line.text for _, line in old], [line.text for _, line in new])
    opcodes.append(("equal", len(old), len(old), len(new), len(new)))  # It ends the last change.
    old_done = 0
    new_done = 0
    for tag, old_start, old_end, new_start, new_end in opcodes:
        if tag != "equal":
            continue
        yield Hunk(edit, "-", old[old_done:old_start])
        yield Hunk(edit, "+", new[new_done:new_start])

        follows_change = old_start > 0 or new_start > 0
        precedes_change = old_end < len(old) or new_end < len(new)
        head_end = min(new_end, new_start + _CONTEXT_LINES) if follows_change else new_start
        tail_start = max(head_end, new_end - _CONTEXT_LINES) if precedes_change else new_end
        yield Hunk(edit, " ", new[new_start:head_end] + new[tail_start:new_end])
        old_done = old_end
        new_done = new_end


def _old_lines(capture: Capture, edits: list[Edit]) -> Iterator[list[NumberedLine]]:
    """Yields the lines that each edit's function had before. Each earlier stage is read only once."""
    wanted: dict[str, list[int]] = {}
    for edit in edits:
        if edit.before:
            wanted.setdefault(edit.before, []).extend(line_numbers(edit.before_lines))
    unread = {stage: iter(capture.lines(stage, numbers)) for stage, numbers in wanted.items()}
    for edit in edits:
        if edit.before:
            yield list(zip(line_numbers(edit.before_lines), unread[edit.before], strict=False))
        else:
            yield []


def hunks(capture: Capture, stage: str, nodes: set[int]) -> Iterator[Hunk]:
    """Yields a stage's changes: all, or those of the functions that have one of `nodes` before or after."""
    listing = capture.listing(stage)
    edits = capture.edits(stage)
    for edit, old in zip(edits, _old_lines(capture, edits), strict=True):
        new: list[NumberedLine] = []
        for first, last in edit.lines:
            new += enumerate(listing.lines[first - 1 : last], first)
        if not nodes or not all(map(nodes.isdisjoint, [line.nodes for _, line in (*new, *old)])):
            yield from _hunks_of_edit(edit, old, new)
