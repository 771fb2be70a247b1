"""The graphs for Model Explorer, and their times as its overlay of node data."""

import json
from collections.abc import Mapping
from typing import Any

from opblame.analysis.graph.picture import Outline
from opblame.analysis.results.drawing import Vertex
from opblame.io.outputs import OutputKind, starts_like
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SOURCE
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in

_GRADIENT = [{"stop": 0, "bgColor": "#fffcf5"}, {"stop": 1, "bgColor": "#fa805e"}]


def _pairs(values: Mapping[str, object]) -> list[dict[str, str]]:
    return [{"key": key, "value": str(value)} for key, value in values.items() if value]


def _graph(capture: Capture, stage: str) -> tuple[dict[str, Any], list[Vertex]]:
    outline, scopes = Outline(capture, stage), {node.name: node.scope for node in capture.nodes}
    rows, edges = outline.arranged(list(outline.root.ops))
    nodes: dict[str, dict[str, Any]] = {
        row["id"]: {
            "id": row["id"],
            "label": row["type"] or row["name"],
            "namespace": scopes[row["nodes"][0]].strip("/") if row["nodes"] else "",
            "attrs": _pairs(
                {
                    "name": row["name"],
                    "nodes": ", ".join(row["nodes"]),
                    "basis": row["basis"],
                    **row["details"],
                }
            ),
            "incomingEdges": [],
            "outputsMetadata": [],
        }
        for row in rows
    }
    ports: dict[str, dict[str, str]] = {}
    for edge in edges:
        own, tensor = ports.setdefault(edge["source"], {}), edge["tensors"][0]
        if tensor not in own:
            own[tensor] = str(len(own))
            shape = "x".join(str(size or "?") for size in edge["shape"] or ())
            facts = {
                "tensor_name": tensor,
                "tensor_shape": f"{edge['dtype']}[{shape}]",
                "buffer": edge.get("buffer"),
            }
            nodes[edge["source"]]["outputsMetadata"].append({"id": own[tensor], "attrs": _pairs(facts)})
        incoming = nodes[edge["target"]]["incomingEdges"]
        incoming.append(
            {
                "sourceNodeId": edge["source"],
                "sourceNodeOutputId": own[tensor],
                "targetNodeInputId": str(len(incoming)),
            }
        )
    return {"id": stage, "nodes": list(nodes.values())}, rows


GRAPH_FILE = OutputKind(
    "graph",
    starts_like(rb'\{"label": ".*?", "graphs": \[\{"id": "(graph|source)", "nodes": '),
    (".graph.json",),
)
OVERLAY_FILE = OutputKind(
    "overlay", starts_like(rb'\{"(graph|source)": \{"name": "ms", "results": '), (".overlay.json",)
)


def graph_and_overlay(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    if isinstance(contents, Log) or not (
        stages := [name for name in (GRAPH, SOURCE) if contents.graph(name)]
    ):
        raise OpblameError("the run has no graph for Model Explorer", "use another format")
    graphs = {stage: _graph(contents, stage) for stage in stages}
    overlay = {
        stage: {
            "name": "ms",
            "results": {row["id"]: {"value": round(row["ms"], 7)} for row in rows if row["ms"]},
            "gradient": _GRADIENT,
        }
        for stage, (_, rows) in graphs.items()
    }
    total, shown = contents.about.total_ms, sum(row["ms"] for row in graphs[stages[0]][1])
    notes += [f"{1 - shown / total:.1%} of the time is on no op of `{stages[0]}`"] if total else []
    collection = {
        "label": " | ".join([*alarms_in(notes), contents.about.model]),
        "graphs": [graph for graph, _ in graphs.values()],
    }
    return [json.dumps(collection).encode(), json.dumps(overlay).encode()]
