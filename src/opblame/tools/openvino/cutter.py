"""Writes a part of a model in OpenVINO's IR as a model of its own."""

import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from opblame.formats.pseudocode import name_nodes
from opblame.formats.seeded_values import seeded_like
from opblame.io.files import whole_text
from opblame.model.dtypes import BOOL, BY_NUMPY, F8E4M3FN, type_name
from opblame.model.piece import Piece, flattened, input_names, nested_node_names
from opblame.tools.openvino.layers import assemble, short_dtype, tensor_names
from opblame.tools.openvino.xml import net_text, numpy_dtype, parse_net, read_layers

_OWN_NAMES = {BOOL: "boolean", F8E4M3FN: "f8e4m3"}


def _element_type(array: Any) -> str:
    name = type_name(array)
    if dtype := BY_NUMPY.get(name):
        return _OWN_NAMES.get(dtype, dtype.name)
    return name


def _source(kind: str, name: str, array: Any) -> Element:
    dtype = _element_type(array)
    layer = Element("layer", name=name, type=kind, version="opset1")
    SubElement(layer, "data", element_type=dtype, shape=",".join(map(str, array.shape)))
    precision = "BOOL" if dtype == "boolean" else re.sub(r"^F(?=\d\d)", "FP", dtype.upper())
    port = SubElement(SubElement(layer, "output"), "port", id="0", precision=precision)
    if kind == "Parameter":
        port.set("names", name)
    for size in array.shape:
        SubElement(port, "dim").text = str(size)
    return layer


def _append(data: Element, raw: bytes, file: BinaryIO) -> None:
    data.attrib |= {"offset": str(file.tell()), "size": str(len(raw))}
    file.write(raw)


def _made_up(raw: bytes, element_type: str, random: np.random.Generator) -> bytes:
    dtype = short_dtype(element_type)
    if dtype == "bf16":
        wide = seeded_like((np.frombuffer(raw, np.uint16).astype(np.uint32) << 16).view(np.float32), random)
        return (wide.view(np.uint32) >> 16).astype(np.uint16).tobytes()
    return seeded_like(np.frombuffer(raw, numpy_dtype(dtype) or np.uint8), random).tobytes()


class IrCutter:
    suffix = ".xml"
    opaque: Collection[str] = ()

    def __init__(self, xml: Path, weights: Path | None) -> None:
        self._net, self._weights = parse_net(whole_text(xml, xml)), weights
        layers, elements = read_layers(self._net, None), self._net.findall("layers/layer")
        source = assemble(layers)
        name_nodes(source)
        self.graph = flattened(source)
        self.nodes_by_op = nested_node_names(source)
        self._makers = {
            name: (element, port.get("id", ""))
            for element, names in zip(elements, tensor_names(layers), strict=True)
            for name, port in zip(names, element.findall("output/port"), strict=True)
        }
        self._elements = [
            element
            for element, layer in zip(elements, layers, strict=True)
            if not (layer.is_constant or layer.is_input or layer.is_output)
        ]

    def write(
        self, piece: Piece, values: Mapping[str, Any], path: Path, seed: int | None = None
    ) -> list[str]:
        net = Element("net", name="piece", version=self._net.get("version", "11"))
        layers, edges = SubElement(net, "layers"), SubElement(net, "edges")
        ends: dict[str, tuple[str, str]] = {}

        def add(layer: Element, inputs: list[str], outputs: list[str]) -> Element:
            layer.set("id", number := str(len(layers)))
            layers.append(layer)
            for name, port in zip(inputs, layer.findall("input/port"), strict=False):
                link = (
                    ("from-layer", "from-port", "to-layer", "to-port"),
                    (*ends[name], number, port.get("id", "")),
                )
                SubElement(edges, "edge", dict(zip(*link, strict=True)))
            ports = layer.findall("output/port")
            ends.update(
                (name, (number, port.get("id", ""))) for name, port in zip(outputs, ports, strict=True)
            )
            return layer

        names = input_names(piece.inputs, self._makers)
        for tensor, name in names.items():
            add(_source("Parameter", name, values[tensor]), [], [tensor])
        for op, element in ((self.graph.ops[index], self._elements[index]) for index in piece.ops):
            for name in (name for name in op.inputs if name not in ends):
                layer = _source("Const", name, values[name]) if name in piece.fixed else self._makers[name][0]
                add(deepcopy(layer), [], [name])
            add(deepcopy(element), op.inputs, op.outputs).set("name", op.name)
        for number, name in enumerate(piece.outputs):
            result = Element("layer", name=f"result{number}", type="Result", version="opset1")
            SubElement(SubElement(result, "input"), "port", id="0")
            add(result, [name], [])
        self._write_weights(net, values, path.with_suffix(".bin"), seed)
        path.write_text(net_text(net), encoding="utf-8")
        return list(names.values())

    def _write_weights(self, net: Element, values: Mapping[str, Any], path: Path, seed: int | None) -> None:
        random = np.random.default_rng(seed)
        settings = {
            edge.get("from-layer")
            for layer in net.findall("layers/layer[@type='Interpolate']")
            for edge in net.findall(f"edges/edge[@to-layer='{layer.get('id')}']")
        }
        with path.open("wb") as file:
            for layer in net.iterfind(".//layer[@type='Const']"):
                [data] = layer.findall("data")
                if self._weights is None or "offset" not in data.attrib:
                    _append(data, values[layer.get("name", "")].tobytes(), file)
                    continue
                offset, size = int(data.attrib["offset"]), int(data.attrib["size"])
                raw = np.fromfile(self._weights, np.uint8, size, offset=offset).tobytes()
                kept = seed is None or (layer.get("id") in settings and size <= 32)
                _append(data, raw if kept else _made_up(raw, data.attrib["element_type"], random), file)
