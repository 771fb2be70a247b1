"""How much a logged call computes and writes, by its shape."""

import math

from opblame.model.dtypes import element_bits
from opblame.model.library_log import Call
from opblame.tools.onednn.problem import Problem, plain_shape, sizes

_USUAL_BITS = 32
"""A result is taken to be this wide where the log does not give its type."""


def flops(call: Call) -> int | None:
    """Of one call of a contraction. A multiply-add counts as two."""
    shape = plain_shape(call.kind, call.shape)
    try:
        if call.kind in ("matmul", "gemm_api"):
            left, right = ([int(size) for size in side.split("x")] for side in shape.split(":"))
            return 2 * math.prod(map(max, left[:-2], right[:-2])) * left[-2] * left[-1] * right[-1]
        if call.kind in ("convolution", "deconvolution", "inner_product"):
            named = {name: int(size) for name, size in sizes(shape).items()}
            places = ("od", "oh", "ow") if call.kind == "convolution" else ("id", "ih", "iw")
            count = math.prod(named.get(name, 1) for name in (*places, "kd", "kh", "kw"))
            return 2 * named["mb"] * named["ic"] * named["oc"] * count // named.get("g", 1)
    except (ValueError, LookupError, ZeroDivisionError):  # A size is given only at run time.
        return None
    return None


def _result_size(call: Call) -> int:
    shape = plain_shape(call.kind, call.shape)
    if not shape[:1].isalpha():
        sides = [[int(size) for size in side.split("x")] for side in shape.split(":")]
        if call.kind in ("matmul", "gemm_api"):
            return math.prod(sides[0][:-1]) * sides[1][-1]
        counts = list(map(math.prod, sides))
        return {"concat": sum(counts), "reduction": counts[-1]}.get(call.kind, max(counts))
    named = {name: int(float(size)) for name, size in sizes(shape).items()}
    if call.kind == "rnn":
        names = ["t", "mb", "dic"]
    elif call.direction == "backward_weights":
        names = ["ic", "oc", "kd", "kh", "kw"]
    elif call.direction.startswith("forward") and named.keys() & {"oc", "ow"}:
        names = ["mb", "oc" if "oc" in named else "ic", "od", "oh", "ow"]
    else:
        names = ["mb", "ic", "id", "ih", "iw"]
    return math.prod(named.get(name, 1) for name in names) // (named.get("g", 1) if "kw" in names else 1)


def written_bytes(call: Call, problem: Problem) -> int:
    """0 where the shape does not tell."""
    bits = element_bits((problem.types or ("f32",))[-1], _USUAL_BITS) or _USUAL_BITS
    try:
        return _result_size(call) * bits // 8
    except (ValueError, LookupError, ZeroDivisionError, OverflowError):
        return 0
