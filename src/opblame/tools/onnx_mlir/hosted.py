"""A model that onnx-mlir compiled, inside a worker. See `host/server.py` for what this file may use."""

from __future__ import annotations

import os
import runpy
from pathlib import Path
from typing import Any

_CALLING = runpy.run_path(str(Path(__file__).with_name("standalone.py")))


class Runtime:
    def about(self) -> dict[str, Any]:
        return {}

    def load(self, library: str, report: str | None = None) -> None:
        """Given a file of its own for the report, the library would open it for each inference and never
        close it. So the report goes to standard output, and that to the file."""
        self._library, self._is_timed = _CALLING["opened"](library), bool(report)
        if report:
            with Path(report).open("wb") as file:
                os.dup2(file.fileno(), 1)

    def caller(self, inputs: dict[str, Any]) -> Any:
        infer, self._read = _CALLING["bound"](self._library, inputs)
        return infer

    def outputs(self, result: Any) -> Any:
        return self._read(result)

    def counters(self) -> None:
        if self._is_timed:
            self._library.omInstrumentPrint()
