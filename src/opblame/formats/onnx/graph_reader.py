"""Converts an ONNX model to a `Graph`."""

import json
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import onnx

from opblame.formats.onnx.convert import with_types
from opblame.formats.onnx.function_frames import set_frames_of_calls
from opblame.formats.onnx.loading import DEFAULT_DOMAINS, decoded_name, subgraphs
from opblame.formats.onnx.torch_metadata import provenance_of
from opblame.formats.pseudocode import INLINE_VALUES, values_text
from opblame.model.dtypes import short_name_of_onnx
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.privacy import MAX_LISTED_VALUES
from opblame.model.tensors import Dimension

_MAX_STRING_BYTES = 80
"""A longer string attribute is left out. It is a vocabulary, a compiled graph or the like."""
_MADE_UP_DIMENSION = "unk__"
"""Shape inference gives a name with this prefix to each size that it cannot work out."""


@cache
def _dtype(element: int) -> str:
    if element not in onnx.TensorProto.DataType.values():
        return "?"
    return short_name_of_onnx(onnx.TensorProto.DataType.Name(element).lower())


def _dimension(dim: onnx.TensorShapeProto.Dimension) -> Dimension:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return decoded_name(dim.dim_param) or None


def shape_of(tensor: onnx.TypeProto.Tensor) -> tuple[Dimension, ...] | None:
    """Returns the declared shape, or None if even the rank is not known."""
    if not tensor.HasField("shape"):
        return None
    return tuple(map(_dimension, tensor.shape.dim))


def _declared_type(tensor: onnx.TypeProto.Tensor) -> Tensor:
    shape = shape_of(tensor)
    if shape:
        shape = tuple(None if str(size).startswith(_MADE_UP_DIMENSION) else size for size in shape)
    return Tensor(_dtype(tensor.elem_type), shape)


def _constant_type(tensor: onnx.TensorProto) -> Tensor:
    return Tensor(_dtype(tensor.data_type), tuple(tensor.dims))


def _inline_values(tensor: onnx.TensorProto) -> str:
    """Returns the values of a small numeric tensor as text, and an empty string for any other."""
    embedded = tensor.data_location != onnx.TensorProto.EXTERNAL
    if embedded and math.prod(tensor.dims) <= INLINE_VALUES and tensor.data_type != onnx.TensorProto.STRING:
        try:
            return values_text(onnx.numpy_helper.to_array(tensor).tolist())
        except (ValueError, TypeError, KeyError):
            pass  # The runtime reports a tensor whose data does not fit its shape.
    return ""


def _attribute_text(value: Any) -> str:
    if isinstance(value, onnx.TensorProto):
        return _inline_values(value) or str(_constant_type(value))
    if isinstance(value, list) and len(value) > MAX_LISTED_VALUES:
        return f"[{len(value):,} values]"
    if isinstance(value, bytes):
        if len(value) > _MAX_STRING_BYTES:
            return f"<{len(value):,} bytes>"
        return json.dumps(decoded_name(value))
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return f"[{','.join(map(_attribute_text, value))}]"
    return values_text(value)


def _names(field: Sequence[str]) -> list[str]:
    return list(map(decoded_name, field[:]))  # Protobuf gives a slice far faster than one item at a time.


def _read_op(node: onnx.NodeProto) -> Op:
    op = Op(decoded_name(node.name), decoded_name(node.op_type), _names(node.input), _names(node.output))
    if attributes := node.attribute[:]:
        for attribute in attributes:
            if attribute.type not in (attribute.UNDEFINED, attribute.GRAPH, attribute.GRAPHS):
                value = onnx.helper.get_attribute_value(attribute)
                op.attributes[decoded_name(attribute.name)] = _attribute_text(value)
        op.bodies = {decoded_name(name): read_graph(body) for name, body in subgraphs(node)}
    if node.metadata_props or node.doc_string:
        op.scope, op.frames = provenance_of(node)
    if node.domain not in DEFAULT_DOMAINS:
        op.details["domain"] = decoded_name(node.domain)
    return op


def read_graph(proto: onnx.GraphProto) -> Graph:
    """Returns the graph with its bodies, and with the types that it declares."""
    graph = Graph(
        outputs=[decoded_name(value.name) for value in proto.output], ops=list(map(_read_op, proto.node))
    )
    types: dict[bytes, Tensor] = {}  # Most tensors have the type of an earlier one.
    for value in (*proto.input, *proto.value_info, *proto.output):
        declared = value.type.tensor_type
        if declared.elem_type:
            key = declared.SerializeToString()
            if key not in types:
                types[key] = _declared_type(declared)
            graph.tensors[decoded_name(value.name)] = types[key]
    for weight in proto.initializer:
        graph.tensors[decoded_name(weight.name)] = _constant_type(weight)
        graph.constants[decoded_name(weight.name)] = _inline_values(weight)
    for sparse in proto.sparse_initializer:
        name = decoded_name(sparse.values.name)
        graph.tensors[name] = Tensor(_dtype(sparse.values.data_type), tuple(sparse.dims))
        graph.constants[name] = ""
    for node in proto.node:
        if node.op_type == "Constant" and node.output and node.attribute and node.attribute[0].HasField("t"):
            graph.tensors.setdefault(decoded_name(node.output[0]), _constant_type(node.attribute[0].t))
    # Old exporters list the weights as inputs too.
    graph.inputs = [
        decoded_name(value.name) for value in proto.input if decoded_name(value.name) not in graph.constants
    ]
    return graph


def typed_graph(model: onnx.ModelProto) -> Graph:
    """Returns the model's graph with all the types that can be inferred."""
    graph = read_graph(with_types(model).graph)
    if model.functions:
        set_frames_of_calls(model, graph)
    return graph
