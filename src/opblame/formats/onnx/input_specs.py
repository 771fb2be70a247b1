"""What an ONNX model takes, and fixing the sizes that it leaves open."""

from collections.abc import Mapping
from pathlib import Path

import onnx

from opblame.formats.index_limits import index_limit
from opblame.formats.onnx.graph_reader import read_graph, shape_of
from opblame.formats.onnx.loading import graphs, text
from opblame.model.errors import OpblameError
from opblame.model.tensors import TensorSpec


def _fed(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def _tensor_type(declared: onnx.TypeProto) -> tuple[onnx.TypeProto.Tensor, bool]:
    """The type of the tensors, and whether they come as a sequence. An optional input is always given."""
    if declared.HasField("optional_type"):
        declared = declared.optional_type.elem_type
    if declared.HasField("sequence_type"):
        return declared.sequence_type.elem_type.tensor_type, True
    return declared.tensor_type, False


def input_specs(model: onnx.ModelProto, shown: Path) -> list[TensorSpec]:
    specs, graph = [], None
    for value in _fed(model.graph):
        tensor, is_sequence = _tensor_type(value.type)
        if tensor.elem_type == onnx.TensorProto.UNDEFINED:
            raise OpblameError(
                f"{shown}: input '{text(value.name)}' is neither a tensor nor a sequence of tensors",
                "export the part of the model that takes those",
            )
        if tensor.elem_type == onnx.TensorProto.STRING:
            dtype = "str"
        else:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
        limit = None
        if "int" in dtype:
            graph = graph or read_graph(model.graph)
            limit = index_limit(graph, text(value.name))
        specs.append(TensorSpec(text(value.name), dtype, shape_of(tensor), limit, is_sequence))
    return specs


def fix_shapes(model: onnx.ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    """Gives the inputs these shapes, and every dimension that shares a name with one of theirs its size.

    Returns those sizes.
    """
    sizes: dict[str, int] = {}
    for value in _fed(model.graph):
        if not value.type.HasField("tensor_type"):
            continue
        shape, dims = shapes[text(value.name)], value.type.tensor_type.shape
        sizes |= {dim.dim_param: size for dim, size in zip(dims.dim, shape, strict=False) if dim.dim_param}
        dims.CopyFrom(onnx.TensorShapeProto(dim=[{"dim_value": size} for size in shape]))
    sizes.pop("?", None)
    for graph in graphs(model.graph):
        for value in (*graph.input, *graph.value_info, *graph.output):
            for dim in value.type.tensor_type.shape.dim:
                if dim.dim_param in sizes:
                    dim.dim_value = sizes[dim.dim_param]
                elif dim.dim_value < 0:
                    dim.ClearField("dim_value")
    return {text(name): size for name, size in sizes.items()}
