"""Builds the built-in models of `demo` and `doctor`."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_BLOCKS = 3
_CHANNELS = 128
_IMAGE_SIDE = 14
_CLASSES = 10


class _Builder:
    """Collects nodes and weights. A method that adds some returns the name of the resulting tensor."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def node(self, name: str, op_type: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [f"{name}.out"], name, **attributes))
        return f"{name}.out"

    def weight(self, name: str, low: float, high: float, *shape: int) -> str:
        values = self._random.uniform(low, high, shape).astype(np.float32)
        self.weights.append(numpy_helper.from_array(values, name))
        return name

    def conv_and_norm(self, conv: str, norm: str, x: str, channels: int, kernel_size: int = 3) -> str:
        weight = self.weight(f"{conv}.weight", -0.03, 0.03, _CHANNELS, channels, kernel_size, kernel_size)
        x = self.node(conv, "Conv", x, weight, pads=[kernel_size // 2] * 4)
        statistics = [
            self.weight(f"{norm}.{name}", 0.5, 1, _CHANNELS) for name in ("scale", "bias", "mean", "var")
        ]
        return self.node(norm, "BatchNormalization", x, *statistics)

    def model(self, input_shape: list[int], output_shape: list[int]) -> onnx.ModelProto:
        image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, input_shape)
        output = helper.make_tensor_value_info(self.nodes[-1].output[0], onnx.TensorProto.FLOAT, output_shape)
        graph = helper.make_graph(self.nodes, "demo", [image], [output], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def residual_network() -> onnx.ModelProto:
    """Returns a small ResNet. Its equal blocks let a compiler share kernels, and one layer is the slowest."""
    net = _Builder()
    x = net.node("stem/relu", "Relu", net.conv_and_norm("stem/conv", "stem/bn", "image", 3))
    x = net.node("wide/relu", "Relu", net.conv_and_norm("wide/conv", "wide/bn", x, _CHANNELS, kernel_size=5))
    for number in range(1, _BLOCKS + 1):
        block = f"block{number}"
        y = net.conv_and_norm(f"{block}/conv1", f"{block}/bn1", x, _CHANNELS)
        y = net.node(f"{block}/relu1", "Relu", y)
        y = net.conv_and_norm(f"{block}/conv2", f"{block}/bn2", y, _CHANNELS)
        x = net.node(f"{block}/relu2", "Relu", net.node(f"{block}/add", "Add", x, y))
    x = net.node("head/flatten", "Flatten", net.node("head/pool", "GlobalAveragePool", x))
    net.node("head/fc", "MatMul", x, net.weight("head/fc.weight", -0.1, 0.1, _CHANNELS, _CLASSES))
    return net.model([1, 3, _IMAGE_SIDE, _IMAGE_SIDE], [1, _CLASSES])


def one_node() -> onnx.ModelProto:
    """Returns a model that is a single Relu."""
    net = _Builder()
    net.node("relu", "Relu", "image")
    return net.model([64], [64])
