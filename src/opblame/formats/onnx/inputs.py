"""What an ONNX model takes, and fixing the sizes that it leaves open."""

from collections.abc import Mapping
from pathlib import Path

import onnx

from opblame.formats.index_limits import index_limit
from opblame.formats.onnx.files import graphs, text
from opblame.formats.onnx.graph import read_graph, shape_of
from opblame.model.errors import OpblameError
from opblame.model.tensors import TensorSpec


def _fed(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def input_specs(model: onnx.ModelProto, shown: Path) -> list[TensorSpec]:
    specs, graph = [], None
    for value in _fed(model.graph):
        tensor = value.type.tensor_type
        if tensor.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise OpblameError(
                f"{shown}: input '{text(value.name)}' is not a tensor of numbers",
                "export the part of the model that takes tensors",
            )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
        limit = None
        if "int" in dtype:
            graph = graph or read_graph(model.graph)
            limit = index_limit(graph, text(value.name))
        specs.append(TensorSpec(text(value.name), dtype, shape_of(tensor), limit))
    return specs


def fix_shapes(model: onnx.ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    """Gives the inputs these shapes, and every dimension that shares a name with one of theirs its size.

    Returns those sizes.
    """
    sizes: dict[str, int] = {}
    for value in _fed(model.graph):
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
