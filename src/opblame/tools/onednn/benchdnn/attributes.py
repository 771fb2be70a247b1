"""The `--attr-` options of benchdnn. Their spelling changed in 2.1, 2.3, 2.7, 3.0, 3.3, 3.4 and 3.12."""

import re
from collections.abc import Iterator, Sequence

from opblame.tools.onednn.attributes import Quantiser, attributes, number, quantiser
from opblame.tools.onednn.benchdnn.target import Inexpressible, Target, Version
from opblame.tools.onednn.problem import sizes

_SIMPLE: dict[str, Version] = {
    "scratchpad": (1, 7),
    "fpmath": (2, 7),
    "acc-mode": (3, 4),
    "deterministic": (3, 4),
}
_BY_DIMENSION: dict[int, tuple[str, Version]] = {
    0: ("common", (1, 1)),
    1: ("per_dim_0", (1, 1)),
    2: ("per_dim_1", (1, 1)),
    3: ("per_dim_01", (1, 1)),
    4: ("per_dim_2", (2, 6)),
    8: ("per_dim_3", (2, 6)),
}
_UNTIL_3_3 = {13: "per_dim_023", 12: "per_dim_23", 9: "per_dim_03"}
_MODES = {
    "host_scalar": ("host_scalar", (3, 10)),
    "dynamic_mx": ("mx", (3, 11)),
    "dynamic_fp": ("dynamic_fp", (3, 11)),
}
_MADE_UP = {"scales": "0.5", "oscale": "0.5", "zero-points": "1"}
_WEIGHTED = ("convolution", "deconvolution", "inner_product")
_CONTRACTIONS = (*_WEIGHTED, "matmul", "brgemm")
_DRIVERS_SINCE: dict[str, dict[str, Version]] = {
    "post-ops": {
        **dict.fromkeys((*_CONTRACTIONS, "binary", "batch_normalization", "reorder"), (1, 6)),
        **{"eltwise": (1, 7), "pooling": (1, 7), "reduction": (2, 1), "resampling": (2, 2)},
        **{"softmax": (3, 2), "group_normalization": (3, 3)},
    },
    "scales": {
        **dict.fromkeys((*_CONTRACTIONS, "reorder", "softmax", "layer_normalization"), (3, 0)),
        **{"binary": (1, 6), "concat": (2, 7), "group_normalization": (3, 3)},
    },
    "zero-points": {
        "matmul": (1, 6),
        "reorder": (1, 6),
        "convolution": (1, 7),
        "deconvolution": (2, 2),
        "brgemm": (2, 7),
    },
    "oscale": {
        **dict.fromkeys((*_CONTRACTIONS, "reorder"), (1, 6)),
        "softmax": (2, 6),
        "layer_normalization": (2, 7),
    },
    "acc-mode": {"convolution": (3, 4), "matmul": (3, 4)},
}
"""From 3.5 on, every driver takes every attribute."""


def _has_no_effect(target: Target, name: str) -> bool:
    """Frameworks set these two on everything, and older drivers do not all take them."""
    kind = target.call.kind
    if name == "scratchpad":
        return not target.since(*((3, 4) if kind == "reduction" else (1, 7))) or kind == "zero_pad"
    return name == "fpmath" and kind not in (*_CONTRACTIONS, "rnn") and not target.since(3, 5)


def _rank(target: Target) -> int:
    return (
        len(re.findall("[A-La-l](?<!\\d.)", target.operands[-1].tag))
        or target.shape.partition(":")[0].count("x") + 1
    )


def _by_dimension(target: Target, mask: int) -> str:
    if mask in _BY_DIMENSION:
        target.need(*_BY_DIMENSION[mask][1], f"mask {mask}")
        return _BY_DIMENSION[mask][0]
    if mask in _UNTIL_3_3 and (2, 6) <= target.version < (3, 3):
        return _UNTIL_3_3[mask]
    if ~mask & ((1 << _rank(target)) - 1) == 0:
        return "per_tensor"
    raise Inexpressible(f"benchdnn {'.'.join(map(str, target.version))} has no policy for mask {mask}")


def _policy(target: Target, name: str, entry: Quantiser) -> str:
    """What `per_oc` means depends on the primitive and the argument."""
    if entry.mode:
        word, since = _MODES.get(entry.mode, (entry.mode, (99, 0)))
        target.need(*since, f"the mode {entry.mode}")
        return word
    mask, kind, last = int(entry.mask), target.call.kind, 1 << (_rank(target) - 1)
    if target.since(3, 12):
        return entry.mask
    if mask and kind in _WEIGHTED and entry.argument == "wei":
        if mask != (3 if "g" in sizes(target.shape) else 1):
            raise Inexpressible(f"scales of weights with mask {mask} need benchdnn 3.12 or later")
        return "per_oc"
    if mask and kind == "matmul" and (entry.argument in ("wei", "") or target.since(3, 4)):
        if mask == last:
            return "per_oc"
        if mask == last | last >> 1:
            target.need(3, 4, f"mask {mask}")
            return "per_ocic"
        if mask != 2 * last - 1:
            target.need(3, 12, f"mask {mask} in a matmul")
    return "per_oc" if mask == 2 and name == "oscale" and kind != "reorder" else _by_dimension(target, mask)


