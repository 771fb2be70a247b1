"""`git blame` for a model's run time. The names in `__all__` are the public API; see docs/api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from opblame.model.version import VERSION

if TYPE_CHECKING:
    from opblame.api.bench import bench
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
]
__version__ = VERSION

# Imported on first use, so that `--help` and the views do not wait for numpy.
_HOMES = {
    **{name: "model.errors" for name in __all__ if name.endswith("Error")},
    "Executor": "tools.tensorflow.executor",
    "check": "api.check",
    "Picture": "api.picture",
    "Run": "api.run",
    "bench": "api.bench",
    "compare": "api.compare",
    "demo": "api.demo",
    "diff": "api.diff",
    "doctor": "api.doctor",
    "import_files": "api.importing",
    "open": "api.run",
    "record": "api.record",
    "Report": "api.report",
    "report": "api.report",
    "repro": "api.repro",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'opblame' has no attribute '{name}'")
    return getattr(import_module(f"opblame.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
