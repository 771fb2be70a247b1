"""Loads a tool's hook by its path, once the program has imported the tool's runtime."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .recorder import Recorder

if TYPE_CHECKING:
    from collections.abc import Iterator

_ARRAYS = "opblame.runtime.arrays"

_recorders: list[Recorder] = []
"""A process has one, which all runtimes share."""


def _run_file(name: str, file: Path) -> Any:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def _arrays_module() -> Iterator[None]:
    """Makes `opblame.runtime.arrays` importable during the block, in an environment that has no opblame."""
    if _ARRAYS in sys.modules:
        yield
        return
    try:
        _run_file(_ARRAYS, Path(__file__).parents[1] / "arrays.py")
        yield
    finally:
        del sys.modules[_ARRAYS]


def import_beside(hook_file: str, name: str) -> Any:
    """Imports a module that a tool's worker uses too, such as `standalone`, from the folder of its hook."""
    package = f"{__package__}_{Path(hook_file).parent.name}"
    if package not in sys.modules:  # The tool's own `__init__.py` needs opblame, and so is not run.
        spec = importlib.util.spec_from_file_location(package, Path(hook_file).with_name("__init__.py"))
        assert spec
        sys.modules[package] = importlib.util.module_from_spec(spec)
    with _arrays_module():
        return importlib.import_module(f"{package}.{name}")


def install(runtime: str, settings: dict[str, Any]) -> None:
    """Patches the runtime's module of this name. A hook imports this package as `_opblame_hook`."""
    if not _recorders:
        _recorders.append(
            Recorder(Path(settings["folder"]), settings["keeps_inputs"], settings["with_passes"])
        )
    _run_file(f"{__package__}_for_{runtime}", Path(settings["hooks"][runtime])).install(_recorders[0])
