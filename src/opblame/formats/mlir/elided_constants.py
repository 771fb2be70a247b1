"""Leaves large constants out of MLIR's text, in each of their spellings."""

import re

from opblame.formats.elided_weights import (
    ELIDED,
    MOST_ELEMENTS,
    STRING,
    is_name,
    without_encoded_bytes,
    without_long_lists,
)
from opblame.formats.mlir.strings import unescaped

_LEFT_OUT = f"dense_resource<{ELIDED}>"
_DENSE_NUMBERS = re.compile(rf'dense<(?:"0x[0-9A-Fa-f]*"|\[(?:[^,>"\n]*+,){{{MOST_ELEMENTS}}}[^>"\n]*+)>')
_LIST = re.compile(r"(?<!fused)(?<!>)\[|(?<=array)<\w+: ?")
_SHUFFLE = re.compile(r'= "?(?:llvm\.shufflevector|vector\.shuffle)\b')
"""Its list says which lanes to take, and is a part of the instruction."""
_OPEN_LIST = re.compile(r"(?:dense|sparse|array)<|= *\[")
_STRING = re.compile(STRING)
_GLOBAL = re.compile(r"llvm\.mlir\.global")
_WEIGHT_SYMBOL = re.compile(r'(?:@|sym_name = ")_*constant')
_CONTROL = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]")
_TF_TENSOR = '"tftensor$'
_SHORTEST_BLOB = 2 * MOST_ELEMENTS


def _is_binary(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return True
    return bool(_CONTROL.search(data.removesuffix(b"\0")))


def _without_bytes(line: str) -> str:
    """LLVM's dialect holds a tensor as a string. Its bytes may happen to be letters."""
    is_weight = bool(_GLOBAL.search(line) and _WEIGHT_SYMBOL.search(line))

    def replace(found: re.Match[str]) -> str:
        if len(found[0]) <= MOST_ELEMENTS or is_name(found) or found[0] == '"llvm.mlir.global"':
            return found[0]
        data = unescaped(found[0])
        holds_values = is_weight or _is_binary(data) or found[0].startswith(_TF_TENSOR)
        return f'"{ELIDED}"' if holds_values and len(data) > MOST_ELEMENTS else found[0]

    return _STRING.sub(replace, line)


def without_weights(text: str) -> str:
    """Leaves out the large `dense<...>` constants of numbers. What is left can still be parsed."""
    return _DENSE_NUMBERS.sub(_LEFT_OUT, text) if "dense<" in text else text


def _without_lists(text: str) -> str:
    return without_long_lists(text, _LIST).replace("dense<[...]>", _LEFT_OUT)


def without_values(line: str) -> str:
    """Leaves out every list and blob of more than 16 elements, as a capture must."""
    line = without_weights(line)
    if line.count(",") >= MOST_ELEMENTS and not _SHUFFLE.search(line):
        line = _without_lists(line)
    if '"' in line and len(line) > _SHORTEST_BLOB:
        line = without_encoded_bytes(line)
        if "\\" in line or "mlir.global" in line or _TF_TENSOR in line:
            line = _without_bytes(line)
    return line


def _unclosed(line: str) -> int:
    bare = _STRING.sub("", line).replace("->", "")
    return bare.count("[") + bare.count("<") - bare.count("]") - bare.count(">")


def without_wrapped_values(lines: list[str]) -> list[str]:
    """A person may spread a list over lines. A long one shrinks to its first, and leaves the rest blank."""
    lines, index = list(lines), 0
    while index < len(lines):
        first, index = index, index + 1
        if not _OPEN_LIST.search(lines[first]):
            continue
        depth = _unclosed(lines[first])
        while depth > 0 and index < len(lines):
            depth, index = depth + _unclosed(lines[index]), index + 1
        if index > first + 1 and depth <= 0:
            joined = " ".join([lines[first], *map(str.strip, lines[first + 1 : index])])
            if (short := _without_lists(joined)) != joined:
                lines[first:index] = [short, *[""] * (index - first - 1)]
                continue
        index = first + 1
    return lines
