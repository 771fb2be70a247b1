"""Draws a model as `opblame graph` draws a capture."""

import html
import os
import warnings
from pathlib import Path
from typing import Any

from opblame.analysis.graph.layout import arrange, new_vertex, summarise_by_name
from opblame.analysis.graph.scopes import scope_tree, unfold
from opblame.analysis.results.drawing import Edge, Vertex
from opblame.io.files import write_whole
from opblame.io.outputs import Guard, OutputKind, starts_like
from opblame.model.compilation import scope_of
from opblame.model.def_use import DefUse
from opblame.model.graph import Graph, Op
from opblame.ovhelper._openvino import graphviz
from opblame.ovhelper._text import generate_str
from opblame.tools.openvino.layers import Layer, outputs_with_layouts, short_dtype, unique_tensor_names
from opblame.tools.openvino.live_model import is_model, read_layers, runtime_info
from opblame.views.dot import Look, statements
from opblame.views.svg import render_svg

_MAX_VERTICES = 1500
"""Graphviz takes minutes over a few thousand."""
_PLAIN_LAYOUT = "abcdefgh"
"""A layout has a letter for each dimension, so any start of this is their plain order."""
_PAGE_TEMPLATE = '<!doctype html>\n<meta charset="utf-8">\n<title>{title}</title>\n{picture}'
PAGE = OutputKind("page", starts_like(rb'<!doctype html>\n<meta charset="utf-8">\n<title>.*?</title>\n<svg '))
"""This recognises a page that was written from the template, and so may be replaced."""

DataMap = dict[Any, Any]
"""A data map has what a patched build adds: bodies by their layer's name, and tensors by buffer address."""


class _Source(graphviz.Source):  # type: ignore[misc]
    """Is a `graphviz.Source` that a notebook can show with no Graphviz on the system."""

    def _repr_image_svg_xml(self) -> str:
        return render_svg(self.source)


class _Digraph(graphviz.Digraph):  # type: ignore[misc]
    """Is a `graphviz.Digraph` that a notebook can show in the same way."""

    _repr_image_svg_xml = _Source._repr_image_svg_xml


def _fill_colour(layer: Layer) -> str:
    if layer.is_input:
        return "gold"
    if layer.is_output:
        return "hotpink"
    if layer.is_constant:
        return "gray85"
    if "fusedTypes" in layer.info:
        return "cyan"
    return "darkolivegreen1"


def _node_types(layer: Layer) -> list[str]:
    """Returns the layer's type, followed by those of the ops that were fused into it."""
    fused_types = [name for name in layer.info.get("fusedTypes", "").split(",") if name]
    if fused_types and fused_types[0] == layer.type:
        return fused_types
    return [layer.type, *fused_types]


def _details(layer: Layer) -> dict[str, str]:
    details = {}
    if layer.values:
        details["value"] = layer.values
    kernel = layer.info.get("primitiveType", "")
    if kernel and not kernel.startswith("unknown"):
        details["kernel"] = kernel
    return details | layer.attributes | layer.info


def _layer_vertex(position: int, layer: Layer) -> Vertex:
    node_types = _node_types(layer)
    microseconds = layer.info.get("execTimeMcs", "")
    return {
        **new_vertex(str(position), "op", layer.name, layer.type),
        "ms": int(microseconds) / 1e3 if microseconds.isdecimal() else 0.0,
        "nodes": [layer.name] * len(node_types),
        "node_types": node_types,
        "details": _details(layer),
    }


def _graph_of_all_layers(layers: list[Layer], tensor_names: list[list[str]]) -> Graph:
    """Returns a graph in which constants, inputs and outputs are ops too."""
    graph = Graph()
    for layer, outputs in zip(layers, tensor_names, strict=True):
        inputs = [tensor_names[source.layer][source.port] for source in layer.inputs]
        graph.ops.append(Op(layer.name, layer.type, inputs, outputs))
        graph.tensors.update(zip(outputs, outputs_with_layouts(layer), strict=True))
    return graph


def _info_text(key: str, value: Any) -> str:
    is_address = key in ("Data", "Ptr") and isinstance(value, int)
    return hex(value) if is_address else str(value)


def _annotate_edge(edge: Edge, info: dict[str, Any]) -> None:
    """Adds what a patched build says of a tensor's memory. An address is a label, and is never read from."""
    edge["details"] = {key: _info_text(key, value) for key, value in info.items()}
    if "Format" in info:
        layout = str(info["Format"])
        edge["layout"] = "" if _PLAIN_LAYOUT.startswith(layout) else layout
    dtype = short_dtype(str(info.get("Precision", edge["dtype"])))
    edge["dtype"] = "" if dtype == "f32" else dtype
    if "Data" in info:
        edge["buffer"] = edge["details"]["Data"]


