"""Abacus itself, inside a worker. It knows two ops."""

import time

import numpy as np
import onnx
from onnx import numpy_helper

KERNELS = {"MatMul": np.matmul, "Relu": lambda x: np.maximum(x, 0)}


class Runtime:
    def about(self):
        return {}

    def load(self, model):
        self._graph = onnx.load(model).graph

    def caller(self, inputs):
        values = {weight.name: numpy_helper.to_array(weight) for weight in self._graph.initializer} | inputs

        def infer():
            self._spans = []
            for node in self._graph.node:
                start = time.monotonic_ns()
                values[node.output[0]] = KERNELS[node.op_type](*(values[name] for name in node.input))
                self._spans.append((start, time.monotonic_ns()))
            return [values[output.name] for output in self._graph.output]

        return infer

    def outputs(self, result):
        return result

    def counters(self):
        return self._spans
