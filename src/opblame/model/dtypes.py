"""numpy's data types, with those that it lacks by itself; and sequences of tensors."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray


def dtype_named(name: str) -> np.dtype[Any]:
    if name not in np.sctypeDict:
        import_module("ml_dtypes")  # Teaches numpy bfloat16 and its like, but takes a second to load.
    return np.dtype(name)


def is_narrow(dtype: np.dtype[Any]) -> bool:
    """Whether it is one of those that numpy lacks. Their `kind` says nothing."""
    return bool(dtype.type.__module__ == "ml_dtypes")


def is_whole(dtype: np.dtype[Any]) -> bool:
    """Whether it holds integers of any width, or booleans."""
    return dtype.name.startswith(("int", "uint", "bool"))


def is_text(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "SU"


def as_sequence(tensors: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """A sequence of tensors is held as a vector of objects, so that it can stand wherever an array can."""
    sequence = np.empty(len(tensors), object)
    for index, tensor in enumerate(tensors):
        sequence[index] = tensor
    return sequence


def is_sequence(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "O"


def type_name(array: NDArray[Any]) -> str:
    if is_sequence(array):
        return "sequence"
    return "str" if is_text(array.dtype) else array.dtype.name
