"""Starts the hook. The `sitecustomize.py` that `program_log.py` writes runs this file.

Every Python that the program starts runs it, so it imports nothing until a runtime is imported.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SETTINGS: dict[str, Any] = {}

_PACKAGE = "_opblame_hook"


def _mark(name: str) -> None:
    """Leaves an empty file, which tells opblame how far the hook came."""
    try:
        os.close(os.open(SETTINGS["folder"] + os.sep + name, os.O_CREAT | os.O_WRONLY))
    except OSError:
        return


def _install(runtime: str) -> None:
    """Has the hook of a runtime patch it."""
    import importlib.util

    if _PACKAGE not in sys.modules:
        spec = importlib.util.spec_from_file_location(_PACKAGE, SETTINGS["package"])
        assert spec
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{_PACKAGE}.loading").install(runtime, SETTINGS)


class _Loader:
    """Stands in for a runtime's loader, until that has run the runtime's module."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        for name in SETTINGS["telemetry"].get(module.__name__, ()):
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
        self._loader.exec_module(module)
        _mark(f"imported-{module.__name__}")
        try:
            _install(module.__name__)
        except Exception:
            _mark(f"failed-{module.__name__}")


class _Finder:
    """Lets the other finders find a runtime, and gives it our loader."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in SETTINGS["hooks"]:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.origin is not None and hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def start(settings: dict[str, Any]) -> None:
    """Waits for the program to import a runtime."""
    SETTINGS.update(settings)
    _mark("started")
    sys.meta_path.insert(0, _Finder())
