"""The attributes of a logged call, in the spellings of 1.1 to 2.2 and of later versions."""

import re
from functools import lru_cache
from typing import NamedTuple

from opblame.tools.onednn.memory_descriptors import DTYPE

_OLD = re.compile(r"(\w+):('[^']*'|[^;]*);")
_PLUS = re.compile(r"(?<!\de)\+")
_OLD_NAMES = {"scratchpad_mode": "scratchpad", "fpmath_mode": "fpmath"}
_LISTS = ("post-ops", "scales", "zero-points", "precomputed-reductions", "rounding-mode")

Attributes = dict[str, tuple[str, ...]]
"""By name without `attr-`: its items, of which most have one."""


class Quantiser(NamedTuple):
    """One argument's scales or zero points."""

    argument: str
    mask: str
    value: str = ""
    """`*` if it is given at run time, and empty if the log does not say."""
    dtype: str = ""
    groups: str = ""
    mode: str = ""


@lru_cache(maxsize=4096)
def attributes(text: str) -> Attributes:
    found: Attributes = {}
    if text.endswith(";") and not text.startswith("attr-"):
        for name, value in _OLD.findall(text):
            name, value = _OLD_NAMES.get(name, name).replace("_", "-"), value.strip("'")
            parts = (
                value.split(";") if name == "post-ops" else re.split(r"_(?=(?:src|wei|dst|msrc)\d*:)", value)
            )
            found[name] = tuple(filter(None, parts))
        return found
    for word in text.split():
        name, _, value = word.removeprefix("attr-").rstrip(";").partition(":")
        name = _OLD_NAMES.get(name, name).replace("_", "-")
        found[name] = tuple(_PLUS.split(value)) if name in _LISTS else (value,)
    return found


def quantiser(item: str) -> Quantiser:
    argument, mask, *rest = [*item.split(":"), ""][: max(2, item.count(":") + 1)]
    found = Quantiser("src" if argument == "src0" else argument, "0" if mask == "common" else mask)
    for part in ("*" if part.endswith("nan") else part for part in rest):
        if re.fullmatch(DTYPE, part):
            found = found._replace(dtype=part)
        elif re.fullmatch(r"\d+x\d+", part):
            found = found._replace(groups=part)
        else:
            found = found._replace(mode=part) if part[:1].isalpha() else found._replace(value=part)
    return found


def number(text: str) -> str:
    """One spelling for `0.500000` and `0.5`."""
    try:
        return f"{float(text):g}"
    except ValueError:
        return text
