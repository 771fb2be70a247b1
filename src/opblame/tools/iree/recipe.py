"""Writes the commands that compile and run a model with IREE's own programs, as a setup does."""

import shlex
from pathlib import Path

import onnx

from opblame.formats.onnx.input_specs import input_specs
from opblame.formats.onnx.loading import DEFAULT_DOMAINS, decoded_name, load_light
from opblame.tools.base.recipes import shell_environment
from opblame.tools.base.session import Job
from opblame.tools.iree.onnx_frontend import MIN_OPSET
from opblame.tools.iree.options import FLAGS_FOR_SAMPLING, Options


def _onnx_import(proto: onnx.ModelProto, options: Options, model: str, module: str) -> list[str]:
    command = ["iree-import-onnx", model, "-o", module]
    if any(each.domain in DEFAULT_DOMAINS and each.version < MIN_OPSET for each in proto.opset_import):
        command.append(f"--opset-version={MIN_OPSET}")
    sizes = [size for spec in input_specs(proto, Path(model)) for size in spec.shape or ()]
    if options.static_shapes and not all(isinstance(size, int) for size in sizes):
        comment = "# Fix the inputs' shapes first, with python -m onnxruntime.tools.make_dynamic_shape_fixed"
        return [comment, shlex.join(command)]
    return [shlex.join(command)]


def commands(job: Job, options: Options, model: str, function: str) -> list[str]:
    """Returns the lines for a shell. They write their files into the current folder."""
    lines = shell_environment(job.setup)
    stem = Path(model).stem
    module = f"{stem}.iree.mlir"
    content, model_format = job.content()
    if model_format == "onnx":
        proto = load_light(content, job.model)
        lines += _onnx_import(proto, options, model, module)
        function = decoded_name(proto.graph.name)  # IREE's own importer names it so.
    elif model_format.startswith("mlir"):
        module = model
    else:
        lines.append("# Export the model as StableHLO first.")
    sampling_flags = [f"{name}={value}" for name, value in FLAGS_FOR_SAMPLING.items()]
    flags = [flag for flag in options.compile_flags if flag not in sampling_flags]
    lines.append(shlex.join(["iree-compile", module, *flags, "-o", f"{stem}.vmfb"]))
    run = ["iree-run-module", f"--module={stem}.vmfb", f"--function={function}", *options.run_flags]
    return [*lines, f"{shlex.join(run)} --input=@INPUT.npy"]
