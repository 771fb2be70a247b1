"""Rewrites a model for a compiler's importer, without losing track of whose each node is."""

import onnx
import onnx.inliner
import onnx.version_converter

from opblame.formats.onnx.loading import graphs, in_source_order

_TAG = "opblame-node-"


def tagged_node(name: str) -> int | None:
    """The position, among the source nodes, of the node that `convert` gave this name."""
    number = name.removeprefix(_TAG)
    return int(number) if name.startswith(_TAG) and number.isdecimal() else None


def with_types(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with the types that can be inferred. A compiler says better what is wrong with the rest."""
    try:
        return onnx.shape_inference.infer_shapes(model, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return model


def _adopt(graph: onnx.GraphProto, producers: dict[str, str]) -> None:
    """Tags each node that a conversion made: by the tensor that it yields, or else by the node it feeds."""
    consumers: dict[str, str] = {}
    for node in reversed(graph.node):
        if tagged_node(node.name) is None:
            owners = (names[out] for names in (producers, consumers) for out in node.output if out in names)
            node.name = next(owners, "")
        consumers |= dict.fromkeys(filter(None, node.input), node.name)


def convert(model: onnx.ModelProto, opset: int) -> tuple[onnx.ModelProto, list[str]]:
    """The model with functions inlined, at `opset` or later, each node named by a tag; and notes."""
    notes = []
    producers: dict[str, str] = {}
    for index, node in enumerate(in_source_order(model.graph)):
        node.name = f"{_TAG}{index}"
        producers |= dict.fromkeys(filter(None, node.output), node.name)
    weights = {tensor.name for tensor in model.graph.initializer}
    for index in reversed(range(len(model.graph.input))):
        if model.graph.input[index].name in weights:
            del model.graph.input[index]
    model.ir_version = max(model.ir_version, 4)  # Before 4, weights had to be inputs.
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    version = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), opset)
    if version < opset:
        try:
            model = onnx.version_converter.convert_version(model, opset)
        except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError):
            notes.append(f"onnx could not raise the model from opset {version} to {opset}; it is used as is")
    for graph in graphs(model.graph):
        _adopt(graph, producers)
    return with_types(model), notes
