"""Converts between tensors and arrays, and finds the tensors in a model's inputs and results."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from opblame.runtime.arrays import narrow_type

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_UNSIGNED_BY_BYTES = {1: torch.uint8, 2: torch.int16}
_FLOATS_IN_NUMPY = (torch.float16, torch.float32, torch.float64)


def dtype_name(dtype: Any) -> str:
    """Returns `float32` for `torch.float32`, which is also the name in numpy or in ml_dtypes."""
    return str(dtype).replace("torch.", "")


def to_array(value: Any) -> Any:
    """Returns a copy of a tensor, or a number, as an array. A type that numpy lacks is tagged."""
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    tensor = value.detach().resolve_conj().resolve_neg()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_nested:
        tensor = tensor.to_padded_tensor(0)
    tensor = tensor.to_dense().cpu().clone(memory_format=torch.contiguous_format)
    if tensor.is_floating_point() and tensor.dtype not in _FLOATS_IN_NUMPY:
        size = tensor.element_size()
        return tensor.view(_UNSIGNED_BY_BYTES[size]).numpy().view([(dtype_name(tensor.dtype), f"u{size}")])
    return tensor.numpy()


def to_tensor(array: Any) -> Any:
    """Returns a copy of an array as a tensor. It is the inverse of `to_array`."""
    name = narrow_type(array)
    if not name:
        return torch.from_numpy(array.copy())
    return torch.from_numpy(array.view(f"i{array.itemsize}").copy()).view(getattr(torch, name))


def children(value: Any) -> dict[Any, Any] | None:
    """Returns the items of a container, or None for any other value."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yields all that is in nested containers, each with a name such as `past_0_1`."""
    items = children(value)
    if items is None:
        yield name, value
        return
    for key, item in items.items():
        yield from leaves(item, f"{name}_{key}" if name else str(key))


def tensors_in(value: Any) -> list[Any]:
    """Returns the tensors in nested containers, in their order."""
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def named_results(value: Any) -> dict[str, Any]:
    """Returns all that can be compared of a model's result: its tensors, arrays, numbers and texts."""
    kinds = (torch.Tensor, np.ndarray, np.generic, int, float, complex, str)
    results: dict[str, Any] = {}
    for name, leaf in leaves(value):
        if isinstance(leaf, kinds):
            is_named = name[:1].isalpha() and name not in results
            results[name if is_named else f"result{len(results)}"] = leaf
    return results


def results_in(value: Any) -> list[Any]:
    """Returns the results without their names."""
    return list(named_results(value).values())


def with_leaves(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Returns nested lists, tuples and dictionaries again, with `replace` applied to all that is in them."""
    if type(value) is dict:
        return {key: with_leaves(item, replace) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(with_leaves(item, replace) for item in value)
    return replace(value)
