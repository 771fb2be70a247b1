"""Writes the graphs for Model Explorer, and their times as its overlay of node data."""

import json
from collections.abc import Mapping
from typing import Any

from opblame.analysis.graph.outline import Outline
from opblame.analysis.results.drawing import Edge, Vertex
from opblame.io.outputs import OutputKind, starts_like
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SOURCE
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in

_GRADIENT = [{"stop": 0, "bgColor": "#fffcf5"}, {"stop": 1, "bgColor": "#fa805e"}]
_MS_DIGITS = 7

# The patterns match the start of the files that this module writes.
GRAPH_FILE = OutputKind(
    "graph",
    starts_like(rb'\{"label": ".*?", "graphs": \[\{"id": "(graph|source)", "nodes": '),
    (".graph.json",),
)
OVERLAY_FILE = OutputKind(
    "overlay", starts_like(rb'\{"(graph|source)": \{"name": "ms", "results": '), (".overlay.json",)
)


def _attributes(values: Mapping[str, object]) -> list[dict[str, str]]:
    """Returns the values that are not empty, as Model Explorer's list of keys and values."""
    return [{"key": key, "value": str(value)} for key, value in values.items() if value]


def _node(vertex: Vertex, scopes: Mapping[str, str]) -> dict[str, Any]:
    """Returns a node of Model Explorer, as yet without edges."""
    nodes = vertex["nodes"]
    facts = {"name": vertex["name"], "nodes": ", ".join(nodes), "basis": vertex["basis"], **vertex["details"]}
    return {
        "id": vertex["id"],
        "label": vertex["type"] or vertex["name"],
        "namespace": scopes[nodes[0]].strip("/") if nodes else "",
        "attrs": _attributes(facts),
        "incomingEdges": [],
        "outputsMetadata": [],
    }


def _output_attributes(edge: Edge) -> list[dict[str, str]]:
    shape = "x".join(str(size or "?") for size in edge["shape"] or ())
    facts = {
        "tensor_name": edge["tensors"][0],
        "tensor_shape": f"{edge['dtype']}[{shape}]",
        "buffer": edge.get("buffer"),
    }
    return _attributes(facts)


def _connect(nodes: dict[str, dict[str, Any]], edges: list[Edge]) -> None:
    """Adds the edges to the nodes, and numbers each node's inputs and outputs in the order of their use."""
    output_ids: dict[tuple[str, str], str] = {}
    for edge in edges:
        output = (edge["source"], edge["tensors"][0])
        if output not in output_ids:
            outputs = nodes[edge["source"]]["outputsMetadata"]
            output_ids[output] = str(len(outputs))
            outputs.append({"id": output_ids[output], "attrs": _output_attributes(edge)})
        incoming = nodes[edge["target"]]["incomingEdges"]
        incoming.append(
            {
                "sourceNodeId": edge["source"],
                "sourceNodeOutputId": output_ids[output],
                "targetNodeInputId": str(len(incoming)),
            }
        )


def _graph(capture: Capture, outline: Outline) -> dict[str, Any]:
    scopes = {node.name: node.scope for node in capture.nodes}
    vertices, edges = outline.arrange(outline.root.ops)
    nodes = {vertex["id"]: _node(vertex, scopes) for vertex in vertices}
    _connect(nodes, edges)
    return {"id": outline.stage, "nodes": list(nodes.values())}


def _overlay(outline: Outline) -> dict[str, Any]:
    results = {op["id"]: {"value": round(op["ms"], _MS_DIGITS)} for op in outline.ops.values() if op["ms"]}
    return {"name": "ms", "results": results, "gradient": _GRADIENT}


def graph_and_overlay(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    """Returns the two files. Each has the stages `graph` and `source`, as far as the run has those."""
    outlines = []
    graphs = []
    if not isinstance(contents, Log):
        outlines = [Outline(contents, stage) for stage in (GRAPH, SOURCE) if contents.graph(stage)]
        graphs = [_graph(contents, outline) for outline in outlines]
    if not graphs:
        raise OpblameError("the run has no graph for Model Explorer", "use another format")

    if total_ms := contents.about.total_ms:
        first = outlines[0]
        missing_share = 1 - sum(first.ms_by_op.values()) / total_ms
        notes.append(f"{missing_share:.1%} of the time is on no op of `{first.stage}`")
    collection = {"label": " | ".join([*alarms_in(notes), contents.about.model]), "graphs": graphs}
    overlays = {outline.stage: _overlay(outline) for outline in outlines}
    return [json.dumps(collection).encode(), json.dumps(overlays).encode()]
