"""Defines the kinds of work that an op can do, and the form of a dialect's table."""

import re
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple


class Kind(IntEnum):
    """A kind sorts ops by their work. Of several nodes that run as one, that of the highest kind leads."""

    CONSTANT = 0
    """It yields a fixed value."""
    IDENTITY = 1
    """It returns its input."""
    SHAPE = 2
    """It reads only its input's shape."""
    VIEW = 3
    """It gives the same bytes another shape."""
    REORDER = 4
    """It copies a tensor, perhaps into another layout or to another device."""
    CAST = 5
    """It converts the elements to another type."""
    SLICE = 6
    """It takes one or more parts of a tensor."""
    EXPAND = 7
    """It repeats a tensor, or fills a new one."""
    PAD = 8
    """It adds a border to a tensor."""
    CONCAT = 9
    """It joins tensors."""
    TRANSPOSE = 10
    """It permutes the dimensions."""
    ARITHMETIC = 11
    """It does cheap arithmetic on each element, such as Add or Relu."""
    GATHER = 12
    """It looks up elements by index."""
    QUANTISE = 13
    """It converts to or from scaled integers."""
    FUNCTION = 14
    """It applies a costly function to each element, such as Exp or Gelu."""
    REDUCE = 15
    """It combines the elements along some axes."""
    POOL = 16
    """It combines the elements of each window."""
    NORMALISE = 17
    """It reduces and then rescales, as Softmax and LayerNorm do."""
    OTHER = 18
    """No table lists it, as with a model's own function or a runtime's `Subgraph`. It may do anything."""
    MATMUL = 19
    """It multiplies matrices, also as a part of attention or of a recurrent layer."""
    CONV = 20
    """It is a convolution, or a transposed one."""
    CONTROL = 21
    """It is a loop or a branch, which runs other graphs."""


CONTRACTIONS = (Kind.MATMUL, Kind.CONV)
"""These kinds sum over products, and do most of a model's arithmetic."""
ELEMENTWISE = (Kind.ARITHMETIC, Kind.FUNCTION)
"""These kinds compute each element of the result from the same element of each input."""
HELPERS = (Kind.VIEW, Kind.REORDER, Kind.CAST, Kind.TRANSPOSE, Kind.QUANTISE, Kind.IDENTITY)
"""A runtime adds ops of these kinds to get a tensor into the form that a kernel wants."""


def matches(patterns: Sequence[str], name: str) -> bool:
    """Returns whether one of the regular expressions matches the whole name."""
    return any(re.fullmatch(pattern, name) for pattern in patterns)


class Dialect(NamedTuple):
    """A dialect lists its ops as regular expressions, each of which must match a whole name."""

    kinds: Mapping[Kind, Sequence[str]]
    """Ops that match these patterns are of that kind. The first row that matches decides."""
    random: Sequence[str] = ()
    """These ops draw new random numbers in each call."""
    stateful: Sequence[str] = ()
    """These ops return what an earlier inference left behind."""

    def kind_of(self, name: str) -> Kind:
        """Returns the kind of the op, or `OTHER` if the table does not list it."""
        for kind, patterns in self.kinds.items():
            if matches(patterns, name):
                return kind
        return Kind.OTHER
