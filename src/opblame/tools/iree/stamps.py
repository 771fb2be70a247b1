"""Defines the locations that we give ops between phases, and reads them back.

Before each phase, op number N of the module gets the location `"opblame.<step>":N:<step>`, which we call its
stamp. Whatever the phase makes of the op then points at it. DWARF keeps no file name per line, so the step is
the column too.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from opblame.formats.mlir.origins import Resolve
from opblame.formats.mlir.outline import Outline
from opblame.model.columns import Column

MAX_PRINTED_ELEMENTS = 1024
"""Larger constants are not printed. It is high because a phase that elides any must run twice."""

_LABEL = re.compile(r'"#(\d+)"')


def stamp_file(step: int) -> str:
    """Returns the file name in the stamps of one step."""
    return f"opblame.{step}"


def label(number: int) -> str:
    """Returns the name that wraps an op's location while it is printed, to tell which line is which op."""
    return f"#{number}"


def remove_labels(outline: Outline, parents: Sequence[int]) -> tuple[Outline, list[int]]:
    """Returns the outline without the labels on its locations, and the line of each op by its number.

    An op that is not printed gets its parent's line.
    """
    lines = [0] * (len(parents) + 1)
    locations = list(outline.locations)
    for index, location in enumerate(locations):
        if location and (match := _LABEL.match(location)):
            lines[int(match[1])] = index + 1
            # It reads `"#7"(wrapped location)`, or only `"#7"` if that is unknown.
            locations[index] = location[match.end() + 1 : -1] or "unknown"
    for number, parent in enumerate(parents, 1):
        lines[number] = lines[number] or lines[parent]
    return replace(outline, location_column=Column.of(locations)), lines


def resolver(step: int, op_lines: Sequence[int]) -> Resolve:
    """Returns a function that finds the stamps of one step in any text, and gives the lines of their ops."""
    stamp = re.compile(rf'{re.escape(stamp_file(step))}"?:(\d+):')

    @cache
    def resolve(location: str) -> tuple[int, ...]:
        numbers = map(int, stamp.findall(location))
        lines = [op_lines[number] for number in numbers if number < len(op_lines)]
        return tuple(dict.fromkeys(filter(None, lines)))

    return resolve
