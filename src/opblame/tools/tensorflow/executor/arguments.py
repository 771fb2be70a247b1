"""Checks the arguments of a call against a function's types, and converts Python values to arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opblame.model.errors import ArgumentError
from opblame.tools.tensorflow.dialect.module import Function, Type

# These are sets of `np.dtype.kind`.
_TEXT_KINDS = "SU"
_WHOLE_NUMBER_KINDS = "biu"
_NUMBER_KINDS = "biuf"


def _convert(given: Any, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Gives the data type to text, and to a Python number or list if that loses no more than digits."""
    if dtype.kind == "O":
        return array.astype(object) if array.dtype.kind in _TEXT_KINDS else array
    if hasattr(given, "dtype") or array.dtype.kind not in _NUMBER_KINDS:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if dtype.kind in _WHOLE_NUMBER_KINDS and not np.array_equal(converted, array):
        return array
    return converted


def _has_shape(array: NDArray[Any], declared: Type) -> bool:
    shape = declared.shape
    if shape is None:
        return True
    if len(shape) != array.ndim:
        return False
    return all(size is None or size == actual for size, actual in zip(shape, array.shape, strict=True))


def _checked_argument(given: Any, declared: Type, dtype: np.dtype[Any], title: str) -> NDArray[Any]:
    requirement = f"{title} must be {declared.text}"
    try:
        array = np.asarray(given)
    except (ValueError, TypeError) as error:
        raise ArgumentError(f"{requirement}, and is not an array", "give a numpy array") from error
    array = _convert(given, array, dtype)
    if array.dtype != dtype:
        raise ArgumentError(f"{requirement}, and is {array.dtype}", f"convert it: array.astype('{dtype}')")
    if not _has_shape(array, declared):
        raise ArgumentError(
            f"{requirement}, and has the shape {list(array.shape)}", "keep its rank and its fixed sizes"
        )
    return array


def checked_arguments(
    function: Function, dtypes: Sequence[np.dtype[Any]], arguments: Sequence[Any]
) -> list[NDArray[Any]]:
    """Returns the arguments as arrays of these data types, or raises `ArgumentError`."""
    name = function.name
    types = list(function.body.arguments.values())
    expected = ", ".join(declared.text for declared in types)
    if not isinstance(arguments, Sequence) or isinstance(arguments, str | bytes):
        raise ArgumentError(
            f"the arguments of @{name} are a {type(arguments).__name__}", f"give a list: {expected}"
        )
    if len(arguments) != len(types):
        raise ArgumentError(
            f"@{name} takes {len(types)} arguments, and got {len(arguments)}", f"give: {expected}"
        )
    return [
        _checked_argument(given, types[index], dtypes[index], f"argument {index} of @{name}")
        for index, given in enumerate(arguments)
    ]
