"""Converts between MLIR's `dense<...>` attributes and numpy arrays."""

import json
import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.strings import unescaped
from opblame.tools.tensorflow.dialect.module import Dense, Type

_SCALAR = re.compile(r"[-+.\w]+")


def _read_float(word: str, dtype: np.dtype[Any]) -> Any:
    if word.startswith("0x"):  # NaN and infinity are printed as their bits.
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
    return float(word)


def _read_hex(text: str, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    """Reads raw bytes such as `"0x0000803F"`. Booleans may be packed, eight to a byte."""
    raw = np.frombuffer(bytes.fromhex(text[len('"0x') : -1]), np.uint8)
    if dtype.kind == "b" and len(raw) < count:
        return np.unpackbits(raw, count=count, bitorder="little").view(bool)
    return raw.view(dtype)


def _read_elements(text: str, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    if dtype.kind == "O":
        return np.array([unescaped(string) for string in re.findall(STRING, text)], object)
    if text.startswith('"0x'):
        return _read_hex(text, dtype, count)
    words = _SCALAR.findall(text)
    if dtype.kind == "b":
        return np.array([word == "true" for word in words], bool)
    is_quantised = bool(dtype.names)  # TensorFlow's quantised types are structs of one integer.
    if dtype.kind in "iu" or is_quantised:
        # Through 64 unsigned bits, a value fits its type whether it was printed as signed or as unsigned.
        return np.array([int(word) % 2**64 for word in words], np.uint64).astype(dtype)
    component = np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
    return np.array([_read_float(word, component) for word in words], component).view(dtype)


def to_array(dense: Dense, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Returns an attribute's values. A splat comes as a broadcast view, which takes no room."""
    shape = tuple(int(size or 0) for size in dense.type.shape or ())
    elements = _read_elements(dense.values, dtype, math.prod(shape))
    if len(elements) == 1:
        return np.broadcast_to(elements.reshape(()), shape)
    return elements.reshape(shape)


def dense_text(array: NDArray[Any], tensor_type: Type) -> str:
    """Writes an array as an attribute, with the array's shape and the element type of `tensor_type`."""
    if not array.size:
        values = ""
    elif array.dtype.kind == "b":
        values = str(array.tolist()).lower()
    elif array.dtype.kind in "OU":
        values = json.dumps(array.tolist(), ensure_ascii=False)
    else:
        values = f'"0x{array.tobytes().hex().upper()}"'
    return f"dense<{values}> : {tensor_type.with_shape(array.shape)}"
