"""The kinds of work that an op can do, and the form of a dialect's table."""

import re
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple


class Kind(IntEnum):
    """Of several nodes that run as one, the highest leads."""

    CONSTANT = 0
    IDENTITY = 1
    SHAPE = 2
    VIEW = 3
    REORDER = 4
    CAST = 5
    SLICE = 6
    EXPAND = 7
    PAD = 8
    CONCAT = 9
    TRANSPOSE = 10
    ARITHMETIC = 11
    GATHER = 12
    QUANTISE = 13
    FUNCTION = 14
    REDUCE = 15
    POOL = 16
    NORMALISE = 17
    OTHER = 18
    """Unknown here, such as a model's own function or a runtime's `Subgraph`. It may hold anything."""
    MATMUL = 19
    CONV = 20
    CONTROL = 21


CONTRACTIONS = (Kind.MATMUL, Kind.CONV)
ELEMENTWISE = (Kind.ARITHMETIC, Kind.FUNCTION)
HELPERS = (Kind.VIEW, Kind.REORDER, Kind.CAST, Kind.TRANSPOSE, Kind.QUANTISE, Kind.IDENTITY)
"""What a runtime adds to get a tensor into the form that a kernel wants."""


def matches(patterns: Sequence[str], name: str) -> bool:
    """Returns whether one of the regular expressions matches the whole name."""
    return any(re.fullmatch(pattern, name) for pattern in patterns)


class Dialect(NamedTuple):
    """A dialect lists its ops as regular expressions, each of which must match a whole name."""

    kinds: Mapping[Kind, Sequence[str]]
    """The first row that matches decides."""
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
