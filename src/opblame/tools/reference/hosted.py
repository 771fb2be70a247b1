"""`onnx.reference` inside a worker. See `host/server.py` for what this file may use."""

from __future__ import annotations

from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator

from opblame.runtime.arrays import untagged


def _for_evaluator(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_for_evaluator, value))
    return value.astype(object) if value.dtype.kind == "U" else untagged(value)


class Runtime:
    def about(self) -> dict[str, Any]:
        return {"version": onnx.__version__}

    def load(self, model: str) -> None:
        self._evaluator = ReferenceEvaluator(onnx.load(model, format="protobuf"))

    def caller(self, inputs: dict[str, Any]) -> Any:
        fed = {name: _for_evaluator(value) for name, value in inputs.items()}
        return lambda: self._evaluator.run(None, fed)

    def outputs(self, result: Any) -> Any:
        return result
