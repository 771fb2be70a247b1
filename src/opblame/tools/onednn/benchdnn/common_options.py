"""Writes the options that several of benchdnn's drivers share: the direction, the algorithm and the types."""

import re
from collections.abc import Iterator

from opblame.tools.onednn.benchdnn.translation import Inexpressible, Translation, Version
from opblame.tools.onednn.memory_descriptors import Operand

Options = Iterator[str]

_DIRECTIONS = {
    "forward_training": "FWD_D",
    "forward_inference": "FWD_I",
    "forward_scoring": "FWD_I",
    "backward_data": "BWD_D",
    "backward_weights": "BWD_W",
    "backward": "BWD_DW",
}
_NAMED_CONFIGURATION = re.compile(
    r"""
    f(16|32|64)                                         # One float type for all three tensors.
    | [su]8s8\w+                                        # 8-bit integers.
    | (?P<half>b?f16)(?P=half)((?P=half)|f32|[su]8)     # A 16-bit source and weights.
    | f32(?P<data>b?f16)(?P=data)                       # Only the source is f32.
    | (?P<weights>b?f16)f32(?P=weights)                 # Only the weights are f32.
    | f32f32[su]8                                       # Only the result is quantised.
    """,
    re.VERBOSE,
)
"""This matches the types of a source, weights and a result that older versions have a `--cfg` for."""


def look_up(table: dict[str, str], logged: str, what: str) -> str:
    """Returns benchdnn's word for a logged one, and raises `Inexpressible` if it has none."""
    if logged not in table:
        raise Inexpressible(f"benchdnn has no {what} {logged}")
    return table[logged]


def direction(translation: Translation) -> str:
    """Returns benchdnn's word for the call's direction, such as `FWD_I`."""
    return look_up(_DIRECTIONS, translation.call.direction, "direction")


def algorithm(translation: Translation) -> str:
    """Returns the call's algorithm without the name of its kind, such as `relu`."""
    name = translation.parameter("alg").removeprefix(f"{translation.call.kind}_")
    return name.replace("_use_dst_for_bwd", "_dst")


def types_option(translation: Translation, tensors: list[Operand], *, dt_since: Version) -> str:
    """Returns `--dt`, or for an older driver the `--cfg` whose name joins the types."""
    dtypes = [tensor.dtype for tensor in tensors]
    joined = ":".join(dtypes)
    if translation.since(*dt_since):
        return f"--dt={joined}"
    has_weights = len(dtypes) == 3
    is_named_by_one_type = len(set(dtypes)) == 1 and (not has_weights or dtypes[0] in ("f16", "f32", "f64"))
    name = dtypes[0] if is_named_by_one_type else "".join(dtypes)
    if has_weights and not _NAMED_CONFIGURATION.fullmatch(name):
        translation.require(*dt_since, f"the types {joined}")
    if dtypes[0] in ("u8", "s8") and dtypes[-1] in ("f16", "bf16"):
        translation.require(2, 6, f"the types {joined}")
    if translation.auxiliary.get("alg") == "convolution_winograd":
        name += "_wino"
    return f"--cfg={name}"
