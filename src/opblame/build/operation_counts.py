"""Counts the arithmetic of one op from the shapes of one call. A multiply-add counts as two operations.

A count is right or absent. So only the types that are listed here have one, and their shapes must agree with
each other: most graphs do not state an op's transposes or its layout.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from opblame.build.sequence_counts import SEQUENCE_COUNTS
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
_SINGLE_CONTRACTIONS = (
    *_PRODUCTS,
    *_PACKED_PRODUCTS,
    *_CONVOLUTIONS,
    *_ONNX_TRANSPOSED,
    *_OPENVINO_TRANSPOSED,
    "FullyConnected",
)
_FOURTH_IS_WEIGHTS = ("QLinearConv", "QLinearMatMul", "QGemm")
"""Their first input is followed by its scale and its zero point."""
_KNOWN_DOMAINS = re.compile(r"|com\.microsoft(\.nchwc)?|com\.ms\.internal\.nhwc")
"""These are ONNX's own domain, whose name is empty, and those of ONNX Runtime."""
_EQUATION = re.compile(r"(?P<left>[a-zA-Z.]*),(?P<right>[a-zA-Z.]*)(?:->(?P<result>[a-zA-Z.]*))?")
"""This matches the equation of an Einsum with two operands, such as `bij,bjk->bik`."""
_MIN_CONVOLUTION_RANK = 3
"""A convolution's tensors have at least one spatial dimension, beside two for batch and channels."""
_ELLIPSIS = "..."
_RESULT = -1
"""This position stands for an op's result, in a list of its inputs that ends with that."""


class _TensorFlowConvolution(NamedTuple):
    """These are the positions at which an op has two tensors of the forward convolution."""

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
    """Says whether the op is a model's own function or a custom op, whose type does not tell its work."""
    return not _KNOWN_DOMAINS.fullmatch(op.details.get("domain", ""))


def is_one_contraction(op_type: str) -> bool:
    """Says whether an op of this type is a single product or convolution, whatever it does to the result."""
    return op_type in _SINGLE_CONTRACTIONS or is_matmul(op_type)


def weights_position(op_type: str) -> int:
    """Returns which input of a contraction is its right side."""
    return 3 if op_type in _FOURTH_IS_WEIGHTS else 1


def weights_of(op_type: str, inputs: Sequence[Tensor]) -> Tensor:
    """Returns the right side of a contraction, or `UNKNOWN` for another op or a missing input."""
    position = weights_position(op_type)
    return inputs[position] if is_one_contraction(op_type) and position < len(inputs) else UNKNOWN


def _broadcasts(batch: Sizes, result: Sizes) -> bool:
    """Says whether these batch dimensions broadcast to those of the result."""
    pairs = zip(reversed(batch), reversed(result), strict=False)
    return len(batch) <= len(result) and all(size in (1, result_size) for size, result_size in pairs)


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
    """Counts a matrix product. Each element of its result takes one multiply-add per step of the depth."""
    transposes_batch = "1" in (op.attributes.get("transBatchA"), op.attributes.get("transBatchB"))
    if op.type in _PACKED_PRODUCTS:
        depth = left[-1] if left[:-1] == result[:-1] else None
    elif op.type == "FullyConnected":
        # It may flatten its input first. The weights have the depth for each column of the result.
        depth = math.prod(left) // math.prod(result[:-1])
        if not right or math.prod(right) != depth * result[-1]:
            depth = None
    elif transposes_batch:
        depth = math.prod(left) // math.prod(result[:-1]) if len(left) == len(result) else None
    else:
        depth = _depth(left, right, result)
    return None if depth is None else 2 * math.prod(result) * depth


def _convolution(weights: Sizes, result: Sizes) -> int | None:
    """Counts a convolution. It uses each weight once at each place of the result, in NCHW or NHWC."""
    is_grouped = len(weights) == len(result) + 1
    channels = weights[0] * weights[1] if is_grouped else weights[0]
    if len(weights) - len(result) not in (0, 1) or channels not in (result[1], result[-1]):
        return None
    return 2 * math.prod(result) // channels * math.prod(weights)


