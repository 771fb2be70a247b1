"""Names module instances and their weights by their paths, such as `blocks.2.up`."""

from __future__ import annotations

import gc
from collections import Counter
from typing import Any

import torch

from . import private


def _outermost_modules() -> list[Any]:
    """Returns all the modules in this process that are no part of another."""
    # `isinstance` would ask each object for its `__class__`, which some answer with an import or a warning.
    found = [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Module)]
    modules = {id(module): module for module in map(private.uncompiled, found)}
    parts = {id(child) for module in modules.values() for child in module.children()}
    return [module for key, module in modules.items() if key not in parts]


class ModuleNames:
    """Knows the path of each module that the model uses.

    If the model is a function, the modules that it calls are found among all objects. A single one gets the
    paths that it would have as the model. Several are told apart by the names of their classes.
    """

    def __init__(self, model: Any, used: list[Any]) -> None:
        self._paths: dict[int, str] = {}
        self.weights: dict[str, Any] = {}
        """These are the parameters and the buffers, by their paths."""
        if isinstance(model, torch.nn.Module):
            self._add(model, "")
        unknown = [module for module in map(private.uncompiled, used) if id(module) not in self._paths]
        if not unknown:
            return
        root_of = {id(part): root for root in _outermost_modules() for part in root.modules()}
        roots = {id(root_of[id(module)]): root_of[id(module)] for module in unknown if id(module) in root_of}
        is_only_root = len(roots) == 1 and not self._paths
        counts: Counter[str] = Counter()
        for root in roots.values():
            name = type(root).__name__
            prefix = f"{name}_{counts[name]}" if counts[name] else name
            counts[name] += 1
            self._add(root, "" if is_only_root else prefix)

    def _add(self, root: Any, prefix: str) -> None:
        for path, module in root.named_modules(prefix=prefix):
            # `torch.compile` puts a level of its own between a module and its parent.
            parts = [part for part in path.split(".") if part != "_orig_mod"]
            self._paths.setdefault(id(module), ".".join(parts))
        self.weights.update(root.named_parameters(prefix=prefix))
        self.weights.update(root.named_buffers(prefix=prefix))

    def path(self, module: Any) -> str | None:
        """Returns a module's path, which is empty for the model itself, or None if it has none."""
        return self._paths.get(id(private.uncompiled(module)))

    def innermost(self, modules: list[Any]) -> str:
        """Returns the path of the last of these modules that has one. A module made on the fly has none."""
        for module in reversed(modules):
            path = self.path(module)
            if path is not None:
                return path
        return ""
