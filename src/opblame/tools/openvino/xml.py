"""OpenVINO's XML: a model in its IR, a snapshot after a pass, or the graph that the runtime executes."""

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
from opblame.model.privacy import MOST_VALUES
from opblame.tools.openvino.layers import Layer, assemble, short_dtype

_BODIES = ("body", "then_body", "else_body")
# OpenVINO writes and reads control characters in names, which XML forbids. Unicode's 32 noncharacters, which
# are meant for such use, stand in for them while Python's parser runs.
_CONTROLS = [code for code in range(1, 32) if chr(code) not in "\t\n\r"]
_STAND_INS = {f"&#{code:02};": chr(0xFDD0 + code) for code in _CONTROLS}
_RESTORED = {0xFDD0 + code: code for code in _CONTROLS}


def parse_net(text: str) -> Element:
    text = re.sub(r"^\s*<\?xml[^>]*>", "", text)
    legal = re.sub(r"&#\d\d;", lambda found: _STAND_INS.get(found[0], found[0]), text)
    net = ElementTree.fromstring(legal)
    for element in net.iter() if legal != text else ():
        element.attrib = {key: value.translate(_RESTORED) for key, value in element.items()}
    return net


def net_text(net: Element) -> str:
    ElementTree.indent(net, "\t")
    text = ElementTree.tostring(net, "unicode").translate({code: f"&#{code:02};" for code in _CONTROLS})
    return f'<?xml version="1.0"?>\n{text}\n'


def numpy_dtype(name: str) -> str | None:
    """Returns numpy's name for a type of real numbers or booleans, or None if numpy lacks it."""
    dtype = BY_NAME.get(name)
    if dtype and dtype.in_numpy and dtype.kind in ("float", "int", "bool"):
        return dtype.numpy
    return None


def _tensor(port: Element) -> Tensor:
    sizes = (dim.text or "" for dim in port)
    shape = tuple(
        int(size) if size.isdecimal() else None
        for size, dim in zip(sizes, port, strict=True)
        if dim.tag == "dim"
    )
    return Tensor(short_dtype(port.get("precision", "")), shape)


def _values(data: dict[str, str], tensor: Tensor, weights: BinaryIO | None) -> str:
    dtype, count = numpy_dtype(tensor.dtype), tensor.elements
    if weights is None or dtype is None or count is None or count > INLINE_VALUES or "offset" not in data:
        return ""
    weights.seek(int(data["offset"]))
    size = count * np.dtype(dtype).itemsize
    raw = weights.read(size)
    return (
        values_text(np.frombuffer(raw, dtype).reshape(tensor.sizes or ()).tolist())
        if len(raw) == size
        else ""
    )


def _attribute(text: str) -> str:
    if (count := text.count(",") + 1) > MOST_VALUES:
        return f"[{count:,} values]"
    return f"[{text.replace(' ', '')}]" if "," in text or not text else text


def _layer(element: Element, ports: list[Element], weights: BinaryIO | None) -> Layer:
    found = element.find("data")
    data = {} if found is None else found.attrib
    names = [
        [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", port.get("names", "")) if name]
        for port in ports
    ]
    layer = Layer(element.get("name", ""), element.get("type", ""), [], list(map(_tensor, ports)), names)
    if "execOrder" in data:
        layer.info = dict(data)
    elif layer.is_constant and ports:
        layer.values = _values(data, layer.outputs[0], weights)
    else:
        layer.attributes = {key: _attribute(text) for key, text in data.items()}
        for entry in element.findall("rt_info/attribute[@name='fused_names']"):
            layer.info["fused_names"] = entry.get("value", "")
        if layer.is_input and data.get("shape") == "...":
            layer.outputs = [layer.outputs[0]._replace(shape=None)]
        bodies = ((name, element.find(name)) for name in _BODIES)
        layer.bodies = {name: _graph(body, weights) for name, body in bodies if body is not None}
    return layer


def read_layers(net: Element, weights: BinaryIO | None) -> list[Layer]:
    layers: list[Layer] = []
    outputs: dict[tuple[str | None, str | None], tuple[int, int]] = {}
    elements = net.findall("layers/layer")
    for position, element in enumerate(elements):
        ports = element.findall("output/port")
        outputs |= {(element.get("id"), port.get("id")): (position, i) for i, port in enumerate(ports)}
        layers.append(_layer(element, ports, weights))
    fed = {
        (edge.get("to-layer"), edge.get("to-port")): outputs[edge.get("from-layer"), edge.get("from-port")]
        for edge in net.findall("edges/edge")
    }
    for layer, element in zip(layers, elements, strict=True):
        layer.inputs = [fed[element.get("id"), port.get("id")] for port in element.findall("input/port")]
    return layers


def _graph(net: Element, weights: BinaryIO | None) -> Graph:
    return assemble(read_layers(net, weights))


def weights_needed(xml: str) -> int:
    """The size that the `.bin` file must have."""
    return max(
        (int(at) + int(size) for at, size in re.findall(r' offset="(\d+)" size="(\d+)"', xml)), default=0
    )


def read_xml(content: Path, shown: Path | None = None, weights: Path | None = None) -> Graph:
    """With `weights`, the small constants have their values."""
    try:
        net = parse_net(whole_text(content, shown or content))
        if weights is None:
            return _graph(net, None)
        with weights.open("rb") as file:
            return _graph(net, file)
    except OSError as error:
        raise unreadable(Path(error.filename or content), error) from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        why = error if isinstance(error, ElementTree.ParseError) else "its edges do not fit its layers"
        raise OpblameError(
            f"{shown or content} starts like OpenVINO IR, but is cut off or damaged ({why})",
            "convert, copy or download it again",
        ) from error


def as_executed(graph: Graph) -> Graph:
    """An execution graph in the order of running, with kernels that are named by their layers' types too."""
    graph.ops.sort(key=lambda op: op.details.get("order", "").zfill(12))
    constant = set(graph.constants)
    for op in graph.ops:
        op.details["kernel"] = f"{op.type}/{op.details.get('kernel', '')}"
        # Such as a weight's conversion to bfloat16: it has a time, but ran only once, while the model loaded.
        if op.inputs and constant.issuperset(op.inputs) and not is_varying(op.type):
            constant.update(op.outputs)
            op.details.pop("microseconds", None)
    return graph
