"""Chooses benchdnn's driver for a kind of call, and writes the options of the simpler drivers."""

from collections.abc import Callable
from typing import NamedTuple

from opblame.tools.onednn.benchdnn.common_options import Options, algorithm, direction, look_up, types_option
from opblame.tools.onednn.benchdnn.contraction_drivers import (
    attention_options,
    brgemm_options,
    convolution_options,
    matmul_options,
)
from opblame.tools.onednn.benchdnn.rnn import rnn_options
from opblame.tools.onednn.benchdnn.translation import Inexpressible, Translation, Version
from opblame.tools.onednn.memory_descriptors import Operand
from opblame.tools.onednn.problem import named_sizes

_LRN_ALGORITHMS = {"across_channels": "ACROSS", "within_channel": "WITHIN"}
_POOLING_ALGORITHMS = {
    "pooling_max": "MAX",
    "pooling_avg_exclude_padding": "AVG_NP",
    "pooling_avg_include_padding": "AVG_P",
}
_COMPENSATIONS = {"s8m": "s8s8_comp", "zpm": "zp_comp"}
"""This maps the prefix of a compensation's mask in the log to the flag of `--oflag`."""
_NORMALIZATION_FLAGS_SINCE = {"A": (2, 7), "M": (3, 9)}


def _have_same_type_and_layout(source: Operand, result: Operand) -> bool:
    return source.dtype == result.dtype and source.tag == result.tag


def _compensation_options(translation: Translation, source: Operand, result: Operand) -> Options:
    """Yields the option for the extra data that a reorder adds to 8-bit weights."""
    flags, *details = (result.extra or "f0").split(":")
    masks = {}
    for detail in details:
        for prefix, flag in _COMPENSATIONS.items():
            if detail.startswith(prefix):
                masks[flag] = detail.removeprefix(prefix)
    source_has_flags = source.extra not in ("", "f0")
    has_unknown_flags = flags != "f0" and not masks
    if source_has_flags or has_unknown_flags or any(detail.startswith("zi") for detail in details):
        raise Inexpressible("a tensor has flags that benchdnn cannot set")
    if any(detail.startswith("sa") for detail in details):
        translation.assume("benchdnn cannot set the factor by which a reorder scales weights down")
    if masks:
        translation.require(2, 3, "a reorder with compensation")
        yield "--oflag=" + "+".join(f"{flag}:{mask}" for flag, mask in masks.items())


def _reorder_options(translation: Translation) -> Options:
    source = translation.operand("src")
    result = translation.operand("dst")
    yield f"--sdt={source.dtype} --ddt={result.dtype}"
    tensors = {"stag": source, "dtag": result}
    yield from translation.layout_options(tensors, strides_since=(3, 4), allow_any=False)
    yield from _compensation_options(translation, source, result)
    if mask := translation.auxiliary.get("runtime-dim-mask"):
        yield f"--runtime-dim-mask={mask}"
    engine = translation.call.engine.partition(":")[0]
    if "2" in engine:  # This is `cpu2gpu` or the like.
        translation.require(1, 7, "a reorder between engines")
        yield f"--cross-engine={engine}"


def _shared_type_and_layout(translation: Translation) -> Options:
    """Yields the options of a driver that takes one type and one layout for all tensors."""
    data = translation.operand("data", "src", "diff", "diff_src", "dst", "diff_dst")
    variants = {(operand.dtype, operand.tag) for operand in translation.operands if operand.name != "ws"}
    if len(variants) > 1:
        raise Inexpressible("its driver takes one type and one layout for all tensors")
    yield f"--dt={data.dtype}"
    if translation.call.kind == "batch_normalization" and data.strides:
        translation.require(3, 4, "a tensor with strides")
        translation.strides_are_handled = True
        yield f"--strides={data.strides}:{data.strides}"
    else:
        yield f"--tag={translation.tag(data, allow_any=False)}"


def _eltwise_options(translation: Translation) -> Options:
    yield f"--dir={direction(translation).replace('BWD_DW', 'BWD_D')}"
    yield f"--alg={algorithm(translation)}"
    yield f"--alpha={translation.parameter('alpha')} --beta={translation.parameter('beta')}"
    yield from _shared_type_and_layout(translation)


def _lrn_options(translation: Translation) -> Options:
    if "ls" not in named_sizes(translation.shape):
        raise Inexpressible("this version does not log its local size")
    yield f"--dir={direction(translation)}"
    yield f"--alg={look_up(_LRN_ALGORITHMS, algorithm(translation), 'algorithm')}"
    yield from _shared_type_and_layout(translation)


