"""Describes the tensors that a model takes as input, and pairs them with another model's."""

from collections.abc import Collection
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
    """If the model indexes tables with this input, this is the size of the smallest; 0 if one is unknown."""
    is_sequence: bool = False
    """The input is a sequence of tensors, and the type and the shape are those of each tensor."""


def shape_text(shape: tuple[Dimension, ...] | None) -> str:
    """Returns a shape as `[batch, ?, 64]`, or as `[*]` if its rank is unknown."""
    if shape is None:
        return "[*]"
    sizes = ["?" if size is None else str(size) for size in shape]
    return f"[{', '.join(sizes)}]"


def paired_names(first: Collection[str], second: Collection[str]) -> dict[str, str]:
    """Pairs two sides' inputs, or their outputs. Those whose name only one side has are paired in order."""
    only_in_second = iter([name for name in second if name not in first])
    pairs = {name: name if name in second else next(only_in_second, None) for name in first}
    return {name: other for name, other in pairs.items() if other is not None}
