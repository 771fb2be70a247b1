"""A small BERT encoder, spelled as PyTorch's exporter does, so that the usual tools can rewrite it."""

import numpy as np
from onnx import numpy_helper
from support import model, node, saved, tensor

WIDTH, HEADS, TOKENS = 64, 4, 16
INPUTS = {
    "x": np.random.default_rng(1).normal(size=(1, TOKENS, WIDTH)).astype(np.float32),
    "mask": np.ones((1, TOKENS), np.int64),
}


class _Builder:
    def __init__(self):
        self.nodes, self.weights = [], []
        self._random = np.random.default_rng(0)

    def constant(self, name, values, dtype=np.float32):
        self.weights.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def op(self, name, *inputs, **attributes):
        """The last part of the name, without a number, is the op's type."""
        kind = name.rpartition("/")[2].partition("_")[0]
        self.nodes.append(node(kind, " ".join(inputs), f"{name}_output_0", name, **attributes))
        return f"{name}_output_0"

    def dense(self, scope, x, rows, columns):
        weight = self.constant(f"{scope}.weight", self._random.normal(0, rows**-0.5, (rows, columns)))
        bias = self.constant(f"{scope}.bias", self._random.normal(0, 0.3, columns))
        return self.op(f"{scope}/Add", bias, self.op(f"{scope}/MatMul", x, weight))

    def norm(self, scope, x):
        centred = self.op(f"{scope}/Sub", x, self.op(f"{scope}/ReduceMean", x, axes=[-1]))
        squares = self.op(f"{scope}/Pow", centred, self.constant(f"{scope}.two", 2))
        variance = self.op(f"{scope}/ReduceMean_1", squares, axes=[-1])
        stable = self.op(f"{scope}/Add", variance, self.constant(f"{scope}.epsilon", 1e-12))
        unit = self.op(f"{scope}/Div", centred, self.op(f"{scope}/Sqrt", stable))
        gain = self.constant(f"{scope}.weight", self._random.uniform(0.5, 1.5, WIDTH))
        bias = self.constant(f"{scope}.bias", self._random.normal(0, 0.3, WIDTH))
        return self.op(f"{scope}/Add_1", self.op(f"{scope}/Mul", unit, gain), bias)

    def attention(self, scope, x, mask):
        def heads(name, perm):
            shape = self.constant(f"{scope}.{name}.shape", [0, 0, HEADS, WIDTH // HEADS], np.int64)
            split = self.op(f"{scope}/{name}/Reshape", self.dense(f"{scope}/{name}", x, WIDTH, WIDTH), shape)
            return self.op(f"{scope}/{name}/Transpose", split, perm=perm)

        scores = self.op(f"{scope}/MatMul", heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1]))
        scaled = self.op(f"{scope}/Div", scores, self.constant(f"{scope}.root", (WIDTH // HEADS) ** 0.5))
        weights = self.op(f"{scope}/Softmax", self.op(f"{scope}/Add", scaled, mask), axis=3)
        mixed = self.op(f"{scope}/MatMul_1", weights, heads("value", [0, 2, 1, 3]))
        merged = self.op(f"{scope}/Transpose", mixed, perm=[0, 2, 1, 3])
        return self.op(f"{scope}/Reshape", merged, self.constant(f"{scope}.shape", [0, 0, WIDTH], np.int64))

    def gelu(self, scope, x):
        error = self.op(f"{scope}/Erf", self.op(f"{scope}/Div", x, self.constant(f"{scope}.root", 2**0.5)))
        product = self.op(f"{scope}/Mul", x, self.op(f"{scope}/Add", error, self.constant(f"{scope}.one", 1)))
        return self.op(f"{scope}/Mul_1", product, self.constant(f"{scope}.half", 0.5))


def encoder(path, layers=2):
    b = _Builder()
    mask = b.op("/Unsqueeze", "mask", b.constant("first", [1], np.int64))
    mask = b.op("/Cast", b.op("/Unsqueeze_1", mask, b.constant("second", [2], np.int64)), to=1)
    mask = b.op("/Mul", b.op("/Sub", b.constant("one", 1), mask), b.constant("lowest", -10000))
    x = b.norm("/norm", "x")
    for scope in (f"/layer.{index}" for index in range(layers)):
        mixed = b.dense(f"{scope}/mix", b.attention(f"{scope}/attention", x, mask), WIDTH, WIDTH)
        x = b.norm(f"{scope}/mix/norm", b.op(f"{scope}/mix/Add_1", mixed, x))
        wide = b.gelu(f"{scope}/gelu", b.dense(f"{scope}/up", x, WIDTH, 4 * WIDTH))
        narrow = b.dense(f"{scope}/down", wide, 4 * WIDTH, WIDTH)
        x = b.norm(f"{scope}/down/norm", b.op(f"{scope}/down/Add_1", narrow, x))
    b.nodes[-1].output[0] = "y"
    inputs = [tensor("x", [1, "tokens", WIDTH]), tensor("mask", [1, "tokens"], np.int64)]
    proto = model(b.nodes, inputs, [tensor("y", [1, "tokens", WIDTH])], b.weights)
    del proto.opset_import[1:]
    return saved(proto, path)