def _shuffle_options(translation: Translation) -> Options:
    group = translation.auxiliary.get("group_size") or translation.parameter("group")
    yield f"--dir={direction(translation)} --axis={translation.parameter('axis')} --group={group}"
    yield from _shared_type_and_layout(translation)


def _zero_pad_options(translation: Translation) -> Options:
    translation.require(1, 8, "zero padding")
    yield from _shared_type_and_layout(translation)


def _direction_and_normalization_flags(translation: Translation) -> str:
    flags = translation.parameter("flags")
    for letter, version in _NORMALIZATION_FLAGS_SINCE.items():
        if letter in flags:
            translation.require(*version, f"the flag {letter}")
    if not translation.since(2, 3):
        flags = flags.replace("CH", "S")  # Until then one flag stood for both the scale and the shift.
        if "C" in flags or "H" in flags:
            translation.require(2, 3, "a scale without a shift, or a shift without a scale")
    return f"--dir={direction(translation)} --flags={flags}"


def _batch_normalization_options(translation: Translation) -> Options:
    yield _direction_and_normalization_flags(translation)
    yield from _shared_type_and_layout(translation)


def _layer_or_group_normalization_options(translation: Translation) -> Options:
    if translation.call.kind == "group_normalization":
        translation.require(3, 3, "group normalisation")
    source = translation.operand("src", "data")
    result = translation.optional_operand("dst") or source
    yield _direction_and_normalization_flags(translation)
    if _have_same_type_and_layout(source, result) and not translation.since(2, 7):
        yield f"--dt={source.dtype} --tag={translation.tag(source, allow_any=False)}"
    else:
        translation.require(2, 7, "a result of another type or layout")
        yield f"--dt={source.dtype}:{result.dtype}"
        yield f"--tag={translation.tag(source, allow_any=False)}:{translation.tag(result)}"
    if statistics := translation.optional_operand("stats"):
        yield f"--stat_tag={translation.tag(statistics)}"
    scale = translation.optional_operand("scale", "shift")
    if scale and scale.dtype != "f32":
        translation.require(3, 4, "a scale of another type than f32")
        yield f"--ss_dt={scale.dtype}"


def _pooling_options(translation: Translation) -> Options:
    source = translation.operand("src", "data", "diff_src")
    result = translation.optional_operand("dst", "diff_dst") or source
    name = look_up(_POOLING_ALGORITHMS, translation.parameter("alg"), "algorithm")
    if translation.since(2, 3):
        name = name.lower()
    yield f"--dir={direction(translation)} --alg={name}"
    yield types_option(translation, [source, result], dt_since=(3, 2))
    yield f"--tag={translation.tag(source, allow_any=False)}"


def _source_and_result_options(
    translation: Translation, *, separate_since: Version, has_result_tag: bool = True
) -> Options:
    """Yields the types and layouts for a driver that takes the result's apart from this version on."""
    source = translation.operand("src", "data", "diff_src", "dst")
    result = translation.optional_operand("dst", "diff_dst") or source
    source_tag = translation.tag(source, allow_any=False)
    if _have_same_type_and_layout(source, result) and not translation.since(*separate_since):
        yield f"--dt={source.dtype} --tag={source_tag}"
        return
    translation.require(*separate_since, "a result of another type or layout")
    yield f"--sdt={source.dtype} --ddt={result.dtype}"
    if has_result_tag:
        yield f"--stag={source_tag} --dtag={translation.tag(result)}"
    else:
        yield f"--tag={source_tag}"


def _softmax_options(translation: Translation) -> Options:
    name = translation.auxiliary.get("alg", "softmax")
    yield f"--dir={direction(translation)} --axis={translation.parameter('axis')}"
    if name.endswith("inf_as_zero"):
        translation.require(3, 8, name)
        yield f"--alg={name}"
    elif name == "softmax_log":
        translation.require(1, 2, name)
        yield "--alg=LOGSOFTMAX"
    yield from _source_and_result_options(translation, separate_since=(2, 6))


def _resampling_options(translation: Translation) -> Options:
    translation.require(1, 2, "resampling")
    yield f"--dir={direction(translation)} --alg={algorithm(translation)}"
    yield from _source_and_result_options(translation, separate_since=(2, 2), has_result_tag=False)


def _reduction_options(translation: Translation) -> Options:
    translation.require(1, 7, "reduction")
    name = algorithm(translation)
    yield f"--alg={name}"
    if "norm" in name:
        yield f"--p={translation.parameter('p')} --eps={translation.parameter('eps')}"
    yield from _source_and_result_options(translation, separate_since=(1, 7))


