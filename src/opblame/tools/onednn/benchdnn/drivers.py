"""The options of each of benchdnn's drivers, for the versions that have them."""

import re
from collections.abc import Callable, Iterator

from opblame.tools.onednn.benchdnn.rnn import rnn_options
from opblame.tools.onednn.benchdnn.target import Inexpressible, Target, Version
from opblame.tools.onednn.memory_descriptors import Operand
from opblame.tools.onednn.problem import sizes

Options = Iterator[str]

_DIRECTIONS = {
    "forward_training": "FWD_D",
    "forward_inference": "FWD_I",
    "forward_scoring": "FWD_I",
    "backward_data": "BWD_D",
    "backward_weights": "BWD_W",
    "backward": "BWD_DW",
}
_CONFIGURATION = re.compile(
    r"f(16|32|64)|[su]8s8\w+|(b?f16)\2(\2|f32|[su]8)|f32(b?f16)\4|(b?f16)f32\5|f32f32[su]8"
)
_LRN = {"across_channels": "ACROSS", "within_channel": "WITHIN"}
_POOLINGS = {
    "pooling_max": "MAX",
    "pooling_avg_exclude_padding": "AVG_NP",
    "pooling_avg_include_padding": "AVG_P",
}
_MASKS = {
    "1d": "buffer_1d",
    "2d": "buffer_2d",
    "causal:top_left": "causal_top_left",
    "causal:bottom_right": "causal_bottom_right",
}


def _known(table: dict[str, str], key: str, what: str) -> str:
    if key not in table:
        raise Inexpressible(f"benchdnn has no {what} {key}")
    return table[key]


def _direction(target: Target) -> str:
    return f"--dir={_known(_DIRECTIONS, target.call.direction, 'direction')}"


def _algorithm(target: Target) -> str:
    return target.value("alg").removeprefix(f"{target.call.kind}_").replace("_use_dst_for_bwd", "_dst")


def _types(target: Target, since: Version, *tensors: Operand) -> str:
    """Before `since`, a driver has named configurations, which join the types that differ."""
    types = [each.dtype for each in tensors]
    if target.since(*since):
        return f"--dt={':'.join(types)}"
    is_alone = len(set(types)) == 1 and (len(types) == 2 or types[0] in ("f16", "f32", "f64"))
    name = types[0] if is_alone else "".join(types)
    if len(types) == 3 and not _CONFIGURATION.fullmatch(name):
        target.need(*since, f"the types {':'.join(types)}")
    if types[0] in ("u8", "s8") and types[-1] in ("f16", "bf16"):
        target.need(2, 6, f"the types {':'.join(types)}")
    return f"--cfg={name}" + "_wino" * (target.stated.get("alg") == "convolution_winograd")


def _weighted(target: Target) -> Options:
    """A convolution, a deconvolution or an inner product."""
    source, weights = target.get("src", "diff_src"), target.get("wei", "diff_wei")
    result, bias, direction = (
        target.get("src_fused", "dst", "diff_dst"),
        target.find("bia", "diff_bia"),
        _direction(target),
    )
    if target.since(3, 8):
        yield from (direction, f"--bia-dt={bias.dtype}" if bias else "")
    else:
        # Until then the direction said whether there is a bias, and inference always had one.
        if direction == "--dir=FWD_I":
            direction = "--dir=FWD_B" if bias else direction
            target.assumptions += ["benchdnn before 3.8 runs inference with a bias as training"] * bool(bias)
        elif bias:
            direction = direction.replace("FWD_D", "FWD_B").replace("BWD_W", "BWD_WB")
        target.assumptions += ["benchdnn before 3.8 chooses the type of a bias"] * bool(
            bias and bias.dtype != "f32"
        )
        yield direction
    if target.call.kind != "inner_product":
        yield f"--alg={_algorithm(target).replace('winograd', 'wino')}"
    yield _types(target, (3, 2), source, weights, result)
    since = (3, 6) if target.call.kind == "convolution" else None
    tensors = {"stag": source, "wtag": weights, "dtag": result}
    yield from (
        target.tags_or_strides(since, tensors)
        if since
        else (f"--{k}={target.tag(v)}" for k, v in tensors.items())
    )


