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
from opblame.formats.onnx.loading import in_source_order, load_light, restore_weights, text
from opblame.formats.pseudocode import name_nodes
from opblame.model.piece import Piece, flattened, input_names, nested_node_names

_INLINE_BYTES = 1 << 30
"""Protobuf holds 2 GB at most."""


def _typed(name: str, array: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


class OnnxCutter:
    suffix = ".onnx"

    def __init__(self, content: Path, shown: Path) -> None:
        self._content, self._shown = content, shown
        self._model = model = with_types(load_light(content, shown))
        source = read_graph(model.graph)
        name_nodes(source)
        for node, (_, op) in zip(in_source_order(model.graph), source.walk(), strict=True):
            node.name = op.name
        self.graph = flattened(source)
        self.nodes_by_op = nested_node_names(source)
        typed = (*model.graph.input, *model.graph.value_info, *model.graph.output)
        self._types = {text(value.name): value for value in typed}
        self.opaque: Collection[str] = {
            name
            for name, value in self._types.items()
            if value.type.WhichOneof("value") not in ("tensor_type", None)
        }

    def write(
        self, piece: Piece, values: Mapping[str, Any], path: Path, seed: int | None = None
    ) -> list[str]:
        whole = self._model
        read = {name for index in piece.ops for name in self.graph.ops[index].inputs}
        made = {name for index in piece.ops for name in self.graph.ops[index].outputs}
        names = input_names(piece.inputs, read | made)
        outputs = [
            _typed(name, values[name])
            if name in values
            else self._types.get(name, onnx.ValueInfoProto(name=name))
            for name in piece.outputs
        ]
        weights = [tensor for tensor in whole.graph.initializer if text(tensor.name) in read]
        graph = helper.make_graph(
            [whole.graph.node[index] for index in piece.ops],
            "piece",
            [
                helper.make_value_info(name, self._types[tensor].type)
                if tensor in self.opaque
                else _typed(name, values[tensor])
                for tensor, name in names.items()
            ],
            outputs,
            [*weights, *(numpy_helper.from_array(values[name], name) for name in piece.fixed)],
            sparse_initializer=[
                sparse for sparse in whole.graph.sparse_initializer if text(sparse.values.name) in read
            ],
        )
        for node in in_source_order(graph):
            for index, name in enumerate(node.input):
                if text(name) in names:
                    node.input[index] = names[text(name)]
        # Before version 4, weights had to be inputs.
        model = helper.make_model(
            graph, opset_imports=whole.opset_import, ir_version=max(whole.ir_version, 4)
        )
        called = {node.domain for node in in_source_order(graph)}
        model.functions.extend(whole.functions if any(f.domain in called for f in whole.functions) else ())
        restore_weights(model, self._content, self._shown)
        drop_descriptions(model)
        if seed is not None:
            make_up_weights(model, piece.fixed, np.random.default_rng(seed))
        large = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > _INLINE_BYTES
        onnx.save(model, path, save_as_external_data=large, location=f"{path.name}.data")
        return list(names.values())
