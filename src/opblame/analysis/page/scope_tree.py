"""Describes a graph as nested boxes, one for each scope and each op.

A scope has only the edges among its own items, so that the page can lay each scope out alone.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from opblame.analysis.graph.layout import merged_edge, scope_summary
from opblame.analysis.graph.outline import OpTensor, Outline
from opblame.analysis.graph.scopes import Scope, unfold
from opblame.analysis.page.nodes import scope_times
from opblame.analysis.results.drawing import Edge, Vertex
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Basis
from opblame.model.graph import Tensor
from opblame.model.records import maker_of, records
from opblame.model.text import milliseconds

_MAX_OPS_FULLY_OPEN = 40
"""A graph of at most this many ops starts with all its scopes open."""
_MAX_BOXES_AT_FIRST = 12
"""A larger graph starts with this many boxes, so that they fit a screen."""
_NO_PARENT = -1


class _Box(NamedTuple):
    """This is a `Vertex` with its place in the tree. Only an op has launches and tensors."""

    id: str
    kind: str
    name: str
    type: str
    ms: float
    ops: int
    inserted: bool
    basis: Basis | None
    details: dict[str, str]
    nodes: Sequence[int]
    parent: int
    open: bool
    launches: list[int] | None
    tensors: list[OpTensor] | None


class _LiftedEdge(NamedTuple):
    """This is an `Edge` between two boxes of one scope. `ends` has the ops of each that it stands for."""

    source: int
    target: int
    ends: Sequence[tuple[int, int]]
    tensors: list[str]
    dtype: str
    shape: list[int | str | None] | None
    layout: str
    bytes: int | None
    buffer: str | None


_new_box = maker_of(_Box)
_FACTS_OF_VERTEX = itemgetter("id", "kind", "name", "type", "ms", "ops", "inserted", "basis", "details")
_FACTS_OF_EDGE = itemgetter("tensors", "dtype", "shape", "layout", "bytes")


def _unwrapped(item: Scope | int) -> Scope | int:
    """Skips the scopes that contain only one item, since they are only in the way."""
    while isinstance(item, Scope) and len(item.items) == 1:
        item = item.items[0]
    return item


def _sibling_ancestors(source: int, target: int, parents: list[int]) -> tuple[int, int]:
    """Returns the two items that contain these boxes, in the innermost scope that contains both."""
    while parents[source] != parents[target]:  # A box comes after the one that it is in.
        if parents[source] > parents[target]:
            source = parents[source]
        else:
            target = parents[target]
    return source, target


def _merge(edges: Sequence[Edge]) -> Edge:
    if len(edges) == 1:
        return edges[0]
    tensors = {}
    for edge in edges:
        shape = None if edge["shape"] is None else tuple(edge["shape"])
        tensors[edge["tensors"][0]] = Tensor(edge["dtype"], shape, edge["layout"])
    return merged_edge("", "", tensors)


def _lift_edges(edges: list[Edge], boxes: list[_Box]) -> list[_LiftedEdge]:
    """Lifts each edge to a pair of sibling boxes, and merges the edges that then have the same ends."""
    index_of = {box.id: index for index, box in enumerate(boxes)}
    parents = [box.parent for box in boxes]
    groups: dict[tuple[int, int], list[tuple[tuple[int, int], Edge]]] = {}
    for edge in edges:
        ends = index_of[edge["source"]], index_of[edge["target"]]
        groups.setdefault(_sibling_ancestors(*ends, parents), []).append((ends, edge))

    lifted = []
    for (source, target), group in groups.items():
        all_ends, own_edges = zip(*group, strict=True)
        merged = _merge(own_edges)
        buffers = {edge.get("buffer") for edge in own_edges}
        buffer = buffers.pop() if len(buffers) == 1 else None
        lifted.append((source, target, all_ends, *_FACTS_OF_EDGE(merged), buffer))
    return records(_LiftedEdge, lifted)


def _closed_scope_ids(outline: Outline) -> set[int]:
    """Returns the `id` of each scope that is closed when the page opens."""
    root = outline.root
    while len(root.items) == 1 and isinstance(root.items[0], Scope):  # One closed box would show nothing.
        root = root.items[0]
    max_boxes = _MAX_OPS_FULLY_OPEN if len(outline.ops) <= _MAX_OPS_FULLY_OPEN else _MAX_BOXES_AT_FIRST
    closed: set[int] = set()
    for item in unfold(root, outline.ms_by_op, max_boxes):
        if isinstance(item, Scope):
            closed.update(id(scope) for scope in item.walk())
    return closed


def _scope_box(scope: Scope, outline: Outline, scope_ms: dict[str, float]) -> Vertex:
    """Gives a scope the time that `top` has for it, and says so if its boxes add up to another."""
    vertex = scope_summary(scope, outline.ops)
    ms = vertex["ms"] if scope.is_group else scope_ms.get(scope.name, 0.0)
    if ms != vertex["ms"] and milliseconds(ms) != milliseconds(vertex["ms"]):
        vertex["details"]["its boxes"] = (
            f"{milliseconds(vertex['ms'])} ms; a launch counts only for the scope of its leading node"
        )
    vertex["ms"] = ms
    return vertex


class _Boxes:
    """Lists the boxes of an outline, each after the one that it is in."""

    def __init__(self, capture: Capture, outline: Outline) -> None:
        self.boxes: list[_Box] = []
        self._outline = outline
        self._node_indexes = {node.name: index for index, node in enumerate(capture.nodes)}
        self._closed_ids = _closed_scope_ids(outline)
        self._scope_ms = scope_times(capture)
        self._launch_at = {
            f"{launch.site.stage}:{launch.site.line}": index
            for index, launch in enumerate(capture.launches)
            if launch.site and outline.stage != SOURCE
        }

    def add_items(self, scope: Scope, parent: int) -> None:
        """Adds all that is inside a scope, whose box is `parent`."""
        outline = self._outline
        for item in map(_unwrapped, scope.items):
            if isinstance(item, Scope):
                self.add(_scope_box(item, outline, self._scope_ms), parent, id(item) not in self._closed_ids)
                self.add_items(item, len(self.boxes) - 1)
            else:
                vertex = outline.ops[item]
                nodes = list(map(self._node_indexes.__getitem__, vertex["nodes"]))
                own = (self._launches_of(item), outline.tensors_of(item))
                self.boxes.append(_new_box((*_FACTS_OF_VERTEX(vertex), nodes, parent, False, *own)))

    def add(self, vertex: Vertex, parent: int, is_open: bool = False) -> None:
        """Adds a box that is no op."""
        self.boxes.append(_new_box((*_FACTS_OF_VERTEX(vertex), (), parent, is_open, None, None)))

    def _launches_of(self, op: int) -> list[int]:
        """Returns the launches that start at an op, or that have time on it."""
        launches = dict.fromkeys([time.launch for time in self._outline.times_by_op.get(op, ())])
        starting = self._launch_at.get(self._outline.ops[op]["id"])
        if starting is not None:
            launches[starting] = None
        return list(launches)


def graph_tree(capture: Capture, stage: str) -> dict[str, Any]:
    """Returns the boxes and the edges of a stage. They refer to boxes and to nodes by index."""
    outline = Outline(capture, stage)
    vertices, edges = outline.arrange(outline.root.ops)
    tree = _Boxes(capture, outline)
    tree.add_items(outline.root, _NO_PARENT)
    for vertex in vertices:
        if vertex["kind"] != "op":  # It is an input or an output.
            tree.add(vertex, _NO_PARENT)
    boxes = tree.boxes
    del outline, vertices, tree  # They take more memory than the edges will.
    return {
        "boxes": {"fields": _Box._fields, "rows": boxes},
        "edges": {"fields": _LiftedEdge._fields, "rows": _lift_edges(edges, boxes)},
    }
