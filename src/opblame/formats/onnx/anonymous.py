"""Takes out of a piece of an ONNX model what its owner may not want to give away."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from opblame.formats.onnx.loading import nodes_of, subgraphs, tensors_of
from opblame.formats.seeded_values import seeded_like
from opblame.model.privacy import MOST_VALUES

_SETTINGS = {"Resize": 1, "Upsample": 1, "OneHot": 1, "Range": 0, "NonMaxSuppression": 2}
"""From this input on, the floats of such a node are its settings and no weights."""
_LABELS = re.compile(r"(keys|values|cats|pool|classlabels)_\w+|\w+_vocabulary|stopwords|value_strings")
"""The attributes that list a model's labels or words. Equal ones must stay equal, and others apart."""
_STRUCTURE = re.compile(r"nodes_(modes|\w*ids|(true|false)leafs)|tree_roots")
"""The attributes that make the shape of a decision tree, which would not run with others."""


def drop_descriptions(model: onnx.ModelProto) -> None:
    """Exporters write stack traces there, with the paths and the lines of the user's code."""
    nodes = nodes_of(model)
    graphs = [model.graph, *(body for node in nodes for _, body in subgraphs(node))]
    values = [value for graph in graphs for value in (*graph.input, *graph.output, *graph.value_info)]
    described: list[Any] = [*nodes, *graphs, *values, *model.functions, *tensors_of(model)]
    for each in described:
        each.ClearField("doc_string")
        each.ClearField("metadata_props")


def make_up_weights(model: onnx.ModelProto, kept: Collection[str], random: np.random.Generator) -> None:
    """`kept` names the tensors that follow from shapes."""
    nodes, kept = nodes_of(model), set(kept)
    for node in nodes:
        if node.op_type in _SETTINGS:
            kept.update(node.input[_SETTINGS[node.op_type] :])
    graphs = [model.graph, *(body for node in nodes for _, body in subgraphs(node))]
    for graph in graphs:
        for tensor in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)):
            if tensor.name not in kept:
                _make_up_tensor(tensor, random)
    for node in nodes:
        if kept.isdisjoint(node.output):
            for attribute in node.attribute:
                _make_up_attribute(node, attribute, random)


def _make_up_tensor(tensor: onnx.TensorProto, random: np.random.Generator) -> None:
    tensor.CopyFrom(numpy_helper.from_array(seeded_like(numpy_helper.to_array(tensor), random), tensor.name))


def _make_up_attribute(
    node: onnx.NodeProto, attribute: onnx.AttributeProto, random: np.random.Generator
) -> None:
    if _STRUCTURE.fullmatch(attribute.name):
        return
    for tensor in attribute.tensors:
        _make_up_tensor(tensor, random)
    if attribute.HasField("t"):
        _make_up_tensor(attribute.t, random)
    if attribute.HasField("sparse_tensor"):
        _make_up_tensor(attribute.sparse_tensor.values, random)
    holds_weights = node.op_type == "Constant" or node.domain == "ai.onnx.ml"
    if holds_weights or len(attribute.floats) > MOST_VALUES:
        attribute.floats[:] = seeded_like(np.array(attribute.floats, np.float32), random).tolist()
    is_labels = _LABELS.fullmatch(attribute.name)
    if is_labels or len(attribute.strings) > MOST_VALUES:
        texts = seeded_like(np.array(attribute.strings, object), random)
        attribute.strings[:] = [text.encode() for text in texts]
    if len(attribute.ints) > MOST_VALUES:
        numbers = np.array(attribute.ints, np.int64)
        if is_labels:
            attribute.ints[:] = np.unique(numbers, return_inverse=True)[1].tolist()
        elif node.op_type == "Constant":
            attribute.ints[:] = seeded_like(numbers, random).tolist()
