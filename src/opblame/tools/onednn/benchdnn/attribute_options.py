"""Writes the `--attr-` options of benchdnn, whose spelling changed in 2.1, 2.3, 2.7, 3.0, 3.3, 3.4 and 3.12.

The log has a *mask* with a bit for each dimension along which a value varies. Older versions of benchdnn
take the name of a *policy* instead, such as `per_oc`.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opblame.tools.onednn.attributes import (
    Quantiser,
    normalise_number,
    read_attributes,
    read_quantiser,
    split_post_op,
)
from opblame.tools.onednn.benchdnn.translation import Inexpressible, Translation, Version
from opblame.tools.onednn.problem import named_sizes


class _Policy(NamedTuple):
    name: str
    since: Version


_NEVER: Version = (99, 0)
_ALL_ATTRIBUTES_SINCE: Version = (3, 5)
"""From this version on, every driver takes every attribute."""

_SIMPLE_ATTRIBUTES_SINCE: dict[str, Version] = {
    "scratchpad": (1, 7),
    "fpmath": (2, 7),
    "acc-mode": (3, 4),
    "deterministic": (3, 4),
}
_POLICY_OF_MASK = {
    0b0000: _Policy("common", (1, 1)),
    0b0001: _Policy("per_dim_0", (1, 1)),
    0b0010: _Policy("per_dim_1", (1, 1)),
    0b0011: _Policy("per_dim_01", (1, 1)),
    0b0100: _Policy("per_dim_2", (2, 6)),
    0b1000: _Policy("per_dim_3", (2, 6)),
}
_POLICIES_FROM_2_6_TO_3_2 = {0b1101: "per_dim_023", 0b1100: "per_dim_23", 0b1001: "per_dim_03"}
_POLICY_OF_MODE = {
    "host_scalar": _Policy("host_scalar", (3, 10)),
    "dynamic_mx": _Policy("mx", (3, 11)),
    "dynamic_fp": _Policy("dynamic_fp", (3, 11)),
}
_SINGLE_VALUE_POLICIES = ("0", "common", "host_scalar")
_PLACEHOLDER_VALUES = {"scales": "0.5", "oscale": "0.5", "zero-points": "1"}
"""These stand in for the values that the log does not hold."""
_AXIS_LETTER = re.compile(r"[A-La-l](?<!\d.)")
"""This matches an axis in a tag. A letter after a number, as in `aBcd8b`, is an inner block."""

_KINDS_WITH_CHANNELS = ("convolution", "deconvolution", "inner_product")
_CONTRACTIONS = (*_KINDS_WITH_CHANNELS, "matmul", "brgemm")
_ATTRIBUTE_ON_KIND_SINCE: dict[str, dict[str, Version]] = {
    "post-ops": {
        **dict.fromkeys((*_CONTRACTIONS, "binary", "batch_normalization", "reorder"), (1, 6)),
        "eltwise": (1, 7),
        "pooling": (1, 7),
        "reduction": (2, 1),
        "resampling": (2, 2),
        "softmax": (3, 2),
        "group_normalization": (3, 3),
    },
    "scales": {
        **dict.fromkeys((*_CONTRACTIONS, "reorder", "softmax", "layer_normalization"), (3, 0)),
        "binary": (1, 6),
        "concat": (2, 7),
        "group_normalization": (3, 3),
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


def _can_be_left_out(translation: Translation, name: str) -> bool:
    """Says whether this driver lacks one of the two attributes that frameworks set on every call."""
    kind = translation.call.kind
    if name == "scratchpad":
        version = (3, 4) if kind == "reduction" else _SIMPLE_ATTRIBUTES_SINCE[name]
        return kind == "zero_pad" or not translation.since(*version)
    if name == "fpmath":
        return kind not in (*_CONTRACTIONS, "rnn") and not translation.since(*_ALL_ATTRIBUTES_SINCE)
    return False


def _rank(translation: Translation) -> int:
    """Returns the rank of the result, from its tag or else from the call's first shape."""
    if axes := _AXIS_LETTER.findall(translation.operands[-1].tag):
        return len(axes)
    first_shape = translation.shape.partition(":")[0]
    return first_shape.count("x") + 1


