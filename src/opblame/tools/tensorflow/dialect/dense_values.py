"""Between MLIR's `dense<...>` and numpy."""

import json
import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opblame.formats.mlir.syntax import STRING, unescaped
from opblame.tools.tensorflow.dialect.module import Dense, Type

_SCALAR = re.compile(r"[-+.\w]+")


def _float(word: str, dtype: np.dtype[Any]) -> Any:
    """NaN and infinity are printed as their bits."""
    return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype) if word.startswith("0x") else float(word)


def to_array(dense: Dense, dtype: np.dtype[Any]) -> NDArray[Any]:
    """One value that stands for all comes as a view, which takes no room."""
    shape, text = tuple(int(size or 0) for size in dense.type.shape or ()), dense.values
    if dtype.kind == "O":
        flat = np.array([unescaped(each) for each in re.findall(STRING, text)], object)
    elif text.startswith('"0x'):
        raw = np.frombuffer(bytes.fromhex(text[3:-1]), np.uint8)
        is_packed = dtype.kind == "b" and len(raw) < math.prod(shape)
        flat = (
            np.unpackbits(raw, count=math.prod(shape), bitorder="little").view(bool)
            if is_packed
            else raw.view(dtype)
        )
    elif dtype.kind == "b":
        flat = np.array([word == "true" for word in _SCALAR.findall(text)], bool)
    elif dtype.kind in "iu" or dtype.names:
        flat = np.array([int(word) % 2**64 for word in _SCALAR.findall(text)], np.uint64).astype(dtype)
    else:
        part = np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
        flat = np.array([_float(word, part) for word in _SCALAR.findall(text)], part).view(dtype)
    return np.broadcast_to(flat.reshape(()), shape) if len(flat) == 1 else flat.reshape(shape)


def dense_text(array: NDArray[Any], kind: Type) -> str:
    if array.dtype.kind == "b":
        values = str(array.tolist()).lower()
    elif array.dtype.kind in "OU":
        values = json.dumps(array.tolist(), ensure_ascii=False)
    else:
        values = f'"0x{array.tobytes().hex().upper()}"'
    return f"dense<{values if array.size else ''}> : {kind.with_shape(array.shape)}"