class _ModelPicture:
    """Holds what is to be drawn of a model, with a vertex for each layer."""

    def __init__(self, model: Any) -> None:
        nodes = model.get_ordered_ops()
        self.data_map: DataMap = {}
        self._layers = read_layers(nodes)
        self._tensor_names = unique_tensor_names(self._layers)
        self._vertices = {
            position: _layer_vertex(position, layer) for position, layer in enumerate(self._layers)
        }
        self._tensor_info: dict[str, dict[str, Any]] = {}
        """This has the runtime info of each tensor."""
        for position, node in enumerate(nodes):
            self._read_body(position, node)
            self._read_tensor_info(position, node)

    def _read_body(self, position: int, node: Any) -> None:
        layer = self._layers[position]
        if "body" not in layer.info:
            return
        body = runtime_info(node)["body"]
        if is_model(body):
            self.data_map[layer.name] = body
            self._vertices[position]["details"]["body"] = f"\n{generate_str(body)}"

    def _read_tensor_info(self, position: int, node: Any) -> None:
        for name, output in zip(self._tensor_names[position], node.outputs(), strict=True):
            info = runtime_info(output)
            self._tensor_info[name] = info
            if isinstance(info.get("Data"), int | str):
                self.data_map.setdefault(info["Data"], []).append({"name": name, **info})

    def dot_statements(self, font_size: int, detailed: bool) -> list[str]:
        """Lays the vertices out, and returns the statements of the body of a dot graph."""
        vertices = self._vertices
        scopes = {position: scope_of(layer.name) for position, layer in enumerate(self._layers)}
        root = scope_tree(scopes, {position: position + 1 for position in vertices})
        shown = unfold(root, {position: op["ms"] for position, op in vertices.items()}, _MAX_VERTICES)
        if len(shown) < len(vertices):
            # The warning points at the caller of `generate_graph`.
            warnings.warn(
                f"the model has {len(vertices):,} ops, so some scopes are drawn closed", stacklevel=3
            )
        graph = _graph_of_all_layers(self._layers, self._tensor_names)
        rows, edges = arrange(graph, DefUse(graph), vertices, shown)
        for edge in edges:
            _annotate_edge(edge, self._tensor_info[edge["tensors"][0]])

        timed = [op for op in vertices.values() if op["ms"]]
        times_by_type = [
            (f"{op['type']} {op['details'].get('kernel', '')}".strip(), op["ms"]) for op in timed
        ]
        times_by_node = [(f"{op['type']} {op['name']}", op["ms"]) for op in timed]
        tables = {"type": summarise_by_name(times_by_type), "node": summarise_by_name(times_by_node)}
        fills = {str(position): _fill_colour(layer) for position, layer in enumerate(self._layers)}
        look = Look(font_size=font_size, detailed=detailed, fills=fills)
        return list(statements(rows, edges, tables, sum(op["ms"] for op in timed), look))


def generate_graph(
    model: Any, fontsize: int = 12, graph_name: str = "", detailed_label: bool = False
) -> tuple[Any, DataMap]:
    """Returns the model as a `graphviz.Digraph`, and its data map."""
    picture = _ModelPicture(model)
    body = [f"\t{statement}\n" for statement in picture.dot_statements(fontsize, detailed_label)]
    return _Digraph(graphviz.escape(graph_name) or None, body=body), picture.data_map


def visualize_model(
    model: Any,
    fontsize: int = 12,
    filename: str | os.PathLike[str] | None = None,
    detailed_label: bool = False,
) -> tuple[Any, DataMap] | None:
    """Writes SVG, or HTML by the name's end. With no name, returns a `graphviz.Source` and the data map."""
    graph, data_map = generate_graph(model, fontsize, detailed_label=detailed_label)
    if not filename:
        return _Source(graph.source, format="svg"), data_map
    path = Path(filename)
    text = render_svg(graph.source)
    target = Guard().check(path, OutputKind("picture", endings=(".svg", ".html", ".htm")))
    if path.suffix.lower() in (".html", ".htm"):
        text = _PAGE_TEMPLATE.format(title=html.escape(model.get_friendly_name()), picture=text)
    write_whole(target, text)
    return None
