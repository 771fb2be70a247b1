"""Says what a logged call computes, in a form that no version, implementation or layout changes."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from opblame.model.library_log import Call
from opblame.tools.onednn.attributes import normalise_number, read_attributes, read_quantiser, split_post_op
from opblame.tools.onednn.memory_descriptors import Operand, read_operands
from opblame.tools.onednn.records import PARTITION

PRECISION_ATTRIBUTES = (
    "oscale",
    "scales",
    "zero-points",
    "precomputed-reductions",
    "fpmath",
    "acc-mode",
    "rnn-data-qparams",
)
"""These attributes come with a change of precision."""

_NAMED_SIZE = re.compile(r"(?P<name>[a-z]+)(?P<size>\*|-?\d+(?:\.\d+)?)")
_RUN_TIME_SIZE = "-9223372036854775808"
"""Some versions print this number, and others `*`, for a size that is given at run time."""
_DEFAULT_SIZES = {("g", "1"), ("dd", "0"), ("dh", "0"), ("dw", "0")}
"""One group and no dilation are printed by some versions only."""

_KINDS_WITH_PLAIN_SIZES = (
    "eltwise",
    "softmax",
    "logsoftmax",
    "shuffle",
    "sum",
    "reorder",
    "concat",
    "layer_normalization",
)
"""Today these have a shape such as `2x16x7x7`, where older versions named each size."""
_KINDS_WITH_WEIGHTS = ("convolution", "deconvolution", "inner_product", "matmul", "gemm_api", "brgemm")
_KINDS_WITH_ONE_TYPE = ("eltwise", "lrn", "batch_normalization", "shuffle", "zero_pad")
_KINDS_WITH_TWO_TYPES = (
    "pooling",
    "softmax",
    "logsoftmax",
    "resampling",
    "layer_normalization",
    "group_normalization",
)

_IGNORED_AUXILIARY = ("num", "runtime_dims_masks", "runtime-dim-mask", "ops")
_DEFAULT_AUXILIARY_VALUES = ("", "undef", "softmax", "softmax_accurate")
_IGNORED_ATTRIBUTES = ("scratchpad", "lda", "ldb")
_NORMALIZATION_FLAG_BITS = {1: "G", 2: "CH", 4: "R"}
"""Old versions print the flags as a number with these bits."""
_SUM_DEFAULTS = ("1", "0")
"""These are the default scale and zero point of a `sum` post-op."""
_ELTWISE_DEFAULTS = ("0", "0", "1")
"""These are the default alpha, beta and scale of an `eltwise` post-op."""


class Problem(NamedTuple):
    """What a call computes. Two calls with equal problems can be compared."""

    kind: str
    direction: str
    shape: str
    auxiliary: str
    types: tuple[str, ...] | None
    """These are the data types of the main tensors, or None where the log does not say."""
    bias: str | None
    """This is the bias's data type, or empty if the log does not say. It is None if there is no bias."""
    attributes: tuple[tuple[str, str], ...] | None
    """These are pairs of a name and a value, or None if the log's format has no attributes."""


def named_sizes(shape: str) -> dict[str, str]:
    """Returns the named sizes of a shape, such as `{"mb": "2", "ic": "16"}` for `mb2_ic16`."""
    return dict(_NAMED_SIZE.findall(shape.replace(_RUN_TIME_SIZE, "*")))


def _has_named_sizes(shape: str) -> bool:
    return shape[:1].isalpha()


def _matmul_shape(named: dict[str, str]) -> str:
    """Spells the sizes of `b2m3n4k5` as `2x3x5:2x5x4`."""
    batch_size = named.get("b") or named.get("mb")
    batch = f"{batch_size}x" if batch_size else ""
    return f"{batch}{named['m']}x{named['k']}:{batch}{named['k']}x{named['n']}"


def modern_shape(kind: str, shape: str) -> str:
    """Returns a shape in the notation that today's oneDNN has for this kind."""
    shape = shape.replace(_RUN_TIME_SIZE, "*")
    if not _has_named_sizes(shape):
        shape = shape.partition(" ")[0]
        if kind == "matmul":  # Some versions add the shape of the result.
            return ":".join(shape.split(":")[:2])
        return shape
    if kind in _KINDS_WITH_PLAIN_SIZES:
        return "x".join(named_sizes(shape).values())
    if kind == "matmul":
        named = named_sizes(shape)
        if {"m", "n", "k"} <= named.keys():
            return _matmul_shape(named)
    if kind == "rnn" and "dlc" in named_sizes(shape):
        return shape.replace("dic", "dhc").replace("dlc", "dic")
    return shape


def _canonical_shape(kind: str, logged_shape: str) -> str:
    shape = modern_shape(kind, logged_shape)
    named = named_sizes(shape) if _has_named_sizes(shape) else None
    if not named:
        return shape
    if kind == "inner_product":  # Old versions print the product of the input's sizes.
        factors = []
        for name in ("ic", "id", "ih", "iw"):
            if named.get(name, "").isdecimal():
                factors.append(int(named.pop(name)))
        named["ic"] = str(math.prod(factors))
    stated_sizes = named.items() - _DEFAULT_SIZES
    return "".join(sorted(map("".join, stated_sizes)))


