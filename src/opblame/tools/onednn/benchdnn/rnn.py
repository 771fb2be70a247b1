"""The options of benchdnn's `rnn` driver, which still has named configurations of types."""

from collections.abc import Iterator

from opblame.tools.onednn.benchdnn.target import Inexpressible, Target

_CELLS = ("vanilla_rnn", "vanilla_lstm", "vanilla_gru", "vanilla_augru", "lbr_gru", "lbr_augru")
_ACTIVATIONS = ("relu", "logistic", "tanh")


def _configuration(target: Target) -> str:
    source, result, bias = target.get("src_layer").dtype, target.get("dst_layer").dtype, target.find("bias")
    if source in ("u8", "s8"):
        state = (target.find("src_iter", "dst_iter") or target.get("src_layer")).dtype
        target.assumptions.append(
            "the scales of an 8-bit RNN's weights are not logged, and here are one for all"
        )
        return f"{state}{source}{state}{result} --scaling=common"
    if source != "f32" and bias and bias.dtype == "f32":
        if source == "f16":
            target.need(3, 4, "an f16 RNN with an f32 bias")
        elif not target.since(2, 7):
            return "bf16f32bf16bf16bf16f32" if target.since(2, 4) else "bf16"
        return f"{source}f32"
    return source


def rnn_options(target: Target, direction: str) -> Iterator[str]:
    cell, activation = target.value("alg"), target.stated.get("activation", "").removeprefix("eltwise_")
    if cell not in _CELLS or (cell == "vanilla_rnn" and activation not in _ACTIVATIONS):
        raise Inexpressible(f"benchdnn has no cell {cell} {activation}")
    if "augru" in cell:
        target.need(2, 6, "AUGRU")
    if direction == "FWD_D":  # Until then it stood for inference.
        target.need(1, 8, "training an RNN forwards, with no backward pass")
    yield f"--prop={direction if target.since(1, 8) else direction.replace('FWD_I', 'FWD_D')}"
    yield f"--cfg={_configuration(target)} --alg={cell.upper()}"
    yield f"--direction={target.value('direction').rpartition('_')[2]}"
    yield f"--activation={activation.upper()}" * (cell == "vanilla_rnn")
    if flags := target.stated.get("flags"):
        target.need(3, 1, f"the flag {flags}")
        yield f"--flags={flags}"
    for option, names, since in (
        ("peephole", ("wei_peephole",), 3),
        ("projection", ("wei_proj", "wei_projection"), 4),
    ):
        if target.find(*names):
            target.need(1, since, option)
            yield f"--with-{option}=true"
    if not all(map(target.find, ("src_iter", "dst_iter", "bias"))):
        target.assumptions.append("benchdnn gives every RNN a bias, and a first and a last state")
    target.used_strides = True
    strided = any(each.strides for each in target.operands)
    target.assumptions += ["benchdnn chooses the strides of an RNN whose tensors are not dense"] * strided
    if target.since(1, 4):
        yield f"--trivial-strides={str(not strided).lower()}"
    if target.since(3, 5):
        layers = ("src_layer", "wei_layer", "dst_layer")
        yield f"--tag={':'.join(target.tag(target.get(f'diff_{name}', name)) for name in layers)}"
    else:
        target.assumptions.append("benchdnn before 3.5 chooses the layouts of an RNN")
    if not target.since(1, 4):
        target.shape = target.shape.replace("dic", "dlc").replace("dhc", "dic")
