"""Exports SmolLM2-135M with the tools that people use for it. Each gets an environment of its own.

python benchmarks/decoder_exports.py FOLDER
"""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
WITHOUT_TELEMETRY = (
    "import runpy, sys; sys.modules['openvino_telemetry'] = None; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)
OPTIMUM = ["optimum.commands.optimum_cli", "export"]
WITH_PAST = ["--model", REPOSITORY, "--task", "text-generation-with-past"]
GENAI = [
    "onnxruntime_genai.models.builder",
    "-m",
    REPOSITORY,
    "-e",
    "cpu",
    "--extra_options",
    "hf_token=false",
]
EXPORTS = {
    "optimum": ("optimum-onnx==0.1.0", [*OPTIMUM, "onnx", *WITH_PAST]),
    "genai-f32": ("onnxruntime-genai==0.18.0", [*GENAI, "-p", "fp32", "-o"]),
    "genai-int4": ("onnxruntime-genai==0.18.0", [*GENAI, "-p", "int4", "-o"]),
    "stateful": ("optimum-intel==2.4.0", [*OPTIMUM, "openvino", *WITH_PAST, "--weight-format", "fp32"]),
}


def python_with(package, folder):
    """Returns a Python that has the package, and sees our own PyTorch behind it."""
    environment = folder / f"env-{package}"
    python = environment / "bin/python"
    if not (environment / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", environment], check=True)
        (packages,) = environment.glob("lib/*/site-packages")
        (packages / "ours.pth").write_text(sysconfig.get_path("purelib"))
        subprocess.run([python, "-m", "pip", "install", "--quiet", package], check=True)
        (environment / "ready").touch()
    return python


def main():
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    for name, (package, words) in EXPORTS.items():
        if not (folder / name / "ready").exists():
            python = python_with(package, folder)
            subprocess.run([python, "-c", WITHOUT_TELEMETRY, *words, folder / name], check=True, cwd=folder)
            (folder / name / "ready").touch()


if __name__ == "__main__":
    main()
