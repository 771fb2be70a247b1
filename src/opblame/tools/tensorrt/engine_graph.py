"""Makes a graph of an engine's layers."""

import math
import re
from collections.abc import Callable, Sequence

from opblame.build.matching.hints import HintedOp, Hints
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.timing import Work
from opblame.tools.tensorrt.exports import Layer, LayerTensor
from opblame.tools.tensorrt.layer_names import is_reformat, likely_nodes, type_in_name

REFORMAT = "Reformat"

_ONNX_TYPES = {
    "Convolution": "Conv",
    "Deconvolution": "ConvTranspose",
    "MatrixMultiply": "MatMul",
    "gemm": "Gemm",
}
"""The matcher knows the work of these layers under ONNX's names."""
_DTYPES = {
    **{"fp32": "f32", "float": "f32", "fp16": "f16", "half": "f16", "bf16": "bf16", "bfloat16": "bf16"},
    **{"int8": "i8", "int32": "i32", "int64": "i64", "uint8": "u8", "bool": "bool"},
}
_DTYPE_WORD = re.compile(rf"\b({'|'.join(_DTYPES)}|fp8|fp4|int4)\b", re.IGNORECASE)
_CHANNELS_LAST = re.compile(r"Channel major format(?: where channel % (\d+) == 0)?")


def _tensor(stated: LayerTensor) -> Tensor:
    """Reads a format such as `Channel major FP16 format where channel % 8 == 0`, or just `Half`."""
    word = _DTYPE_WORD.search(stated.datatype or stated.format)
    dtype = _DTYPES.get(word[0].lower(), word[0].lower()) if word else ""
    words = " ".join(_DTYPE_WORD.sub("", stated.format).split())
    layout = "-".join(_CHANNELS_LAST.sub(r"NHWC\1", words).split())
    shape = (
        None
        if stated.dimensions is None
        else tuple(size if size >= 0 else None for size in stated.dimensions)
    )
    return Tensor(dtype, shape, "" if layout.startswith("Row-major-linear") else layout)


def _layer_type(layer: Layer) -> str:
    if is_reformat(layer):
        return REFORMAT
    stated = layer.parameter_type or layer.layer_type
    return _ONNX_TYPES.get(stated, stated) or "Layer"


def engine_graph(layers: Sequence[Layer], names_of: Callable[[Layer], list[str]]) -> Graph:
    """Returns an op for each layer. `names_of` gives the names of the nodes that a layer is made of."""
    graph = Graph()
    for layer in layers:
        graph.tensors |= {each.name: _tensor(each) for each in (*layer.inputs, *layer.outputs)}
        precision = _tensor(layer.outputs[0]).dtype if layer.outputs else ""
        details = {"kernel": layer.tactic_name or layer.layer_type, "precision": precision}
        op = HintedOp(
            name=layer.name,
            type=_layer_type(layer),
            inputs=[each.name for each in layer.inputs],
            outputs=[each.name for each in layer.outputs],
            details={key: text for key, text in details.items() if text},
            hints=Hints(made_from=tuple(names_of(layer))),
        )
        graph.ops.append(op)
    read = dict.fromkeys(name for op in graph.ops for name in op.inputs)
    written = dict.fromkeys(name for op in graph.ops for name in op.outputs)
    graph.inputs = [name for name in read if name not in written]
    graph.outputs = [name for name in written if name not in read]
    return graph


def stand_in_model(layers: Sequence[Layer]) -> Graph:
    """Returns a graph without edges that has the nodes which the layers name."""
    types: dict[str, str] = {}
    for layer in layers:
        for name in likely_nodes(layer):
            types.setdefault(name, type_in_name(name) or _layer_type(layer))
    return Graph(ops=[Op(name, op_type, inputs=[], outputs=[]) for name, op_type in types.items()])


def layer_work(layer: Layer) -> Work:
    """Counts a convolution, which uses the weights of one output channel for each element of its result."""
    weights = layer.weights.get("Count")
    if layer.parameter_type != "Convolution" or len(layer.outputs) != 1 or type(weights) is not int:
        return Work()
    sizes = _tensor(layer.outputs[0]).sizes
    if not sizes or layer.out_maps <= 0 or layer.out_maps not in sizes[1:2]:
        return Work()
    return Work(flops=2 * math.prod(sizes) * weights // layer.out_maps or None)
