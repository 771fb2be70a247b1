"""Describes the modules and compiled functions that a user's program calls. It is a part of `hook.py`."""

from __future__ import annotations

import functools
import inspect
import itertools
import re
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from opblame.runtime.hook import call_shapes, decoder_names
    from opblame.runtime.hook.recorder import Model, Recorder
else:
    from _opblame_hook import call_shapes, decoder_names

_CACHE_ARGUMENT = re.compile(r"past(_key_values?|_kvs?)?|(kv_)?caches?|layer_past")
_MAX_DESCRIBED_TENSORS = 8
_MAX_DEPTH = 2
"""Tensors are looked for in containers this deep."""
_MAX_REMEMBERED_ROLES = 64


def _add_tensors(tensors: dict[str, Any], name: str, value: Any, depth: int, limit: float) -> None:
    if isinstance(value, torch.Tensor):
        if not value.is_nested:
            tensors[name] = value
    elif depth < _MAX_DEPTH and isinstance(value, (tuple, list, Mapping)):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        for key, item in items:
            if len(tensors) >= limit or not isinstance(item, (torch.Tensor, tuple, list, Mapping)):
                break
            _add_tensors(tensors, f"{name}_{key}", item, depth + 1, limit)


@functools.lru_cache
def _is_cache_argument(name: str) -> bool:
    return _CACHE_ARGUMENT.fullmatch(name) is not None


def _cache_length(cache: Any) -> int | None:
    """Returns how many tokens a cache holds, if it is one of transformers' or is made of tuples."""
    if hasattr(cache, "get_seq_length"):
        return int(cache.get_seq_length())
    while isinstance(cache, (tuple, list)):
        if not cache or cache[0] is None:
            return 0
        cache = cache[0]
    if isinstance(cache, torch.Tensor) and cache.dim() > 2:
        return int(cache.shape[decoder_names.CACHE_LENGTH_AXIS])
    return None


class Callee:
    """A module or a compiled function that the program calls from outside any other."""

    def __init__(self, model: Model, function: Any, device: str) -> None:
        self.model = model
        self.device = device
        """Its weights are on this kind of device."""
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        self._names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self._roles: dict[tuple[str, ...], call_shapes.InputRoles] = {}

    def _arguments(self, args: Any, kwargs: Any) -> dict[str, Any]:
        names = self._names
        if len(args) > len(names):
            names = names + [f"input{position}" for position in range(len(names), len(args))]
        return {**dict(zip(names, args)), **kwargs}  # noqa: B905

    def all_tensors(self, args: Any, kwargs: Any) -> dict[str, Any]:
        """Returns the tensors among a call's arguments, by their names."""
        tensors: dict[str, Any] = {}
        for name, value in self._arguments(args, kwargs).items():
            _add_tensors(tensors, name, value, 0, float("inf"))
        return tensors

    def shapes(self, args: Any, kwargs: Any) -> tuple[call_shapes.CallShapes, bool]:
        """Returns the shapes of a call, and whether it runs on the CPU."""
        tensors: dict[str, Any] = {}
        context = None
        for name, value in self._arguments(args, kwargs).items():
            if value is None:
                continue
            length = _cache_length(value) if _is_cache_argument(name) else None
            if length is None:
                _add_tensors(tensors, name, value, 0, _MAX_DESCRIBED_TENSORS)
            else:
                context = length
        is_on_cpu = self.device == "cpu" and all(tensor.is_cpu for tensor in tensors.values())
        names = tuple(tensors)
        if context is None:
            inputs = tuple([(name, tuple(tensor.shape)) for name, tensor in tensors.items()])
            return call_shapes.CallShapes("", inputs), is_on_cpu
        if names not in self._roles:
            if len(self._roles) >= _MAX_REMEMBERED_ROLES:
                self._roles.clear()
            self._roles[names] = call_shapes.InputRoles(names, keeps_cache=True)
        return self._roles[names].shapes(lambda name: tuple(tensors[name].shape), context), is_on_cpu


class Callees:
    """Tells the program's models apart, in the same way in each of its processes.

    Two modules of one class and with weights of the same shapes are two models if both exist at once. A
    module that is made anew for each request is one.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._by_id: dict[int, Callee] = {}
        self._in_use: set[tuple[Any, int]] = set()

    def of(self, target: Any) -> Callee:
        """Returns what is known of a module or a compiled function."""
        known = self._by_id.get(id(target))
        if known is None:
            known = self._by_id[id(target)] = self._describe(target)
        return known

    def _describe(self, target: Any) -> Callee:
        device = "cpu"
        if isinstance(target, torch.nn.Module):
            module = getattr(target, "_orig_mod", target)
            name = getattr(module, "original_name", None) or type(module).__name__  # TorchScript has that.
            weights = [each for each in module.parameters() if not torch.nn.parameter.is_lazy(each)]
            device = weights[0].device.type if weights else device
            kind = name, module is not target, tuple((tuple(each.shape), str(each.dtype)) for each in weights)
            function = module.forward if hasattr(module, "forward") else None
        else:
            name = getattr(target, "__name__", "function")
            kind = getattr(target, "__qualname__", name), True, ()
            function = target
        number = next(number for number in itertools.count() if (kind, number) not in self._in_use)
        self._in_use.add((kind, number))
        weakref.finalize(target, self._forget, id(target), (kind, number)).atexit = False
        description = {"backend": "torch", "name": name}
        return Callee(self._recorder.model(torch, (kind, number), lambda key: description), function, device)

    def _forget(self, key: int, use: tuple[Any, int]) -> None:
        self._by_id.pop(key, None)
        self._in_use.discard(use)