def _sources(translation: Translation) -> list[Operand]:
    sources = [operand for operand in translation.operands if operand.name.startswith("src")]
    if not sources:
        raise Inexpressible("its line has no tensor src")
    return sources


def _binary_options(translation: Translation) -> Options:
    default_source = translation.operand("src")
    first, *others = _sources(translation)
    second = others[0] if others else default_source
    result = translation.operand("dst")
    shapes = translation.shape.split(":")
    condition_shapes = shapes[2:]  # Only `select` has a third source.
    if len(set(shapes)) > 1 and condition_shapes and condition_shapes != [shapes[0]]:
        raise Inexpressible("its driver cannot broadcast a condition")
    translation.shape = ":".join(shapes[:2])
    yield f"--alg={algorithm(translation)} --sdt={first.dtype}:{second.dtype} --ddt={result.dtype}"

    allow_any = translation.since(3, 0)
    first_tag = translation.tag(first, allow_any=allow_any)
    second_tag = translation.tag(second, allow_any=allow_any)
    result_tag = translation.tag(result, allow_any=allow_any)
    yield f"--stag={first_tag}:{second_tag}"
    if translation.since(2, 1):
        yield f"--dtag={result_tag}"
    if translation.has_strides():
        translation.require(3, 11, "a tensor with strides")
        translation.strides_are_handled = True
        yield f"--strides={first.strides}:{second.strides}:{result.strides}"


def _sum_or_concat_options(translation: Translation) -> Options:
    sources = _sources(translation)
    result = translation.operand("dst")
    dtypes = [source.dtype for source in sources]
    if translation.call.kind == "concat":
        if len(set(dtypes)) > 1:
            raise Inexpressible("its driver takes one type for all sources")
        if len(translation.shape.split(":")) != len(sources):
            raise Inexpressible("this version does not log the sizes of its sources")
        yield f"--axis={translation.parameter('axis')} --sdt={dtypes[0]}"
    else:
        translation.assume("the factors of a sum are not logged, and here are benchdnn's own")
        yield f"--sdt={':'.join(dtypes)}"
    result_tag = translation.tag(result, allow_any=translation.since(3, 2))
    source_tags = [translation.tag(source, allow_any=False) for source in sources]
    yield f"--ddt={result.dtype} --stag={':'.join(source_tags)} --dtag={result_tag}"


def _prelu_options(translation: Translation) -> Options:
    translation.require(1, 8, "prelu")
    data = translation.operand("data", "src")
    weights = translation.operand("wei")
    yield f"--dir={direction(translation)} --sdt={data.dtype}:{weights.dtype}"
    yield f"--stag={translation.tag(data, allow_any=False)}:{translation.tag(weights)}"


class _Driver(NamedTuple):
    name: str
    write_options: Callable[[Translation], Options]


_DRIVER_OF_KIND = {
    "batch_normalization": _Driver("bnorm", _batch_normalization_options),
    "binary": _Driver("binary", _binary_options),
    "brgemm": _Driver("brgemm", brgemm_options),
    "concat": _Driver("concat", _sum_or_concat_options),
    "convolution": _Driver("conv", convolution_options),
    "deconvolution": _Driver("deconv", convolution_options),
    "eltwise": _Driver("eltwise", _eltwise_options),
    "group_normalization": _Driver("gnorm", _layer_or_group_normalization_options),
    "inner_product": _Driver("ip", convolution_options),
    "layer_normalization": _Driver("lnorm", _layer_or_group_normalization_options),
    "logsoftmax": _Driver("softmax", _softmax_options),
    "lrn": _Driver("lrn", _lrn_options),
    "matmul": _Driver("matmul", matmul_options),
    "pooling": _Driver("pool", _pooling_options),
    "prelu": _Driver("prelu", _prelu_options),
    "reduction": _Driver("reduction", _reduction_options),
    "reorder": _Driver("reorder", _reorder_options),
    "resampling": _Driver("resampling", _resampling_options),
    "rnn": _Driver("rnn", rnn_options),
    "sdpa": _Driver("sdpa", attention_options),
    "shuffle": _Driver("shuffle", _shuffle_options),
    "softmax": _Driver("softmax", _softmax_options),
    "sum": _Driver("sum", _sum_or_concat_options),
    "zero_pad": _Driver("zeropad", _zero_pad_options),
}
DRIVERS = {kind: driver.name for kind, driver in _DRIVER_OF_KIND.items()}
"""This gives the name of the driver for each kind of call that has one."""


def driver_options(translation: Translation) -> Options:
    """Yields the options of the call's driver, and may put `translation.shape` into that one's notation."""
    return _DRIVER_OF_KIND[translation.call.kind].write_options(translation)
