"""Reads OpenVINO's XML: a model in its IR, a snapshot after a pass, or the graph that it executes."""

import re
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from opblame.formats.pseudocode import INLINE_VALUES, values_text
from opblame.io.files import whole_text
from opblame.model.dtypes import BY_NAME
from opblame.model.errors import OpblameError, unreadable
from opblame.model.graph import Graph, Tensor
from opblame.model.op_kinds import is_varying
from opblame.model.privacy import MAX_LISTED_VALUES
from opblame.tools.openvino.layers import Layer, LayerOutput, build_graph, short_dtype

_BODY_TAGS = ("body", "then_body", "else_body")
_DECLARATION = re.compile(r"^\s*<\?xml[^>]*>")
_CHARACTER_REFERENCE = re.compile(r"&#\d\d;")
_UNESCAPED_COMMA = re.compile(r"(?<!\\),")
_WEIGHT_RANGE = re.compile(r' offset="(\d+)" size="(\d+)"')
_ORDER_DIGITS = 12
"""`execOrder` is padded to this many digits, so that it sorts as text even where it is no number."""

# OpenVINO writes and reads control characters in names, which XML forbids. Unicode's 32 noncharacters, which
# are meant for such use, stand in for them while Python's parser runs.
_FIRST_NONCHARACTER = 0xFDD0
_CONTROL_REFERENCES = {code: f"&#{code:02};" for code in range(1, 32) if chr(code) not in "\t\n\r"}
_STAND_INS = {reference: chr(_FIRST_NONCHARACTER + code) for code, reference in _CONTROL_REFERENCES.items()}
_CONTROLS_BY_STAND_IN = {_FIRST_NONCHARACTER + code: code for code in _CONTROL_REFERENCES}

_PortId = tuple[str | None, str | None]
"""A port is known by the id of its layer and its own."""


def parse_net(text: str) -> Element:
    """Parses the XML, even if its names hold control characters."""
    text = _DECLARATION.sub("", text)
    legal_text = _CHARACTER_REFERENCE.sub(lambda match: _STAND_INS.get(match[0], match[0]), text)
    net = ElementTree.fromstring(legal_text)
    if legal_text != text:
        for element in net.iter():
            element.attrib = {key: value.translate(_CONTROLS_BY_STAND_IN) for key, value in element.items()}
    return net


def net_text(net: Element) -> str:
    """Returns the text of an XML file, with control characters as OpenVINO writes them."""
    ElementTree.indent(net, "\t")
    text = ElementTree.tostring(net, "unicode").translate(_CONTROL_REFERENCES)
    return f'<?xml version="1.0"?>\n{text}\n'


def numpy_dtype(name: str) -> str | None:
    """Returns numpy's name for a type of real numbers or booleans, or None if numpy lacks it."""
    dtype = BY_NAME.get(name)
    if dtype and dtype.in_numpy and dtype.kind in ("float", "int", "bool"):
        return dtype.numpy
    return None


def _tensor(port: Element) -> Tensor:
    sizes = [child.text or "" for child in port if child.tag == "dim"]
    shape = tuple(int(size) if size.isdecimal() else None for size in sizes)
    return Tensor(short_dtype(port.get("precision", "")), shape)


def _tensor_names(port: Element) -> list[str]:
    """Splits a port's list of names, in which a comma of a name is escaped."""
    names = _UNESCAPED_COMMA.split(port.get("names", ""))
    return [name.replace("\\,", ",") for name in names if name]


def _constant_text(data: dict[str, str], tensor: Tensor, weights: BinaryIO | None) -> str:
    """Returns the values of a small constant as text, or "" if it is large or cannot be read."""
    if weights is None or "offset" not in data:
        return ""
    dtype = numpy_dtype(tensor.dtype)
    count = tensor.elements
    if dtype is None or count is None or count > INLINE_VALUES:
        return ""
    weights.seek(int(data["offset"]))
    size = count * np.dtype(dtype).itemsize
    raw = weights.read(size)
    if len(raw) != size:
        return ""
    return values_text(np.frombuffer(raw, dtype).reshape(tensor.sizes or ()).tolist())