def _matmul(target: Target) -> Options:
    target.need(1, 2, "matmul")
    source, weights, result = map(target.get, ("src", "wei", "dst"))
    if sparse := next((each for each in target.operands if each.format == "sparse"), None):
        what = "the sizes of its groups" if "grouped" in sparse.tag else "how sparse it is"
        raise Inexpressible(f"the log does not say {what}")
    yield _types(target, (2, 7), source, weights, result)
    if bias := target.find("bia"):
        mask = re.search(r"_mask(\d+)", bias.extra)
        yield f"--bia{'-' if target.since(3, 8) else '_'}dt={bias.dtype}" + (
            f" --bia_mask={mask[1]}" if mask else ""
        )
    if masks := target.stated.get("runtime_dims_masks"):
        target.need(1, 7, "a size that is given at run time")
        yield f"--runtime_dims_masks={masks}"
    yield from target.tags_or_strides((2, 3), {"stag": source, "wtag": weights, "dtag": result})
    if not target.since(1, 7):
        left, right = (side.split("x") for side in target.shape.split(":"))
        target.shape = f"mb{left[0]}" * (len(left) > 2) + f"m{left[-2]}n{right[-1]}k{left[-1]}"


def _reorder(target: Target) -> Options:
    source, result = target.get("src"), target.get("dst")
    yield f"--sdt={source.dtype} --ddt={result.dtype}"
    yield from target.tags_or_strides((3, 4), {"stag": source, "dtag": result}, may_choose=False)
    flags, *masks = (result.extra or "f0").split(":")
    found = {
        word: mask[3:]
        for mask in masks
        for key, word in (("s8m", "s8s8_comp"), ("zpm", "zp_comp"))
        if mask.startswith(key)
    }
    if (
        source.extra not in ("", "f0")
        or (flags != "f0" and not found)
        or any(mask.startswith("zi") for mask in masks)
    ):
        raise Inexpressible("a tensor has flags that benchdnn cannot set")
    if any(mask.startswith("sa") for mask in masks):
        target.assumptions.append("benchdnn cannot set the factor by which a reorder scales weights down")
    if found:
        target.need(2, 3, "a reorder with compensation")
        yield f"--oflag={'+'.join(f'{word}:{mask}' for word, mask in found.items())}"
    if mask := target.stated.get("runtime-dim-mask"):
        yield f"--runtime-dim-mask={mask}"
    if "2" in (engine := target.call.engine.partition(":")[0]):
        target.need(1, 7, "a reorder between engines")
        yield f"--cross-engine={engine}"


def _one_tensor(target: Target) -> Options:
    data = target.get("data", "src", "diff", "diff_src", "dst", "diff_dst")
    if len({(each.dtype, each.tag) for each in target.operands if each.name != "ws"}) > 1:
        raise Inexpressible("its driver takes one type and one layout for all tensors")
    yield f"--dt={data.dtype}"
    if target.call.kind == "batch_normalization" and data.strides:
        target.need(3, 4, "a tensor with strides")
        target.used_strides = True
        yield f"--strides={data.strides}:{data.strides}"
    else:
        yield f"--tag={target.tag(data, may_choose=False)}"


def _eltwise(target: Target) -> Options:
    yield _direction(target).replace("BWD_DW", "BWD_D")
    yield f"--alg={_algorithm(target)} --alpha={target.value('alpha')} --beta={target.value('beta')}"
    yield from _one_tensor(target)


def _lrn(target: Target) -> Options:
    if "ls" not in sizes(target.shape):
        raise Inexpressible("this version does not log its local size")
    yield _direction(target)
    yield f"--alg={_known(_LRN, _algorithm(target), 'algorithm')}"
    yield from _one_tensor(target)


def _shuffle(target: Target) -> Options:
    group = target.stated.get("group_size") or target.value("group")
    yield f"{_direction(target)} --axis={target.value('axis')} --group={group}"
    yield from _one_tensor(target)


def _zero_pad(target: Target) -> Options:
    target.need(1, 8, "zero padding")
    yield from _one_tensor(target)


def _flags(target: Target) -> str:
    flags = target.value("flags")
    for letter, since in {"A": (2, 7), "M": (3, 9)}.items():
        if letter in flags:
            target.need(*since, f"the flag {letter}")
    if not target.since(2, 3) and set(flags := flags.replace("CH", "S")) & {"C", "H"}:
        target.need(2, 3, "a scale without a shift, or a shift without a scale")
    return f"{_direction(target)} --flags={flags}"


