"""What an ONNX model takes, and fixing the sizes that it leaves open."""

from collections.abc import Mapping
from pathlib import Path

import onnx

from opblame.formats.onnx.files import graphs, text
from opblame.model.errors import OpblameError
from opblame.model.tensors import Dimension, TensorSpec

_KEEP_VALUES = {"Cast", "Concat", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze"}
_KEEP_VALUES |= {"Tile", "Transpose", "Unsqueeze"}


def shape_of(tensor: onnx.TypeProto.Tensor) -> tuple[Dimension, ...] | None:
    if not tensor.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else text(dim.dim_param) or None
        for dim in tensor.shape.dim
    )


def _fed(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def _index_limit(model: onnx.ModelProto, name: str) -> int | None:
    shapes: dict[str, tuple[Dimension, ...]] = {}
    carriers = {name}
    limits = []
    for graph in graphs(model.graph):
        shapes |= {value.name: shape_of(value.type.tensor_type) or () for value in graph.input}
        shapes |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute:
                shapes[node.output[0]] = tuple(node.attribute[0].t.dims)
            elif node.op_type in ("Cast", "DequantizeLinear", "Identity") and node.input[0] in shapes:
                shapes[node.output[0]] = shapes[node.input[0]]
            if node.op_type in _KEEP_VALUES and carriers.intersection(node.input):
                carriers.update(node.output)
            elif node.op_type in ("Gather", "GatherElements") and carriers.intersection(node.input[1:]):
                axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
                table = shapes.get(node.input[0], ())
                size = table[axis] if -len(table) <= axis < len(table) else None
                limits.append(size if isinstance(size, int) else 1)
    return min(limits, default=None)


def input_specs(model: onnx.ModelProto, shown: Path) -> list[TensorSpec]:
    specs = []
    for value in _fed(model.graph):
        tensor = value.type.tensor_type
        if tensor.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise OpblameError(
                f"{shown}: input '{text(value.name)}' is not a tensor of numbers",
                "export the part of the model that takes tensors",
            )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
        limit = _index_limit(model, value.name) if "int" in dtype else None
        specs.append(TensorSpec(text(value.name), dtype, shape_of(tensor), limit))
    return specs


def fix_shapes(model: onnx.ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Gives the inputs these shapes, and every dimension that shares a name with one of theirs its size."""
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
