"""The list of tools. A new tool is a package beside this file, and one line in `_PACKAGES`."""

from collections.abc import Iterable
from importlib import import_module

from opblame.model.errors import OpblameError
from opblame.model.setup import Setup
from opblame.tools.base.backend import Backend
from opblame.tools.base.tool import Hook, Importer, Tool, Watcher

_PACKAGES = [
    "onednn",
    "glow",
    "ort",
    "openvino",
    "tensorflow",
    "xla",
    "xprof",
    "iree",
    "onnx_mlir",
    "reference",
    "pytorch",
    "inductor",
    "nsight",
    "tensorrt",
    "mlir",
]
"""The order counts. A model goes to the first backend that reads its format, unless the user names one. An
import goes to the first tool that has a file of its own in it."""

TOOLS: list[Tool] = [import_module(f"opblame.tools.{package}").TOOL for package in _PACKAGES]

BACKENDS: dict[str, Backend] = {tool.backend.name: tool.backend for tool in TOOLS if tool.backend}
WATCHERS: dict[str, Watcher] = {tool.watcher.name: tool.watcher for tool in TOOLS if tool.watcher}
HOOKS: dict[str, Hook] = {tool.backend.name: tool.hook for tool in TOOLS if tool.backend and tool.hook}
IMPORTERS: list[Importer] = [tool.importer for tool in TOOLS if tool.importer]
REFERENCES: dict[str, str] = {
    model_format: setup for backend in BACKENDS.values() for model_format, setup in backend.references.items()
}
"""For each format of model, the setup that `check` compares with."""


def backend_for(setup: Setup) -> Backend:
    """Returns the setup's backend, or raises if there is none or it cannot run here."""
    if setup.backend in WATCHERS:
        raise OpblameError(
            f"{setup.backend} runs no model by itself", f"opblame record --on {setup.backend} -- COMMAND..."
        )
    if setup.backend not in BACKENDS:
        raise OpblameError(
            f"there is no backend '{setup.backend}'", f"use one of: {', '.join([*BACKENDS, *WATCHERS])}"
        )
    backend = BACKENDS[setup.backend]
    if setup.version and not backend.packages:
        raise OpblameError(
            f"{backend.name} has no package, so no release can be installed", backend.install_hint
        )
    is_named = setup.version or setup.get("compiler" if backend.program else "python") is not None
    if not is_named and (missing := backend.missing()):
        raise OpblameError(f"the {backend.name} backend needs {' and '.join(missing)}", backend.install_hint)
    return backend


def readers_of(model_format: str) -> list[str]:
    """Returns the names of the backends that can time a model of this format."""
    return [name for name, backend in BACKENDS.items() if backend.timed and model_format in backend.formats]


def first_installed(names: Iterable[str]) -> str:
    """Returns the first of these backends that is installed; or else the first of all, so
    that the error says how to install it."""
    return min(names, key=lambda name: bool(BACKENDS[name].missing()))
