"""Computes in numpy the ops of OpenVINO's IR that it cannot evaluate without a device's kernels.

Each takes the op's attributes and its inputs, and returns its first result. Floats come as float32 or wider.
It raises NotImplementedError for a form of the op that it lacks.
See `host/server.py` for what this file may use.
"""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    Attributes = dict[str, Any]


def _dilations(attributes: Attributes) -> Sequence[int]:
    return attributes.get("dilations") or [1] * len(attributes["strides"])


def _dilated_kernel(attributes: Attributes, kernel: Sequence[int]) -> Any:
    """Returns how many elements the kernel spans on each spatial axis."""
    return (np.array(kernel) - 1) * _dilations(attributes) + 1


def _pads(attributes: Attributes, sizes: Sequence[int], kernel: Sequence[int]) -> list[tuple[int, int]]:
    """Returns the padding before and after each spatial axis."""
    mode = str(attributes.get("auto_pad", "explicit")).lower()
    if mode == "valid":
        return [(0, 0)] * len(sizes)
    if not mode.startswith("same"):
        return list(zip(attributes["pads_begin"], attributes["pads_end"]))  # noqa: B905  (Python 3.8)
    pads = []
    for axis, size in enumerate(sizes):
        stride = attributes["strides"][axis]
        window = (kernel[axis] - 1) * _dilations(attributes)[axis] + 1
        output_size = math.ceil(size / stride)
        total = max(0, (output_size - 1) * stride + window - size)
        smaller = total // 2
        larger = total - smaller
        pads.append((smaller, larger) if mode == "same_upper" else (larger, smaller))
    return pads


def _kernel_taps(
    attributes: Attributes, kernel: Sequence[int], step_counts: Sequence[int]
) -> Iterator[tuple[Any, Any]]:
    """Yields two numpy indexes for each position in the kernel.

    The first selects that position in the weights. The second selects the elements that it meets while the
    kernel takes `step_counts` steps along the spatial axes.
    """
    strides = attributes["strides"]
    dilations = _dilations(attributes)
    for position in itertools.product(*map(range, kernel)):
        slices = []
        for axis, offset in enumerate(position):
            first = offset * dilations[axis]
            last = first + (step_counts[axis] - 1) * strides[axis]
            slices.append(slice(first, last + 1, strides[axis]))
        yield (..., *position), (..., *slices)


def group_convolution(attributes: Attributes, x: Any, weights: Any) -> Any:
    """Convolves by adding up one matrix product for each position in the kernel."""
    groups, out_channels, in_channels, *kernel = weights.shape
    batch = len(x)
    x = np.pad(x, [(0, 0), (0, 0), *_pads(attributes, x.shape[2:], kernel)])
    output_sizes = (np.array(x.shape[2:]) - _dilated_kernel(attributes, kernel)) // attributes["strides"] + 1
    pixels = output_sizes.prod()
    y = np.zeros((batch, groups, out_channels, pixels), x.dtype)
    for tap, elements in _kernel_taps(attributes, kernel, output_sizes):
        y += weights[tap] @ x[elements].reshape(batch, groups, in_channels, pixels)
    return y.reshape(batch, groups * out_channels, *output_sizes)


def convolution(attributes: Attributes, x: Any, weights: Any) -> Any:
    """Convolves with one group."""
    return group_convolution(attributes, x, weights[None])


def group_convolution_backprop(attributes: Attributes, x: Any, weights: Any, *output_shape: Any) -> Any:
    """Computes a transposed convolution, but not the form that is given its output's shape."""
    if output_shape:
        raise NotImplementedError
    groups, in_channels, out_channels, *kernel = weights.shape
    batch, _, *input_sizes = x.shape
    sizes = (np.array(input_sizes) - 1) * attributes["strides"] + _dilated_kernel(attributes, kernel)
    sizes = sizes + (attributes["output_padding"] or 0)
    y = np.zeros((batch, groups * out_channels, *sizes), x.dtype)
    for tap, elements in _kernel_taps(attributes, kernel, input_sizes):
        product = weights[tap].swapaxes(1, 2) @ x.reshape(batch, groups, in_channels, -1)
        y[elements] += product.reshape(batch, groups * out_channels, *input_sizes)
    if str(attributes["auto_pad"]).lower() not in ("explicit", "notset"):
        return y
    pads = _pads(attributes, sizes, kernel)
    unpadded = [slice(before, sizes[axis] - after) for axis, (before, after) in enumerate(pads)]
    return y[(slice(None), slice(None), *unpadded)]


