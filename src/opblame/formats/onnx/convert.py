"""Rewrites a model for a compiler's importer, and tags each node with the source node that it came from."""

import onnx
import onnx.inliner
import onnx.version_converter

from opblame.formats.onnx.loading import (
    DEFAULT_DOMAINS,
    MIN_IR_VERSION,
    graphs,
    in_source_order,
)

_TAG = "opblame-node-"


def tagged_node(name: str) -> int | None:
    """Returns the position of the source node that `convert` gave this name, or None for any other name."""
    number = name.removeprefix(_TAG)
    if name.startswith(_TAG) and number.isdecimal():
        return int(number)
    return None


def with_types(model: onnx.ModelProto) -> onnx.ModelProto:
    """Returns the model with inferred types. If that fails, a compiler will say better what is wrong."""
    try:
        return onnx.shape_inference.infer_shapes(model, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return model


def _tag_source_nodes(graph: onnx.GraphProto) -> dict[str, str]:
    """Names each node by its tag, and returns the tag of each tensor's producer."""
    producers: dict[str, str] = {}
    for index, node in enumerate(in_source_order(graph)):
        node.name = f"{_TAG}{index}"
        for output in filter(None, node.output):
            producers[output] = node.name
    return producers


def _inherited_tag(node: onnx.NodeProto, producers: dict[str, str], consumers: dict[str, str]) -> str:
    for tags in (producers, consumers):
        for output in node.output:
            if output in tags:
                return tags[output]
    return ""


def _tag_new_nodes(graph: onnx.GraphProto, producers: dict[str, str]) -> None:
    """Gives each node that a conversion made the tag of its result's old producer, or else of a consumer."""
    consumers: dict[str, str] = {}
    for node in reversed(graph.node):
        if tagged_node(node.name) is None:
            node.name = _inherited_tag(node, producers, consumers)
        for operand in filter(None, node.input):
            consumers[operand] = node.name


def _remove_weights_from_inputs(model: onnx.ModelProto) -> None:
    weights = {tensor.name for tensor in model.graph.initializer}
    for index in reversed(range(len(model.graph.input))):
        if model.graph.input[index].name in weights:
            del model.graph.input[index]
    model.ir_version = max(model.ir_version, MIN_IR_VERSION)


def convert(model: onnx.ModelProto, opset: int) -> tuple[onnx.ModelProto, list[str]]:
    """Tags the nodes, inlines the functions and upgrades to at least `opset`. Returns the model and notes."""
    notes = []
    producers = _tag_source_nodes(model.graph)
    _remove_weights_from_inputs(model)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    version = next((entry.version for entry in model.opset_import if entry.domain in DEFAULT_DOMAINS), opset)
    if version < opset:
        try:
            model = onnx.version_converter.convert_version(model, opset)
        except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError):
            notes.append(f"onnx could not raise the model from opset {version} to {opset}; it is used as is")
    for graph in graphs(model.graph):
        _tag_new_nodes(graph, producers)
    return with_types(model), notes
