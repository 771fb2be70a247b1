"""Strips a stage's line of the names that differ between two compilations of the same thing."""

import re
from functools import lru_cache

from opblame.formats.mlir.syntax import VALUE, comparable
from opblame.model.compilation import Line

_COMMENT = "  # "
"""A line of pseudo-code ends in a comment that starts like this, and a line of MLIR does not."""

_MLIR_NAME = re.compile(
    "|".join(
        [
            VALUE.pattern,  # An SSA value
            r"\^\w+",  # A block's label
            r'@(?:"[^"]*"|[\w$.\-]+)',  # A symbol, quoted or bare
            r"distinct\[\d+\]",  # The id of a distinct attribute
            r"(?<=dispatch_)\d+",  # The number of a dispatch
        ]
    )
)
_TYPE = re.compile(r"(?<=: )\w+\[[^\]]*\]")
"""Matches a tensor's type in pseudo-code, such as the `f32[1,8]` of `y: f32[1,8]`."""
_ATTRIBUTE = re.compile(r"(?<=[( ])\w+=(?:\[[^=]*\]|[^,)]*)")
"""Matches an attribute in pseudo-code, such as `axis=1` or `pads=[1, 1]`."""


def is_pseudo_code(line: Line) -> bool:
    """Says whether a line is our own listing of a graph's op, as opposed to MLIR."""
    return _COMMENT in line.text


def _without_comment(line: Line) -> str:
    return line.text.partition(_COMMENT)[0]


def attributes(line: Line) -> list[str]:
    """Returns the attributes in a line of pseudo-code, in sorted order."""
    return sorted(_ATTRIBUTE.findall(_without_comment(line)))


@lru_cache(maxsize=1 << 16)
def _normalise_mlir(text: str) -> str:
    return _MLIR_NAME.sub("", comparable(text))


def normalise(line: Line) -> str:
    """Returns what a line computes: its op, types and attributes, without any names."""
    if not is_pseudo_code(line):
        return _normalise_mlir(line.text)
    return " ".join([line.op, *_TYPE.findall(_without_comment(line)), *attributes(line)])
