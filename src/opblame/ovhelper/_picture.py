"""A model as a picture, drawn as `opblame graph` draws a capture."""

import html
import os
import warnings
from pathlib import Path
from typing import Any

from opblame.analysis.graph.layout import arrange, summaries, vertex
from opblame.analysis.graph.scopes import scope_tree, unfold
from opblame.analysis.results.drawing import Edge, Vertex
from opblame.io.files import write_whole
from opblame.io.outputs import Guard, OutputKind, starts_like
from opblame.model.compilation import scope_of
from opblame.model.def_use import DefUse
from opblame.model.graph import Graph, Op
from opblame.ovhelper._openvino import graphviz
from opblame.ovhelper._text import generate_str
from opblame.tools.openvino.layers import Layer, layouts, short_dtype, tensor_names
from opblame.tools.openvino.live_model import is_model, read_layers, runtime_info
from opblame.views.dot import Look, statements
from opblame.views.svg import svg

_MOST_VERTICES = 1500
"""Graphviz takes minutes over a few thousand."""
_PAGE = '<!doctype html>\n<meta charset="utf-8">\n<title>{}</title>\n{}'
PAGE = OutputKind("page", starts_like(rb'<!doctype html>\n<meta charset="utf-8">\n<title>.*?</title>\n<svg '))

DataMap = dict[Any, Any]


class _Source(graphviz.Source):  # type: ignore[misc]
    """A notebook shows it with no Graphviz on the system."""

    def _repr_image_svg_xml(self) -> str:
        return svg(self.source)


class _Digraph(graphviz.Digraph):  # type: ignore[misc]
    _repr_image_svg_xml = _Source._repr_image_svg_xml


def _fill(layer: Layer) -> str:
    kinds = {"gold": layer.is_input, "hotpink": layer.is_output, "gray85": layer.is_constant}
    return next(
        (fill for fill, fits in kinds.items() if fits),
        "cyan" if "fusedTypes" in layer.info else "darkolivegreen1",
    )


def _vertex(position: int, layer: Layer) -> Vertex:
    fused = [kind for kind in layer.info.get("fusedTypes", "").split(",") if kind]
    kernel = layer.info.get("primitiveType", "")
    shown = {"value": layer.values, "kernel": "" if kernel.startswith("unknown") else kernel}
    types = fused if fused[:1] == [layer.type] else [layer.type, *fused]
    microseconds = layer.info.get("execTimeMcs", "")
    return {
        **vertex(str(position), "op", layer.name, layer.type),
        "ms": int(microseconds) / 1e3 if microseconds.isdecimal() else 0.0,
        "nodes": [layer.name] * len(types),
        "node_types": types,
        "details": {key: text for key, text in shown.items() if text} | layer.attributes | layer.info,
    }


def _graph(layers: list[Layer], names: list[list[str]]) -> Graph:
    """Here constants, inputs and outputs are ops too."""
    graph = Graph()
    for layer, outputs in zip(layers, names, strict=True):
        graph.ops.append(Op(layer.name, layer.type, [names[at][k] for at, k in layer.inputs], outputs))
        for name, tensor, layout in zip(outputs, layer.outputs, layouts(layer), strict=False):
            graph.tensors[name] = tensor._replace(layout=layout)
    return graph


def _describe(edge: Edge, info: dict[str, Any]) -> None:
    """What a patched build says of a tensor's memory. An address is a label, and is never read from."""
    edge["details"] = {
        key: hex(v) if key in ("Data", "Ptr") and isinstance(v, int) else str(v) for key, v in info.items()
    }
    if "Format" in info:
        edge["layout"] = "" if "abcdefgh".startswith(str(info["Format"])) else str(info["Format"])
    edge["dtype"] = short_dtype(str(info.get("Precision", edge["dtype"])))
    edge["dtype"] = "" if edge["dtype"] == "f32" else edge["dtype"]
    if "Data" in info:
        edge["buffer"] = edge["details"]["Data"]


def generate_graph(
    model: Any, fontsize: int = 12, graph_name: str = "", detailed_label: bool = False
) -> tuple[Any, DataMap]:
    """A `graphviz.Digraph`, and what a patched build adds: bodies by name, and tensors by buffer address."""
    nodes = model.get_ordered_ops()
    layers = read_layers(nodes)
    names, ops = tensor_names(layers), {i: _vertex(i, layer) for i, layer in enumerate(layers)}
    data: DataMap = {}
    memory: dict[str, dict[str, Any]] = {}
    for position, (node, layer) in enumerate(zip(nodes, layers, strict=True)):
        if "body" in layer.info and is_model(body := runtime_info(node)["body"]):
            data[layer.name], ops[position]["details"]["body"] = body, f"\n{generate_str(body)}"
        for name, output in zip(names[position], node.outputs(), strict=True):
            memory[name] = info = runtime_info(output)
            if isinstance(info.get("Data"), int | str):
                data.setdefault(info["Data"], []).append({"name": name, **info})

    root = scope_tree({i: scope_of(layer.name) for i, layer in enumerate(layers)}, {i: i + 1 for i in ops})
    graph, shown = _graph(layers, names), unfold(root, {i: op["ms"] for i, op in ops.items()}, _MOST_VERTICES)
    if len(shown) < len(ops):
        warnings.warn(f"the model has {len(ops):,} ops, so some scopes are drawn closed", stacklevel=2)
    rows, edges = arrange(graph, DefUse(graph), ops, shown)
    for edge in edges:
        _describe(edge, memory[edge["tensors"][0]])
    timed = [op for op in ops.values() if op["ms"]]
    tables = {
        "type": summaries(
            (f"{op['type']} {op['details'].get('kernel', '')}".strip(), op["ms"]) for op in timed
        ),
        "node": summaries((f"{op['type']} {op['name']}", op["ms"]) for op in timed),
    }
    look = Look(fontsize, detailed_label, {str(i): _fill(layer) for i, layer in enumerate(layers)})
    lines = statements(rows, edges, tables, sum(op["ms"] for op in timed), look)
    return _Digraph(graphviz.escape(graph_name) or None, body=[f"\t{line}\n" for line in lines]), data


def visualize_model(
    model: Any,
    fontsize: int = 12,
    filename: str | os.PathLike[str] | None = None,
    detailed_label: bool = False,
) -> tuple[Any, DataMap] | None:
    """Writes SVG, or HTML by the name's end. With no name, returns a `graphviz.Source` and the data map."""
    graph, data = generate_graph(model, fontsize, detailed_label=detailed_label)
    if not filename:
        return _Source(graph.source, format="svg"), data
    path, drawn = Path(filename), svg(graph.source)
    is_page = path.suffix.lower() in (".html", ".htm")
    target = Guard().check(path, OutputKind("picture", endings=(".svg", ".html", ".htm")))
    write_whole(target, _PAGE.format(html.escape(model.get_friendly_name()), drawn) if is_page else drawn)
    return None
