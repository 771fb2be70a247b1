"""Reads the tensors of a logged call, in each spelling that oneDNN has had."""

import re
from functools import lru_cache
from typing import NamedTuple

DTYPE = r"undef|f8_e\dm\d|f4_e\dm\d|e8m0|b?f\d+|tf32|[su]\d+|boolean|bin|nf4"
"""This pattern matches the name of a data type."""

_NAME_WITH_DTYPE = re.compile(rf"(?P<name>\w+?)_(?P<dtype>{DTYPE})")
_DTYPE_WITH_TAG = re.compile(rf"(?P<dtype>{DTYPE})_(?P<tag>\w+)")
_LOGICAL_TENSOR_NAME = re.compile(r"(in|out)\d+")
_FLAGS = re.compile(r"f[\da-f]+(_mask\d+)?")
_MIN_MODERN_FIELDS = 3
"""After its name, a descriptor of oneDNN 1.0 or later has at least this many fields."""

_MKLDNN_NAMES = {"in": "src", "out": "dst"}
_MKLDNN_PLAIN_TAGS = {
    "x": "a",
    "nc": "ab",
    "oi": "ab",
    "io": "ba",
    "ncw": "abc",
    "nwc": "acb",
    "oiw": "abc",
    "tnc": "abc",
}
_MKLDNN_AXIS_ORDERS = ("ncdhw", "nchw", "ncw", "goidhw", "oidhw", "goihw", "oihw", "goiw", "oiw")
"""These are the logical orders of the axes of data and of weights, which today are `a`, `b` and so on."""


class Operand(NamedTuple):
    """One tensor of a call."""

    name: str
    dtype: str
    """This is empty where the log does not say."""
    format: str = "blocked"
    tag: str = ""
    strides: str = ""
    """This is empty for a dense tensor."""
    properties: str = ""
    """This has an `a` if the caller left the layout to the library."""
    extra: str = ""
    """This is the text from the flags on, such as `f8:zpm1` or `f0_mask2`."""

    @property
    def layout(self) -> str:
        """Describes how the tensor lies in memory."""
        layout = self.tag or self.format
        return f"{layout} with strides {self.strides}" if self.strides else layout


def _modern_tag(tag: str) -> str:
    """Respells a layout of MKL-DNN, such as `nChw8c`, as today's, such as `aBcd8b`."""
    letters = set(re.findall("[a-z]", tag.lower()))
    for axes in _MKLDNN_AXIS_ORDERS:
        if set(axes) == letters:
            modern_axes = "abcdef"[: len(axes)]
            return tag.translate(str.maketrans(axes + axes.upper(), modern_axes + modern_axes.upper()))
    return _MKLDNN_PLAIN_TAGS.get(tag, tag)


def _read_mkldnn_operand(name: str, text: str) -> Operand:
    """Reads the two halves of `fsrc:nChw8c` or `in:f32_nchw`."""
    dtype = ""
    tag = text
    if typed := _DTYPE_WITH_TAG.fullmatch(text):
        dtype, tag = typed.groups()
    if tag == "undef":
        dtype = "undef"
    return Operand(_MKLDNN_NAMES.get(name, name.removeprefix("f")), dtype, tag=_modern_tag(tag))


def _field(fields: list[str], index: int) -> str:
    return fields[index] if index < len(fields) else ""


def _read_memory_descriptor(name: str, dtype: str, fields: list[str]) -> Operand:
    """Reads `properties:format:tag[:strides]:flags[:more]`."""
    format_kind = _field(fields, 1)
    rest = fields[2:]
    # The first of the rest is the tag, even if it looks like flags.
    flags_index = next((index for index in range(1, len(rest)) if _FLAGS.fullmatch(rest[index])), len(rest))
    layout = rest[:flags_index]
    if format_kind == "sparse":
        tag = ":".join(part for part in layout if part)
        strides = ""
    else:
        tag = _field(layout, 0)
        strides = _field(layout, 1)
    extra = ":".join(rest[flags_index:])
    return Operand(name, dtype, format_kind, tag, strides, properties=_field(fields, 0), extra=extra)


def _read_operand(text: str) -> Operand:
    """Reads `src_f32:...`, today's `src:f32:...`, or a tensor of MKL-DNN."""
    name, *fields = text.split(":")
    if joined := _NAME_WITH_DTYPE.fullmatch(name):
        name, dtype = joined.groups()
    elif len(fields) < _MIN_MODERN_FIELDS:
        return _read_mkldnn_operand(name, ":".join(fields))
    else:
        dtype = fields.pop(0)
    if _LOGICAL_TENSOR_NAME.fullmatch(name):  # The graph API prints `id:layout:property:sizes:strides`.
        return Operand(name, dtype, format=_field(fields, 1), strides=_field(fields, 4))
    return _read_memory_descriptor(name, dtype, fields)


@lru_cache(maxsize=4096)
def read_operands(tensors: str) -> tuple[Operand, ...]:
    """Reads a call's tensors, and leaves out the optional ones that it was not given."""
    return tuple(operand for operand in map(_read_operand, tensors.split()) if operand.dtype != "undef")


@lru_cache(maxsize=4096)
def describe_layouts(tensors: str) -> str:
    """Describes the layouts of a call's tensors, in the same words for every version.

    It leaves out a bias, which has only one layout, and a workspace, which is the implementation's own.
    """
    descriptions = []
    for operand in read_operands(tensors):
        if not operand.name.startswith(("bia", "ws", "diff_bia")):
            name = operand.name.replace("data", "src")
            descriptions.append(f"{name}:{operand.layout}")
    return " ".join(descriptions)
