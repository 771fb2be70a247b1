"""What a logged call computes, apart from how: the same for every version, implementation and layout."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from opblame.model.library_log import Call
from opblame.tools.onednn.attributes import attributes, number, quantiser
from opblame.tools.onednn.memory_descriptors import operands
from opblame.tools.onednn.records import PARTITION

_SIZE = re.compile(r"([a-z]+)(\*|-?\d+(?:\.\d+)?)")
_RUN_TIME = "-9223372036854775808"
_BY_SIZES = ("eltwise", "softmax", "logsoftmax", "shuffle", "sum", "reorder", "concat", "layer_normalization")
_WEIGHTED = ("convolution", "deconvolution", "inner_product", "matmul", "gemm_api", "brgemm")
_SAME_TYPE = ("eltwise", "lrn", "batch_normalization", "shuffle", "zero_pad")
_IN_AND_OUT = ("pooling", "softmax", "logsoftmax", "resampling", "layer_normalization", "group_normalization")
_NO_PART = ("num", "runtime_dims_masks", "runtime-dim-mask", "ops")
_USUAL = ("", "undef", "softmax", "softmax_accurate")
_UNSAID = {("g", "1"), ("dd", "0"), ("dh", "0"), ("dw", "0")}
_OLD_FLAGS = {1: "G", 2: "CH", 4: "R"}
QUANTISING = (
    "oscale",
    "scales",
    "zero-points",
    "precomputed-reductions",
    "fpmath",
    "acc-mode",
    "rnn-data-qparams",
)


class Problem(NamedTuple):
    kind: str
    direction: str
    shape: str
    auxiliary: str
    types: tuple[str, ...] | None
    """Of the main tensors. None where the log does not say."""
    bias: str | None
    """Its type, or empty if that is not said. None if there is none."""
    attributes: tuple[tuple[str, str], ...] | None


def sizes(shape: str) -> dict[str, str]:
    """`{"mb": "2", "ic": "16"}` for `mb2_ic16`."""
    return dict(_SIZE.findall(shape.replace(_RUN_TIME, "*")))


def plain_shape(kind: str, shape: str) -> str:
    """In the notation that today's oneDNN has for this kind."""
    shape = shape.replace(_RUN_TIME, "*")
    if not shape[:1].isalpha():
        shape = shape.partition(" ")[0]
        return ":".join(shape.split(":")[:2]) if kind == "matmul" else shape
    named = sizes(shape) if kind in (*_BY_SIZES, "matmul", "rnn") else {}
    if kind == "matmul" and {"m", "n", "k"} <= named.keys():
        batch = f"{named.get('b') or named['mb']}x" if named.keys() & {"b", "mb"} else ""
        return f"{batch}{named['m']}x{named['k']}:{batch}{named['k']}x{named['n']}"
    if kind in _BY_SIZES:
        return "x".join(named.values())
    if kind == "rnn" and "dlc" in named:
        return shape.replace("dic", "dhc").replace("dlc", "dic")
    return shape


def _shape(kind: str, shape: str) -> str:
    if not (shape := plain_shape(kind, shape))[:1].isalpha() or not (named := sizes(shape)):
        return shape
    if kind == "inner_product":  # Old versions print the product of the input's sizes.
        parts = [named.pop(name) for name in ("ic", "id", "ih", "iw") if named.get(name, "").isdecimal()]
        named["ic"] = str(math.prod(map(int, parts)))
    return "".join(sorted(map("".join, named.items() - _UNSAID)))


def auxiliary(kind: str, text: str) -> dict[str, str]:
    found = {name: value for name, _, value in (word.partition(":") for word in text.split())}
    if kind == "logsoftmax" or found.get("alg") == "logsoftmax":
        found["alg"] = "softmax_log"
    if "normalization" in kind and (flags := found.get("flags")):
        if flags.isdecimal():
            flags = "".join(letters for bit, letters in _OLD_FLAGS.items() if int(flags) & bit)
        found["flags"] = flags.replace("S", "CH")
    return found


@lru_cache(maxsize=4096)
def _auxiliary(kind: str, text: str) -> str:
    found = auxiliary(kind, text)
    if kind.endswith("convolution"):  # Direct or Winograd is how, not what.
        found.pop("alg", None)
    found |= {name: "".join(sorted(found[name])) for name in found.keys() & {"flags"}}
    found |= {
        name: "" if number(found[name]) == "0" else number(found[name])
        for name in found.keys() & {"alpha", "beta"}
    }
    return " ".join(
        f"{name}:{value}"
        for name, value in sorted(found.items())
        if name not in _NO_PART and value not in _USUAL
    )


@lru_cache(maxsize=4096)
def _types(kind: str, tensors: str) -> tuple[tuple[str, ...] | None, str | None]:
    found = operands(tensors)
    bias = next((each.dtype for each in found if each.name in ("bia", "bias", "diff_bia")), None)
    types = {each.name.removeprefix("diff_"): each.dtype for each in reversed(found)}
    if kind in _WEIGHTED:
        main = [types.get(name, "") for name in ("src", "wei", "dst")]
    elif kind in _SAME_TYPE:
        main = [each.dtype for each in found[:1]]
    elif kind in _IN_AND_OUT:
        source = types.get("src") or types.get("data", "")
        main = [source, types.get("dst", source)]
    elif kind == "rnn":
        main = [types.get(name, "") for name in ("src_layer", "wei_layer", "dst_layer")]
        main += [name for name in ("wei_peephole", "wei_proj") if name in types]
    else:
        main = [
            each.dtype
            for each in found
            if kind == PARTITION or not each.name.startswith(("diff", "bia", "ws"))
        ]
    return tuple(main) if all(main) else None, bias


def _post_op(item: str) -> str:
    name, *parts = item.replace("dw_k", "dw:k").split(":")
    if name.startswith("binary_"):  # A layout may follow.
        return ":".join([name, *parts[:2]])
    parts = list(map(number, parts))
    usual = ["1", "0"] if name == "sum" else ["0", "0", "1"]
    while parts and parts[-1:] == usual[len(parts) - 1 : len(parts)]:
        parts.pop()
    return ":".join([name, *parts])


def _quantiser(item: str) -> str:
    argument, mask, _, dtype, *rest = quantiser(item)
    return ":".join(filter(None, (argument, mask, "" if dtype in ("f32", "s32") else dtype, *rest)))


@lru_cache(maxsize=4096)
def _attributes(text: str) -> tuple[tuple[str, str], ...]:
    """Without the values of scales, which differ from layer to layer, and who owns the scratch memory."""
    found = {}
    for name, items in attributes(text).items():
        if name == "post-ops":
            found[name] = "+".join(map(_post_op, items))
        elif name in ("scales", "zero-points", "precomputed-reductions"):
            found[name] = "+".join(sorted(map(_quantiser, items)))
        elif name in ("oscale", "rnn-data-qparams"):
            found[name] = "".join(items).partition(":")[0] * (name == "oscale")
        elif name not in ("scratchpad", "lda", "ldb") and items != ("strict",):
            found[name] = "+".join(items)
    return tuple(sorted(found.items()))


def problem_of(call: Call) -> Problem:
    kind = call.kind
    return Problem(
        "softmax" if kind == "logsoftmax" else kind,
        call.direction,
        _shape(kind, call.shape),
        _auxiliary(kind, call.auxiliary),
        *_types(kind, call.tensors),
        None if call.attributes is None else _attributes(call.attributes),
    )
