"""Values as they pass between processes, and into a reproducer's script.

It needs only numpy, which lacks bfloat16, the floats of 8 bits and the integers of 4. An array of such a
narrow type travels *tagged*: as records of one unsigned field, which is named after the type and holds the
bits of one value. A sequence is a list.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np


def narrow_type(array: Any) -> str | None:
    """The name of a tagged array's type; None for any other value."""
    names = getattr(getattr(array, "dtype", None), "names", None)
    return str(names[0]) if names else None


def bits_of(name: str) -> int:
    """The width of a narrow type, such as 8 for `float8_e5m2`."""
    return int(re.findall(r"\d+", name)[0])


def to_bytes(array: Any) -> Any:
    """A tagged array as a runtime keeps it: values of under 8 bits share a byte, low bits first."""
    raw, bits = np.frombuffer(array.tobytes(), np.uint8), bits_of(array.dtype.names[0])
    if bits >= 8:
        return raw
    return np.packbits(np.unpackbits(raw[:, None], axis=1, count=bits, bitorder="little"), bitorder="little")


def from_bytes(content: bytes, name: str, shape: Any) -> Any:
    """The inverse of `to_bytes`."""
    raw, bits = np.frombuffer(content, np.uint8), bits_of(name)
    if bits < 8:
        flags = np.unpackbits(raw, count=bits * int(np.prod(shape)), bitorder="little")
        raw = np.packbits(flags.reshape(-1, bits), axis=1, bitorder="little")
    return raw.ravel().view([(name, f"u{(bits + 7) // 8}")]).reshape(shape)


def tagged(array: Any) -> Any:
    """The inverse of `untagged`."""
    if array.dtype.type.__module__ != "ml_dtypes":
        return array
    return array.view([(array.dtype.name, f"u{array.dtype.itemsize}")])


def untagged(array: Any) -> Any:
    """With a type that numpy can compute in. Only a tagged array needs the package ml_dtypes for that."""
    name = narrow_type(array)
    return array.view(getattr(__import__("ml_dtypes"), name)) if name else array


def load_values(file: Any) -> dict[str, Any]:
    """Reads what `save_values` wrote."""
    values: dict[str, Any] = {}
    with np.load(file) as arrays:
        for key in arrays.files:
            element = re.fullmatch(r"(.*)\[(\d*)\]", key)
            if element is None:
                values[key] = arrays[key]
            elif element[2]:
                values.setdefault(element[1], []).append(arrays[key])
            else:
                values[element[1]] = []
    return values


def save_values(file: Any, values: dict[str, Any], compressed: bool = False) -> None:
    """Writes an .npz file. The elements of a sequence `x` are `x[0]` and so on, and an empty one is `x[]`."""
    arrays = {}
    for name, value in values.items():
        if not isinstance(value, list):
            arrays[name] = _storable(value)
        elif value:
            arrays.update({f"{name}[{index}]": _storable(each) for index, each in enumerate(value)})
        else:
            arrays[f"{name}[]"] = np.zeros(0)
    (np.savez_compressed if compressed else np.savez)(file, **arrays)


def _storable(value: Any) -> Any:
    """A map stands as its values, and an optional that is absent as no values."""
    if value is None:
        return np.zeros(0)
    if isinstance(value, dict):
        value = np.asarray(list(value.values()))
        if value.dtype == np.float64:  # ZipMap's are float32, which Python's floats have widened.
            value = value.astype(np.float32)
    array = np.asarray(value)
    if array.dtype.kind in "OS":
        texts = [
            each.decode(errors="backslashreplace") if isinstance(each, bytes) else each for each in array.flat
        ]
        return np.array(texts, str).reshape(array.shape)
    return tagged(array)
