"""Says from a logged call's shape how much it computes and writes.

A shape either lists dimensions, as in `8x16:16x4`, or names its sizes, as in `mb2_ic3oc8_ih9oh7kh3`. In those
names, `mb` is the batch and `g` the groups. `i`, `o` and `k` stand for the input, the output and the kernel,
and `c`, `d`, `h` and `w` for channels, depth, height and width.
"""

import math

from opblame.model.dtypes import element_bits
from opblame.model.library_log import Call
from opblame.tools.onednn.problem import Problem, modern_shape, named_sizes

_USUAL_BITS = 32
"""A result is taken to be this wide where the log does not give its type."""

_MATMULS = ("matmul", "gemm_api")
_INPUT_EXTENT = ("id", "ih", "iw")
_OUTPUT_EXTENT = ("od", "oh", "ow")
_KERNEL_EXTENT = ("kd", "kh", "kw")


def _listed_dimensions(shape: str) -> list[list[int]]:
    """Returns the dimensions of each tensor in a shape such as `8x16:16x4`."""
    return [[int(size) for size in tensor.split("x")] for tensor in shape.split(":")]


def _product(named_sizes: dict[str, int], *names: str) -> int:
    """Multiplies some of a shape's named sizes. One that the shape lacks is 1."""
    return math.prod(named_sizes.get(name, 1) for name in names)


def _matmul_flops(shape: str) -> int:
    left, right = _listed_dimensions(shape)
    *left_batch, rows, depth = left
    broadcast_batch = map(max, left_batch, right[:-2])
    return 2 * math.prod(broadcast_batch) * rows * depth * right[-1]


def _convolution_flops(kind: str, shape: str) -> int:
    """Counts the flops of a convolution, a deconvolution or an inner product."""
    named = {name: int(size) for name, size in named_sizes(shape).items()}
    positions = _OUTPUT_EXTENT if kind == "convolution" else _INPUT_EXTENT
    per_channel_pair = _product(named, *positions, *_KERNEL_EXTENT)
    return 2 * named["mb"] * named["ic"] * named["oc"] * per_channel_pair // named.get("g", 1)


def flops(call: Call) -> int | None:
    """Returns the flops of one call of a contraction, or None. A multiply-add counts as two."""
    shape = modern_shape(call.kind, call.shape)
    try:
        if call.kind in _MATMULS:
            return _matmul_flops(shape)
        if call.kind in ("convolution", "deconvolution", "inner_product"):
            return _convolution_flops(call.kind, shape)
    except (ValueError, LookupError, ZeroDivisionError):  # A size is given only at run time.
        return None
    return None


def _listed_result_elements(call: Call, shape: str) -> int:
    """Counts the elements of the result, where the shape lists dimensions."""
    tensors = _listed_dimensions(shape)
    if call.kind in _MATMULS:
        return math.prod(tensors[0][:-1]) * tensors[1][-1]
    counts = [math.prod(dimensions) for dimensions in tensors]
    if call.kind == "concat":
        return sum(counts)
    if call.kind == "reduction":
        return counts[-1]
    return max(counts)


def _named_result_elements(call: Call, shape: str) -> int:
    """Counts the elements of the result, where the shape names its sizes."""
    named = {name: int(float(size)) for name, size in named_sizes(shape).items()}
    if call.kind == "rnn":
        return _product(named, "t", "mb", "dic")
    if call.direction == "backward_weights":
        return _product(named, "ic", "oc", *_KERNEL_EXTENT) // named.get("g", 1)
    if call.direction.startswith("forward") and ("oc" in named or "ow" in named):
        channels = "oc" if "oc" in named else "ic"
        return _product(named, "mb", channels, *_OUTPUT_EXTENT)
    return _product(named, "mb", "ic", *_INPUT_EXTENT)


def _result_elements(call: Call) -> int:
    shape = modern_shape(call.kind, call.shape)
    if shape[:1].isalpha():
        return _named_result_elements(call, shape)
    return _listed_result_elements(call, shape)


def written_bytes(call: Call, problem: Problem) -> int:
    """Returns the size of a call's result, or 0 where its shape does not tell."""
    result_type = problem.types[-1] if problem.types else "f32"
    bits = element_bits(result_type, _USUAL_BITS) or _USUAL_BITS
    try:
        return _result_elements(call) * bits // 8
    except (ValueError, LookupError, ZeroDivisionError, OverflowError):
        return 0
