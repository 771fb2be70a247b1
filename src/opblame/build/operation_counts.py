"""The arithmetic of one op, counted from the shapes of one call. A multiply-add counts as two operations.

A count is right or absent. So only the types that are listed here have one, and their shapes must agree with
each other: most graphs do not state an op's transposes or its layout.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from opblame.formats.mlir.op_roles import is_matmul
from opblame.model.graph import UNKNOWN, Op, Tensor
from opblame.model.op_kinds import CONTRACTIONS, Kind, aten, kind_of_op, tensorflow

Sizes = tuple[int, ...]

_PRODUCTS = (
    *("MatMul", "FusedMatMul", "TransposeMatMul", "FusedMatMulActivation", "BatchMatMul", "QLinearMatMul"),
    *("MatMulInteger", "MatMulInteger16", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"),
    *("Gemm", "FusedGemm", "QGemm", "GemmFastGelu", "GemmFloat8"),
    "tf._FusedMatMul",
)
_PACKED_PRODUCTS = ("MatMulNBits", "MatMulBnb4", "MatMulFpQ4")
"""The shape of their weights is that of the packed bytes."""
_CONVOLUTIONS = (
    *("Conv", "FusedConv", "NhwcConv", "NhwcFusedConv", "ConvInteger", "QLinearConv"),
    *("Convolution", "GroupConvolution"),
)
_ONNX_TRANSPOSED = ("ConvTranspose", "ConvTransposeWithDynamicPads")
_OPENVINO_TRANSPOSED = ("Deconvolution", "ConvolutionBackpropData", "GroupConvolutionBackpropData")
_FOURTH_IS_WEIGHTS = ("QLinearConv", "QLinearMatMul", "QGemm")
_KNOWN_DOMAINS = re.compile(r"|com\.microsoft(\.nchwc)?|com\.ms\.internal\.nhwc")
_EQUATION = re.compile(r"([a-zA-Z.]*),([a-zA-Z.]*)(?:->([a-zA-Z.]*))?")
_ELLIPSIS = "..."
_RESULT = -1
"""This position stands for an op's result, in a list of its inputs that ends with that."""


class _TensorFlowConvolution(NamedTuple):
    """The positions of two tensors of the forward convolution, which its gradients have elsewhere."""

    filter: int
    output: int


_FORWARD = _TensorFlowConvolution(filter=1, output=_RESULT)
_INPUT_GRADIENT = _TensorFlowConvolution(filter=1, output=2)
"""This is also TensorFlow's transposed convolution."""
_FILTER_GRADIENT = _TensorFlowConvolution(filter=_RESULT, output=2)
_TENSORFLOW_CONVOLUTIONS = {
    "tf.Conv": _FORWARD,
    "tf.Conv2D": _FORWARD,
    "tf.Conv3D": _FORWARD,
    "tf.DepthwiseConv2dNative": _FORWARD,
    "tf._FusedConv2D": _FORWARD,
    "tf.Conv2DBackpropInput": _INPUT_GRADIENT,
    "tf.Conv3DBackpropInputV2": _INPUT_GRADIENT,
    "tf.DepthwiseConv2dNativeBackpropInput": _INPUT_GRADIENT,
    "tf.Conv2DBackpropFilter": _FILTER_GRADIENT,
    "tf.Conv3DBackpropFilterV2": _FILTER_GRADIENT,
    "tf.DepthwiseConv2dNativeBackpropFilter": _FILTER_GRADIENT,
}


def is_foreign(op: Op) -> bool:
    """Whether it is a model's own function or a custom op, whose type says nothing certain of its work."""
    return not _KNOWN_DOMAINS.fullmatch(op.details.get("domain", ""))


def is_one_contraction(op_type: str) -> bool:
    """Whether an op of this type is a single product or convolution, whatever it does to the result."""
    listed = (*_PRODUCTS, *_PACKED_PRODUCTS, *_CONVOLUTIONS, *_ONNX_TRANSPOSED, *_OPENVINO_TRANSPOSED)
    return op_type in listed or op_type == "FullyConnected" or is_matmul(op_type)


def weights_position(op_type: str) -> int:
    """Returns which input of a contraction is its right side."""
    return 3 if op_type in _FOURTH_IS_WEIGHTS else 1


def weights_of(op_type: str, inputs: Sequence[Tensor]) -> Tensor:
    position = weights_position(op_type)
    return inputs[position] if is_one_contraction(op_type) and position < len(inputs) else UNKNOWN


def _broadcasts(batch: Sizes, result: Sizes) -> bool:
    pairs = zip(reversed(batch), reversed(result), strict=False)
    return len(batch) <= len(result) and all(own in (1, whole) for own, whole in pairs)


def _depth(left: Sizes, right: Sizes | None, result: Sizes) -> int | None:
    """Returns the size that a product sums over, whichever of its sides are transposed."""
    if len(left) == 1:
        return left[0]
    if right and len(right) == 1:
        return right[0]
    if len(result) < len(left):  # The right side is a vector.
        return None if right else left[-1]
    rows, columns = result[-2:]
    if rows not in left[-2:] or not _broadcasts(left[:-2], result[:-2]):
        return None
    depth = left[-1] if left[-2] == rows else left[-2]
    if right and sorted(right[-2:]) != sorted((depth, columns)):
        return None
    return depth


def _product(op: Op, left: Sizes, right: Sizes | None, result: Sizes) -> int | None:
    if op.type in _PACKED_PRODUCTS:
        depth = left[-1] if left[:-1] == result[:-1] else None
    elif op.type == "FullyConnected":
        # It may flatten its input first. The weights have the depth for each column of the result.
        depth = math.prod(left) // math.prod(result[:-1])
        if not right or math.prod(right) != depth * result[-1]:
            depth = None
    elif "1" in (op.attributes.get("transBatchA"), op.attributes.get("transBatchB")):
        depth = math.prod(left) // math.prod(result[:-1]) if len(left) == len(result) else None
    else:
        depth = _depth(left, right, result)
    return None if depth is None else 2 * math.prod(result) * depth