def _batch_normalization(target: Target) -> Options:
    yield _flags(target)
    yield from _one_tensor(target)


def _normalization(target: Target) -> Options:
    """Of layers or of groups."""
    if target.call.kind == "group_normalization":
        target.need(3, 3, "group normalisation")
    source = target.get("src", "data")
    result = target.find("dst") or source
    yield _flags(target)
    if (source.dtype, source.tag) == (result.dtype, result.tag) and not target.since(2, 7):
        yield f"--dt={source.dtype} --tag={target.tag(source, may_choose=False)}"
    else:
        target.need(2, 7, "a result of another type or layout")
        yield f"--dt={source.dtype}:{result.dtype}"
        yield f"--tag={target.tag(source, may_choose=False)}:{target.tag(result)}"
    if statistics := target.find("stats"):
        yield f"--stat_tag={target.tag(statistics)}"
    if (scale := target.find("scale", "shift")) and scale.dtype != "f32":
        target.need(3, 4, "a scale of another type than f32")
        yield f"--ss_dt={scale.dtype}"


def _pooling(target: Target) -> Options:
    source = target.get("src", "data", "diff_src")
    algorithm = _known(_POOLINGS, target.value("alg"), "algorithm")
    yield f"{_direction(target)} --alg={algorithm.lower() if target.since(2, 3) else algorithm}"
    yield _types(target, (3, 2), source, target.find("dst", "diff_dst") or source)
    yield f"--tag={target.tag(source, may_choose=False)}"


def _in_and_out(target: Target, since: Version, *, both_tags: bool = True) -> Options:
    source = target.get("src", "data", "diff_src", "dst")
    result = target.find("dst", "diff_dst") or source
    tag = target.tag(source, may_choose=False)
    if (source.dtype, source.tag) == (result.dtype, result.tag) and not target.since(*since):
        yield f"--dt={source.dtype} --tag={tag}"
        return
    target.need(*since, "a result of another type or layout")
    yield f"--sdt={source.dtype} --ddt={result.dtype}"
    yield f"--stag={tag} --dtag={target.tag(result)}" if both_tags else f"--tag={tag}"


def _softmax(target: Target) -> Options:
    algorithm = target.stated.get("alg", "softmax")
    yield f"{_direction(target)} --axis={target.value('axis')}"
    if algorithm.endswith("inf_as_zero"):
        target.need(3, 8, algorithm)
        yield f"--alg={algorithm}"
    elif algorithm == "softmax_log":
        target.need(1, 2, algorithm)
        yield "--alg=LOGSOFTMAX"
    yield from _in_and_out(target, (2, 6))


def _resampling(target: Target) -> Options:
    target.need(1, 2, "resampling")
    yield f"{_direction(target)} --alg={_algorithm(target)}"
    yield from _in_and_out(target, (2, 2), both_tags=False)


def _reduction(target: Target) -> Options:
    target.need(1, 7, "reduction")
    yield f"--alg={_algorithm(target)}"
    if "norm" in _algorithm(target):
        yield f"--p={target.value('p')} --eps={target.value('eps')}"
    yield from _in_and_out(target, (1, 7))


def _sources(target: Target) -> list[Operand]:
    return [each for each in target.operands if each.name.startswith("src")] or [target.get("src")]


def _binary(target: Target) -> Options:
    (first, second), result = [*_sources(target), target.get("src")][:2], target.get("dst")
    if len(set(shapes := target.shape.split(":"))) > 1 and shapes[2:] not in ([], shapes[:1]):
        raise Inexpressible("its driver cannot broadcast a condition")
    target.shape = ":".join(shapes[:2])
    yield f"--alg={_algorithm(target)} --sdt={first.dtype}:{second.dtype} --ddt={result.dtype}"
    tags = [target.tag(each, may_choose=target.since(3, 0)) for each in (first, second, result)]
    yield f"--stag={tags[0]}:{tags[1]}" + f" --dtag={tags[2]}" * target.since(2, 1)
    if any(each.strides for each in target.operands):
        target.need(3, 11, "a tensor with strides")
        target.used_strides = True
        yield f"--strides={first.strides}:{second.strides}:{result.strides}"


