"""Reads the attributes of a logged call, in the spellings of oneDNN 1.1 to 2.2 and of later versions."""

import re
from functools import lru_cache
from typing import NamedTuple

from opblame.tools.onednn.memory_descriptors import DTYPE

_OLD_ATTRIBUTE = re.compile(r"(?P<name>\w+):(?P<value>'[^']*'|[^;]*);")
_OLD_ITEM_SEPARATOR = re.compile(r"_(?=(?:src|wei|dst|msrc)\d*:)")
_ITEM_SEPARATOR = re.compile(r"(?<!\de)\+")
"""This matches a plus sign, except in a number such as `1e+06`."""
_OLD_NAMES = {"scratchpad_mode": "scratchpad", "fpmath_mode": "fpmath"}
_LIST_ATTRIBUTES = ("post-ops", "scales", "zero-points", "precomputed-reductions", "rounding-mode")

Attributes = dict[str, tuple[str, ...]]
"""This maps an attribute's name, without `attr-`, to its items. Most attributes have one item."""


class Quantiser(NamedTuple):
    """One argument's scales or zero points."""

    argument: str
    mask: str
    value: str = ""
    """This is `*` if the value is given at run time, and empty if the log does not say."""
    dtype: str = ""
    groups: str = ""
    mode: str = ""


def _modern_name(name: str) -> str:
    return _OLD_NAMES.get(name, name).replace("_", "-")


def _read_old_attributes(text: str) -> Attributes:
    """Reads text such as `oscale:0;post_ops:'sum;eltwise_relu;';`."""
    attributes: Attributes = {}
    for old_name, quoted_value in _OLD_ATTRIBUTE.findall(text):
        name = _modern_name(old_name)
        value = quoted_value.strip("'")
        items = value.split(";") if name == "post-ops" else _OLD_ITEM_SEPARATOR.split(value)
        attributes[name] = tuple(item for item in items if item)
    return attributes


@lru_cache(maxsize=4096)
def read_attributes(text: str) -> Attributes:
    """Reads text such as `attr-scales:src0:0+wei:1 attr-post-ops:sum+eltwise_relu`, or its old spelling."""
    if text.endswith(";") and not text.startswith("attr-"):
        return _read_old_attributes(text)
    attributes: Attributes = {}
    for word in text.split():
        logged_name, _, value = word.removeprefix("attr-").rstrip(";").partition(":")
        name = _modern_name(logged_name)
        attributes[name] = tuple(_ITEM_SEPARATOR.split(value)) if name in _LIST_ATTRIBUTES else (value,)
    return attributes


def read_quantiser(item: str) -> Quantiser:
    """Reads `argument:mask[:detail...]`. Versions differ in the details, so each is told by its form."""
    argument, *details = item.split(":")
    mask = details.pop(0) if details else ""
    quantiser = Quantiser(
        argument="src" if argument == "src0" else argument,
        mask="0" if mask == "common" else mask,
    )
    for detail in details:
        if detail.endswith("nan"):  # oneDNN marks a value that is given at run time with a NaN.
            quantiser = quantiser._replace(value="*")
        elif re.fullmatch(DTYPE, detail):
            quantiser = quantiser._replace(dtype=detail)
        elif re.fullmatch(r"\d+x\d+", detail):
            quantiser = quantiser._replace(groups=detail)
        elif detail[:1].isalpha():
            quantiser = quantiser._replace(mode=detail)
        else:
            quantiser = quantiser._replace(value=detail)
    return quantiser


def split_post_op(item: str) -> list[str]:
    """Returns a post-op's name and then its parameters. Older versions print `dw:k3s1p1` as `dw_k3s1p1`."""
    return item.replace("dw_k", "dw:k").split(":")


def normalise_number(text: str) -> str:
    """Gives `0.500000` and `0.5` one spelling. Text that is not a number stays as it is."""
    try:
        return f"{float(text):g}"
    except ValueError:
        return text
