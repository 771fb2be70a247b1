"""Describes the lines of Python that a model's nodes came from."""

from typing import NamedTuple


class Frame(NamedTuple):
    """A frame is one call on the way from the model's entry to an op."""

    file: str
    """A tool gives the path as it found it. In a capture it is relative."""
    line: int
    """Lines are numbered from 1."""
    function: str = ""
    """The line is in the function of this name, if that is known."""
    text: str = ""
    """This is the line without its indent, if that is known."""


Stack = tuple[Frame, ...]
"""A stack has the outermost frame first."""
