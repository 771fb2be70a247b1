"""Defines the layers of two models, which the answers of `check` and `compare` both have."""

from typing import TypedDict

MAX_SQNR_DB = 200.0
"""Equal tensors get this ratio, since JSON has no infinity. Noise without any signal gets its negative."""


class AlignedLayer(TypedDict):
    """Nodes of A and nodes of B that compute the same tensors. Each side's leading node comes first."""

    a_nodes: list[str]
    b_nodes: list[str]
    by_values: bool
    """Whether the values of those tensors bear it out. Otherwise only names or structure say so."""


class Accuracy(TypedDict):
    """How near B's values are to A's. A figure is None if the values cannot be compared."""

    cosine: float | None
    sqnr_db: float | None
    """These two are of the models as they run, and so hold the errors of all earlier layers."""
    own_cosine: float | None
    own_sqnr_db: float | None
    """These two are of the layer alone: A's nodes were given the very inputs that B's had."""


class Layer(AlignedLayer, Accuracy):
    """An aligned layer with its accuracy."""

    name: str
    type: str
    nodes: list[str]
    """These are A's nodes, and then those that only B has."""
    reduced_precision: bool
    """Whether either side computes it in integers or in a narrow float."""