def _policy_of_mask(translation: Translation, mask: int) -> str:
    if policy := _POLICY_OF_MASK.get(mask):
        translation.require(*policy.since, f"mask {mask}")
        return policy.name
    if mask in _POLICIES_FROM_2_6_TO_3_2 and (2, 6) <= translation.version < (3, 3):
        return _POLICIES_FROM_2_6_TO_3_2[mask]
    all_dimensions = (1 << _rank(translation)) - 1
    if mask & all_dimensions == all_dimensions:
        return "per_tensor"
    major, minor = translation.version
    raise Inexpressible(f"benchdnn {major}.{minor} has no policy for mask {mask}")


def _matmul_policy(translation: Translation, mask: int, rank: int) -> str:
    last_dimension = 1 << (rank - 1)
    last_two_dimensions = last_dimension | last_dimension >> 1
    all_dimensions = (1 << rank) - 1
    if mask == last_dimension:
        return "per_oc"
    if mask == last_two_dimensions:
        translation.require(3, 4, f"mask {mask}")
        return "per_ocic"
    if mask != all_dimensions:
        translation.require(3, 12, f"mask {mask} in a matmul")
    return _policy_of_mask(translation, mask)


def _quantiser_policy(translation: Translation, name: str, quantiser: Quantiser) -> str:
    """Returns the policy of scales or zero points. `per_oc` depends on the primitive and the argument."""
    if quantiser.mode:
        policy = _POLICY_OF_MODE.get(quantiser.mode, _Policy(quantiser.mode, _NEVER))
        translation.require(*policy.since, f"the mode {quantiser.mode}")
        return policy.name
    mask = int(quantiser.mask)
    if translation.since(3, 12):
        return quantiser.mask

    kind = translation.call.kind
    if mask and kind in _KINDS_WITH_CHANNELS and quantiser.argument == "wei":
        output_channels = 0b11 if "g" in named_sizes(translation.shape) else 0b01
        if mask != output_channels:
            raise Inexpressible(f"scales of weights with mask {mask} need benchdnn 3.12 or later")
        return "per_oc"
    if mask and kind == "matmul" and (quantiser.argument in ("wei", "") or translation.since(3, 4)):
        return _matmul_policy(translation, mask, _rank(translation))
    if mask == 0b10 and name == "oscale" and kind != "reorder":
        return "per_oc"
    return _policy_of_mask(translation, mask)


def _quantiser_value(translation: Translation, name: str, quantiser: Quantiser) -> str:
    if quantiser.value not in ("", "*"):
        return normalise_number(quantiser.value)
    if name not in _PLACEHOLDER_VALUES:
        return ""
    translation.assume("scales and zero points that the log does not hold are 0.5 and 1 here")
    return _PLACEHOLDER_VALUES[name]


def _write_quantiser(translation: Translation, name: str, quantiser: Quantiser) -> str:
    """Returns `argument:policy:value:dtype:groups`, with the parts that this version takes."""
    policy = _quantiser_policy(translation, name, quantiser)
    value = _quantiser_value(translation, name, quantiser)
    is_zero_point = name == "zero-points"
    is_single_value = policy in _SINGLE_VALUE_POLICIES

    parts = [quantiser.argument]
    if not is_zero_point or translation.since(2, 1):
        parts.append(policy)
    if not translation.since(3, 4):
        is_given_at_run_time = (
            quantiser.value == "*" or translation.since(3, 0) or (is_zero_point and not is_single_value)
        )
        parts.append(f"{value}*" if is_given_at_run_time else value)
    elif is_single_value:
        parts.append(value)
    default_dtype = "s32" if is_zero_point else "f32"
    if quantiser.groups or quantiser.dtype not in ("", default_dtype):
        translation.require(3, 4, f"{name} of another type, or in groups")
        parts += [quantiser.dtype, quantiser.groups]
    return ":".join(part for part in parts if part)


def _write_binary_post_op(translation: Translation, algorithm: str, parameters: Sequence[str]) -> str:
    translation.require(1, 7, "a binary post-op")
    dtype, mask, *layout = parameters  # The layout is nothing, a tag, or a tag and strides.
    if algorithm == "select":
        translation.require(3, 9, "select as a post-op")
        return "select:" + ".".join([dtype, mask, *layout[:1]])
    if len(layout) > 1:
        translation.require(3, 12, "a post-op's tensor with strides")
    if layout[:1] == ["any"] or not translation.since(2, 4):
        layout = []
    if not translation.since(3, 3):
        mask = _policy_of_mask(translation, int(mask))
    return ":".join([algorithm, dtype, mask, *layout])


