"""Glow's types and names."""

import re

from opblame.formats.elided_weights import without_long_lists
from opblame.model.dtypes import BF16, F16, F32, F64, I32, I64, U8
from opblame.model.graph import UNKNOWN, Tensor

_TYPE = re.compile(r"(\w+)(?:\[[^\]]*\])*<(\d{1,9}(?::\d+)?(?: x \d{1,9}(?::\d+)?){0,7}|)>")
_ELEMENTS = {"float": F32, "float16": F16, "bfloat16": BF16, "float64": F64, "index": I64}
_ELEMENTS |= {"index32": I32, "index64": I64, "ui8": U8, "ui8fused": U8, "ui8fusedfp16": U8}
_LIST = re.compile(r"\[")
_SERIAL = re.compile(r"__\d+$")


def read_type(text: str) -> Tensor:
    """`float<8 x 28>`, or `i8[S:0.02 O:-128][0.000,6.505]<1 x 56>`."""
    if not (found := _TYPE.fullmatch(text.strip())):
        return UNKNOWN
    sizes = tuple(int(size.partition(":")[0]) for size in found[2].split(" x ") if size)
    dtype = _ELEMENTS.get(found[1])
    return Tensor(dtype.name if dtype else found[1], sizes)


def without_values(text: str) -> str:
    """A node's or an instruction's member may be a long list of numbers."""
    return without_long_lists(text, _LIST)


def legal(name: str) -> str:
    """As Glow spells it: it replaces each byte that no identifier may have."""
    spelled = re.sub(rb"\W", b"_", name.encode(errors="replace")).decode()
    return "A" * (not spelled or spelled[0].isdigit()) + spelled


def stem(name: str) -> str:
    """Without the number that keeps it apart from others."""
    return _SERIAL.sub("", name)
