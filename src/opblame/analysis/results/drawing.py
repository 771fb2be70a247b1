"""Defines the answer of `graph`."""

from typing import NotRequired, TypedDict

from opblame.analysis.results.common_keys import Timed
from opblame.model.compilation import Basis


class Vertex(TypedDict):
    """A box of the drawing: an op, a scope, an input or an output."""

    id: str
    kind: str
    name: str
    type: str
    ms: float
    ops: int
    nodes: list[str]
    node_types: list[str]
    inserted: bool
    basis: Basis | None
    details: dict[str, str]


class Edge(TypedDict):
    """The tensors that go from one box to another. `dtype`, `shape` and `layout` are the largest one's."""

    source: str
    target: str
    tensors: list[str]
    dtype: str
    shape: list[int | str | None] | None
    layout: str
    bytes: int | None
    buffer: NotRequired[str]
    details: NotRequired[dict[str, str]]


class Summary(TypedDict):
    """The time of the ops of one type or one node."""

    name: str
    ms: float
    count: int


class Drawing(Timed):
    """The answer of `graph`."""

    stage: str
    scope: str | None
    rows: list[Vertex]
    edges: list[Edge]
    by_type: list[Summary]
    by_node: list[Summary]
