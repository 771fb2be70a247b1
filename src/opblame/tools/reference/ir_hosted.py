"""Interprets OpenVINO's IR inside a worker. See `host/server.py` for what this file may use.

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

_NUMPY_OPS = runpy.run_path(str(Path(__file__).with_name("ir_ops.py")))["OPS"]
_STANDALONE = runpy.run_path(str(Path(__file__).parents[1] / "openvino" / "standalone.py"))
_to_array = _STANDALONE["to_array"]
_to_tensor = _STANDALONE["to_tensor"]


def _value_id(output: Any) -> tuple[int, int]:
    """Identifies a node's output by the node's id and the output's index."""
    return output.get_node().get_instance_id(), output.get_index()


def _compute_in_numpy(node: Any, inputs: list[Any]) -> list[Any] | None:
    """Returns the node's results, or None if `ir_ops.py` lacks the op, this form of it, or its types."""
    function = _NUMPY_OPS.get(node.get_type_name())
    arrays = list(map(_to_array, inputs))
    if function is None or any(map(narrow_type, arrays)):
        return None
    widened = [array.astype(np.float32) if array.dtype == np.float16 else array for array in arrays]
    with suppress(NotImplementedError), np.errstate(all="ignore"):
        result = function(node.get_attributes(), *widened)
        dtype = node.get_output_element_type(0).to_dtype()
        return [ov.Tensor(np.array(result, dtype, order="C"))]
    return None


def _compute_by_folding(node: Any, inputs: list[Any]) -> list[Any] | None:
    """Returns the results of the loops with which OpenVINO folds the node, or None if it has none."""
    outputs = []
    for output in node.outputs():
        partial_shape = output.get_partial_shape()
        shape = partial_shape.to_shape() if partial_shape.is_static else ov.Shape([0])
        outputs.append(ov.Tensor(output.get_element_type(), shape))
    with suppress(RuntimeError):
        if node.evaluate(outputs, inputs):
            return outputs
    return None


def _initial_state(read_value: Any, inputs: list[Any]) -> list[Any]:
    """Returns what a ReadValue gives in a first inference: its input, or else zeros."""
    if inputs:
        return inputs
    shape = read_value.get_output_partial_shape(0).get_min_shape()
    return [ov.Tensor(np.zeros(list(shape), read_value.get_output_element_type(0).to_dtype()))]


def _isolate(node: Any, inputs: list[Any]) -> tuple[Any, list[Any]]:
    """Returns a model of only this node and its constants, with the tensors for that model's inputs.

    The node is cut out of its own model for as long as it takes to copy it.
    """
    sources = node.input_values()
    parameters = []
    feed = []
    for index, tensor in enumerate(inputs):
        if sources[index].get_node().get_type_name() != "Constant":
            parameter = ov.op.Parameter(tensor.element_type, ov.PartialShape(tensor.shape))
            node.input(index).replace_source_output(parameter.output(0))
            parameters.append(parameter)
            feed.append(tensor)
    try:
        return ov.Model(node.outputs(), parameters).clone(), feed
    finally:
        for index, source in enumerate(sources):
            node.input(index).replace_source_output(source)
        node.validate_and_infer_types()


class Runtime:
    """Holds one model. The parent process calls its methods by name."""

    def __init__(self) -> None:
        self._core = ov.Core()
        self._model: Any = None
        self._compiled_types: set[str] = set()

    def about(self) -> dict[str, Any]:
        """Returns OpenVINO's version, without the number of its build."""
        return {"version": ov.get_version().partition("-")[0]}

    def load(self, model: str, weights: str | None, libraries: list[str]) -> None:
        """Loads the libraries of custom ops, and reads the model."""
        for library in libraries:
            self._core.add_extension(library)
        self._model = self._core.read_model(model, weights) if weights else self._core.read_model(model)

    def caller(self, inputs: dict[str, Any]) -> Any:
        """Returns a function that makes one inference.

        The inputs go by name, since the order of the file need not be that of the model.
        """
        feed = {}
        for port in self._model.inputs:
            names = (*port.get_names(), port.get_node().get_friendly_name())
            array = next(inputs[name] for name in names if name in inputs)
            feed[_value_id(port)] = _to_tensor(array)
        for node in self._model.get_ops():
            if node.get_type_name() == "ReadValue":
                array = inputs.get(_STANDALONE["STATE_PREFIX"] + node.get_attributes()["variable_id"])
                if array is not None:
                    feed[_value_id(node.output(0))] = _to_tensor(array)
        return lambda: self._run(dict(feed))

    def outputs(self, result: Any) -> Any:
        """Returns the arrays of an inference's result."""
        return list(map(_to_array, result))

    def compiled_types(self) -> list[str]:
        """Returns the types of the ops that had to run on OpenVINO's own kernels so far."""
        return sorted(self._compiled_types)

    def _run(self, values: dict[tuple[int, int], Any]) -> list[Any]:
        """Computes the nodes in order, and frees each value after its last use."""
        nodes = self._model.get_ordered_ops()
        uses_left = Counter(_value_id(source) for node in nodes for source in node.input_values())
        for node in nodes:
            if node.get_type_name() in ("Parameter", "Result", "Assign"):
                continue
            if node.get_type_name() == "ReadValue" and _value_id(node.output(0)) in values:
                continue
            input_ids = list(map(_value_id, node.input_values()))
            results = self._compute(node, [values[value_id] for value_id in input_ids])
            for index, result in enumerate(results):
                values[_value_id(node.output(index))] = result
            for value_id in input_ids:
                uses_left[value_id] -= 1
                if not uses_left[value_id]:
                    del values[value_id]
        return [values[_value_id(result.input_value(0))] for result in self._model.get_results()]

    def _compute(self, node: Any, inputs: list[Any]) -> list[Any]:
        if node.get_type_name() == "ReadValue":
            return _initial_state(node, inputs)
        return (
            _compute_in_numpy(node, inputs)
            or _compute_by_folding(node, inputs)
            or self._compute_on_cpu(node, inputs)
        )

    def _compute_on_cpu(self, node: Any, inputs: list[Any]) -> list[Any]:
        """Compiles the node alone for the CPU, and returns copies of its results."""
        self._compiled_types.add(node.get_type_name())
        model, feed = _isolate(node, inputs)
        compiled = self._core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        request = compiled.create_infer_request()
        request.infer(feed)
        return [_to_tensor(np.array(_to_array(tensor))) for tensor in request.output_tensors]
