"""Plants a slow line in one of a real model's equal layers, and sees whether each backend blames it there."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import finish, report

import opblame

HERE = Path(__file__).parent
MODELS = HERE / "torch_models.py"
PLANTS = {
    "minilm": ("encoder.layer.3.intermediate.intermediate_act_fn", 128),
    "distilgpt2": ("transformer.h.3.mlp.act", 512),
    "resnet50": ("resnet.encoder.stages.2.layers.3.activation", 1024),
}
"""Each has the module that gets the line, and enough work for it to outweigh the model's slowest line."""
SLOWER_ON_IREE = 8
"""Its convolutions take ten times as long as the others', so the line needs this much more work there."""
[LINE] = [n for n, text in enumerate(MODELS.read_text().splitlines(), 1) if "# The planted line." in text]


def is_blamed(run, module):
    slowest = run.top("line")["rows"][0]
    if (slowest["file"], slowest["line"]) != (MODELS.name, LINE):
        return False
    [instance] = run.blame(f"{MODELS.name}:{LINE}")["python"]["instances"]
    return any(scope.replace("/", ".").endswith(module) for scope in instance["scopes"])


def planted_model(name, backend, folder):
    module, waves = PLANTS[name]
    if backend == "iree":
        waves *= SLOWER_ON_IREE
    os.environ.update(PLANTED_MODEL=name, PLANTED_MODULE=module, PLANTED_WAVES=str(waves))
    if backend in ("torch", "inductor"):
        return f"{MODELS}:planted"
    export = folder / f"{name}-{waves}.onnx"
    if not export.exists():
        command = [sys.executable, HERE / "torch_plain.py", "export", "planted", "torch", "1", export]
        subprocess.run(command, check=True, capture_output=True)
    return export


def measure(name, folder):
    module, _ = PLANTS[name]
    for backend in ("torch", "inductor", "ort", "openvino", "iree"):
        model = planted_model(name, backend, folder)
        for threads in (1, 2):
            setup = f"{backend},threads={threads}"
            with opblame.record(model, setup, folder / "run.opb", runs=5, passes=False) as run:
                result = run.top("line")
                slowest = result["rows"][0]
                detail = f"{slowest['id']} leads with {slowest['ms'] / result['total_ms']:.0%}"
                report(f"{name} on {setup}: misses", int(not is_blamed(run, module)), "", 0, detail)


os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
with tempfile.TemporaryDirectory() as scratch:
    for model_name in sys.argv[1:] or PLANTS:
        measure(model_name, Path(scratch))
finish()
