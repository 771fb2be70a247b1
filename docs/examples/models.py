"""Writes the tutorials' models and inputs into the current folder."""

from itertools import pairwise

import numpy as np
import onnx
from onnx import helper, numpy_helper


def save(name, nodes, weights, kind, shape, output_shape=None):
    x = helper.make_tensor_value_info("x", kind, shape)
    y = helper.make_tensor_value_info("y", kind, output_shape or shape)
    graph = helper.make_graph(nodes, name, [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), name)


def blocks(name, widths):
    """Residual blocks of two products each."""
    random, nodes, weights, x = np.random.default_rng(0), [], [], "x"
    for number, width in enumerate(widths):
        at, y = f"block{number}/", "y" if number == len(widths) - 1 else f"x{number}"
        for weight, shape in (("w1", (256, width)), ("w2", (width, 256))):
            weights.append(numpy_helper.from_array(random.normal(0, 0.03, shape).astype("f4"), at + weight))
        nodes += [
            helper.make_node("MatMul", [x, at + "w1"], [at + "a"], at + "up"),
            helper.make_node("Tanh", [at + "a"], [at + "b"], at + "tanh"),
            helper.make_node("MatMul", [at + "b", at + "w2"], [at + "c"], at + "down"),
            helper.make_node("Add", [x, at + "c"], [y], at + "add"),
        ]
        x = y
    save(name, nodes, weights, onnx.TensorProto.FLOAT, [128, 256])


blocks("old.onnx", [512, 512, 512])
blocks("new.onnx", [512, 1024, 512])


def downsampling(name, channels):
    """Stages that halve an image with a 1x1 convolution, and go on with a 3x3 one, as ResNet's do."""
    random, nodes, weights, x = np.random.default_rng(0), [], [], "x"
    for number, (before, after) in enumerate(pairwise(channels)):
        at, y = f"stage{number}/", "y" if after == channels[-1] else f"x{number}"
        for weight, shape in (("w1", (after, before, 1, 1)), ("w2", (after, after, 3, 3))):
            weights.append(numpy_helper.from_array(random.normal(0, 0.05, shape).astype("f4"), at + weight))
        nodes += [
            helper.make_node("Conv", [x, at + "w1"], [at + "a"], at + "down", strides=[2, 2]),
            helper.make_node("Conv", [at + "a", at + "w2"], [at + "b"], at + "conv", pads=[1, 1, 1, 1]),
            helper.make_node("Relu", [at + "b"], [y], at + "relu"),
        ]
        x = y
    save(name, nodes, weights, onnx.TensorProto.FLOAT, [1, channels[0], 56, 56], [1, channels[-1], 14, 14])


downsampling("cnn.onnx", [256, 128, 64])

steps = [
    ("Add", ["x", "x"], ["d"], "double"),
    ("Mul", ["d", "d"], ["s"], "square"),
    ("Neg", ["s"], ["y"], "negate"),
]
save("counts.onnx", [helper.make_node(*step) for step in steps], [], onnx.TensorProto.INT64, [4])
np.savez("counts.npz", x=np.array([1, 2, 3, 100_000]))
