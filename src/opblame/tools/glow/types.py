"""Reads Glow's tensor types, and spells names as Glow does."""

import re

from opblame.formats.elided_weights import without_long_lists
from opblame.model.dtypes import BF16, F16, F32, F64, I32, I64, U8
from opblame.model.graph import UNKNOWN, Tensor

_DIMENSION = r"\d{1,9}(?::\d+)?"
_TYPE = re.compile(
    r"(?P<element>\w+)"
    r"(?:\[[^\]]*\])*"  # A quantised type has its scale, offset and range in brackets.
    rf"<(?P<dimensions>{_DIMENSION}(?: x {_DIMENSION}){{0,7}}|)>"
)
_ELEMENT_TYPES = {
    "float": F32,
    "float16": F16,
    "bfloat16": BF16,
    "float64": F64,
    "index": I64,
    "index32": I32,
    "index64": I64,
    "ui8": U8,
    "ui8fused": U8,
    "ui8fusedfp16": U8,
}
_LIST_START = re.compile(r"\[")
_SERIAL_NUMBER = re.compile(r"__\d+$")


def read_type(text: str) -> Tensor:
    """Reads a type such as `float<8 x 28>` or `i8[S:0.02 O:-128][0.000,6.505]<1 x 56>`.

    Returns `UNKNOWN` for text that is not a type.
    """
    match = _TYPE.fullmatch(text.strip())
    if not match:
        return UNKNOWN
    shape = tuple(int(size.partition(":")[0]) for size in match["dimensions"].split(" x ") if size)
    dtype = _ELEMENT_TYPES.get(match["element"])
    return Tensor(dtype.name if dtype else match["element"], shape)


def without_values(text: str) -> str:
    """Elides the long lists of numbers that a member of a node or an instruction may hold."""
    return without_long_lists(text, _LIST_START)


def legal_name(name: str) -> str:
    """Returns a name as Glow spells it, which replaces each byte that an identifier may not have."""
    spelled = re.sub(rb"\W", b"_", name.encode(errors="replace")).decode()
    if not spelled or spelled[0].isdigit():
        return "A" + spelled
    return spelled


def without_serial_number(name: str) -> str:
    """Removes the suffix, such as `__2`, with which Glow makes a name unique."""
    return _SERIAL_NUMBER.sub("", name)


def result_name(node: str, number: int) -> str:
    """Returns the name of a node's result. The first result has the node's own name."""
    return f"{node}:{number}" if number else node