def _transposed_convolution(op: Op, left: Sizes, weights: Sizes, result: Sizes) -> int | None:
    """Counts a transposed convolution. It uses each weight once at each place of the input."""
    channels = left[1]
    if op.type in _ONNX_TRANSPOSED:
        # Glow has the same name for an op whose channels come last, in its weights too.
        fits_channels_last = weights[0] == result[-1] and weights[-1] == left[-1]
        may_be_glows = fits_channels_last and left[-1] != weights[0]
        if may_be_glows or weights[0] not in (left[1], left[-1]):
            return None
        channels = weights[0]
    return 2 * math.prod(left) // channels * math.prod(weights)


def _tensorflow_convolution(op_type: str, inputs: Sequence[Tensor], result: Sizes) -> int | None:
    """Counts a convolution or its gradient. It uses each weight once at each place of the forward output.

    That may be NHWC or NCHW. A filter ends with the input channels of one group and the output channels.
    A depthwise one ends with the input channels and their multiplier.
    """
    positions = _TENSORFLOW_CONVOLUTIONS[op_type]
    if max(positions) >= len(inputs):
        return None
    shapes = [*(tensor.sizes for tensor in inputs), result]
    weights = shapes[positions.filter]
    output = shapes[positions.output]
    if not weights or not output or not _MIN_CONVOLUTION_RANK <= len(weights) <= len(output):
        return None
    if 0 in (*weights, *output):
        return 0
    channels = weights[-2] * weights[-1] if "Depthwise" in op_type else weights[-1]
    spatial_rank = len(weights) - 2
    if channels not in (output[-1], output[-spatial_rank - 1]):
        return None
    return 2 * math.prod(output) // channels * math.prod(weights)


def _sizes_by_label(labels: str, operand: Tensor) -> dict[str, int] | None:
    """Returns the size of each label of an Einsum's operand, or None if it is unknown or a label repeats."""
    leading, _, trailing = labels.partition(_ELLIPSIS)
    has_repeats = len(set(leading + trailing)) != len(leading + trailing)
    if operand.sizes is None or has_repeats:
        return None
    sizes = dict(zip(leading, operand.sizes, strict=False))
    sizes.update(zip(reversed(trailing), reversed(operand.sizes), strict=False))
    return sizes


def _einsum(equation: str, inputs: Sequence[Tensor], result: Sizes) -> int | None:
    """Counts only a product of two operands, since a runtime chooses the order of more."""
    labels = _EQUATION.fullmatch(equation.strip('"').replace(" ", ""))
    if not labels or len(inputs) != 2:
        return None
    left = _sizes_by_label(labels["left"], inputs[0])
    right = _sizes_by_label(labels["right"], inputs[1])
    if left is None or right is None:
        return None
    # An equation without a result keeps the labels that only one operand has.
    kept = left.keys() ^ right.keys() if labels["result"] is None else set(labels["result"])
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
    if not weights or min(len(left), len(weights), len(result)) < _MIN_CONVOLUTION_RANK:
        return None
    if op.type not in _CONVOLUTIONS:
        return _transposed_convolution(op, left, weights, result)
    # OpenVINO may fuse a depthwise convolution into another, whose own result is then not seen.
    if any(len(tensor.shape or ()) > len(result) for tensor in inputs[2:]):
        return None
    return _convolution(weights, result)


def _pooling(op: Op, inputs: Sequence[Tensor], result: Tensor) -> int | None:
    """Counts one operation for each element in each window."""
    if "Global" in op.type:
        return inputs[0].elements if inputs else None
    window = re.findall(r"\d+", op.attributes.get("kernel_shape") or op.attributes.get("kernel", ""))
    if not window or result.elements is None:
        return None
    return result.elements * math.prod(map(int, window))


def operations(op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int | None:
    """Returns how many arithmetic operations one call of the op does.

    That is 0 for an op that only moves data, and None where the type or the shapes do not tell.
    """
    kind = kind_of_op(op.type)
    result = outputs[0] if outputs else UNKNOWN
    if is_foreign(op):
        return None
    if op.type in SEQUENCE_COUNTS:
        return SEQUENCE_COUNTS[op.type](op, inputs, outputs)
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
