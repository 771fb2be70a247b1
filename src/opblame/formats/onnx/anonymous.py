"""Removes from a piece of an ONNX model what its owner may not want to give away."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from opblame.formats.onnx.loading import graphs_of, nodes_of, tensors_of
from opblame.formats.seeded_values import seeded_like
from opblame.model.privacy import MAX_LISTED_VALUES

_FIRST_SETTING_INPUT = {"Resize": 1, "Upsample": 1, "OneHot": 1, "Range": 0, "NonMaxSuppression": 2}
"""By op type: the inputs from this position on are the node's settings, and not weights."""
_LABEL_ATTRIBUTE = re.compile(
    r"(keys|values|cats|pool|classlabels)_\w+|\w+_vocabulary|stopwords|value_strings"
)
"""Matches the attributes that list labels or words. Equal ones must stay equal, and others distinct."""
_TREE_ATTRIBUTE = re.compile(r"nodes_(modes|\w*ids|(true|false)leafs)|tree_roots")
"""Matches the attributes that give a decision tree its shape. It would not run with other values."""


def drop_descriptions(model: onnx.ModelProto) -> None:
    """Clears doc strings and metadata, where exporters write stack traces with the user's paths and code."""
    graphs = graphs_of(model)
    values = [value for graph in graphs for value in (*graph.input, *graph.output, *graph.value_info)]
    described: list[Any] = [*nodes_of(model), *graphs, *values, *model.functions, *tensors_of(model)]
    for message in described:
        message.ClearField("doc_string")
        message.ClearField("metadata_props")


def make_up_weights(model: onnx.ModelProto, kept: Collection[str], random: np.random.Generator) -> None:
    """Replaces the weights by random values. `kept` names the tensors that follow from shapes, and stay."""
    nodes = nodes_of(model)
    kept = set(kept)
    for node in nodes:
        if node.op_type in _FIRST_SETTING_INPUT:
            kept.update(node.input[_FIRST_SETTING_INPUT[node.op_type] :])
    for graph in graphs_of(model):
        sparse_values = [sparse.values for sparse in graph.sparse_initializer]
        for tensor in (*graph.initializer, *sparse_values):
            if tensor.name not in kept:
                _make_up_tensor(tensor, random)
    for node in nodes:
        if kept.isdisjoint(node.output):
            for attribute in node.attribute:
                _make_up_attribute(node, attribute, random)


def _make_up_tensor(tensor: onnx.TensorProto, random: np.random.Generator) -> None:
    values = seeded_like(numpy_helper.to_array(tensor), random)
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def _make_up_attribute(
    node: onnx.NodeProto, attribute: onnx.AttributeProto, random: np.random.Generator
) -> None:
    if _TREE_ATTRIBUTE.fullmatch(attribute.name):
        return
    for tensor in attribute.tensors:
        _make_up_tensor(tensor, random)
    if attribute.HasField("t"):
        _make_up_tensor(attribute.t, random)
    if attribute.HasField("sparse_tensor"):
        _make_up_tensor(attribute.sparse_tensor.values, random)
    holds_weights = node.op_type == "Constant" or node.domain == "ai.onnx.ml"
    if holds_weights or len(attribute.floats) > MAX_LISTED_VALUES:
        attribute.floats[:] = seeded_like(np.array(attribute.floats, np.float32), random).tolist()
    is_labels = _LABEL_ATTRIBUTE.fullmatch(attribute.name)
    if is_labels or len(attribute.strings) > MAX_LISTED_VALUES:
        texts = seeded_like(np.array(attribute.strings, object), random)
        attribute.strings[:] = [text.encode() for text in texts]
    if len(attribute.ints) > MAX_LISTED_VALUES:
        numbers = np.array(attribute.ints, np.int64)
        if is_labels:
            _, ranks = np.unique(numbers, return_inverse=True)
            attribute.ints[:] = ranks.tolist()
        elif node.op_type == "Constant":
            attribute.ints[:] = seeded_like(numbers, random).tolist()
