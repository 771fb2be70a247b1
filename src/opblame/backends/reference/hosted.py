"""`onnx.reference` inside a worker. See `host/server.py` for what this file may use."""

from __future__ import annotations

from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator


class Runtime:
    def about(self) -> dict[str, Any]:
        return {"version": onnx.__version__}

    def load(self, model: str) -> None:
        self._evaluator = ReferenceEvaluator(onnx.load(model, format="protobuf"))

    def caller(self, inputs: dict[str, Any]) -> Any:
        return lambda: self._evaluator.run(None, inputs)

    def outputs(self, result: Any) -> Any:
        return result
