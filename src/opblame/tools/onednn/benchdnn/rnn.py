"""Writes the options of benchdnn's `rnn` driver, which still has named configurations of types."""

from opblame.tools.onednn.benchdnn.common_options import Options, direction
from opblame.tools.onednn.benchdnn.translation import Inexpressible, Translation

_CELLS = ("vanilla_rnn", "vanilla_lstm", "vanilla_gru", "vanilla_augru", "lbr_gru", "lbr_augru")
_ACTIVATIONS = ("relu", "logistic", "tanh")


def _configuration_option(translation: Translation) -> str:
    source = translation.operand("src_layer").dtype
    result = translation.operand("dst_layer").dtype
    if source in ("u8", "s8"):
        state = translation.operand("src_iter", "dst_iter", "src_layer").dtype
        translation.assume("the scales of an 8-bit RNN's weights are not logged, and here are one for all")
        return f"--cfg={state}{source}{state}{result} --scaling=common"

    bias = translation.optional_operand("bias")
    has_wider_bias = source != "f32" and bias and bias.dtype == "f32"
    if not has_wider_bias:
        return f"--cfg={source}"
    if source == "f16":
        translation.require(3, 4, "an f16 RNN with an f32 bias")
    if translation.since(2, 7):
        return f"--cfg={source}f32"
    if translation.since(2, 4):
        return "--cfg=bf16f32bf16bf16bf16f32"
    return "--cfg=bf16"


def _propagation_option(translation: Translation, propagation: str) -> str:
    """Returns `--prop`. Before 1.8, `FWD_D` stood for inference."""
    if propagation == "FWD_D":
        translation.require(1, 8, "training an RNN forwards, with no backward pass")
    if propagation == "FWD_I" and not translation.since(1, 8):
        return "--prop=FWD_D"
    return f"--prop={propagation}"


def _optional_weights_options(translation: Translation) -> Options:
    if translation.optional_operand("wei_peephole"):
        translation.require(1, 3, "peephole")
        yield "--with-peephole=true"
    if translation.optional_operand("wei_proj", "wei_projection"):
        translation.require(1, 4, "projection")
        yield "--with-projection=true"


def _layout_options(translation: Translation) -> Options:
    translation.strides_are_handled = True
    has_strides = translation.has_strides()
    if has_strides:
        translation.assume("benchdnn chooses the strides of an RNN whose tensors are not dense")
    if translation.since(1, 4):
        yield f"--trivial-strides={'false' if has_strides else 'true'}"
    if translation.since(3, 5):
        names = ("src_layer", "wei_layer", "dst_layer")
        tags = [translation.tag(translation.operand(f"diff_{name}", name)) for name in names]
        yield f"--tag={':'.join(tags)}"
    else:
        translation.assume("benchdnn before 3.5 chooses the layouts of an RNN")


def rnn_options(translation: Translation) -> Options:
    """Yields the options of an RNN."""
    propagation = direction(translation)
    cell = translation.parameter("alg")
    activation = translation.auxiliary.get("activation", "").removeprefix("eltwise_")
    if cell not in _CELLS or (cell == "vanilla_rnn" and activation not in _ACTIVATIONS):
        raise Inexpressible(f"benchdnn has no cell {cell} {activation}")
    if "augru" in cell:
        translation.require(2, 6, "AUGRU")

    yield _propagation_option(translation, propagation)
    yield _configuration_option(translation)
    yield f"--alg={cell.upper()}"
    yield f"--direction={translation.parameter('direction').rpartition('_')[2]}"
    if cell == "vanilla_rnn":
        yield f"--activation={activation.upper()}"
    if flags := translation.auxiliary.get("flags"):
        translation.require(3, 1, f"the flag {flags}")
        yield f"--flags={flags}"
    yield from _optional_weights_options(translation)
    if not all(translation.optional_operand(name) for name in ("src_iter", "dst_iter", "bias")):
        translation.assume("benchdnn gives every RNN a bias, and a first and a last state")
    yield from _layout_options(translation)
    if not translation.since(1, 4):
        translation.shape = translation.shape.replace("dic", "dlc").replace("dhc", "dic")
