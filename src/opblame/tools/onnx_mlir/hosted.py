"""Holds a model that onnx-mlir compiled inside a worker.

See `runtime/host/server.py` for what this file may use.
"""

from __future__ import annotations

import os
import runpy
from pathlib import Path
from typing import Any

_STANDALONE = runpy.run_path(str(Path(__file__).with_name("standalone.py")))
"""The definitions of `standalone.py`, which a worker without opblame cannot import."""
_STDOUT = 1


class Runtime:
    """Runs the shared library that was loaded last."""

    def __init__(self) -> None:
        self._library: Any = None
        self._has_timers = False

    def about(self) -> dict[str, Any]:
        """Returns nothing, since the session knows the compiler's version."""
        return {}

    def load(self, library: str, report: str | None = None) -> None:
        """Opens the library. One that has timers needs a file to `report` to.

        Told of that file, the library would open it for each inference and never close it. So the report
        goes to standard output, and standard output to the file.
        """
        self._library = _STANDALONE["open_library"](library)
        self._has_timers = bool(report)
        if report:
            with Path(report).open("wb") as file:
                os.dup2(file.fileno(), _STDOUT)

    def caller(self, inputs: dict[str, Any]) -> Any:
        """Returns a function that makes one inference."""
        return _STANDALONE["Caller"](self._library, inputs)

    def outputs(self, result: Any) -> Any:
        """Copies the arrays out of what a caller returned."""
        return _STANDALONE["read_outputs"](self._library, result)

    def counters(self) -> None:
        """Has the library write the last inference's times to the report."""
        if self._has_timers:
            self._library.omInstrumentPrint()
