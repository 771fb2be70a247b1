"""Describes the tensors that a model takes as input."""

from typing import NamedTuple

Dimension = int | str | None
"""A dimension is a size, the name of a symbolic size, or None if it is unknown and has no name."""


class TensorSpec(NamedTuple):
    """This is what a model declares about one of its inputs."""

    name: str
    """The model calls the input by this name."""
    dtype: str
    """This is the type of its elements as numpy names it, or `str` for text."""
    shape: tuple[Dimension, ...] | None
    """The shape is None if not even the rank is known."""
    index_limit: int | None = None
    """If the model indexes tables with this input, this is the size of the smallest one."""
    is_sequence: bool = False
    """The input is a sequence of tensors, and the type and the shape are those of each tensor."""


def shape_text(shape: tuple[Dimension, ...] | None) -> str:
    """Returns a shape as `[batch, ?, 64]`, or as `[*]` if its rank is unknown."""
    if shape is None:
        return "[*]"
    sizes = ["?" if size is None else str(size) for size in shape]
    return f"[{', '.join(sizes)}]"
