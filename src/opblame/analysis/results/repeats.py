"""Defines what `top --by layer` and `blame` say of a layer's instances."""

from typing import TypedDict


class Instance(TypedDict):
    """One repeat of a layer. Its name is that of a scope, or of a node that has none."""

    name: str
    ms: float


class Outlier(Instance):
    """An instance whose time is far from that of the others."""

    ratio: float
    """Its time over the median."""
    why: str | None
    """What is known to differ in it."""


class Spread(TypedDict):
    """The times of a layer's fastest, median and slowest instance."""

    min_ms: float
    median_ms: float
    max_ms: float


class Repeats(TypedDict):
    """The instances of a layer that ran, in the model's order."""

    repeats: int
    operands: str | None
    """The shapes of the first two inputs of the first instance's heaviest node, as in `[1,3][3,8]`."""
    spread: Spread | None
    instances: list[Instance]
    outliers: list[Outlier]
