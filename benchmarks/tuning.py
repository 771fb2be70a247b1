"""What `tune` wins on real models, and how near launches come to their limits.

    PYTHONPATH=tests python benchmarks/tuning.py FOLDER [--only PART...] [--decoder MODEL.onnx]

Each gain is measured again without opblame, from the lines that `tune` printed, in pairs of fresh processes.
The decoder is the `genai-int4` export of `decoder_exports.py`, without its `accuracy_level`.
"""

import argparse
import json
import os
import shlex
import shutil
import site
import subprocess
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from measuring import finish, in_turn, report, report_at_least
from reference_models import MINILM_SHAPES, light_network, minilm
from tokenizers import Tokenizer

import opblame

HERE = Path(__file__).parent
TOOLS = Path(sys.executable).parent
TEXT = (HERE.parent / "LICENSE").read_text()
ORT = "ort,threads=1"
MIN_COSINE = 0.99
PAIRS = 8
NETWORKS = {"resnet50": (300, 4), "squeezenet": (120, 2), "inception_v2": (200, 2)}
"""Each has a budget in seconds, and a target."""
CONTEXTS = (128, 1024)
LARGE_PRODUCT = 1e8
OLIVE = ("olive-ai==0.10.1", "transformers<5")
"""Release 0.13 fails on any custom metric."""
OLIVE_BUDGET = 120
OLIVE_COSINE = 0.98
"""None of its candidates keeps 0.99, and it then returns one that misses the goal."""


def summary(result):
    best = result["best"]
    if not best:
        return f"no winner in {result['seconds']:.0f} s"
    changes = ", ".join(change["name"] for change in best["changes"])
    return f"tune said {1 / best['ratio']:.2f}x after {result['seconds']:.0f} s: {changes}"


def speed_up(start, tuned, pairs=PAIRS):
    """Each side is a function that returns the ms of a fresh process."""
    return float(np.exp(np.median([np.log(a / b) for a, b in (in_turn(start, tuned) for _ in range(pairs))])))


def python_side(folder, name, recipe, inputs):
    script = folder / f"{name}.py"
    script.write_text("\n".join(recipe))
    variables = [shlex.split(line)[4] for line in recipe if line.startswith("# Start Python with")]
    command = [
        "env",
        *variables,
        sys.executable,
        HERE / "tuning_bare.py",
        script,
        inputs,
        folder / f"{name}.npy",
    ]
    if "io_binding" in script.read_text():
        command.append("--shared-cache")
    return lambda: float(subprocess.check_output(command))


def plain_recipe(model):
    return [
        "import onnxruntime as ort",
        "options = ort.SessionOptions()",
        "options.intra_op_num_threads = 1",
        f"session = ort.InferenceSession({str(model)!r}, options)",
    ]


def measured_again(folder, model, recipe, inputs):
    """Returns the speed-up, and the cosine of the first output."""
    start = python_side(folder, "start", plain_recipe(model), inputs)
    gain = speed_up(start, python_side(folder, "tuned", recipe, inputs))
    a, b = (np.load(folder / f"{name}.npy").ravel().astype(float) for name in ("start", "tuned"))
    return gain, a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def report_gain(name, folder, model, result, inputs, target):
    recipe = result["best"]["recipe"] if result["best"] else plain_recipe(model)
    gain, cosine = measured_again(folder, model, recipe, inputs)
    report_at_least(name, gain, "x", target, f"cosine {cosine:.4f} on unseen text; {summary(result)}")


