"""What a model takes as input."""

from typing import NamedTuple

Dimension = int | str | None
"""A size, the name of a symbolic one, or None for one that is unknown and has no name."""


class TensorSpec(NamedTuple):
    name: str
    dtype: str
    """As numpy names it, and `str` for text."""
    shape: tuple[Dimension, ...] | None
    """None if not even the rank is known."""
    index_limit: int | None = None
    """The size of the smallest table that the model indexes with this input."""
    is_sequence: bool = False
    """Then the type and the shape are those of each element."""


def shape_text(shape: tuple[Dimension, ...] | None) -> str:
    if shape is None:
        return "[*]"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"