def convolution_backprop(attributes: Attributes, x: Any, weights: Any, *output_shape: Any) -> Any:
    """Computes a transposed convolution with one group."""
    return group_convolution_backprop(attributes, x, weights[None], *output_shape)


def _pooled_sizes(attributes: Attributes, sizes: Sequence[int], pads: list[tuple[int, int]]) -> Any:
    """Returns the number of windows along each spatial axis."""
    strides = np.array(attributes["strides"])
    padded_sizes = np.array(sizes) + [before + after for before, after in pads]
    steps = (padded_sizes - _dilated_kernel(attributes, attributes["kernel"])) / strides
    rounding = str(attributes["rounding_type"]).lower()
    if rounding == "floor":
        return np.floor(steps).astype(int) + 1
    window_counts = np.ceil(steps).astype(int) + 1
    if rounding != "ceil_torch":
        return window_counts
    # No window may start in the padding at the end.
    last_starts = (window_counts - 1) * strides
    data_ends = np.array(sizes) + [before for before, _ in pads]
    return np.where(last_starts >= data_ends, window_counts - 1, window_counts)


def average_pool(attributes: Attributes, x: Any) -> Any:
    """Averages each window. One that rounding up lets reach beyond the padding has fewer elements."""
    kernel = attributes["kernel"]
    sizes = x.shape[2:]
    pads = _pads(attributes, sizes, kernel)
    output_sizes = _pooled_sizes(attributes, sizes, pads)
    overhang = [(0, stride) for stride in attributes["strides"]]  # Rounding up reaches at most this far.
    x = np.pad(np.pad(x, [(0, 0), (0, 0), *pads]), [(0, 0), (0, 0), *overhang])
    # This is 1 for each element that counts in a window's divisor.
    counted = np.pad(np.ones(sizes, x.dtype), pads, constant_values=0 if attributes["exclude-pad"] else 1)
    counted = np.pad(counted, overhang)
    taps = [elements for _, elements in _kernel_taps(attributes, kernel, output_sizes)]
    sums = sum(x[elements] for elements in taps)
    divisors = sum(counted[elements] for elements in taps)
    return sums / np.maximum(divisors, 1)


def matmul(attributes: Attributes, a: Any, b: Any) -> Any:
    """Multiplies matrices. A vector is never transposed."""
    if attributes["transpose_a"] and a.ndim > 1:
        a = a.swapaxes(-1, -2)
    if attributes["transpose_b"] and b.ndim > 1:
        b = b.swapaxes(-1, -2)
    return a @ b


def _per_channel(values: Any, x: Any) -> Any:
    """Shapes a vector so that it broadcasts along the second axis of `x`."""
    return values.reshape(-1, *[1] * (x.ndim - 2))


def batch_norm(attributes: Attributes, x: Any, *statistics: Any) -> Any:
    """Normalises each channel with a given scale, shift, mean and variance."""
    if x.ndim < 2:  # The op of the first opset has its data third.
        raise NotImplementedError
    scale, shift, mean, variance = (_per_channel(values, x) for values in statistics)
    return (x - mean) / np.sqrt(variance + attributes["epsilon"]) * scale + shift


