"""Writes a part of a model in OpenVINO's IR as a model of its own."""

import re
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from opblame.formats.pseudocode import name_nodes
from opblame.formats.seeded_values import seeded_like
from opblame.io.files import whole_text
from opblame.model.dtypes import BOOL, BY_NUMPY, F8E4M3FN, type_name
from opblame.model.piece import Piece, flattened, input_names, nested_node_names
from opblame.runtime.hook.decoder_names import STATE_PREFIX
from opblame.tools.openvino.layers import build_graph, short_dtype, state_name, unique_tensor_names
from opblame.tools.openvino.xml import net_text, numpy_dtype, parse_net, read_layers

_OPENVINO_TYPE_NAMES = {BOOL: "boolean", F8E4M3FN: "f8e4m3"}
"""OpenVINO has other names than opblame for these types."""
_MAX_SETTING_BYTES = 32
"""A constant of an Interpolate that is at most this large is a setting, such as its scales, and no weight."""


class _Port(NamedTuple):
    """Is one end of an edge, by the ids that the XML gives it."""

    layer_id: str
    port_id: str


def _element_type(array: Any) -> str:
    name = type_name(array)
    if dtype := BY_NUMPY.get(name):
        return _OPENVINO_TYPE_NAMES.get(dtype, dtype.name)
    return name


def _port_precision(element_type: str) -> str:
    """Returns a port's spelling of a type: `FP32` for `f32`, but `F8E4M3` for `f8e4m3`."""
    if element_type == "boolean":
        return "BOOL"
    return re.sub(r"^F(?=\d\d)", "FP", element_type.upper())


def _source_layer(layer_type: str, name: str, array: Any) -> Element:
    """Returns a Parameter or a Const with the array's type and shape."""
    element_type = _element_type(array)
    layer = Element("layer", name=name, type=layer_type, version="opset1")
    SubElement(layer, "data", element_type=element_type, shape=",".join(map(str, array.shape)))
    port = SubElement(SubElement(layer, "output"), "port", id="0", precision=_port_precision(element_type))
    if layer_type == "Parameter":
        port.set("names", name)
    for size in array.shape:
        SubElement(port, "dim").text = str(size)
    return layer


def _result_layer(name: str) -> Element:
    layer = Element("layer", name=name, type="Result", version="opset1")
    SubElement(SubElement(layer, "input"), "port", id="0")
    return layer


def _append_weight(data: Element, raw: bytes, file: BinaryIO) -> None:
    """Writes a constant's bytes, and puts their place into its `data` element."""
    data.set("offset", str(file.tell()))
    data.set("size", str(len(raw)))
    file.write(raw)


def _seeded_weight(raw: bytes, element_type: str, random: np.random.Generator) -> bytes:
    """Returns random values to stand in for a weight."""
    dtype = short_dtype(element_type)
    if dtype == "bf16":  # A bfloat16 is the upper half of a float32.
        as_float32 = (np.frombuffer(raw, np.uint16).astype(np.uint32) << 16).view(np.float32)
        seeded = seeded_like(as_float32, random)
        return (seeded.view(np.uint32) >> 16).astype(np.uint16).tobytes()
    return seeded_like(np.frombuffer(raw, numpy_dtype(dtype) or np.uint8), random).tobytes()


def _interpolate_input_ids(net: Element) -> set[str | None]:
    """Returns the ids of the layers that feed an Interpolate."""
    ids = set()
    for layer in net.findall("layers/layer[@type='Interpolate']"):
        for edge in net.findall(f"edges/edge[@to-layer='{layer.get('id')}']"):
            ids.add(edge.get("from-layer"))
    return ids


