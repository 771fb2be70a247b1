"""A graph as scopes inside scopes, each with the edges among its own items, so that each is laid out
alone."""

from typing import Any

from opblame.analysis.graph.layout import closed, merged_edge
from opblame.analysis.graph.picture import Outline
from opblame.analysis.graph.scopes import Scope, unfold
from opblame.analysis.results.drawing import Edge, Vertex
from opblame.model.capture import Capture
from opblame.model.graph import Tensor

_SMALL, _OPEN_AT_FIRST = 40, 12
"""A graph of more ops than the first number starts with so few boxes that they fit a screen."""


def _parts(scope: Scope) -> list[Scope | int]:
    """A scope that holds one thing is only in the way."""
    found = []
    for item in scope.items:
        while isinstance(item, Scope) and len(item.items) == 1:
            item = item.items[0]
        found.append(item)
    return found


def _lifted(edges: list[Edge], places: dict[str, int], parents: list[int]) -> list[dict[str, Any]]:
    """Each edge between the two items that hold its ends in the innermost scope that has both."""
    groups: dict[tuple[int, int], list[Edge]] = {}
    for edge in edges:
        ways = []
        for box in (places[edge["source"]], places[edge["target"]]):
            ways.append([box])
            while parents[ways[-1][-1]] >= 0:
                ways[-1].append(parents[ways[-1][-1]])
        ends = next(pair for pair in zip(*map(reversed, ways), strict=False) if pair[0] != pair[1])
        groups.setdefault((ends[0], ends[1]), []).append(edge)
    lifted = []
    for (source, target), own in groups.items():
        tensors = {
            edge["tensors"][0]: Tensor(
                edge["dtype"], None if edge["shape"] is None else tuple(edge["shape"]), edge["layout"]
            )
            for edge in own
        }
        merged = own[0] if len(own) == 1 else merged_edge("", "", tensors)
        buffers = {edge.get("buffer") for edge in own}
        ends_of = [(places[edge["source"]], places[edge["target"]]) for edge in own]
        lifted.append(
            {
                **merged,
                "source": source,
                "target": target,
                "ends": ends_of,
                "buffer": buffers.pop() if len(buffers) == 1 else None,
            }
        )
    return lifted


def graph_tree(capture: Capture, stage: str) -> dict[str, Any]:
    outline = Outline(capture, stage)
    rows, edges = outline.arranged(list(outline.root.ops))
    numbers = {node.name: index for index, node in enumerate(capture.nodes)}
    whole = outline.root
    while len(whole.items) == 1 and isinstance(whole.items[0], Scope):  # One closed box would show nothing.
        whole = whole.items[0]
    shut = unfold(
        whole,
        {op: row["ms"] for op, row in outline.ops.items()},
        _SMALL if len(outline.ops) <= _SMALL else _OPEN_AT_FIRST,
    )
    hidden = {id(inner) for item in shut if isinstance(item, Scope) for inner in item.walk()}
    boxes: list[dict[str, Any]] = []

    def add(row: Vertex, parent: int, is_open: bool = False) -> int:
        nodes = [] if row["kind"] == "scope" else [numbers[name] for name in row["nodes"]]
        boxes.append({**row, "nodes": nodes, "node_types": None, "parent": parent, "open": is_open})
        return len(boxes) - 1

    def visit(scope: Scope, parent: int) -> None:
        for item in _parts(scope):
            if isinstance(item, Scope):
                row = closed(item, [outline.ops[op] for op in item.ops])
                visit(item, add(row, parent, id(item) not in hidden))
            else:
                add(outline.ops[item], parent)

    visit(outline.root, -1)
    for row in (row for row in rows if row["kind"] != "op"):
        add(row, -1)
    places = {box["id"]: index for index, box in enumerate(boxes)}
    return {"boxes": boxes, "edges": _lifted(edges, places, [box["parent"] for box in boxes])}
