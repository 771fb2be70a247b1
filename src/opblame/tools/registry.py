"""Compilers and runtimes behind one protocol. A new one is a package here and a line in `BACKENDS`."""

from collections.abc import Iterable

from opblame.model.errors import OpblameError
from opblame.model.setup import Setup
from opblame.tools import iree, onednn, onnx_mlir, openvino, ort, reference, xla
from opblame.tools import tensorflow as tf
from opblame.tools.base.protocol import Backend, Watcher

BACKENDS: dict[str, Backend] = {
    each.name: each
    for each in (package.BACKEND for package in (ort, openvino, tf, xla, iree, onnx_mlir, reference))
}
"""A model goes to the first that reads its format, unless the user names one."""
REFERENCES = {
    "onnx": "ort,opt=0",
    "openvino": "reference",
    "tf-mlir": "tf",
    "savedmodel": "tf",
    "keras": "tf",
}
"""By format: the setup that changes a model least."""
WATCHERS: dict[str, Watcher] = {each.name: each for each in (onednn.WATCHER,)}


def backend_for(setup: Setup) -> Backend:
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
    return [name for name, backend in BACKENDS.items() if backend.timed and model_format in backend.formats]


def first_installed(names: Iterable[str]) -> str:
    """Or else the first of all, so that the error says how to install it."""
    return min(names, key=lambda name: bool(BACKENDS[name].missing()))
