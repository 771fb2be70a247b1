"""Converts values as they pass between processes, and into a reproducer's script.

It needs only numpy, which lacks bfloat16, the floats of 8 bits and the integers of 4. An array of such a
narrow type travels *tagged*: as records of one unsigned field, which is named after the type and holds the
bits of one value. A sequence is a list.

The functions above `save_values` are copied into each reproducer's script. So they may use only each other,
`re` and numpy, and no constant of this module.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np


def narrow_type(array: Any) -> str | None:
    """Returns the name of a tagged array's type, and None for any other value."""
    dtype = getattr(array, "dtype", None)
    field_names = getattr(dtype, "names", None)
    return str(field_names[0]) if field_names else None


def bits_of(name: str) -> int:
    """Returns the width of a narrow type, such as 8 for `float8_e5m2`."""
    return int(re.findall(r"\d+", name)[0])


def to_bytes(array: Any) -> Any:
    """Returns a tagged array as a runtime keeps it: values of under 8 bits share a byte, low bits first."""
    raw = np.frombuffer(array.tobytes(), np.uint8)
    width = bits_of(array.dtype.names[0])
    if width >= 8:
        return raw
    bits = np.unpackbits(raw[:, None], axis=1, count=width, bitorder="little")
    return np.packbits(bits, bitorder="little")


def from_bytes(content: bytes, name: str, shape: Any) -> Any:
    """Returns a runtime's bytes as a tagged array of the type `name`. It is the inverse of `to_bytes`."""
    raw = np.frombuffer(content, np.uint8)
    width = bits_of(name)
    if width < 8:
        bits = np.unpackbits(raw, count=width * int(np.prod(shape)), bitorder="little")
        raw = np.packbits(bits.reshape(-1, width), axis=1, bitorder="little")
    bytes_per_value = (width + 7) // 8
    return raw.ravel().view([(name, f"u{bytes_per_value}")]).reshape(shape)


def tagged(array: Any) -> Any:
    """Returns an array of one of ml_dtypes' types as a tagged array, and any other array as it is."""
    if array.dtype.type.__module__ != "ml_dtypes":
        return array
    return array.view([(array.dtype.name, f"u{array.dtype.itemsize}")])


def untagged(array: Any) -> Any:
    """Returns an array in a type that numpy can compute in. Only a tagged one needs the package ml_dtypes."""
    name = narrow_type(array)
    if not name:
        return array
    return array.view(getattr(__import__("ml_dtypes"), name))


def load_values(file: Any) -> dict[str, Any]:
    """Reads what `save_values` wrote."""
    values: dict[str, Any] = {}
    with np.load(file) as arrays:
        for key in arrays.files:
            element = re.fullmatch(r"(?P<sequence>.*)\[(?P<index>\d*)\]", key)
            if element is None:
                values[key] = arrays[key]
            elif element["index"]:
                values.setdefault(element["sequence"], []).append(arrays[key])
            else:
                values[element["sequence"]] = []
    return values


def save_values(file: Any, values: dict[str, Any], compressed: bool = False) -> None:
    """Writes an .npz file. The elements of a sequence `x` are `x[0]` and so on, and an empty one is `x[]`."""
    arrays = {}
    for name, value in values.items():
        if not isinstance(value, list):
            arrays[name] = _storable(value)
        elif value:
            for index, element in enumerate(value):
                arrays[f"{name}[{index}]"] = _storable(element)
        else:
            arrays[f"{name}[]"] = np.zeros(0)
    save = np.savez_compressed if compressed else np.savez
    save(file, **arrays)


def _storable(value: Any) -> Any:
    """Returns an array that needs no pickling. A map becomes its values, and an absent optional no values."""
    if value is None:
        return np.zeros(0)
    if isinstance(value, dict):
        value = np.asarray(list(value.values()))
        if value.dtype == np.float64:  # ZipMap's are float32, which Python's floats have widened.
            value = value.astype(np.float32)
    array = np.asarray(value)
    if array.dtype.kind in "OS":  # Runtimes give text as objects or as bytes.
        texts = [
            text.decode(errors="backslashreplace") if isinstance(text, bytes) else text for text in array.flat
        ]
        return np.array(texts, str).reshape(array.shape)
    return tagged(array)
