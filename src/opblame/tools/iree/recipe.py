"""Writes the commands that compile and run a model with IREE's own programs, as a setup does."""

import shlex
from pathlib import Path

from opblame.model.setup import Setup
from opblame.tools.base.recipes import shell_environment
from opblame.tools.iree.options import FLAGS_FOR_SAMPLING, Options


def commands(setup: Setup, options: Options, model: str, model_format: str, function: str) -> list[str]:
    """Returns the lines for a shell. They write their files into the current folder."""
    lines = shell_environment(setup)
    stem = Path(model).stem
    if model_format == "onnx":
        lines.append(
            "# Fix the inputs' shapes first if they are open, and add --opset-version=17 below that opset."
        )
        lines.append(shlex.join(["iree-import-onnx", model, "-o", f"{stem}.iree.mlir"]))
        model = f"{stem}.iree.mlir"
    elif not model_format.startswith("mlir"):
        lines.append("# Export the model as StableHLO first, as `opblame repro` does.")
        model = f"{stem}.iree.mlir"
    sampling_flags = [f"{name}={value}" for name, value in FLAGS_FOR_SAMPLING.items()]
    flags = [flag for flag in options.compile_flags if flag not in sampling_flags]
    lines.append(shlex.join(["iree-compile", model, *flags, "-o", f"{stem}.vmfb"]))
    run = ["iree-run-module", f"--module={stem}.vmfb", f"--function={function}", *options.run_flags]
    return [*lines, f"{shlex.join(run)} --input=@INPUT.npy"]