def _convolution(weights: Sizes, result: Sizes) -> int | None:
    """Each weight is used once at each place of the result, wherever that has its channels."""
    is_grouped = len(weights) == len(result) + 1
    channels = weights[0] * weights[1] if is_grouped else weights[0]
    if len(weights) - len(result) not in (0, 1) or channels not in (result[1], result[-1]):
        return None
    return 2 * math.prod(result) // channels * math.prod(weights)


def _transposed_convolution(op: Op, left: Sizes, weights: Sizes, result: Sizes) -> int | None:
    """Each weight is used once at each place of the input."""
    channels = left[1]
    if op.type in _ONNX_TRANSPOSED:
        # Glow has the same name for an op whose channels come last, in its weights too.
        may_be_glows = (weights[0], weights[-1]) == (result[-1], left[-1]) and left[-1] != weights[0]
        if may_be_glows or weights[0] not in (left[1], left[-1]):
            return None
        channels = weights[0]
    return 2 * math.prod(left) // channels * math.prod(weights)


def _tensorflow_convolution(op_type: str, inputs: Sequence[Tensor], result: Sizes) -> int | None:
    """Each weight is used once at each place of the forward output, whether that is NHWC or NCHW.

    A filter ends with the input channels of one group and the output channels. A depthwise one ends with the
    input channels and their multiplier.
    """
    positions = _TENSORFLOW_CONVOLUTIONS[op_type]
    if max(positions) >= len(inputs):
        return None
    shapes = [*(tensor.sizes for tensor in inputs), result]
    weights, output = shapes[positions.filter], shapes[positions.output]
    if not weights or not output or not 3 <= len(weights) <= len(output):
        return None
    if 0 in (*weights, *output):
        return 0
    channels = weights[-2] * weights[-1] if "Depthwise" in op_type else weights[-1]
    spatial_rank = len(weights) - 2
    if channels not in (output[-1], output[-spatial_rank - 1]):
        return None
    return 2 * math.prod(output) // channels * math.prod(weights)


def _einsum(equation: str, inputs: Sequence[Tensor], result: Sizes) -> int | None:
    """Counts only a product of two operands, since a runtime chooses the order of more."""
    parts = _EQUATION.fullmatch(equation.strip('"').replace(" ", ""))
    if not parts or len(inputs) != 2:
        return None
    sides: list[dict[str, int]] = []
    for labels, tensor in zip(parts.groups()[:2], inputs, strict=True):
        before, _, after = labels.partition(_ELLIPSIS)
        if tensor.sizes is None or len(set(before + after)) != len(before + after):
            return None
        sides.append(dict(zip(before, tensor.sizes, strict=False)))
        sides[-1] |= zip(reversed(after), reversed(tensor.sizes), strict=False)
    left, right = sides
    kept = left.keys() ^ right.keys() if parts[3] is None else set(parts[3])
    summed = (left.keys() | right.keys()) - kept
    if not summed or any(left.get(label) != right.get(label) for label in summed):
        return None
    return 2 * math.prod(result) * math.prod(left[label] for label in summed)


def _contraction(op: Op, inputs: Sequence[Tensor], result: Sizes) -> int | None:
    if op.type in _TENSORFLOW_CONVOLUTIONS:
        return _tensorflow_convolution(op.type, inputs, result)
    if op.type in ("Einsum", "tf.Einsum"):
        return _einsum(op.attributes.get("equation", ""), inputs, result)
    left = inputs[0].sizes if inputs else None
    weights = weights_of(op.type, inputs).sizes
    if not left or not is_one_contraction(op.type):
        return None
    if 0 in (*left, *result, *(weights or ())):
        return 0
    if kind_of_op(op.type) is not Kind.CONV:
        return _product(op, left, weights, result)
    if not weights or min(len(left), len(weights), len(result)) < 3:
        return None
    if op.type not in _CONVOLUTIONS:
        return _transposed_convolution(op, left, weights, result)
    # OpenVINO may fuse a depthwise convolution into another, whose own result is then not seen.
    if any(len(tensor.shape or ()) > len(result) for tensor in inputs[2:]):
        return None
    return _convolution(weights, result)


def _pooling(op: Op, inputs: Sequence[Tensor], result: Tensor) -> int | None:
    if "Global" in op.type:
        return inputs[0].elements if inputs else None
    window = re.findall(r"\d+", op.attributes.get("kernel_shape") or op.attributes.get("kernel", ""))
    if not window or result.elements is None:
        return None
    return result.elements * math.prod(map(int, window))


def operations(op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int | None:
    """Returns 0 for an op that only moves data, and None where the type or the shapes do not tell."""
    kind, result = kind_of_op(op.type), outputs[0] if outputs else UNKNOWN
    if is_foreign(op):
        return None
    if kind in CONTRACTIONS or is_matmul(op.type):
        return None if result.sizes is None else _contraction(op, inputs, result.sizes)
    if op.type.startswith((tensorflow.PREFIX, aten.PREFIX)):
        # A function that is called twice may be twice in one fusion, and its nodes do not show that.
        return None
    if kind in (Kind.ARITHMETIC, Kind.FUNCTION, Kind.QUANTISE) or op.type == "EmbedLayerNormalization":
        return result.elements
    if kind is Kind.POOL:
        return _pooling(op, inputs, result)
    if kind in (Kind.REDUCE, Kind.NORMALISE):
        return inputs[0].elements if inputs else None
    return None if kind in (Kind.OTHER, Kind.CONTROL) else 0
