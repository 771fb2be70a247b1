"""Names an ONNX model's nodes and prints it as pseudo-code, one node to a line."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import onnx

from opblame.formats.onnx.files import graphs, subgraphs, text
from opblame.formats.onnx.inputs import shape_of
from opblame.model.program import Line, Listing, Node, scope_of
from opblame.model.tensors import Dimension, shape_text

_INLINE_VALUES = 8
_HEAVY = re.compile(r"Conv|MatMul|Gemm|Attention|Einsum|LSTM|GRU|RNN")


def _plain(name: str | bytes) -> str:
    """The name, quoted if it would break the line."""
    name = text(name)
    return name if name.isprintable() else json.dumps(name, ensure_ascii=not name.isascii())


def _type(element: int, shape: tuple[Dimension, ...] | None) -> str:
    known = element in onnx.TensorProto.DataType.values()
    name = onnx.TensorProto.DataType.Name(element).lower() if known else "?"
    name = {"float": "f32", "double": "f64"}.get(name, name)
    name = name.replace("uint", "u").replace("int", "i").replace("float", "f")
    return _plain(name + shape_text(shape).replace(" ", ""))


def _tensor(tensor: onnx.TensorProto) -> str:
    if math.prod(tensor.dims) <= _INLINE_VALUES and tensor.data_type != onnx.TensorProto.STRING:
        try:
            return _value(onnx.numpy_helper.to_array(tensor).tolist())
        except (ValueError, TypeError, KeyError):
            pass  # The compiler reports a tensor whose data does not fit its shape.
    return _type(tensor.data_type, tuple(tensor.dims))


def _value(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ",".join(map(_value, value[:16])) + (",...]" if len(value) > 16 else "]")
    if isinstance(value, onnx.TensorProto):
        return _tensor(value)
    if isinstance(value, bytes):
        return json.dumps(text(value)[:80])
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value) if isinstance(value, int | complex) else "..."


class _Printer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.nodes: list[Node] = []
        self.lines: list[Line] = []
        self._types: dict[str, str] = {}
        self._weights: dict[str, onnx.TensorProto] = {}
        self._names = Counter(text(node.name) for graph in graphs(model.graph) for node in graph.node)

    def graph(self, graph: onnx.GraphProto, title: str, prefix: str, parent: int, indent: str) -> None:
        self._weights |= {tensor.name: tensor for tensor in graph.initializer}
        for value in (*graph.input, *graph.value_info, *graph.output):
            if (tensor := value.type.tensor_type).elem_type:
                self._types[value.name] = _type(tensor.elem_type, shape_of(tensor))
        inputs = self._typed(value.name for value in graph.input if value.name not in self._weights)
        self.lines.append(Line(f"{indent}{_plain(title)}({inputs}):", parent=parent))
        for index, node in enumerate(graph.node):
            self._node(node, f"{prefix}{text(node.op_type)}#{index}", parent, indent + "  ")
        outputs = ", ".join(_plain(value.name) for value in graph.output)
        self.lines.append(Line(f"{indent}  return {outputs}", parent=parent))

    def _node(self, node: onnx.NodeProto, generated: str, parent: int, indent: str) -> None:
        name, kind = text(node.name), text(node.op_type)
        if not name or self._names[name] > 1:
            name = generated
            while self._names[name]:
                name += "'"
        arguments = [self._argument(value) for value in node.input]
        arguments += [
            f"{_plain(attribute.name)}={_value(onnx.helper.get_attribute_value(attribute))}"
            for attribute in node.attribute
            if attribute.type not in (attribute.UNDEFINED, attribute.GRAPH, attribute.GRAPHS)
        ]
        call = f"{self._typed(node.output)} = {_plain(kind)}({', '.join(arguments)})"
        weight = 2 if _HEAVY.search(kind) else 1
        owner = (len(self.nodes),)
        self.lines.append(Line(f"{indent}{call}  # {_plain(name)}", kind, parent, weight, (), "exact", owner))
        line = len(self.lines)
        self.nodes.append(Node(name, kind, line, scope_of(name)))
        for attribute, body in subgraphs(node):
            self.graph(body, attribute, f"{name}/{attribute}/", line, indent + "  ")

    def _argument(self, name: str) -> str:
        if name not in self._weights:
            return _plain(name) or "None"
        shown = _tensor(self._weights[name])
        return shown if math.prod(self._weights[name].dims) <= _INLINE_VALUES else f"{_plain(name)}: {shown}"

    def _typed(self, names: Iterable[str]) -> str:
        return ", ".join(
            f"{_plain(name)}: {self._types[name]}" if name in self._types else _plain(name) or "_"
            for name in names
        )


def read_source(model: onnx.ModelProto) -> tuple[list[Node], Listing]:
    """The nodes in the file's order, each followed by those of its bodies."""
    printer = _Printer(model)
    printer.graph(model.graph, "model", "", 0, "")
    return printer.nodes, Listing(printer.lines)
