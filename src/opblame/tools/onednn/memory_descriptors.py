"""The tensors of a logged call, in each spelling that oneDNN has had."""

import re
from functools import lru_cache
from typing import NamedTuple

DTYPE = r"undef|f8_e\dm\d|f4_e\dm\d|e8m0|b?f\d+|tf32|[su]\d+|boolean|bin|nf4"
_JOINED = re.compile(rf"(\w+?)_({DTYPE})")
_TYPED = re.compile(rf"({DTYPE})_(\w+)")
_OLDEST_NAMES = {"in": "src", "out": "dst"}
_PLAIN = {
    "x": "a",
    "nc": "ab",
    "oi": "ab",
    "io": "ba",
    "ncw": "abc",
    "nwc": "acb",
    "oiw": "abc",
    "tnc": "abc",
}
_AXES = (("ncdhw", "nchw", "ncw"), ("goidhw", "oidhw", "goihw", "oihw", "goiw", "oiw"))


class Operand(NamedTuple):
    name: str
    dtype: str
    """Empty where the log does not say."""
    format: str = "blocked"
    tag: str = ""
    strides: str = ""
    """Empty for a dense tensor."""
    properties: str = ""
    """With an `a` if the caller left the layout to the library."""
    extra: str = ""
    """From the flags on: `f8:zpm1`, `f0_mask2`."""

    @property
    def layout(self) -> str:
        return (self.tag or self.format) + f" with strides {self.strides}" * bool(self.strides)


def _modern_tag(tag: str) -> str:
    """`aBcd8b` for `nChw8c`."""
    letters = set(re.findall("[a-z]", tag.lower()))
    axes = next((axes for group in _AXES for axes in group if set(axes) == letters), None)
    if axes is None:
        return _PLAIN.get(tag, tag)
    modern = "abcdef"[: len(axes)]
    return tag.translate(str.maketrans(axes + axes.upper(), modern + modern.upper()))


def _oldest(name: str, text: str) -> Operand:
    """`fsrc:nChw8c`, or `in:f32_nchw`."""
    dtype, tag = typed.groups() if (typed := _TYPED.fullmatch(text)) else ("", text)
    name = _OLDEST_NAMES.get(name, name.removeprefix("f"))
    return Operand(name, "undef" if tag == "undef" else dtype, tag=_modern_tag(tag))


def _operand(text: str) -> Operand:
    name, *parts = text.split(":")
    if joined := _JOINED.fullmatch(name):
        name, dtype = joined.groups()
    elif len(parts) < 3:
        return _oldest(name, ":".join(parts))
    else:
        dtype = parts.pop(0)
    if re.fullmatch(r"(in|out)\d+", name):  # A graph's logical tensor: id, layout, property, sizes, strides.
        return Operand(name, dtype, "".join(parts[1:2]), strides="".join(parts[4:5]))
    properties, kind, *rest = [*parts, "", ""][: max(2, len(parts))]
    flags = next(
        (i for i, part in enumerate(rest) if re.fullmatch(r"f[\da-f]+(_mask\d+)?", part) and i), len(rest)
    )
    tag, *strides = rest[:flags] or [""]
    if kind == "sparse":
        tag, strides = ":".join(filter(None, rest[:flags])), []
    return Operand(name, dtype, kind, tag, "".join(strides[:1]), properties, ":".join(rest[flags:]))


@lru_cache(maxsize=4096)
def operands(tensors: str) -> tuple[Operand, ...]:
    """Without those that are absent."""
    return tuple(operand for operand in map(_operand, tensors.split()) if operand.dtype != "undef")


@lru_cache(maxsize=4096)
def layouts(tensors: str) -> str:
    """The same in every version: a bias has but one layout, and a workspace is the implementation's."""
    found = [each for each in operands(tensors) if not each.name.startswith(("bia", "ws", "diff_bia"))]
    return " ".join(f"{each.name.replace('data', 'src')}:{each.layout}" for each in found)
