"""An ONNX model as a graph."""

import json
import math
import re
from functools import cache
from typing import Any

import onnx

from opblame.formats.onnx.convert import with_types
from opblame.formats.onnx.loading import subgraphs, text
from opblame.formats.pseudocode import INLINE_VALUES, values_text
from opblame.model.dtypes import short_name_of_onnx
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.privacy import MOST_VALUES
from opblame.model.tensors import Dimension

_TORCH_SCOPES = "pkg.torch.onnx.name_scopes"
_LONGEST_TEXT = 80
"""A longer attribute is a vocabulary, a compiled graph or the like."""


@cache
def _dtype(element: int) -> str:
    known = element in onnx.TensorProto.DataType.values()
    return short_name_of_onnx(onnx.TensorProto.DataType.Name(element).lower()) if known else "?"


def shape_of(tensor: onnx.TypeProto.Tensor) -> tuple[Dimension, ...] | None:
    if not tensor.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else text(dim.dim_param) or None
        for dim in tensor.shape.dim
    )


def _type(tensor: onnx.TensorProto) -> Tensor:
    return Tensor(_dtype(tensor.data_type), tuple(tensor.dims))


def _few_values(tensor: onnx.TensorProto) -> str:
    embedded = tensor.data_location != onnx.TensorProto.EXTERNAL
    if embedded and math.prod(tensor.dims) <= INLINE_VALUES and tensor.data_type != onnx.TensorProto.STRING:
        try:
            return values_text(onnx.numpy_helper.to_array(tensor).tolist())
        except (ValueError, TypeError, KeyError):
            pass  # The runtime reports a tensor whose data does not fit its shape.
    return ""


def _attribute(value: Any) -> str:
    if isinstance(value, onnx.TensorProto):
        return _few_values(value) or str(_type(value))
    if isinstance(value, list) and len(value) > MOST_VALUES:
        return f"[{len(value):,} values]"
    if isinstance(value, bytes):
        return json.dumps(text(value)) if len(value) <= _LONGEST_TEXT else f"<{len(value):,} bytes>"
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return f"[{','.join(map(_attribute, value))}]"
    return values_text(value)


def _module_path(node: onnx.NodeProto) -> str:
    """PyTorch lists the modules around a node, then the node: `['', 'blocks', 'blocks.0', 'add']`."""
    listed = next((text(entry.value) for entry in node.metadata_props if entry.key == _TORCH_SCOPES), "")
    modules = [name for name in re.findall(r"'([^']*)'", listed)[:-1] if name]
    steps = zip(modules, ["", *modules], strict=False)
    return "/".join(name.removeprefix(f"{outer}.") for name, outer in steps)


def _op(node: onnx.NodeProto) -> Op:
    op = Op(text(node.name), text(node.op_type), list(map(text, node.input)), list(map(text, node.output)))
    for attribute in node.attribute:
        if attribute.type not in (attribute.UNDEFINED, attribute.GRAPH, attribute.GRAPHS):
            op.attributes[text(attribute.name)] = _attribute(onnx.helper.get_attribute_value(attribute))
    op.bodies = {text(name): read_graph(body) for name, body in subgraphs(node)}
    op.scope = _module_path(node) if node.metadata_props else ""
    if node.domain not in ("", "ai.onnx"):
        op.details["domain"] = text(node.domain)
    return op


def read_graph(proto: onnx.GraphProto) -> Graph:
    graph = Graph(outputs=[text(value.name) for value in proto.output], ops=list(map(_op, proto.node)))
    for value in (*proto.input, *proto.value_info, *proto.output):
        if (tensor := value.type.tensor_type).elem_type:
            shape = shape_of(tensor)
            # Shape inference makes up a name for each size that it cannot work out.
            shape = shape and tuple(None if str(size).startswith("unk__") else size for size in shape)
            graph.tensors[text(value.name)] = Tensor(_dtype(tensor.elem_type), shape)
    for weight in proto.initializer:
        graph.tensors[text(weight.name)] = _type(weight)
        graph.constants[text(weight.name)] = _few_values(weight)
    for sparse in proto.sparse_initializer:
        name = text(sparse.values.name)
        graph.tensors[name] = Tensor(_dtype(sparse.values.data_type), tuple(sparse.dims))
        graph.constants[name] = ""
    for node in proto.node:
        if node.op_type == "Constant" and node.output and node.attribute and node.attribute[0].HasField("t"):
            graph.tensors.setdefault(text(node.output[0]), _type(node.attribute[0].t))
    # Old exporters list the weights as inputs too.
    graph.inputs = [text(value.name) for value in proto.input if text(value.name) not in graph.constants]
    return graph


def typed_graph(model: onnx.ModelProto) -> Graph:
    """With the types that can be inferred."""
    return read_graph(with_types(model).graph)
