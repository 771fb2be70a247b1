"""How well `compare` aligns real models with their optimised and quantised copies, and what `check` names.

    PYTHONPATH=tests python benchmarks/copies.py FOLDER [--decoder MODEL.onnx] [--only MODEL...]

FOLDER keeps the copies. The decoder is the `optimum` export of `decoder_exports.py`. Each copy is tried as
its tool wrote it, and without any names. The true pairs come from the names that the tool gave.
"""

import argparse
import os
import shutil
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import rewrites
from measuring import finish, report
from reference_models import minilm, resnet50

import opblame

QUANTISERS = ["dynamic", "qdq", "qoperator"]
COPIES = {
    "minilm": ["fused", "slimmed", *QUANTISERS, "4-bit", "fused-int8"],
    "resnet50": ["slimmed", *QUANTISERS],
    "decoder": ["fused", "slimmed", *QUANTISERS, "4-bit"],
}
DAMAGED_LAYERS = 3


def prepare_minilm(path, options):
    shutil.copy(minilm(), path)
    tokens = np.random.default_rng(0).integers(1000, 20000, (1, 128))
    return {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": 0 * tokens}


def prepare_resnet50(path, options):
    """The quantisers need a later opset, and name their nodes after the original's."""
    model = onnx.version_converter.convert_version(onnx.load(resnet50(path.parent)), 13)
    for number, node in enumerate(model.graph.node):
        node.name = node.name or f"converted_{number}"
    onnx.save(model, path)
    return {model.graph.input[0].name: np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype("f")}


def prepare_decoder(path, options):
    """These are 16 new tokens after one in the cache."""
    shutil.copy(options.decoder, path)
    random = np.random.default_rng(0)
    inputs = {
        "input_ids": random.integers(1, 5000, (1, 16)),
        "attention_mask": np.ones((1, 17), np.int64),
        "position_ids": np.arange(1, 17)[np.newaxis],
    }
    for value in onnx.load(path).graph.input:
        if value.name not in inputs:
            _, heads, _, width = (dim.dim_value for dim in value.type.tensor_type.shape.dim)
            inputs[value.name] = random.normal(size=(1, heads, 1, width)).astype("f")
    return inputs


PREPARE = {"minilm": prepare_minilm, "resnet50": prepare_resnet50, "decoder": prepare_decoder}


def alignment(title, original, copy, inputs, known):
    """A pair is right if both nodes are in one row, and that has no other product or convolution of B."""
    start = time.perf_counter()
    result = opblame.compare(original, copy, inputs=inputs, rounds=2, budget=1, passes=False)
    right = 0
    for row in result["rows"]:
        sources = [known[name] for name in row["b_nodes"] if name in known]
        right += len(sources) == 1 and sources[0] in row["a_nodes"]
    detail = f"{right} of {len(known)} pairs right, {time.perf_counter() - start:.0f} s"
    report(f"{title}: time not aligned", 100 * (1 - result["aligned"]), "%", 5, detail)
    report(f"{title}: pairs not right", 100 * (1 - right / len(known)), "%", 5)


def damage(name, original, inputs_file, inputs):
    """Adds noise of a third of their size to one layer's weights, and then perhaps quantises the model."""
    random = np.random.default_rng(1)
    graph = onnx.load(original).graph
    weights = {tensor.name for tensor in graph.initializer}
    layers = [n for n in graph.node if n.op_type in ("MatMul", "Conv") and n.input[1] in weights]
    broken = original.with_name("damaged.onnx")
    missed = []
    for index in random.choice(len(layers), DAMAGED_LAYERS, replace=False):
        layer = layers[index]
        rewrites.damaged(
            original, broken, layer.input[1], lambda w: w + random.normal(0, w.std() / 3, w.shape)
        )
        for form in ("float", "dynamic"):
            if form == "dynamic":
                rewrites.dynamic(broken, broken, inputs)
            result = opblame.check(original, broken, inputs=inputs_file)
            if result["first_bad_node"] != layer.name:
                missed.append(f"{layer.name} ({form}): {result['first_bad_node']}")
    title = f"{name}: damage not named, of {2 * DAMAGED_LAYERS}"
    report(title, len(missed), "", 0, f"{len(result['layers'])} layers {' '.join(missed)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--decoder", type=Path, default=Path("build/decoders/optimum/model.onnx"))
    parser.add_argument("--only", nargs="+", choices=COPIES, default=list(COPIES))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        original, inputs_file = options.folder / f"{name}.onnx", options.folder / f"{name}.npz"
        inputs = PREPARE[name](original, options)
        np.savez(inputs_file, **inputs)
        for rewrite in COPIES[name]:
            copy = options.folder / f"{name}-{rewrite}.onnx"
            if not copy.exists():
                settings = {"model_type": "gpt2"} if (name, rewrite) == ("decoder", "fused") else {}
                rewrites.REWRITES[rewrite](original, copy, inputs, **settings)
            known = rewrites.known_pairs(original, copy)
            alignment(f"{name}, {rewrite}", original, copy, inputs_file, known)
            if name != "decoder":  # It takes over a minute each time.
                nameless, old_names = rewrites.anonymous(copy, options.folder / "nameless.onnx")
                renamed = {new: known[old] for new, old in old_names.items() if old in known}
                alignment(f"{name}, {rewrite}, nameless", original, nameless, inputs_file, renamed)
        if name != "decoder":
            damage(name, original, inputs_file, inputs)
    finish()


if __name__ == "__main__":
    main()
