"""The ops of OpenVINO's IR that it cannot evaluate without a device's kernels, in numpy.

Each takes the op's attributes and its inputs, and returns its first result. Floats come as float32 or wider.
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


def _pads(attributes: Attributes, sizes: Sequence[int], kernel: Sequence[int]) -> list[tuple[int, int]]:
    """Before and after each spatial axis."""
    mode = str(attributes.get("auto_pad", "explicit")).lower()
    if mode == "valid":
        return [(0, 0)] * len(sizes)
    if not mode.startswith("same"):
        return list(zip(attributes["pads_begin"], attributes["pads_end"]))  # noqa: B905  (Python 3.8)
    pads = []
    for axis, size in enumerate(sizes):
        stride = attributes["strides"][axis]
        reach = (kernel[axis] - 1) * _dilations(attributes)[axis] + 1
        total = max(0, (math.ceil(size / stride) - 1) * stride + reach - size)
        small, large = total // 2, total - total // 2
        pads.append((small, large) if mode == "same_upper" else (large, small))
    return pads


def _dilations(attributes: Attributes) -> Sequence[int]:
    return attributes.get("dilations") or [1] * len(attributes["strides"])


def _taps(attributes: Attributes, kernel: Sequence[int], counts: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """For each position in the kernel: its index, and the index of the `counts` elements that it meets."""
    strides, dilations = attributes["strides"], _dilations(attributes)
    for position in itertools.product(*map(range, kernel)):
        met = []
        for axis, offset in enumerate(position):
            first = offset * dilations[axis]
            met.append(slice(first, first + (counts[axis] - 1) * strides[axis] + 1, strides[axis]))
        yield (..., *position), (..., *met)


def _reaches(attributes: Attributes, kernel: Sequence[int]) -> Any:
    return (np.array(kernel) - 1) * _dilations(attributes) + 1


def group_convolution(attributes: Attributes, x: Any, weights: Any) -> Any:
    groups, outputs, inputs, *kernel = weights.shape
    x = np.pad(x, [(0, 0), (0, 0), *_pads(attributes, x.shape[2:], kernel)])
    counts = (np.array(x.shape[2:]) - _reaches(attributes, kernel)) // attributes["strides"] + 1
    y = np.zeros((len(x), groups, outputs, counts.prod()), x.dtype)
    for tap, met in _taps(attributes, kernel, counts):
        y += weights[tap] @ x[met].reshape(len(x), groups, inputs, counts.prod())
    return y.reshape(len(x), groups * outputs, *counts)


def group_convolution_backprop(attributes: Attributes, x: Any, weights: Any, *shape: Any) -> Any:
    if shape:
        raise NotImplementedError
    groups, inputs, outputs, *kernel = weights.shape
    sizes = (np.array(x.shape[2:]) - 1) * attributes["strides"] + _reaches(attributes, kernel)
    sizes = sizes + (attributes["output_padding"] or 0)
    y = np.zeros((len(x), groups * outputs, *sizes), x.dtype)
    for tap, met in _taps(attributes, kernel, x.shape[2:]):
        part = weights[tap].swapaxes(1, 2) @ x.reshape(len(x), groups, inputs, -1)
        y[met] += part.reshape(len(x), groups * outputs, *x.shape[2:])
    if str(attributes["auto_pad"]).lower() not in ("explicit", "notset"):
        return y
    pads = _pads(attributes, sizes, kernel)
    kept = [slice(before, sizes[axis] - after) for axis, (before, after) in enumerate(pads)]
    return y[(slice(None), slice(None), *kept)]


def average_pool(attributes: Attributes, x: Any) -> Any:
    """A window that rounding up lets reach beyond the padding has fewer elements."""
    kernel, strides = attributes["kernel"], np.array(attributes["strides"])
    pads = _pads(attributes, x.shape[2:], kernel)
    weight = np.pad(np.ones(x.shape[2:], x.dtype), pads, constant_values=not attributes["exclude-pad"])
    steps = (np.array(weight.shape) - _reaches(attributes, kernel)) / strides
    rounding = str(attributes["rounding_type"]).lower()
    counts = (np.floor(steps) if rounding == "floor" else np.ceil(steps)).astype(int) + 1
    if rounding == "ceil_torch":  # No window may start in the padding at the end.
        counts -= (counts - 1) * strides >= np.array(x.shape[2:]) + [before for before, _ in pads]
    weight = np.pad(weight, [(0, stride) for stride in strides])
    x = np.pad(x, [(0, 0), (0, 0), *((pad[0], pad[1] + strides[axis]) for axis, pad in enumerate(pads))])
    windows = [met for _, met in _taps(attributes, kernel, counts)]
    return sum(x[met] for met in windows) / np.maximum(sum(weight[met] for met in windows), 1)


def matmul(attributes: Attributes, a: Any, b: Any) -> Any:
    if attributes["transpose_a"] and a.ndim > 1:
        a = a.swapaxes(-1, -2)
    if attributes["transpose_b"] and b.ndim > 1:
        b = b.swapaxes(-1, -2)
    return a @ b


def _per_channel(values: Any, x: Any) -> Any:
    return values.reshape(-1, *[1] * (x.ndim - 2))


def batch_norm(attributes: Attributes, x: Any, *statistics: Any) -> Any:
    if x.ndim < 2:  # The op of the first opset has its data third.
        raise NotImplementedError
    scale, shift, mean, variance = (_per_channel(each, x) for each in statistics)
    return (x - mean) / np.sqrt(variance + attributes["epsilon"]) * scale + shift


def group_norm(attributes: Attributes, x: Any, scale: Any, shift: Any) -> Any:
    groups = x.reshape(len(x), attributes["num_groups"], -1)
    deviation = np.sqrt(groups.var(-1, keepdims=True) + attributes["epsilon"])
    normal = ((groups - groups.mean(-1, keepdims=True)) / deviation).reshape(x.shape)
    return normal * _per_channel(scale, x) + _per_channel(shift, x)


def mean_variance_norm(attributes: Attributes, x: Any, *axes: Any) -> Any:
    over = tuple(np.ravel(axes[0] if axes else attributes["reduction_axes"]))
    centred = x - x.mean(over, keepdims=True)
    if not attributes["normalize_variance"]:
        return centred
    variance = np.square(centred).mean(over, keepdims=True)
    if str(attributes.get("eps_mode", "inside_sqrt")).lower() == "inside_sqrt":
        return centred / np.sqrt(variance + attributes["eps"])
    return centred / (np.sqrt(variance) + attributes["eps"])


def normalize_l2(attributes: Attributes, x: Any, axes: Any) -> Any:
    squares = np.square(x).sum(tuple(np.ravel(axes)), keepdims=True)
    with_eps = np.add if str(attributes["eps_mode"]).lower() == "add" else np.maximum
    return x / np.sqrt(with_eps(squares, attributes["eps"]))


def _log_softmax(x: Any, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def attention(attributes: Attributes, query: Any, key: Any, value: Any, *rest: Any) -> Any:
    if len(rest) > 2:
        raise NotImplementedError
    scores = query @ key.swapaxes(-1, -2) * (rest[1] if len(rest) == 2 else query.shape[-1] ** -0.5)
    if attributes["causal"]:
        scores = np.where(np.tri(*scores.shape[-2:]) > 0, scores, -np.inf)
    elif rest and rest[0].dtype == bool:
        scores = np.where(rest[0], scores, -np.inf)
    elif rest:
        scores = scores + rest[0]
    return np.exp(_log_softmax(scores, -1)) @ value


def gather_elements(attributes: Attributes, x: Any, indices: Any) -> Any:
    where = list(np.indices(indices.shape))
    where[attributes["axis"]] = indices
    return x[tuple(where)]


def prelu(attributes: Attributes, x: Any, slope: Any) -> Any:
    if slope.ndim == 1 and x.ndim > 1 and len(slope) == x.shape[1]:
        slope = _per_channel(slope, x)
    return np.where(x < 0, x * slope, x)


OPS: dict[str, Callable[..., Any]] = {
    "AvgPool": average_pool,
    "BatchNormInference": batch_norm,
    "Convolution": lambda attributes, x, weights: group_convolution(attributes, x, weights[None]),
    "ConvolutionBackpropData": lambda attributes, x, weights, *shape: group_convolution_backprop(
        attributes, x, weights[None], *shape
    ),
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