def _several(target: Target) -> Options:
    """A sum or a concatenation."""
    sources, result = _sources(target), target.get("dst")
    types = [each.dtype for each in sources]
    if target.call.kind == "concat":
        if len(set(types)) > 1:
            raise Inexpressible("its driver takes one type for all sources")
        if target.shape.count(":") + 1 != len(sources):
            raise Inexpressible("this version does not log the sizes of its sources")
        yield f"--axis={target.value('axis')}"
        del types[1:]
    else:
        target.assumptions.append("the factors of a sum are not logged, and here are benchdnn's own")
    yield f"--sdt={':'.join(types)} --ddt={result.dtype}"
    tag = target.tag(result, may_choose=target.since(3, 2))
    yield f"--stag={':'.join(target.tag(each, may_choose=False) for each in sources)} --dtag={tag}"


def _prelu(target: Target) -> Options:
    target.need(1, 8, "prelu")
    data, weights = target.get("data", "src"), target.get("wei")
    yield f"{_direction(target)} --sdt={data.dtype}:{weights.dtype}"
    yield f"--stag={target.tag(data, may_choose=False)}:{target.tag(weights)}"


def _attention(target: Target) -> Options:
    target.need(3, 13, "sdpa")
    tensors = dict(zip("qkvd", map(target.get, ("query", "key", "val", "dst")), strict=True))
    direction = "--dir=FWD_I" if target.call.direction == "undef" else _direction(target)
    yield f"{direction.replace('BWD_DW', 'BWD_D')} --dt={':'.join(each.dtype for each in tensors.values())}"
    yield from (f"--{letter}tag={target.tag(each)}" for letter, each in tensors.items())
    if mask := target.stated.get("msk"):
        yield f"--mask={_known(_MASKS, mask, 'mask')}"
    if buffer := target.find("msk"):
        target.assumptions.append(
            "whether an attention mask differs by batch or head is not logged; here it does not"
        )
        yield f"--mdt={buffer.dtype}"
    if scale := target.stated.get("scl"):
        yield f"--scale={scale.partition(':')[0]}"
    if target.stated.get("alg", "softmax_accurate") != "softmax_accurate":
        target.assumptions.append("benchdnn's sdpa driver chooses the softmax algorithm")


def _brgemm(target: Target) -> Options:
    target.need(2, 7, "brgemm")
    tensors = list(map(target.get, ("src", "wei", "dst")))
    target.used_strides = True
    yield f"--dt={':'.join(each.dtype for each in tensors)}"
    yield f"--bs={target.value('bs')} --beta={target.value('beta')}"
    if any(each.strides for each in tensors):
        yield f"--ld={':'.join(each.strides.partition('x')[0] for each in tensors)}"


def _rnn(target: Target) -> Options:
    yield from rnn_options(target, _direction(target).removeprefix("--dir="))


_KINDS: dict[str, tuple[str, Callable[[Target], Options]]] = {
    "batch_normalization": ("bnorm", _batch_normalization),
    "binary": ("binary", _binary),
    "brgemm": ("brgemm", _brgemm),
    "concat": ("concat", _several),
    "convolution": ("conv", _weighted),
    "deconvolution": ("deconv", _weighted),
    "eltwise": ("eltwise", _eltwise),
    "group_normalization": ("gnorm", _normalization),
    "inner_product": ("ip", _weighted),
    "layer_normalization": ("lnorm", _normalization),
    "logsoftmax": ("softmax", _softmax),
    "lrn": ("lrn", _lrn),
    "matmul": ("matmul", _matmul),
    "pooling": ("pool", _pooling),
    "prelu": ("prelu", _prelu),
    "reduction": ("reduction", _reduction),
    "reorder": ("reorder", _reorder),
    "resampling": ("resampling", _resampling),
    "rnn": ("rnn", _rnn),
    "sdpa": ("sdpa", _attention),
    "shuffle": ("shuffle", _shuffle),
    "softmax": ("softmax", _softmax),
    "sum": ("sum", _several),
    "zero_pad": ("zeropad", _zero_pad),
}
DRIVERS = {kind: driver for kind, (driver, _) in _KINDS.items()}


def driver_options(target: Target) -> Options:
    """It may put `target.shape` into the driver's own notation."""
    return _KINDS[target.call.kind][1](target)
