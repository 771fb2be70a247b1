"""Tells from an op's type what work it does. Each dialect has a module with its table.

The tables are here and not with the tools, because a stored capture has only an op's type, and one tool's
dialect shows in the files of others. A type with a prefix, such as `tf.Conv2D`, is looked up in that dialect
alone. A bare one goes to the first dialect that lists it.
"""

import re
from functools import cache

from opblame.model.op_kinds import aten, hlo, onnx, openvino, tensorflow
from opblame.model.op_kinds.kind import CONTRACTIONS, ELEMENTWISE, HELPERS, Dialect, Kind, matches
from opblame.model.op_kinds.schedule_ops import is_control, manages_memory

__all__ = [
    "CONTRACTIONS",
    "ELEMENTWISE",
    "HELPERS",
    "Kind",
    "draws_random_numbers",
    "is_control",
    "is_varying",
    "is_view",
    "keeps_state",
    "kind_of_op",
    "manages_memory",
    "may_draw_random_numbers",
]

_BY_PREFIX = {
    tensorflow.PREFIX: tensorflow.TENSORFLOW,
    **dict.fromkeys((aten.PREFIX, *aten.OTHER_PREFIXES), aten.ATEN),
    **dict.fromkeys(hlo.PREFIXES, hlo.HLO),
}
_WITHOUT_PREFIX = (onnx.ONNX, openvino.OPENVINO, tensorflow.BARE_TENSORFLOW, hlo.HLO)
_SOUNDS_RANDOM = re.compile("Random|Multinomial|Bernoulli|TruncatedNormal|Dropout")
_OTHER_VIEWS = ("collapse_shape", "expand_shape", "ExpandDims", "get-tuple-element")
"""These are views too, though no table lists them without a prefix."""


def _dialects(op_type: str) -> tuple[tuple[Dialect, ...], str]:
    """Returns the dialects that the type may be of, and its name in their tables."""
    for prefix, dialect in _BY_PREFIX.items():
        if op_type.startswith(prefix):
            return (dialect,), op_type.removeprefix(prefix)
    return _WITHOUT_PREFIX, op_type


@cache
def kind_of_op(op_type: str) -> Kind:
    """Returns the kind of an op of this type, or `OTHER` if no table lists it."""
    dialects, name = _dialects(op_type)
    for dialect in dialects:
        kind = dialect.kind_of(name)
        if kind is not Kind.OTHER:
            return kind
    return Kind.OTHER


@cache
def draws_random_numbers(op_type: str) -> bool:
    """Returns whether the op is known to draw new random numbers in each call."""
    dialects, name = _dialects(op_type)
    return any(matches(dialect.random, name) for dialect in dialects)


def may_draw_random_numbers(op_type: str) -> bool:
    """Returns whether the op may draw random numbers, as a dropout does in training, going by its name."""
    return draws_random_numbers(op_type) or bool(_SOUNDS_RANDOM.search(op_type))


@cache
def keeps_state(op_type: str) -> bool:
    """Returns whether the op's result is what an earlier inference left behind."""
    dialects, name = _dialects(op_type)
    return any(matches(dialect.stateful, name) for dialect in dialects)


@cache
def is_varying(op_type: str) -> bool:
    """Returns whether equal inputs may give different results, so that the op cannot be folded or merged."""
    return draws_random_numbers(op_type) or keeps_state(op_type)


@cache
def is_view(op: str) -> bool:
    """Returns whether the op's result is its operand's bytes, in any dialect."""
    name = op.rpartition(".")[2]
    return name in _OTHER_VIEWS or kind_of_op(name) in (Kind.VIEW, Kind.IDENTITY)