def _attribute_text(text: str) -> str:
    """Puts a list in brackets, and replaces a long one with its length."""
    count = text.count(",") + 1
    if count > MAX_LISTED_VALUES:
        return f"[{count:,} values]"
    if count > 1 or not text:
        return f"[{text.replace(' ', '')}]"
    return text


def _read_layer(element: Element, output_ports: list[Element], weights: BinaryIO | None) -> Layer:
    """Returns a layer without its inputs, which only the edges give."""
    data_element = element.find("data")
    data = {} if data_element is None else data_element.attrib
    layer = Layer(
        name=element.get("name", ""),
        type=element.get("type", ""),
        inputs=[],
        outputs=list(map(_tensor, output_ports)),
        tensor_names=list(map(_tensor_names, output_ports)),
    )
    if "execOrder" in data:  # An execution graph has the runtime info in the place of the attributes.
        layer.info = dict(data)
        return layer
    if layer.is_constant and output_ports:
        layer.values = _constant_text(data, layer.outputs[0], weights)
        return layer
    layer.attributes = {key: _attribute_text(text) for key, text in data.items()}
    for entry in element.findall("rt_info/attribute[@name='fused_names']"):
        layer.info["fused_names"] = entry.get("value", "")
    if layer.is_input and data.get("shape") == "...":  # Its rank is dynamic.
        layer.outputs = [layer.outputs[0]._replace(shape=None)]
    for tag in _BODY_TAGS:
        body = element.find(tag)
        if body is not None:
            layer.bodies[tag] = _read_graph(body, weights)
    return layer


def read_layers(net: Element, weights: BinaryIO | None) -> list[Layer]:
    """Returns the layers of a model or a body. Raises KeyError if its edges do not fit them."""
    layers: list[Layer] = []
    outputs: dict[_PortId, LayerOutput] = {}
    elements = net.findall("layers/layer")
    for position, element in enumerate(elements):
        output_ports = element.findall("output/port")
        for index, port in enumerate(output_ports):
            outputs[element.get("id"), port.get("id")] = LayerOutput(position, index)
        layers.append(_read_layer(element, output_ports, weights))

    producers: dict[_PortId, LayerOutput] = {}
    for edge in net.findall("edges/edge"):
        producer = outputs[edge.get("from-layer"), edge.get("from-port")]
        producers[edge.get("to-layer"), edge.get("to-port")] = producer
    for layer, element in zip(layers, elements, strict=True):
        layer.inputs = [
            producers[element.get("id"), port.get("id")] for port in element.findall("input/port")
        ]
    return layers


def _read_graph(net: Element, weights: BinaryIO | None) -> Graph:
    return build_graph(read_layers(net, weights))


def weights_size(xml: str) -> int:
    """Returns the size that the model's `.bin` file must have."""
    ends = [int(offset) + int(size) for offset, size in _WEIGHT_RANGE.findall(xml)]
    return max(ends, default=0)


def read_xml(content: Path, shown: Path | None = None, weights: Path | None = None) -> Graph:
    """Returns the graph of a file. With `weights`, the small constants have their values."""
    try:
        net = parse_net(whole_text(content, shown or content))
        if weights is None:
            return _read_graph(net, None)
        with weights.open("rb") as file:
            return _read_graph(net, file)
    except OSError as error:
        raise unreadable(Path(error.filename or content), error) from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        why = error if isinstance(error, ElementTree.ParseError) else "its edges do not fit its layers"
        raise OpblameError(
            f"{shown or content} starts like OpenVINO IR, but is cut off or damaged ({why})",
            "convert, copy or download it again",
        ) from error


def as_executed(graph: Graph) -> Graph:
    """Sorts an execution graph into the order of running, and puts each layer's type before its kernel.

    It changes the graph in place, and returns it.
    """
    graph.ops.sort(key=lambda op: op.details.get("order", "").zfill(_ORDER_DIGITS))
    constants = set(graph.constants)
    for op in graph.ops:
        op.details["kernel"] = f"{op.type}/{op.details.get('kernel', '')}"
        # An op on weights, such as a conversion to bfloat16, has a time but ran only while the model loaded.
        if op.inputs and constants.issuperset(op.inputs) and not is_varying(op.type):
            constants.update(op.outputs)
            op.details.pop("microseconds", None)
    return graph
