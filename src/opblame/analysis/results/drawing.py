"""The answer of `graph`."""

from typing import NotRequired, TypedDict

from opblame.analysis.results.base import Timed
from opblame.model.compilation import Basis


class Vertex(TypedDict):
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
    name: str
    ms: float
    count: int


class Drawing(Timed):
    stage: str
    scope: str | None
    rows: list[Vertex]
    edges: list[Edge]
    by_type: list[Summary]
    by_node: list[Summary]
