"""A reference for OpenVINO's IR inside a worker. See `host/server.py` for what this file may use.

No pass runs. Each op is computed by itself: in numpy, or by the plain loops with which OpenVINO folds
constants. An op that has neither is compiled alone for the CPU, and is reported, since it shares that kernel.
"""

from __future__ import annotations

import runpy
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

from opblame.runtime.arrays import narrow_type

_OPS = runpy.run_path(str(Path(__file__).with_name("ir_ops.py")))["OPS"]
_TENSORS = runpy.run_path(str(Path(__file__).parents[1] / "openvino" / "standalone.py"))


def _key(output: Any) -> tuple[int, int]:
    return output.get_node().get_instance_id(), output.get_index()


def _in_numpy(node: Any, inputs: list[Any]) -> list[Any] | None:
    function, arrays = _OPS.get(node.get_type_name()), list(map(_TENSORS["array_of"], inputs))
    if function is None or any(map(narrow_type, arrays)):
        return None
    wide = [array.astype(np.float32) if array.dtype == np.float16 else array for array in arrays]
    with suppress(NotImplementedError), np.errstate(all="ignore"):
        result = function(node.get_attributes(), *wide)
        return [ov.Tensor(np.array(result, node.get_output_element_type(0).to_dtype(), order="C"))]
    return None


def _evaluated(node: Any, inputs: list[Any]) -> list[Any] | None:
    outputs = []
    for output in node.outputs():
        shape = output.get_partial_shape()
        outputs.append(
            ov.Tensor(output.get_element_type(), shape.to_shape() if shape.is_static else ov.Shape([0]))
        )
    with suppress(RuntimeError):
        if node.evaluate(outputs, inputs):
            return outputs
    return None


class Runtime:
    def __init__(self) -> None:
        self._core = ov.Core()
        self._compiled_types: set[str] = set()

    def about(self) -> dict[str, Any]:
        return {"version": ov.get_version().partition("-")[0]}

    def load(self, model: str, weights: str | None, libraries: list[str]) -> None:
        for library in libraries:
            self._core.add_extension(library)
        self._model = self._core.read_model(model, weights) if weights else self._core.read_model(model)

    def caller(self, inputs: dict[str, Any]) -> Any:
        """The inputs come in the order of the file, which need not be that of the model."""
        fed = {}
        for port in self._model.inputs:
            names = (*port.get_names(), port.get_node().get_friendly_name())
            fed[_key(port)] = _TENSORS["tensor_of"](next(inputs[name] for name in names if name in inputs))
        return lambda: self._run(dict(fed))

    def outputs(self, result: Any) -> Any:
        return list(map(_TENSORS["array_of"], result))

    def compiled_types(self) -> list[str]:
        return sorted(self._compiled_types)

    def _run(self, values: dict[tuple[int, int], Any]) -> list[Any]:
        nodes = self._model.get_ordered_ops()
        readers = Counter(_key(each) for node in nodes for each in node.input_values())
        for node in nodes:
            if node.get_type_name() in ("Parameter", "Result", "Assign"):
                continue
            keys = list(map(_key, node.input_values()))
            results = self._compute(node, [values[key] for key in keys])
            values.update({_key(node.output(index)): result for index, result in enumerate(results)})
            for key in keys:
                readers[key] -= 1
                if not readers[key]:
                    del values[key]
        return [values[_key(result.input_value(0))] for result in self._model.get_results()]

    def _compute(self, node: Any, inputs: list[Any]) -> list[Any]:
        if node.get_type_name() == "ReadValue":  # The state at its start.
            shape = node.get_output_partial_shape(0).get_min_shape()
            return inputs or [ov.Tensor(np.zeros(list(shape), node.get_output_element_type(0).to_dtype()))]
        return _in_numpy(node, inputs) or _evaluated(node, inputs) or self._compiled(node, inputs)

    def _compiled(self, node: Any, inputs: list[Any]) -> list[Any]:
        """Cuts the op out of the model for as long as it takes to compile it."""
        self._compiled_types.add(node.get_type_name())
        sources, parameters, fed = node.input_values(), [], []
        for index, tensor in enumerate(inputs):
            if sources[index].get_node().get_type_name() != "Constant":
                parameters.append(ov.op.Parameter(tensor.element_type, ov.PartialShape(tensor.shape)))
                node.input(index).replace_source_output(parameters[-1].output(0))
                fed.append(tensor)
        try:
            alone = ov.Model(node.outputs(), parameters).clone()
        finally:
            for index, source in enumerate(sources):
                node.input(index).replace_source_output(source)
            node.validate_and_infer_types()
        request = self._core.compile_model(
            alone, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
        ).create_infer_request()
        request.infer(fed)
        return [
            _TENSORS["tensor_of"](np.array(_TENSORS["array_of"](each))) for each in request.output_tensors
        ]
