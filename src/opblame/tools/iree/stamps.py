"""The locations that we give ops between phases, and how to read them back.

Before each phase, op number N of the module gets the location `"opblame.<step>":N:<step>`. Whatever the
phase makes of it then points at that op. DWARF keeps no file name per line, so the step is the column too.
"""

import re
from collections.abc import Sequence
from functools import cache

from opblame.formats.mlir.origins import Resolve
from opblame.formats.mlir.syntax import Outline

ELIDE_ABOVE = 1024
"""Larger constants are not printed. It is high because a phase that elides any must run twice."""

_LABEL = re.compile(r'"#(\d+)"')


def stamp_file(step: int) -> str:
    return f"opblame.{step}"


def label(number: int) -> str:
    """The name that wraps an op's location while the module is printed, to tell which line is which op."""
    return f"#{number}"


def unlabelled(outline: Outline, parents: Sequence[int]) -> list[int]:
    """Takes the labels off, and gives each op's line. One that is not printed has its parent's."""
    lines = [0] * (len(parents) + 1)
    for index, location in enumerate(outline.locations):
        if location and (found := _LABEL.match(location)):
            lines[int(found[1])] = index + 1
            outline.locations[index] = location[found.end() + 1 : -1] or "unknown"
    for number, parent in enumerate(parents, 1):
        lines[number] = lines[number] or lines[parent]
    return lines


def resolver(step: int, lines: Sequence[int]) -> Resolve:
    """Finds the stamps of one step in any text, and gives the lines of the ops that they name."""
    stamp = re.compile(rf'{re.escape(stamp_file(step))}"?:(\d+):')

    @cache
    def resolve(location: str) -> tuple[int, ...]:
        found = (lines[int(number)] for number in stamp.findall(location) if int(number) < len(lines))
        return tuple(dict.fromkeys(filter(None, found)))

    return resolve
