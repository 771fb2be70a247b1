"""Splits a dump into units. A unit is a function, or a module or executable less the units inside it."""

import hashlib
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from opblame.formats.mlir.op_roles import holds_code, is_unit
from opblame.formats.mlir.outline import Outline
from opblame.formats.mlir.syntax import comparable, defined_symbol
from opblame.model.columns import as_indexes
from opblame.model.compilation import Ranges

UnitPath = tuple[str, ...]
"""The names of the units from below the root module down to one unit. The root's path is empty."""
Item = TypeVar("Item")

_UNNAMED = "no-symbol-name"


class _OpenUnit(NamedTuple):
    path: UnitPath
    last_line: int


def unit_name(op: str, text: str) -> str:
    """Returns the name that `--mlir-print-ir-tree-dir` gives the folder of the op on this line."""
    return f"{op.replace('.', '_')}_{defined_symbol(text) or _UNNAMED}"


def _starts_unit(outline: Outline, number: int) -> bool:
    op = outline.ops[number - 1]
    text = outline.texts[number - 1]
    if not text.endswith("{"):
        return False
    parent = outline.parents[number - 1]
    parent_op = outline.ops[parent - 1] if parent else ""
    return is_unit(op) or holds_code(op, text, parent_op)


def _inner_unit_starts(root: UnitPath, outline: Outline) -> list[int]:
    """Returns the first line of each unit but the dumped one."""
    first_op = next((index for index, op in enumerate(outline.ops) if op), 0)
    # A file may hold functions with no module around them.
    has_root_op = root or (outline.ops and outline.ops[first_op].endswith("module"))
    root_line = first_op + 1 if has_root_op else 0
    ops_with_bodies = set(outline.parents) - {0, root_line}
    return [number for number in ops_with_bodies if _starts_unit(outline, number)]


def _blank_and_comment_lines(outline: Outline) -> list[int]:
    without_op = np.flatnonzero(outline.op_column.array(lambda op: not op)).tolist()
    return [index + 1 for index in without_op if outline.texts[index].lstrip()[:2] in ("", "//")]


def split_into_units(root: UnitPath, outline: Outline) -> dict[UnitPath, Ranges]:
    """Returns each unit's own lines. Blank lines and comments belong to no unit."""
    line_count = len(outline.ops)
    starts = _inner_unit_starts(root, outline)
    last_lines = dict(zip(starts, outline.last_lines(as_indexes(starts)).tolist(), strict=True))
    units: dict[UnitPath, Ranges] = {}
    stack = [_OpenUnit(root, line_count)]
    assigned = 0  # The lines up to this one have been dealt with.

    def assign_to_open_unit(last: int) -> None:
        nonlocal assigned
        if last > assigned:
            units.setdefault(stack[-1].path, []).append((assigned + 1, last))
            assigned = last

    interruptions = sorted(starts + _blank_and_comment_lines(outline))
    for number in (*interruptions, line_count + 1):
        while len(stack) > 1 and stack[-1].last_line < number:
            assign_to_open_unit(stack[-1].last_line)
            stack.pop()
        assign_to_open_unit(number - 1)
        if number <= line_count and outline.ops[number - 1]:
            name = unit_name(outline.ops[number - 1], outline.texts[number - 1])
            stack.append(_OpenUnit((*stack[-1].path, name), last_lines[number]))
        else:
            assigned = number
    return units


def select_lines(items: list[Item], ranges: Ranges) -> list[Item]:
    """Returns the items of these lines, from a list that has one for each line."""
    return list(chain.from_iterable(items[first - 1 : last] for first, last in ranges))


def unit_digest(outline: Outline, ranges: Ranges) -> bytes:
    """Returns a hash of a unit's text that does not depend on where the printing began."""
    text = comparable("\n".join(map(str.lstrip, select_lines(outline.texts, ranges))))
    return hashlib.sha1(text.encode(errors="replace"), usedforsecurity=False).digest()


class Part:
    """One dump, which is an op with all that is inside it."""

    def __init__(self, path: UnitPath, outline: Outline) -> None:
        self.path = path
        """The op's place below the root module, as the folders of a tree of dumps spell it."""
        self.outline = outline
        self.units = split_into_units(path, outline)
        self.digests = {path: unit_digest(outline, ranges) for path, ranges in self.units.items()}