def iree_side(folder, model, recipe):
    """Runs the recipe's commands, and returns a function that times the module with IREE's benchmark."""
    folder.mkdir(exist_ok=True)
    environment = {**os.environ, "PATH": f"{TOOLS}:{os.environ['PATH']}"}
    *steps, run = [line for line in recipe if not line.startswith("#")]
    subprocess.run(
        " && ".join(steps), shell=True, check=True, cwd=folder, env=environment, capture_output=True
    )
    shape = [dim.dim_value for dim in onnx.load(model).graph.input[0].type.tensor_type.shape.dim]
    np.save(folder / "INPUT.npy", np.random.default_rng(1).normal(size=shape).astype(np.float32))
    run = run.replace("iree-run-module", "iree-benchmark-module") + " --benchmark_format=json"
    command = " && ".join([*(step for step in steps if step.startswith("export")), run])

    def milliseconds():
        printed = subprocess.check_output(
            command, shell=True, cwd=folder, env=environment, stderr=subprocess.DEVNULL
        )
        return json.loads(printed)["benchmarks"][0]["real_time"]

    return milliseconds


def networks(folder, options):
    for name, (budget, target) in NETWORKS.items():
        model = light_network(name, folder)
        result = opblame.tune(model, "iree,threads=1", budget=budget)
        plain = [
            f"iree-import-onnx {model} -o start.mlir --opset-version=17",
            "iree-compile start.mlir --iree-hal-target-device=local --iree-llvmcpu-target-cpu=host "
            "--iree-hal-local-target-device-backends=llvm-cpu -o start.vmfb",
            f"iree-run-module --module=start.vmfb --function={name} --task_topology_group_count=1 "
            "--input=@INPUT.npy",
        ]
        recipe = result["best"]["recipe"] if result["best"] else plain
        sides = iree_side(folder / "start", model, plain), iree_side(folder / "tuned", model, recipe)
        report_at_least(f"{name} on IREE", speed_up(*sides, pairs=5), "x", target, summary(result))


def sentences(folder, count):
    """Writes files of 128 tokens of English each, and returns them."""
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.enable_truncation(128)
    folder.mkdir(exist_ok=True)
    for number in range(count):
        ids = np.array([tokenizer.encode(TEXT[1500 * number :]).ids])
        np.savez(
            folder / f"{number}.npz", input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=0 * ids
        )
    return sorted(folder.glob("*.npz"))


def encoder(folder, options):
    *given, unseen = sentences(folder / "all-text", 5)
    sentences(folder / "text", len(given))
    for kind, inputs in {"seeded": {"shapes": MINILM_SHAPES}, "text": {"inputs": folder / "text"}}.items():
        result = opblame.tune(minilm(), ORT, folder / "minilm", min_cosine=MIN_COSINE, **inputs)
        report_gain(f"MiniLM, tuned on {kind} inputs", folder, minilm(), result, unseen, 1.5)


def without_accuracy_level(source, folder):
    model = onnx.load(source)
    for node in model.graph.node:
        for attribute in [each for each in node.attribute if each.name == "accuracy_level"]:
            node.attribute.remove(attribute)
    onnx.save(model, folder / "decoder.onnx")
    return folder / "decoder.onnx"


def token_after_text(model, tokenizer, context, file):
    session = onnxruntime.InferenceSession(model)
    ids = np.array([Tokenizer.from_file(str(tokenizer)).encode(TEXT).ids[: context + 1]])
    empty = {each.name: np.zeros((1, 3, 0, 64), np.float32) for each in session.get_inputs()[2:]}
    prompt = {"input_ids": ids[:, :-1], "attention_mask": np.ones_like(ids[:, :-1]), **empty}
    cache = session.run([name.replace("past_key_values", "present") for name in empty], prompt)
    np.savez(
        file, input_ids=ids[:, -1:], attention_mask=np.ones_like(ids), **dict(zip(empty, cache, strict=True))
    )
    return file


def decoder(folder, options):
    model = without_accuracy_level(options.decoder, folder)
    for context in CONTEXTS:
        result = opblame.tune(model, ORT, folder / "decoder", min_cosine=MIN_COSINE, context=context)
        inputs = token_after_text(
            model, options.decoder.with_name("tokenizer.json"), context, folder / "token.npz"
        )
        report_gain(f"the 4-bit decoder's token after {context}", folder, model, result, inputs, 1.8)