class _NetBuilder:
    """Builds the XML of a model, layer by layer."""

    def __init__(self, version: str) -> None:
        self.net = Element("net", name="piece", version=version)
        self.producers: dict[str, _Port] = {}
        """This has the port that writes each tensor so far."""
        self._layers = SubElement(self.net, "layers")
        self._edges = SubElement(self.net, "edges")

    def add(self, layer: Element, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> None:
        """Gives the layer an id, and adds it with an edge for each of its inputs."""
        layer_id = str(len(self._layers))
        layer.set("id", layer_id)
        self._layers.append(layer)
        for name, port in zip(inputs, layer.findall("input/port"), strict=False):
            producer = self.producers[name]
            edge = {
                "from-layer": producer.layer_id,
                "from-port": producer.port_id,
                "to-layer": layer_id,
                "to-port": port.get("id", ""),
            }
            SubElement(self._edges, "edge", edge)
        for name, port in zip(outputs, layer.findall("output/port"), strict=True):
            self.producers[name] = _Port(layer_id, port.get("id", ""))


class IrCutter:
    """Cuts pieces out of a model by copying the XML of their layers."""

    suffix = ".xml"
    opaque: Collection[str] = ()

    def __init__(self, xml: Path, weights: Path | None, given: Sequence[str] = ()) -> None:
        """A variable that is among the `given` inputs becomes an input of the pieces."""
        self._net = parse_net(whole_text(xml, xml))
        self._weights = weights
        layers = read_layers(self._net, None)
        source = build_graph(layers)
        name_nodes(source)
        self.graph = flattened(source)
        self.nodes_by_op = nested_node_names(source)
        self._producers: dict[str, Element] = {}
        """This has the layer that writes each tensor."""
        self._op_elements: list[Element] = []
        """This has the layer of each op of `graph`."""
        elements = self._net.findall("layers/layer")
        for element, layer, outputs in zip(elements, layers, unique_tensor_names(layers), strict=True):
            self._producers |= dict.fromkeys(outputs, element)
            if not (layer.is_constant or layer.is_input or layer.is_output):
                self._op_elements.append(element)
        self._replace_variables([name for name in given if name.startswith(STATE_PREFIX)])

    def _replace_variables(self, names: Sequence[str]) -> None:
        """Takes out the layers that read and write these variables. What they read follows the inputs."""
        graph = self.graph
        readers = {state_name(op): op for op in graph.ops if op.type == "ReadValue"}
        graph.inputs = [*graph.inputs, *(readers[name].outputs[0] for name in names)]
        kept = []
        for index, op in enumerate(graph.ops):
            if op.type not in ("ReadValue", "Assign") or state_name(op) not in names:
                kept.append(index)
        graph.ops = [graph.ops[index] for index in kept]
        self.nodes_by_op = [self.nodes_by_op[index] for index in kept]
        self._op_elements = [self._op_elements[index] for index in kept]

    def write(
        self, piece: Piece, values: Mapping[str, Any], path: Path, seed: int | None = None
    ) -> list[str]:
        """Writes the piece, and returns the names of its inputs. With a `seed`, its weights are random."""
        builder = _NetBuilder(self._net.get("version", "11"))
        parameter_names = input_names(piece.inputs, self._producers)
        for tensor, name in parameter_names.items():
            builder.add(_source_layer("Parameter", name, values[tensor]), outputs=[tensor])
        for index in piece.ops:
            op = self.graph.ops[index]
            for name in op.inputs:
                if name not in builder.producers:
                    builder.add(self._constant_layer(name, piece, values), outputs=[name])
            layer = deepcopy(self._op_elements[index])
            builder.add(layer, op.inputs, op.outputs)
            layer.set("name", op.name)
        for number, name in enumerate(piece.outputs):
            builder.add(_result_layer(f"result{number}"), inputs=[name])
        self._write_weights(builder.net, values, path.with_suffix(".bin"), seed)
        path.write_text(net_text(builder.net), encoding="utf-8")
        return list(parameter_names.values())

    def _constant_layer(self, name: str, piece: Piece, values: Mapping[str, Any]) -> Element:
        """Returns a Const for a tensor that the piece fixes to its value, or a copy of the model's own."""
        if name in piece.fixed:
            return _source_layer("Const", name, values[name])
        return deepcopy(self._producers[name])

    def _write_weights(self, net: Element, values: Mapping[str, Any], path: Path, seed: int | None) -> None:
        random = np.random.default_rng(seed)
        interpolate_inputs = _interpolate_input_ids(net)
        with path.open("wb") as file:
            for layer in net.iterfind(".//layer[@type='Const']"):
                [data] = layer.findall("data")
                if self._weights is None or "offset" not in data.attrib:
                    _append_weight(data, values[layer.get("name", "")].tobytes(), file)
                    continue
                size = int(data.attrib["size"])
                raw = np.fromfile(self._weights, np.uint8, size, offset=int(data.attrib["offset"])).tobytes()
                is_setting = layer.get("id") in interpolate_inputs and size <= _MAX_SETTING_BYTES
                if seed is not None and not is_setting:
                    raw = _seeded_weight(raw, data.attrib["element_type"], random)
                _append_weight(data, raw, file)
