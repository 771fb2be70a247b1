"""`git blame` for a model's run time. `__all__` is the public API (docs/reference/api.md)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from opblame.model.version import VERSION

if TYPE_CHECKING:
    from opblame.api.bench import bench
    from opblame.api.bisecting import bisect
    from opblame.api.check import check
    from opblame.api.compare import compare
    from opblame.api.demo import demo
    from opblame.api.diff import diff
    from opblame.api.doctor import doctor
    from opblame.api.importing import import_files
    from opblame.api.picture import Picture
    from opblame.api.record import record
    from opblame.api.report import Report, report
    from opblame.api.repro import repro
    from opblame.api.run import Run, open
    from opblame.api.tuning import tune
    from opblame.model.errors import (
        ArgumentError,
        ExecutorError,
        KernelError,
        OpblameError,
        ParseError,
        RunError,
        UnknownFunctionError,
        UnsupportedOpError,
    )
    from opblame.tools.tensorflow.executor import Executor

__all__ = [
    "ArgumentError",
    "Executor",
    "ExecutorError",
    "KernelError",
    "OpblameError",
    "ParseError",
    "Picture",
    "Report",
    "Run",
    "RunError",
    "UnknownFunctionError",
    "UnsupportedOpError",
    "bench",
    "bisect",
    "check",
    "compare",
    "demo",
    "diff",
    "doctor",
    "import_files",
    "open",
    "record",
    "report",
    "repro",
    "tune",
]
__version__ = VERSION

_DEFINING_MODULES = {
    "ArgumentError": "model.errors",
    "Executor": "tools.tensorflow.executor",
    "ExecutorError": "model.errors",
    "KernelError": "model.errors",
    "OpblameError": "model.errors",
    "ParseError": "model.errors",
    "Picture": "api.picture",
    "Report": "api.report",
    "Run": "api.run",
    "RunError": "model.errors",
    "UnknownFunctionError": "model.errors",
    "UnsupportedOpError": "model.errors",
    "bench": "api.bench",
    "bisect": "api.bisecting",
    "tune": "api.tuning",
    "check": "api.check",
    "compare": "api.compare",
    "demo": "api.demo",
    "diff": "api.diff",
    "doctor": "api.doctor",
    "import_files": "api.importing",
    "open": "api.run",
    "record": "api.record",
    "report": "api.report",
    "repro": "api.repro",
}


def __getattr__(name: str) -> Any:
    """Imports a public name on its first use, so that `--help` and the views do not wait for numpy."""
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'opblame' has no attribute '{name}'")
    module = import_module(f"opblame.{_DEFINING_MODULES[name]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return __all__
