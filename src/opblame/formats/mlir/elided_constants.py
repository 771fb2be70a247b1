"""Leaves large constants out of MLIR's text, in each of their spellings."""

import re

from opblame.formats.elided_weights import (
    ELIDED,
    MAX_ELEMENTS,
    STRING,
    is_name,
    without_encoded_bytes,
    without_long_lists,
)
from opblame.formats.mlir.strings import unescaped

_ELIDED_CONSTANT = f"dense_resource<{ELIDED}>"
_DENSE_NUMBERS = re.compile(rf'dense<(?:"0x[0-9A-Fa-f]*"|\[(?:[^,>"\n]*+,){{{MAX_ELEMENTS}}}[^>"\n]*+)>')
"""Matches a `dense<...>` of hexadecimal bytes, or of a long list of numbers."""
_LIST_START = re.compile(r"(?<!fused)(?<!>)\[|(?<=array)<\w+: ?")
"""Matches where a list or an `array<i64: ...>` begins, but not the parts of a fused location."""
_SHUFFLE = re.compile(r'= "?(?:llvm\.shufflevector|vector\.shuffle)\b')
"""A shuffle's list says which lanes to take, and is a part of the instruction."""
_WRAPPED_LIST_START = re.compile(r"(?:dense|sparse|array)<|= *\[")
_STRING = re.compile(STRING)
_LLVM_GLOBAL = re.compile(r"llvm\.mlir\.global")
_WEIGHT_SYMBOL = re.compile(r'(?:@|sym_name = ")_*constant')
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]")
_TF_TENSOR = '"tftensor$'
_MIN_BLOB_LENGTH = 2 * MAX_ELEMENTS


def _is_binary(data: bytes) -> bool:
    """Says whether the bytes are not text. A final zero is allowed, as a C string has it."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return True
    return bool(_CONTROL_CHARACTER.search(data.removesuffix(b"\0")))


def _without_byte_strings(line: str) -> str:
    """Leaves out the strings that are tensors, as in LLVM's dialect. Their bytes may happen to be letters."""
    is_weight = bool(_LLVM_GLOBAL.search(line) and _WEIGHT_SYMBOL.search(line))

    def replace(string: re.Match[str]) -> str:
        literal = string[0]
        if len(literal) <= MAX_ELEMENTS or is_name(string) or literal == '"llvm.mlir.global"':
            return literal
        data = unescaped(literal)
        holds_values = is_weight or _is_binary(data) or literal.startswith(_TF_TENSOR)
        return f'"{ELIDED}"' if holds_values and len(data) > MAX_ELEMENTS else literal

    return _STRING.sub(replace, line)


def without_weights(text: str) -> str:
    """Leaves out the large `dense<...>` constants of numbers. What is left can still be parsed."""
    return _DENSE_NUMBERS.sub(_ELIDED_CONSTANT, text) if "dense<" in text else text


def _without_lists(text: str) -> str:
    return without_long_lists(text, _LIST_START).replace("dense<[...]>", _ELIDED_CONSTANT)


def without_values(line: str) -> str:
    """Leaves out every list and blob of more than 16 elements, as a capture must."""
    line = without_weights(line)
    if line.count(",") >= MAX_ELEMENTS and not _SHUFFLE.search(line):
        line = _without_lists(line)
    if '"' in line and len(line) > _MIN_BLOB_LENGTH:
        line = without_encoded_bytes(line)
        if "\\" in line or "mlir.global" in line or _TF_TENSOR in line:
            line = _without_byte_strings(line)
    return line


def _bracket_balance(line: str) -> int:
    """Returns how many more square and angle brackets a line opens than it closes."""
    code = _STRING.sub("", line).replace("->", "")
    return code.count("[") + code.count("<") - code.count("]") - code.count(">")


def _end_of_wrapped_list(lines: list[str], first: int) -> int | None:
    """Returns the index after the last line of a list that opens on line `first` and closes later."""
    if not _WRAPPED_LIST_START.search(lines[first]):
        return None
    depth = _bracket_balance(lines[first])
    if depth <= 0:
        return None
    for index in range(first + 1, len(lines)):
        depth += _bracket_balance(lines[index])
        if depth <= 0:
            return index + 1
    return None


def without_wrapped_values(lines: list[str]) -> list[str]:
    """Leaves out the long lists that a person spread over lines. All lines but the first become blank."""
    lines = list(lines)
    for first in range(len(lines)):
        end = _end_of_wrapped_list(lines, first)
        if end is None:
            continue
        continuation = lines[first + 1 : end]
        joined = " ".join([lines[first], *map(str.strip, continuation)])
        shortened = _without_lists(joined)
        if shortened != joined:
            lines[first] = shortened
            lines[first + 1 : end] = [""] * len(continuation)
    return lines
