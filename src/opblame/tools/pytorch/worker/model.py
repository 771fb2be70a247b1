"""Holds the user's model with its inputs, and makes inferences that all start from the same state."""

from __future__ import annotations

import copy
import hashlib
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from . import private
from .device import Device
from .user_code import UserError
from .values import leaves, to_array, to_tensor, with_leaves

_PLAIN_VALUES = (torch.Tensor, np.ndarray, np.generic, type(None), int, float, complex, str, bytes)
_DIGEST_VALUES = 16
"""The digest of the weights takes this many values of each."""


def _positional_names(model: Any, count: int) -> list[str]:
    """Returns the names of the model's first parameters, or `input0` and so on where it has none."""
    function = model.forward if isinstance(model, torch.nn.Module) else model
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # A built-in function has no signature.
        return [f"input{position}" for position in range(count)]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[position] if position < len(names) else f"input{position}" for position in range(count)]


def _may_keep_state(value: Any) -> bool:
    """Says whether an input is an object that an inference may change, such as a cache of keys and values."""
    return not isinstance(value, _PLAIN_VALUES) and not callable(value) and hasattr(value, "__dict__")


def _like(original: Any, array: Any) -> Any:
    """Returns an array as a tensor, in the layout of the original if it has that one's shape."""
    tensor = to_tensor(array).to(original.device)
    if tensor.shape != original.shape or original.is_contiguous():
        return tensor
    return torch.empty_like(original).copy_(tensor)


class Model:
    """The model, and the arguments that it is called with."""

    def __init__(self, function: Any, inputs: Any, device: Device | None = None) -> None:
        self._device = device
        if device:
            function = device.moved(function)
            inputs = with_leaves(dict(inputs) if isinstance(inputs, Mapping) else tuple(inputs), device.moved)
        self.original = private.uncompiled(function)
        self.function = function
        """This is what an inference calls. The backend may put a compiled one in its place."""
        self.result: Any = None
        self.is_stateful = False
        self._is_by_keyword = isinstance(inputs, Mapping)
        if self._is_by_keyword:
            self._given = dict(inputs)
        else:
            self._given = dict(zip(_positional_names(self.original, len(inputs)), inputs))  # noqa: B905
        self._arguments = self._given
        self._state: list[tuple[Any, Any]] = []
        """Each tensor that an inference may write is here with a copy of its first values."""
        self._objects: list[Any] = []

    def input_tensors(self) -> dict[str, Any]:
        """Returns the tensors among the inputs, by their names."""
        return {name: leaf for name, leaf in leaves(self._given) if isinstance(leaf, torch.Tensor)}

    def weights(self) -> list[Any]:
        """Returns the parameters and the buffers, if the model is a module."""
        if not isinstance(self.original, torch.nn.Module):
            return []
        return [*self.original.parameters(), *self.original.buffers()]

    def weights_digest(self) -> str:
        """Returns a hash that tells whether two processes have built the same weights."""
        digest = hashlib.sha256()
        for weight in self.weights():
            if type(weight) in (torch.Tensor, torch.nn.Parameter) and weight.layout == torch.strided:
                digest.update(to_array(weight.flatten()[:_DIGEST_VALUES]).tobytes())
        return digest.hexdigest()

    def refuse_other_devices(self) -> None:
        """Raises if the setup names no GPU and the model uses one. The time to queue work says nothing."""
        if self._device:
            return
        devices = {tensor.device.type for tensor in (*self.input_tensors().values(), *self.weights())}
        if torch.cuda.is_initialized():
            devices.add("cuda")
        others = sorted(devices - {"cpu"})
        if others:
            raise UserError(
                f"the model uses the device '{others[0]}', and this setup runs PyTorch on the CPU",
                "move the model and its inputs there with .cpu(), or use --on torch,device=cuda",
            )

    def replace_inputs(self, arrays: dict[str, Any]) -> None:
        """Puts arrays in the place of some of the input tensors."""
        tensors = self.input_tensors()
        by_id = {id(tensors[name]): _like(tensors[name], array) for name, array in arrays.items()}
        self._given = with_leaves(self._given, lambda leaf: by_id.get(id(leaf), leaf))
        self._arguments = self._given
        replaced = self.input_tensors()
        for name in arrays:
            if replaced[name] is tensors[name]:
                raise UserError(
                    f"the input '{name}' lies inside an object, and cannot be replaced",
                    "have the function return tensors in plain tuples, lists and dicts",
                )

    def first_inference(self) -> None:
        """Makes an inference, and learns which of the inputs and buffers must be restored before each."""
        buffers = self.original.buffers() if isinstance(self.original, torch.nn.Module) else ()
        tensors = [*self.input_tensors().values(), *buffers]
        copies = [tensor.detach().clone() for tensor in tensors]
        counts = [private.write_count(tensor) for tensor in tensors]
        self._objects = [leaf for _, leaf in leaves(self._given) if _may_keep_state(leaf)]
        self._copy_objects()
        self.infer()
        for position, tensor in enumerate(tensors):
            if private.write_count(tensor) != counts[position]:
                self._state.append((tensor, copies[position]))
        self.is_stateful = bool(self._state or self._objects)

    def restore(self) -> None:
        """Undoes what an inference did to the inputs and the buffers."""
        with torch.no_grad():
            for tensor, first_values in self._state:
                tensor.copy_(first_values)
        self._copy_objects()
        if self._device:
            self._device.wait()

    def _copy_objects(self) -> None:
        if not self._objects:
            return
        try:
            copies = {id(original): copy.deepcopy(original) for original in self._objects}
        except (TypeError, RuntimeError):  # It holds a lock, a file or the like, and so stays as it is.
            self._objects = []
            return
        self._arguments = with_leaves(self._given, lambda leaf: copies.get(id(leaf), leaf))

    def infer(self) -> Any:
        """Makes one inference, without gradients."""
        with torch.no_grad():
            if self._is_by_keyword:
                result = self.function(**self._arguments)
            else:
                result = self.function(*self._arguments.values())
        if self._device:
            self._device.wait()
        self.result = result
        return result

    def training_modules(self) -> list[str]:
        """Returns the types of the modules that are in training mode, and compute something else there."""
        if not isinstance(self.original, torch.nn.Module):
            return []
        types = [type(module).__name__ for module in self.original.modules() if module.training]
        return sorted({name for name in types if "Dropout" in name or "BatchNorm" in name})
