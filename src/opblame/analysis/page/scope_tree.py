"""Describes a graph as nested boxes, one for each scope and each op.

A scope has only the edges among its own items, so that the page can lay each scope out alone.
"""

from typing import Any

from opblame.analysis.graph.layout import merged_edge, scope_vertex
from opblame.analysis.graph.outline import Outline
from opblame.analysis.graph.scopes import Scope, unfold
from opblame.analysis.page.nodes import scope_times
from opblame.analysis.results.drawing import Edge, Vertex
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE
from opblame.model.graph import Tensor
from opblame.model.text import milliseconds

_MAX_OPS_FULLY_OPEN = 40
"""A graph of at most this many ops starts with all its scopes open."""
_MAX_BOXES_AT_FIRST = 12
"""A larger graph starts with this many boxes, so that they fit a screen."""
_NO_PARENT = -1


def _unwrapped(item: Scope | int) -> Scope | int:
    """Skips the scopes that contain only one item, since they are only in the way."""
    while isinstance(item, Scope) and len(item.items) == 1:
        item = item.items[0]
    return item


def _path_from_root(box: int, parents: list[int]) -> list[int]:
    """Returns the boxes around a box from the outermost in, and then the box itself."""
    path = []
    while box != _NO_PARENT:
        path.append(box)
        box = parents[box]
    return path[::-1]


def _sibling_ancestors(source: int, target: int, parents: list[int]) -> tuple[int, int]:
    """Returns the two items that contain these boxes, in the innermost scope that contains both."""
    pairs = zip(_path_from_root(source, parents), _path_from_root(target, parents), strict=False)
    return next((left, right) for left, right in pairs if left != right)


def _merge(edges: list[Edge]) -> Edge:
    if len(edges) == 1:
        return edges[0]
    tensors = {}
    for edge in edges:
        shape = None if edge["shape"] is None else tuple(edge["shape"])
        tensors[edge["tensors"][0]] = Tensor(edge["dtype"], shape, edge["layout"])
    return merged_edge("", "", tensors)


def _lift_edges(edges: list[Edge], boxes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Lifts each edge to a pair of sibling boxes, and merges the edges that then have the same ends."""
    index_of = {box["id"]: index for index, box in enumerate(boxes)}
    parents = [box["parent"] for box in boxes]
    groups: dict[tuple[int, int], list[Edge]] = {}
    for edge in edges:
        siblings = _sibling_ancestors(index_of[edge["source"]], index_of[edge["target"]], parents)
        groups.setdefault(siblings, []).append(edge)

    lifted = []
    for (source, target), group in groups.items():
        buffers = {edge.get("buffer") for edge in group}
        lifted.append(
            {
                **_merge(group),
                "source": source,
                "target": target,
                "ends": [(index_of[edge["source"]], index_of[edge["target"]]) for edge in group],
                "buffer": buffers.pop() if len(buffers) == 1 else None,
            }
        )
    return lifted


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
    vertex = scope_vertex(scope, outline.ops)
    ms = vertex["ms"] if scope.is_group else scope_ms.get(scope.name, 0.0)
    if milliseconds(ms) != milliseconds(vertex["ms"]):
        vertex["details"]["its boxes"] = (
            f"{milliseconds(vertex['ms'])} ms; a launch counts only for the scope of its leading node"
        )
    return {**vertex, "ms": ms}


def _launches_of(outline: Outline, op: int, launch_at: dict[str, int]) -> list[int]:
    """Returns the launches that start at an op, or that have time on it."""
    launches = [time.launch for time in outline.times_by_op.get(op, ())]
    if outline.ops[op]["id"] in launch_at:
        launches.append(launch_at[outline.ops[op]["id"]])
    return list(dict.fromkeys(launches))


def graph_tree(capture: Capture, stage: str) -> dict[str, Any]:
    """Returns the boxes and the edges of a stage. Both refer to boxes and to nodes by index."""
    outline = Outline(capture, stage)
    vertices, edges = outline.arrange(outline.root.ops)
    node_indexes = {node.name: index for index, node in enumerate(capture.nodes)}
    closed_ids = _closed_scope_ids(outline)
    scope_ms = scope_times(capture)
    launch_at = {
        f"{launch.site.stage}:{launch.site.line}": index
        for index, launch in enumerate(capture.launches)
        if launch.site and stage != SOURCE
    }
    boxes: list[dict[str, Any]] = []

    def add_box(vertex: Vertex, parent: int, is_open: bool = False) -> int:
        nodes = [] if vertex["kind"] == "scope" else [node_indexes[name] for name in vertex["nodes"]]
        boxes.append({**vertex, "nodes": nodes, "node_types": None, "parent": parent, "open": is_open})
        return len(boxes) - 1

    def add_items(scope: Scope, parent: int) -> None:
        for item in map(_unwrapped, scope.items):
            if isinstance(item, Scope):
                vertex = _scope_box(item, outline, scope_ms)
                add_items(item, add_box(vertex, parent, is_open=id(item) not in closed_ids))
            else:
                box = boxes[add_box(outline.ops[item], parent)]
                box["launches"] = _launches_of(outline, item, launch_at)
                box["tensors"] = [
                    (role, name, str(tensor)) for role, name, tensor in outline.tensors_of(item)
                ]

    add_items(outline.root, _NO_PARENT)
    for vertex in vertices:
        if vertex["kind"] != "op":  # It is an input or an output.
            add_box(vertex, _NO_PARENT)
    return {"boxes": boxes, "edges": _lift_edges(edges, boxes)}