def _modern_normalization_flags(flags: str) -> str:
    if flags.isdecimal():
        bits = int(flags)
        flags = "".join(letters for bit, letters in _NORMALIZATION_FLAG_BITS.items() if bits & bit)
    return flags.replace("S", "CH")  # One flag used to stand for both the scale and the shift.


def read_auxiliary(kind: str, text: str) -> dict[str, str]:
    """Reads a call's auxiliary field, such as `alg:eltwise_relu alpha:0`, into today's spelling."""
    values = {}
    for word in text.split():
        name, _, value = word.partition(":")
        values[name] = value
    if kind == "logsoftmax" or values.get("alg") == "logsoftmax":
        values["alg"] = "softmax_log"
    if "normalization" in kind and values.get("flags"):
        values["flags"] = _modern_normalization_flags(values["flags"])
    return values


@lru_cache(maxsize=4096)
def _canonical_auxiliary(kind: str, text: str) -> str:
    values = read_auxiliary(kind, text)
    if kind.endswith("convolution"):  # Direct or Winograd says how it is computed, and not what.
        values.pop("alg", None)
    if "flags" in values:
        values["flags"] = "".join(sorted(values["flags"]))
    for name in values.keys() & {"alpha", "beta"}:
        values[name] = normalise_number(values[name])
        if values[name] == "0":
            del values[name]
    return " ".join(
        f"{name}:{value}"
        for name, value in sorted(values.items())
        if name not in _IGNORED_AUXILIARY and value not in _DEFAULT_AUXILIARY_VALUES
    )


def _main_types(kind: str, tensors: tuple[Operand, ...]) -> list[str]:
    """Returns the data types that tell problems of this kind apart. One that is not logged is empty."""
    dtypes: dict[str, str] = {}
    for tensor in tensors:
        dtypes.setdefault(tensor.name.removeprefix("diff_"), tensor.dtype)
    if kind in _KINDS_WITH_WEIGHTS:
        return [dtypes.get(name, "") for name in ("src", "wei", "dst")]
    if kind in _KINDS_WITH_ONE_TYPE:
        return [tensors[0].dtype] if tensors else []
    if kind in _KINDS_WITH_TWO_TYPES:
        source = dtypes.get("src") or dtypes.get("data", "")
        return [source, dtypes.get("dst", source)]
    if kind == "rnn":
        layer_types = [dtypes.get(name, "") for name in ("src_layer", "wei_layer", "dst_layer")]
        optional_weights = [name for name in ("wei_peephole", "wei_proj") if name in dtypes]
        return layer_types + optional_weights
    if kind == PARTITION:
        return [tensor.dtype for tensor in tensors]
    return [tensor.dtype for tensor in tensors if not tensor.name.startswith(("diff", "bia", "ws"))]


@lru_cache(maxsize=4096)
def _types_and_bias(kind: str, text: str) -> tuple[tuple[str, ...] | None, str | None]:
    tensors = read_operands(text)
    types = _main_types(kind, tensors)
    bias = next((tensor.dtype for tensor in tensors if tensor.name in ("bia", "bias", "diff_bia")), None)
    return (tuple(types) if all(types) else None), bias


def _canonical_post_op(item: str) -> str:
    """Returns a post-op without its trailing default parameters."""
    name, *parameters = split_post_op(item)
    if name.startswith("binary_"):  # A layout may follow its data type and its mask.
        return ":".join([name, *parameters[:2]])
    parameters = [normalise_number(parameter) for parameter in parameters]
    defaults = _SUM_DEFAULTS if name == "sum" else _ELTWISE_DEFAULTS
    while 0 < len(parameters) <= len(defaults) and parameters[-1] == defaults[len(parameters) - 1]:
        parameters.pop()
    return ":".join([name, *parameters])


def _canonical_quantiser(item: str) -> str:
    quantiser = read_quantiser(item)
    dtype = "" if quantiser.dtype in ("f32", "s32") else quantiser.dtype
    parts = (quantiser.argument, quantiser.mask, dtype, quantiser.groups, quantiser.mode)
    return ":".join(part for part in parts if part)


@lru_cache(maxsize=4096)
def _canonical_attributes(text: str) -> tuple[tuple[str, str], ...]:
    """Leaves out the values of scales, which differ from layer to layer, and who owns the scratch memory."""
    values = {}
    for name, items in read_attributes(text).items():
        if name == "post-ops":
            values[name] = "+".join(map(_canonical_post_op, items))
        elif name in ("scales", "zero-points", "precomputed-reductions"):
            values[name] = "+".join(sorted(map(_canonical_quantiser, items)))
        elif name == "oscale":
            mask = "".join(items).partition(":")[0]
            values[name] = mask
        elif name == "rnn-data-qparams":
            values[name] = ""
        elif name not in _IGNORED_ATTRIBUTES and items != ("strict",):
            values[name] = "+".join(items)
    return tuple(sorted(values.items()))


def problem_of(call: Call) -> Problem:
    """Returns what a call computes."""
    kind = "softmax" if call.kind == "logsoftmax" else call.kind
    shape = _canonical_shape(call.kind, call.shape)
    auxiliary_text = _canonical_auxiliary(call.kind, call.auxiliary)
    types, bias = _types_and_bias(call.kind, call.tensors)
    attributes = None if call.attributes is None else _canonical_attributes(call.attributes)
    return Problem(kind, call.direction, shape, auxiliary_text, types, bias, attributes)
