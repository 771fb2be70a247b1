"""Writes a part of an ONNX model as a model of its own."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from opblame.formats.onnx.anonymous import drop_descriptions, make_up_weights
from opblame.formats.onnx.convert import with_types
from opblame.formats.onnx.graph_reader import read_graph
from opblame.formats.onnx.loading import (
    MIN_IR_VERSION,
    decoded_name,
    in_source_order,
    load_light,
    restore_weights,
)
from opblame.formats.pseudocode import name_nodes
from opblame.model.piece import Piece, flattened, input_names, nested_node_names

_MAX_EMBEDDED_BYTES = 1 << 30
"""More weights than this are saved as external data, because a protobuf message holds 2 GB at most."""


def _value_info(name: str, array: Any, is_flexible: bool = False) -> onnx.ValueInfoProto:
    """Declares a tensor with the type of an array, and with its shape or only its rank."""
    shape = [None] * array.ndim if is_flexible else array.shape
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def _rename_operands(graph: onnx.GraphProto, new_names: Mapping[str, str]) -> None:
    for node in in_source_order(graph):
        for index, name in enumerate(node.input):
            if decoded_name(name) in new_names:
                node.input[index] = new_names[decoded_name(name)]


class OnnxCutter:
    """Cuts pieces out of one ONNX model."""

    suffix = ".onnx"

    def __init__(self, content: Path, shown: Path) -> None:
        self._content = content
        self._shown = shown
        self._model = with_types(load_light(content, shown))
        proto = self._model.graph
        source = read_graph(proto)
        name_nodes(source)
        for node, (_, op) in zip(in_source_order(proto), source.walk(), strict=True):
            node.name = op.name
        self.graph = flattened(source)
        self.nodes_by_op = nested_node_names(source)
        self._value_infos = {
            decoded_name(value.name): value for value in (*proto.input, *proto.value_info, *proto.output)
        }
        self.opaque: Collection[str] = {
            name
            for name, value in self._value_infos.items()
            if value.type.WhichOneof("value") not in ("tensor_type", None)
        }
        """The values that are not tensors, such as sequences."""

    def write(
        self, piece: Piece, values: Mapping[str, Any], path: Path, seed: int | None = None
    ) -> list[str]:
        """Saves the piece as a model, and returns the names of its inputs.

        `values` has the arrays at the piece's borders. With a seed, the weights are made up.
        """
        ops = [self.graph.ops[index] for index in piece.ops]
        operands = {name for op in ops for name in op.inputs}
        results = {name for op in ops for name in op.outputs}
        new_names = input_names(piece.inputs, operands | results)
        model = self._make_model(self._make_graph(piece, values, operands, new_names))
        restore_weights(model, self._content, self._shown)
        drop_descriptions(model)
        if seed is not None:
            make_up_weights(model, piece.fixed, np.random.default_rng(seed))
        is_large = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > _MAX_EMBEDDED_BYTES
        onnx.save(model, path, save_as_external_data=is_large, location=f"{path.name}.data")
        return list(new_names.values())

    def _declare_input(
        self, tensor: str, new_name: str, values: Mapping[str, Any], is_flexible: bool
    ) -> onnx.ValueInfoProto:
        if tensor in self.opaque:
            return helper.make_value_info(new_name, self._value_infos[tensor].type)
        return _value_info(new_name, values[tensor], is_flexible)

    def _declare_output(self, tensor: str, values: Mapping[str, Any]) -> onnx.ValueInfoProto:
        if tensor in values:
            return _value_info(tensor, values[tensor])
        return self._value_infos.get(tensor, onnx.ValueInfoProto(name=tensor))

    def _make_graph(
        self, piece: Piece, values: Mapping[str, Any], operands: set[str], new_names: Mapping[str, str]
    ) -> onnx.GraphProto:
        """Returns the piece's graph. `new_names` maps each tensor that it takes to the name of that input."""
        whole = self._model.graph
        weights = [tensor for tensor in whole.initializer if decoded_name(tensor.name) in operands]
        weights += [numpy_helper.from_array(values[name], name) for name in piece.fixed]
        sparse_weights = [
            sparse for sparse in whole.sparse_initializer if decoded_name(sparse.values.name) in operands
        ]
        graph = helper.make_graph(
            nodes=[whole.node[index] for index in piece.ops],
            name="piece",
            inputs=[
                self._declare_input(tensor, name, values, piece.is_flexible)
                for tensor, name in new_names.items()
            ],
            outputs=[self._declare_output(tensor, values) for tensor in piece.outputs],
            initializer=weights,
            sparse_initializer=sparse_weights,
        )
        _rename_operands(graph, new_names)
        return graph

    def _make_model(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        """Wraps a graph in a model that has the original's opsets, and its functions if it may call them."""
        whole = self._model
        model = helper.make_model(
            graph, opset_imports=whole.opset_import, ir_version=max(whole.ir_version, MIN_IR_VERSION)
        )
        used_domains = {node.domain for node in in_source_order(graph)}
        if any(function.domain in used_domains for function in whole.functions):
            model.functions.extend(whole.functions)
        return model