def _write_post_op(translation: Translation, item: str) -> str:
    full_name, *parameters = split_post_op(item)
    kind, _, algorithm = full_name.replace("_use_dst_for_bwd", "_dst").partition("_")
    if kind == "binary":
        return _write_binary_post_op(translation, algorithm, parameters)
    if kind == "prelu":
        translation.require(2, 4, "prelu as a post-op")
        mask = parameters[0] if parameters else "0"
        if not translation.since(3, 12):
            mask = _policy_of_mask(translation, int(mask))
        return f"prelu:{mask}"
    if kind == "dw":
        if len(parameters) > 2:
            raise Inexpressible("its fused depthwise convolution has scales of its own")
        prefix = "dw:" if translation.since(2, 7) else "dw_"
        return prefix + ":".join(parameters)
    if kind not in ("sum", "eltwise"):
        raise Inexpressible(f"benchdnn has no post-op {full_name}")
    if kind == "sum" and len(parameters) > 1:
        translation.require(2, 4, "a sum with a zero point or a type")
    if kind == "eltwise" and len(parameters) > 2 and translation.since(3, 0):
        raise Inexpressible("oneDNN 3.0 dropped the scale of an eltwise post-op")
    return ":".join([algorithm or kind, *map(normalise_number, parameters)])


def _write_dropout(translation: Translation, text: str) -> str:
    translation.require(3, 6, "dropout")
    translation.assume("the probability and the seed of dropout are not logged, and here are 0.5 and 12345")
    parts = text.split(":")
    has_tag = len(parts) in (1, 4) and parts[0]
    option = f"0.5:12345:{parts[0] if has_tag else 'any'}"
    switches = parts[-2:]
    if "1" not in switches:
        return option
    translation.require(3, 11, "dropout with an offset or host scalars")
    offset, host_scalars = switches
    return f"{option}:{offset}:{'true' if host_scalars == '1' else 'false'}"


def _write_attribute(translation: Translation, name: str, items: Sequence[str]) -> str:
    """Returns the value of one attribute's option."""
    kind = translation.call.kind
    if name in _ATTRIBUTE_ON_KIND_SINCE:
        version = _ATTRIBUTE_ON_KIND_SINCE[name].get(kind, _ALL_ATTRIBUTES_SINCE)
        translation.require(*version, f"{name} on {kind}")
    if name in _SIMPLE_ATTRIBUTES_SINCE:
        version = (3, 4) if items[0].endswith(":true") else _SIMPLE_ATTRIBUTES_SINCE[name]
        translation.require(*version, f"the attribute {name}")
        return "true" if name == "deterministic" else items[0]

    translation.require(1, 6, "an attribute")
    if name == "post-ops":
        post_ops = [_write_post_op(translation, item) for item in items]
        if translation.since(2, 3):
            return "+".join(post_ops)
        return f"'{';'.join(post_ops)}'"
    if name == "oscale":
        if translation.since(3, 0):
            raise Inexpressible(
                "oneDNN 3.0 replaced the output's scales with each argument's; name a version before it"
            )
        return _write_quantiser(translation, name, read_quantiser(f":{items[0]}"))  # It names no argument.
    if name in ("scales", "zero-points", "precomputed-reductions"):
        if name == "precomputed-reductions":
            translation.require(3, 10, name)
        separator = "+" if translation.since(2, 3) else "_"
        return separator.join(_write_quantiser(translation, name, read_quantiser(item)) for item in items)
    if name == "rounding-mode":
        translation.require(3, 6, "a rounding mode")
        return "+".join(items)
    if name == "dropout":
        return _write_dropout(translation, items[0])
    raise Inexpressible(f"benchdnn has no attribute {name}")


def attribute_options(translation: Translation) -> Iterator[str]:
    """Yields an option for each of the call's attributes."""
    for name, items in read_attributes(translation.call.attributes or "").items():
        if name == "rnn-data-qparams":  # The configuration of an 8-bit RNN brings its own.
            continue
        if _can_be_left_out(translation, name):
            translation.assume(f"this version's driver takes no attribute {name}, which is left out")
            continue
        try:
            value = _write_attribute(translation, name, items)
        except (ValueError, IndexError) as error:
            raise Inexpressible(f"its attribute {name} has a form that is not known") from error
        yield f"--attr-{name}={value}"