def group_norm(attributes: Attributes, x: Any, scale: Any, shift: Any) -> Any:
    """Normalises each group of channels by its own mean and variance."""
    groups = x.reshape(len(x), attributes["num_groups"], -1)
    deviation = np.sqrt(groups.var(-1, keepdims=True) + attributes["epsilon"])
    normalised = ((groups - groups.mean(-1, keepdims=True)) / deviation).reshape(x.shape)
    return normalised * _per_channel(scale, x) + _per_channel(shift, x)


def mean_variance_norm(attributes: Attributes, x: Any, axes: Any = None) -> Any:
    """Computes MVN, whose axes are an input or, in an older opset, an attribute."""
    if axes is None:
        axes = attributes["reduction_axes"]
    axes = tuple(np.ravel(axes))
    centred = x - x.mean(axes, keepdims=True)
    if not attributes["normalize_variance"]:
        return centred
    variance = np.square(centred).mean(axes, keepdims=True)
    if str(attributes.get("eps_mode", "inside_sqrt")).lower() == "inside_sqrt":
        return centred / np.sqrt(variance + attributes["eps"])
    return centred / (np.sqrt(variance) + attributes["eps"])


def normalize_l2(attributes: Attributes, x: Any, axes: Any) -> Any:
    """Divides by the Euclidean norm along the axes."""
    squares = np.square(x).sum(tuple(np.ravel(axes)), keepdims=True)
    if str(attributes["eps_mode"]).lower() == "add":
        return x / np.sqrt(squares + attributes["eps"])
    return x / np.sqrt(np.maximum(squares, attributes["eps"]))


def _log_softmax(x: Any, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def attention(
    attributes: Attributes,
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    scale: Any = None,
    *unknown_inputs: Any,
) -> Any:
    """Computes scaled dot-product attention. A mask is of booleans, or is added to the scores."""
    if unknown_inputs:
        raise NotImplementedError
    if scale is None:
        scale = query.shape[-1] ** -0.5
    scores = query @ key.swapaxes(-1, -2) * scale
    if attributes["causal"]:
        scores = np.where(np.tri(*scores.shape[-2:]) > 0, scores, -np.inf)
    elif mask is not None and mask.dtype == bool:
        scores = np.where(mask, scores, -np.inf)
    elif mask is not None:
        scores = scores + mask
    return np.exp(_log_softmax(scores, -1)) @ value


def gather_elements(attributes: Attributes, x: Any, indices: Any) -> Any:
    """Picks one element along the axis for each of the indices."""
    coordinates = list(np.indices(indices.shape))
    coordinates[attributes["axis"]] = indices
    return x[tuple(coordinates)]


def prelu(attributes: Attributes, x: Any, slope: Any) -> Any:
    """Scales the negative elements. A vector with a slope for each channel goes along the channels."""
    if slope.ndim == 1 and x.ndim > 1 and len(slope) == x.shape[1]:
        slope = _per_channel(slope, x)
    return np.where(x < 0, x * slope, x)


OPS: dict[str, Callable[..., Any]] = {
    "AvgPool": average_pool,
    "BatchNormInference": batch_norm,
    "Convolution": convolution,
    "ConvolutionBackpropData": convolution_backprop,
    "Einsum": lambda attributes, *arrays: np.einsum(attributes["equation"], *arrays, optimize=True),
    "Elu": lambda attributes, x: np.where(x > 0, x, attributes["alpha"] * np.expm1(x)),
    "GatherElements": gather_elements,
    "GroupConvolution": group_convolution,
    "GroupConvolutionBackpropData": group_convolution_backprop,
    "GroupNormalization": group_norm,
    "HardSigmoid": lambda attributes, x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "LogSoftmax": lambda attributes, x: _log_softmax(x, attributes["axis"]),
    "MatMul": matmul,
    "MVN": mean_variance_norm,
    "NormalizeL2": normalize_l2,
    "PRelu": prelu,
    "ScaledDotProductAttention": attention,
    "Selu": lambda attributes, x, alpha, scale: scale * np.where(x > 0, x, alpha * np.expm1(x)),
    "SquaredDifference": lambda attributes, a, b: np.square(a - b),
}