def false_gains(folder, options):
    first = opblame.tune(minilm(), f"{ORT},opt=0", folder / "first", shapes=MINILM_SHAPES)["best"]
    model = first["model"] or minilm()
    claims = []
    for _ in range(20):
        best = opblame.tune(model, first["setup"], folder / "again", shapes=MINILM_SHAPES)["best"]
        claims += [f"{best['setup']} {best['ratio']:.2f}"] if best else []
    report(
        "further gains claimed from the best, of 20", len(claims), "", 1, f"from {first['setup']} {claims}"
    )


def olive_python(folder):
    """Makes an environment that has Olive, and sees our runtimes too."""
    python = folder / "olive/bin/python"
    if not (folder / "olive/ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder / "olive"], check=True)
        [packages] = (folder / "olive/lib").glob("*/site-packages")
        (packages / "outer.pth").write_text("\n".join(site.getsitepackages()))
        subprocess.run([python, "-m", "pip", "install", "--quiet", *OLIVE], check=True, capture_output=True)
        (folder / "olive/ready").touch()
    return python


def olive(folder, options):
    *given, unseen = sentences(folder / "all-text", 5)
    sentences(folder / "text", len(given))
    model = Path(shutil.copy(minilm(), folder / "minilm.onnx"))
    search = [
        olive_python(folder),
        HERE / "olive_search.py",
        model,
        folder / "text",
        OLIVE_BUDGET,
        OLIVE_COSINE,
    ]
    with (folder / "olive.log").open("w") as log:
        subprocess.run(
            [*map(str, search), folder / "olive-search"],
            stdout=log,
            stderr=log,
            check=True,
            timeout=3 * OLIVE_BUDGET,
        )
    theirs = (folder / "olive.log").read_text().splitlines()[-1]
    result = opblame.tune(
        model, ORT, folder / "minilm", budget=OLIVE_BUDGET, min_cosine=OLIVE_COSINE, inputs=folder / "text"
    )
    their_gain, their_cosine = measured_again(folder, model, plain_recipe(theirs), unseen)
    gain, _ = measured_again(folder, theirs, result["best"]["recipe"], unseen)
    detail = f"Olive: {their_gain:.2f}x, cosine {their_cosine:.4f}; {summary(result)}"
    report_at_least(f"MiniLM over Olive's, {OLIVE_BUDGET} s each", gain, "x", 1, detail)


def limits(folder, options):
    models = {
        "MiniLM": (minilm(), {"shapes": MINILM_SHAPES}),
        "ResNet-50": (light_network("resnet50", folder), {}),
        "the decoder": (options.decoder, {"context": 128}),
    }
    for name, (model, inputs) in models.items():
        for setup in (ORT, "ort,threads=2", "openvino,threads=1", "iree,threads=1"):
            if name == "the decoder" and not setup.startswith("ort"):
                continue
            with opblame.record(model, setup, folder / "limits.opb", passes=False, **inputs) as run:
                top = run.top()
            headroom = top["headroom"]
            speed = f"the machine was at {headroom['machine_speed'] or 1:.0%} of its best"
            report(f"{name} on {setup}: limits beaten", len(headroom["beaten"]), "", 0)
            products = [row for row in top["rows"] if row["type"] == "MatMul" and row["gflop_s"]]
            large = [row for row in products if row["gflop_s"] * row["ms"] * 1e6 >= LARGE_PRODUCT]
            if large and setup == ORT:
                shares = [100 * row["limit_ms"] / row["ms"] for row in large]
                detail = f"the best of {len(shares)} is at {max(shares):.0f}%; {speed}"
                report_at_least("  its large products reach of their limit", min(shares), "%", 70, detail)


PARTS = {each.__name__: each for each in (limits, encoder, decoder, olive, networks, false_gains)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--decoder", type=Path, default=Path("build/decoders/genai-int4/model.onnx"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        PARTS[name](options.folder.absolute(), options)
    finish()


if __name__ == "__main__":
    main()
