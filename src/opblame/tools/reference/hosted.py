"""Runs `onnx.reference` inside a worker. See `host/server.py` for what this file may use."""

from __future__ import annotations

from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator

from opblame.runtime.arrays import untagged


def _for_evaluator(value: Any) -> Any:
    """Converts an input to what the evaluator takes: objects for strings, and real narrow types."""
    if isinstance(value, list):
        return list(map(_for_evaluator, value))
    if value.dtype.kind == "U":
        return value.astype(object)
    return untagged(value)


class Runtime:
    """Holds one model. The parent process calls its methods by name."""

    def __init__(self) -> None:
        self._evaluator: Any = None

    def about(self) -> dict[str, Any]:
        """Returns the version of onnx."""
        return {"version": onnx.__version__}

    def load(self, model: str) -> None:
        """Reads the model, whatever its file's name ends in."""
        self._evaluator = ReferenceEvaluator(onnx.load(model, format="protobuf"))

    def caller(self, inputs: dict[str, Any]) -> Any:
        """Returns a function that makes one inference on these inputs."""
        feed = {name: _for_evaluator(value) for name, value in inputs.items()}
        return lambda: self._evaluator.run(None, feed)

    def outputs(self, result: Any) -> Any:
        """Returns an inference's result, which is a list of arrays already."""
        return result