def _quantiser(target: Target, name: str, entry: Quantiser) -> str:
    policy = _policy(target, name, entry)
    is_single = policy in ("0", "common", "host_scalar")
    value = number(entry.value) if entry.value not in ("", "*") else _MADE_UP.get(name, "")
    if entry.value in ("", "*") and value:
        target.assumptions.append("scales and zero points that the log does not hold are 0.5 and 1 here")
    words = [entry.argument, "" if name == "zero-points" and not target.since(2, 1) else policy]
    if not target.since(3, 4):
        at_run_time = entry.value == "*" or target.since(3, 0) or (name == "zero-points" and not is_single)
        words.append(value + "*" * at_run_time)
    elif is_single:
        words.append(value)
    if entry.groups or entry.dtype not in ("", "s32" if name == "zero-points" else "f32"):
        target.need(3, 4, f"{name} of another type, or in groups")
        words += [entry.dtype, entry.groups]
    return ":".join(filter(None, words))


def _binary(target: Target, name: str, parts: Sequence[str]) -> list[str]:
    target.need(1, 7, "a binary post-op")
    dtype, mask, *layout = parts
    if name == "select":
        target.need(3, 9, "select as a post-op")
        return [".".join([dtype, mask, *layout[:1]])]
    if len(layout) > 1:
        target.need(3, 12, "a post-op's tensor with strides")
    if layout[:1] == ["any"] or not target.since(2, 4):
        layout = []
    return [dtype, mask if target.since(3, 3) else _by_dimension(target, int(mask)), *layout]


def _post_op(target: Target, item: str) -> str:
    full_name, *parts = item.replace("dw_k", "dw:k").split(":")
    family, _, name = full_name.replace("_use_dst_for_bwd", "_dst").partition("_")
    if family == "binary":
        return ":".join([name, *_binary(target, name, parts)])
    if family == "prelu":
        target.need(2, 4, "prelu as a post-op")
        mask = parts[0] if parts else "0"
        return f"prelu:{mask if target.since(3, 12) else _by_dimension(target, int(mask))}"
    if family == "dw":
        if len(parts) > 2:
            raise Inexpressible("its fused depthwise convolution has scales of its own")
        return ("dw:" if target.since(2, 7) else "dw_") + ":".join(parts)
    if family == "sum" and len(parts) > 1:
        target.need(2, 4, "a sum with a zero point or a type")
    if family == "eltwise" and len(parts) > 2 and target.since(3, 0):
        raise Inexpressible("oneDNN 3.0 dropped the scale of an eltwise post-op")
    if family not in ("sum", "eltwise"):
        raise Inexpressible(f"benchdnn has no post-op {full_name}")
    return ":".join([name or family, *map(number, parts)])


def _dropout(target: Target, text: str) -> str:
    target.need(3, 6, "dropout")
    target.assumptions.append(
        "the probability and the seed of dropout are not logged, and here are 0.5 and 12345"
    )
    parts = text.split(":")
    tag = parts[0] if len(parts) in (1, 4) and parts[0] else "any"
    if "1" not in parts[-2:]:
        return f"0.5:12345:{tag}"
    target.need(3, 11, "dropout with an offset or host scalars")
    return f"0.5:12345:{tag}:{parts[-2]}:{'true' if parts[-1] == '1' else 'false'}"


def _value(target: Target, name: str, items: Sequence[str]) -> str:
    if name in _DRIVERS_SINCE:
        target.need(*_DRIVERS_SINCE[name].get(target.call.kind, (3, 5)), f"{name} on {target.call.kind}")
    if name in _SIMPLE:
        target.need(*((3, 4) if items[0].endswith(":true") else _SIMPLE[name]), f"the attribute {name}")
        return "true" if name == "deterministic" else items[0]
    target.need(1, 6, "an attribute")
    if name == "post-ops":
        found = [_post_op(target, item) for item in items]
        return "+".join(found) if target.since(2, 3) else f"'{';'.join(found)}'"
    if name == "oscale":
        if target.since(3, 0):
            raise Inexpressible(
                "oneDNN 3.0 replaced the output's scales with each argument's; name a version before it"
            )
        return _quantiser(target, name, quantiser(f":{items[0]}"))
    if name in ("scales", "zero-points", "precomputed-reductions"):
        if name == "precomputed-reductions":
            target.need(3, 10, name)
        return ("+" if target.since(2, 3) else "_").join(
            _quantiser(target, name, entry) for entry in map(quantiser, items)
        )
    if name == "rounding-mode":
        target.need(3, 6, "a rounding mode")
        return "+".join(items)
    if name == "dropout":
        return _dropout(target, items[0])
    raise Inexpressible(f"benchdnn has no attribute {name}")


def attribute_options(target: Target) -> Iterator[str]:
    for name, items in attributes(target.call.attributes or "").items():
        if _has_no_effect(target, name):
            target.assumptions.append(f"this version's driver takes no attribute {name}, which is left out")
        elif name != "rnn-data-qparams":  # The configuration of an 8-bit RNN brings its own.
            try:
                yield f"--attr-{name}={_value(target, name, items)}"
            except (ValueError, IndexError) as error:
                raise Inexpressible(f"its attribute {name} has a form that is not known") from error
