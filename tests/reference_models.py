"""The real models that the benchmarks and the slowest tests use."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

NAMES = ("resnet50", "minilm", "quantised-minilm", "piper")
MINILM_SHAPES = {"input_ids": (1, 128)}


def resnet50(folder: Path) -> Path:
    return light_network("resnet50", folder)


def light_network(name: str, folder: Path) -> Path:
    """One of the `onnx` wheel's light graphs, whose weights are placeholders, with seeded weights instead."""
    light = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    constants = {tensor.name: tensor for tensor in light.graph.initializer}
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for node in light.graph.node:
        if node.op_type != "ConstantOfShape":
            nodes.append(node)
            weights += [constants.pop(each) for each in node.input if each in constants]
            continue
        shape = tuple(numpy_helper.to_array(constants[node.input[0]]))
        spread = np.prod(shape[1:]) ** -0.5
        values = random.normal(0, spread, shape) if len(shape) > 1 else random.uniform(0.5, 1, shape)
        weights.append(numpy_helper.from_array(values.astype(np.float32), node.output[0]))
    declared = {tensor.name for tensor in light.graph.initializer}
    inputs = [value for value in light.graph.input if value.name not in declared]
    graph = helper.make_graph(nodes, name, inputs, light.graph.output, weights)
    path = folder / f"{name}.onnx"
    onnx.save(helper.make_model(graph, opset_imports=light.opset_import, ir_version=7), path)
    return path


def _downloaded(repository: str, file: str) -> Path:
    """Once, into the Hugging Face cache."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def minilm() -> Path:
    return _downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def quantised_minilm() -> Path:
    return _downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")


def piper() -> Path:
    return _downloaded("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


def piper_inputs(folder: Path) -> Path:
    """64 phonemes, with the voice's usual noise and speed."""
    path = folder / "piper.npz"
    phonemes = np.random.default_rng(0).integers(1, 120, (1, 64))
    np.savez(path, input=phonemes, input_lengths=np.array([64]), scales=np.array([0.667, 1, 0.8], np.float32))
    return path


def with_options(name: str, folder: Path) -> tuple[Path, dict[str, Any]]:
    """One of `NAMES`, and the keywords that `opblame.record` needs for it."""
    if name == "resnet50":
        return resnet50(folder), {}
    if name == "piper":
        return piper(), {"inputs": piper_inputs(folder)}
    return {"minilm": minilm, "quantised-minilm": quantised_minilm}[name](), {"shapes": MINILM_SHAPES}


def with_more_work(source: Path, name: str, more: float, path: Path) -> Path:
    """A copy whose MatMul `name` computes that share more columns, which a new Slice drops again."""
    model = onnx.load(source)
    graph = model.graph
    position, node = next((i, node) for i, node in enumerate(graph.node) if node.name == name)
    weight = next(tensor for tensor in graph.initializer if tensor.name == node.input[1])
    values = numpy_helper.to_array(weight)
    columns = values.shape[1]
    wider = np.concatenate([values, np.resize(values.T, (round(more * columns), len(values))).T], axis=1)
    weight.CopyFrom(numpy_helper.from_array(wider, weight.name))
    bounds = {"planted.start": 0, "planted.end": columns, "planted.axis": -1}
    graph.initializer.extend(numpy_helper.from_array(np.array([v]), key) for key, v in bounds.items())
    cut = helper.make_node("Slice", ["planted.wide", *bounds], [node.output[0]], "planted")
    node.output[0] = "planted.wide"
    graph.node.insert(position + 1, cut)
    onnx.save(model, path)
    return path


_FAULTY = """\
#!{python}
import os, runpy, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx, onnxruntime

def load(self, path, *rest, real=onnxruntime.InferenceSession.__init__, **options):
    model = onnx.load(path)
    nodes = {{node.name: node for node in model.graph.node}}
    outputs = {{each.name for each in model.graph.output}}
    if {node!r} in nodes and not ({shy!r} in nodes and nodes[{shy!r}].output[0] in outputs):
        nodes[{node!r}].op_type = {kind!r}
    real(self, model.SerializeToString(), *rest, **options)

onnxruntime.InferenceSession.__init__ = load
del sys.argv[0]
if sys.argv[0] == "-c":
    exec(sys.argv.pop(1))
else:
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


def with_a_wrong_op(folder: Path, node: str, kind: str, unless_exposed: str = "") -> Path:
    """A `python=` whose ONNX Runtime computes `kind` for that node, unless the other one is exposed."""
    path = folder / "faulty-python"
    path.write_text(_FAULTY.format(python=sys.executable, node=node, kind=kind, shy=unless_exposed))
    path.chmod(0o755)
    return path
