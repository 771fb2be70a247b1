"""Small models on which a wrong answer is easy to give."""

import numpy as np
from onnx import numpy_helper
from support import model, node, saved, tensor

GELU = {"r2": np.float32(1.4142135), "one": np.float32(1), "half": np.float32(0.5)}


def save(path, nodes, inputs, outputs, weights=None, opset=17, domains=None, **options):
    """An input or output is the arguments of `tensor`, or a ValueInfoProto."""
    ends = [
        [tensor(*each) if isinstance(each, tuple) else each for each in side] for side in (inputs, outputs)
    ]
    values = [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()]
    proto = model(nodes, *ends, values, opset)
    proto.ir_version = 10 if opset > 19 else 8
    for domain, version in (domains or {}).items():
        proto.opset_import.add(domain=domain, version=version)
    return saved(proto, path, **options)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def product(path, dtype=np.float32, seed=0, **options):
    weights = {"w": (normal(64, 64, seed=seed) / 8).astype(dtype)}
    ends = [("x", [8, 64], dtype)], [("y", [8, 64], dtype)]
    return save(path, [node("MatMul", "x w", "y", "mm")], *ends, weights, **options)


def as_ir(path):
    import openvino as ov

    ov.save_model(ov.Core().read_model(path), path.with_suffix(".xml"), compress_to_fp16=False)
    return path.with_suffix(".xml")


def gelu(source, result):
    steps = [("Div", f"{source} r2", "g0"), ("Erf", "g0", "g1"), ("Add", "g1 one", "g2")]
    steps += [("Mul", f"{source} g2", "g3"), ("Mul", "g3 half", result)]
    return [node(*step, f"gelu/{step[2]}") for step in steps]


def detector(path, factor=1.0):
    """Four columns of pixels beside one of scores, as YOLO exports them."""
    weights = {
        "w0": np.eye(64, dtype="f4"),
        "b0": normal(64),
        "wb": normal(64, 4, seed=1) / 8,
        "ws": normal(64, 1, seed=2) * 20,
    }
    weights |= {"px": np.float32(640), "k": np.float32(factor), **GELU}
    nodes = [node("MatMul", "x wb", "b1"), node("Sigmoid", "b1", "b2"), node("Mul", "b2 px", "boxes")]
    nodes += [
        node("MatMul", "x w0", "m"),
        node("Add", "m b0", "a"),
        *gelu("a", "g"),
        node("MatMul", "g ws", "s0"),
    ]
    nodes += [
        node("Sigmoid", "s0", "s1"),
        node("Mul", "s1 k", "scores"),
        node("Concat", "boxes scores", "y", axis=2),
    ]
    return save(path, nodes, [("x", [1, 8400, 64])], [("y", [1, 8400, 5])], weights)


def quantised_dense(path):
    """Gelu, then a dynamically quantised dense layer."""
    levels = np.random.default_rng(0).integers(-60, 60, (1536, 384), "i1")
    weights = {"w0": normal(64, 1536) / 8, "b0": normal(1536), "w": levels, "wz": np.int8(0), **GELU}
    weights |= {"ws": np.float32(1e-3), "b": normal(384)}
    nodes = [node("MatMul", "x w0", "m"), node("Add", "m b0", "a"), *gelu("a", "g")]
    nodes += [node("DynamicQuantizeLinear", "g", "q s z", "quantise"), node("Mul", "s ws", "sc")]
    nodes += [node("MatMulInteger", "q w z wz", "i", "dense"), node("Cast", "i", "f", to=1)]
    nodes += [node("Mul", "f sc", "o"), node("Add", "o b", "y")]
    return save(path, nodes, [("x", [1, 256, 64])], [("y", [1, 256, 384])], weights, opset=14)


def logarithm(path, seed=0):
    """Of a seeded input, which makes every output NaN."""
    nodes = [node("Log", "x", "l", "log"), node("MatMul", "l w", "y", "mm")]
    return save(path, nodes, [("x", [8, 64])], [("y", [8, 64])], {"w": normal(64, 64, seed=seed)})


def big_and_tiny(path, tiny=2000):
    """One product, beside a chain of ops that take far less time than the profiler needs to note one."""
    nodes = [node("MatMul", "x w", "y", "big")]
    nodes += [node(("Sin", "Cos")[i % 2], f"s{i}", f"s{i + 1}", f"tiny{i}") for i in range(tiny)]
    ends = [("x", [128, 1024]), ("s0", [4])], [("y", [128, 1024]), *([(f"s{tiny}", [4])] if tiny else [])]
    return save(path, nodes, *ends, {"w": normal(1024, 1024)})
