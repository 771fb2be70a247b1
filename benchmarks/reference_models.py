"""The two real models that the benchmarks and the slowest tests use."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

MINILM_SHAPES = {"input_ids": (1, 128)}


def resnet50(folder: Path) -> Path:
    """The `onnx` wheel's light graph, whose weights are placeholders, with seeded weights instead."""
    light = onnx.load(Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx")
    constants = {tensor.name: tensor for tensor in light.graph.initializer}
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for node in light.graph.node:
        if node.op_type != "ConstantOfShape":
            nodes.append(node)
            weights += [constants[name] for name in node.input if name in constants]
            continue
        shape = tuple(numpy_helper.to_array(constants[node.input[0]]))
        spread = np.prod(shape[1:]) ** -0.5
        values = random.normal(0, spread, shape) if len(shape) > 1 else random.uniform(0.5, 1, shape)
        weights.append(numpy_helper.from_array(values.astype(np.float32), node.output[0]))
    inputs = [value for value in light.graph.input if value.name not in constants]
    graph = helper.make_graph(nodes, "resnet50", inputs, light.graph.output, weights)
    path = folder / "resnet50.onnx"
    onnx.save(helper.make_model(graph, opset_imports=light.opset_import, ir_version=7), path)
    return path


def minilm() -> Path:
    """Downloaded once, into the Hugging Face cache."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
