"""Describes the inputs of an ONNX model, and fixes the sizes that it leaves dynamic."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from opblame.formats.index_limits import index_limit
from opblame.formats.onnx.graph_reader import read_graph, shape_of
from opblame.formats.onnx.loading import decoded_name, graphs
from opblame.model.errors import OpblameError
from opblame.model.tensors import TensorSpec

_CACHE_RANK = 4


def _real_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Returns the inputs without the weights, which old exporters list as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def _tensor_type(declared: onnx.TypeProto) -> tuple[onnx.TypeProto.Tensor, bool]:
    """Returns the tensor type and whether it is a sequence of those. An optional input is always given."""
    if declared.HasField("optional_type"):
        declared = declared.optional_type.elem_type
    if declared.HasField("sequence_type"):
        return declared.sequence_type.elem_type.tensor_type, True
    return declared.tensor_type, False


def _numpy_dtype(element: int) -> str:
    if element == onnx.TensorProto.STRING:
        return "str"
    return onnx.helper.tensor_dtype_to_np_dtype(element).name


def input_specs(model: onnx.ModelProto, shown: Path) -> list[TensorSpec]:
    """Returns the type and the shape of each input, and for an index also the limit of its values."""
    specs = []
    graph = None  # Only integer inputs need it.
    for value in _real_inputs(model.graph):
        tensor, is_sequence = _tensor_type(value.type)
        if tensor.elem_type == onnx.TensorProto.UNDEFINED:
            raise OpblameError(
                f"{shown}: input '{decoded_name(value.name)}' is neither a tensor nor a sequence of tensors",
                "export the part of the model that takes only tensors",
            )
        dtype = _numpy_dtype(tensor.elem_type)
        limit = None
        if "int" in dtype:
            graph = graph or read_graph(model.graph)
            limit = index_limit(graph, decoded_name(value.name))
        specs.append(TensorSpec(decoded_name(value.name), dtype, shape_of(tensor), limit, is_sequence))
    return specs


def with_head_sizes(specs: Sequence[TensorSpec], model: onnx.ModelProto) -> list[TensorSpec]:
    """Fills in the size of a cache's heads, which onnxruntime-genai leaves symbolic, from the attention."""
    widths = {value.name: shape_of(value.type.tensor_type) for value in model.graph.value_info}
    head_sizes: dict[str, int] = {}
    for node in model.graph.node:
        if node.op_type not in ("GroupQueryAttention", "MultiHeadAttention") or not node.output:
            continue
        heads = next((attribute.i for attribute in node.attribute if attribute.name == "num_heads"), 0)
        width = (widths.get(node.output[0]) or [None])[-1]
        if heads and isinstance(width, int):
            head_sizes |= dict.fromkeys(node.input, width // heads)
    completed = []
    for spec in specs:
        shape = spec.shape or ()
        if spec.name in head_sizes and len(shape) == _CACHE_RANK and not isinstance(shape[-1], int):
            spec = spec._replace(shape=(*shape[:-1], head_sizes[spec.name]))
        completed.append(spec)
    return completed


def fix_shapes(model: onnx.ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    """Gives the inputs these shapes, and fixes their symbolic dimensions throughout the model.

    Returns the size of each symbolic dimension by its name.
    """
    sizes: dict[str, int] = {}
    ambiguous = {"?"}  # Dimensions of such a name need not be equal.
    for value in _real_inputs(model.graph):
        if not value.type.HasField("tensor_type"):
            continue
        shape = shapes[decoded_name(value.name)]
        declared = value.type.tensor_type.shape
        for dim, size in zip(declared.dim, shape, strict=False):
            if dim.dim_param and sizes.setdefault(dim.dim_param, size) != size:
                ambiguous.add(dim.dim_param)
        declared.CopyFrom(onnx.TensorShapeProto(dim=[{"dim_value": size} for size in shape]))
    for name in ambiguous:
        sizes.pop(name, None)
    for graph in graphs(model.graph):
        _fix_dimensions(graph, sizes)
    return {decoded_name(name): size for name, size in sizes.items()}


def _fix_dimensions(graph: onnx.GraphProto, sizes: Mapping[str, int]) -> None:
    """Replaces symbolic dimensions by these sizes, and makes negative sizes unknown."""
    for value in (*graph.input, *graph.value_info, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]
            elif dim.dim_value < 0:
                dim.ClearField("dim_value")
