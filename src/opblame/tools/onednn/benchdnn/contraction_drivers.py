"""Writes the options of benchdnn's drivers for convolutions, matrix products and attention."""

import re

from opblame.tools.onednn.benchdnn.common_options import Options, algorithm, direction, look_up, types_option
from opblame.tools.onednn.benchdnn.translation import Inexpressible, Translation
from opblame.tools.onednn.memory_descriptors import Operand

_ATTENTION_MASKS = {
    "1d": "buffer_1d",
    "2d": "buffer_2d",
    "causal:top_left": "causal_top_left",
    "causal:bottom_right": "causal_bottom_right",
}
_ATTENTION_TAG_OPTIONS = {"query": "qtag", "key": "ktag", "val": "vtag", "dst": "dtag"}
_DIRECTIONS_WITH_BIAS = {"FWD_I": "FWD_B", "FWD_D": "FWD_B", "BWD_W": "BWD_WB"}


def _direction_and_bias(translation: Translation, bias: Operand | None) -> Options:
    name = direction(translation)
    if not bias:
        yield f"--dir={name}"
    elif translation.since(3, 8):
        yield f"--dir={name} --bia-dt={bias.dtype}"
    else:
        # Until then the direction said whether there is a bias.
        if name == "FWD_I":
            translation.assume("benchdnn before 3.8 runs inference with a bias as training")
        if bias.dtype != "f32":
            translation.assume("benchdnn before 3.8 chooses the type of a bias")
        yield f"--dir={_DIRECTIONS_WITH_BIAS.get(name, name)}"


def convolution_options(translation: Translation) -> Options:
    """Yields the options of a convolution, a deconvolution or an inner product."""
    kind = translation.call.kind
    source = translation.operand("src", "diff_src")
    weights = translation.operand("wei", "diff_wei")
    result = translation.operand("src_fused", "dst", "diff_dst")
    yield from _direction_and_bias(translation, translation.optional_operand("bia", "diff_bia"))
    if kind != "inner_product":
        yield f"--alg={algorithm(translation).replace('winograd', 'wino')}"
    yield types_option(translation, [source, weights, result], dt_since=(3, 2))
    tensors = {"stag": source, "wtag": weights, "dtag": result}
    if kind == "convolution":
        yield from translation.layout_options(tensors, strides_since=(3, 6))
    else:
        for option, tensor in tensors.items():
            yield f"--{option}={translation.tag(tensor)}"


def _named_matmul_shape(shape: str) -> str:
    """Spells `2x3x5:2x5x4` as `mb2m3n4k5`."""
    left, right = (side.split("x") for side in shape.split(":"))
    batch = f"mb{left[0]}" if len(left) > 2 else ""
    return f"{batch}m{left[-2]}n{right[-1]}k{left[-1]}"


def matmul_options(translation: Translation) -> Options:
    """Yields the options of a matmul."""
    translation.require(1, 2, "matmul")
    source = translation.operand("src")
    weights = translation.operand("wei")
    result = translation.operand("dst")
    for operand in translation.operands:
        if operand.format == "sparse":
            missing = "the sizes of its groups" if "grouped" in operand.tag else "how sparse it is"
            raise Inexpressible(f"the log does not say {missing}")
    yield types_option(translation, [source, weights, result], dt_since=(2, 7))
    if bias := translation.optional_operand("bia"):
        option = "bia-dt" if translation.since(3, 8) else "bia_dt"
        yield f"--{option}={bias.dtype}"
        if mask := re.search(r"_mask(\d+)", bias.extra):
            yield f"--bia_mask={mask[1]}"
    if masks := translation.auxiliary.get("runtime_dims_masks"):
        translation.require(1, 7, "a size that is given at run time")
        yield f"--runtime_dims_masks={masks}"
    tensors = {"stag": source, "wtag": weights, "dtag": result}
    yield from translation.layout_options(tensors, strides_since=(2, 3))
    if not translation.since(1, 7):
        translation.shape = _named_matmul_shape(translation.shape)


def brgemm_options(translation: Translation) -> Options:
    """Yields the options of the batch-reduce gemm microkernel."""
    translation.require(2, 7, "brgemm")
    tensors = [translation.operand(name) for name in ("src", "wei", "dst")]
    yield "--dt=" + ":".join(tensor.dtype for tensor in tensors)
    yield f"--bs={translation.parameter('bs')} --beta={translation.parameter('beta')}"
    if any(tensor.strides for tensor in tensors):
        leading_dimensions = [tensor.strides.partition("x")[0] for tensor in tensors]
        yield "--ld=" + ":".join(leading_dimensions)
    translation.strides_are_handled = True


def attention_options(translation: Translation) -> Options:
    """Yields the options of scaled dot-product attention."""
    translation.require(3, 13, "sdpa")
    tensors = {option: translation.operand(name) for name, option in _ATTENTION_TAG_OPTIONS.items()}
    if translation.call.direction == "undef":
        yield "--dir=FWD_I"
    else:
        yield f"--dir={direction(translation).replace('BWD_DW', 'BWD_D')}"
    yield "--dt=" + ":".join(tensor.dtype for tensor in tensors.values())
    for option, tensor in tensors.items():
        yield f"--{option}={translation.tag(tensor)}"
    if mask_kind := translation.auxiliary.get("msk"):
        yield f"--mask={look_up(_ATTENTION_MASKS, mask_kind, 'mask')}"
    if mask := translation.optional_operand("msk"):
        translation.assume(
            "whether an attention mask differs by batch or head is not logged; here it does not"
        )
        yield f"--mdt={mask.dtype}"
    if scale := translation.auxiliary.get("scl"):
        yield f"--scale={scale.partition(':')[0]}"
    if translation.auxiliary.get("alg", "softmax_accurate") != "softmax_accurate":
        translation.assume("benchdnn's sdpa driver chooses the softmax algorithm")
