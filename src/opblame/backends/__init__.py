"""Compilers and runtimes behind one protocol. A new one is a package here and a line in `BACKENDS`."""

from opblame.backends import iree
from opblame.backends.protocol import Backend
from opblame.model.errors import OpblameError

BACKENDS: dict[str, Backend] = {backend.name: backend for backend in (iree.BACKEND,)}
"""The one that tells most comes first."""


def backend_named(name: str) -> Backend:
    if name not in BACKENDS:
        raise OpblameError(f"there is no backend '{name}'", f"use one of: {', '.join(BACKENDS)}")
    backend = BACKENDS[name]
    if missing := backend.missing():
        raise OpblameError(f"the {name} backend needs {' and '.join(missing)}", backend.install_hint)
    return backend


def best_backend() -> str:
    """The first that is installed; or the first of all, so that the error says how to install it."""
    return next((name for name, backend in BACKENDS.items() if not backend.missing()), next(iter(BACKENDS)))
