"""Gets the user's model into the worker as MLIR, and its nodes into the capture."""

from pathlib import Path

from opblame.formats.mlir import source_nodes
from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError
from opblame.model.piece import Cutter
from opblame.runtime.inputs import make_inputs
from opblame.runtime.worker import Worker
from opblame.tools import tensorflow as tf
from opblame.tools.base.session import Job
from opblame.tools.iree.cutter import MlirCutter
from opblame.tools.iree.entry import Entry
from opblame.tools.iree.installation import Installation
from opblame.tools.iree.options import Options
from opblame.tools.iree.phases import Phases


def load_model(
    job: Job, options: Options, worker: Worker, phases: Phases, installation: Installation
) -> Entry:
    content, kind = job.content()
    if kind == "onnx":
        worker.send("prepare_onnx")
        from opblame.tools.iree.onnx_frontend import import_onnx  # Both processes import onnx at once.

        return import_onnx(job, options, worker, phases, content)
    if kind in tf.FORMATS:
        from opblame.tools.iree.tf_frontend import import_tf

        return import_tf(job, worker, phases)
    if kind == "mlir":
        content = InputFile(content, job.model).clean_path(job.processes.folder)
    return _load_mlir(job, options, worker, phases, content, installation)


def _load_mlir(
    job: Job, options: Options, worker: Worker, phases: Phases, content: Path, installation: Installation
) -> Entry:
    worker.call("IREE's MLIR parser", "load", path=content, shown=job.model)
    functions = worker.call("IREE's MLIR parser", "functions")
    callable_ = [name for name in functions if not name.endswith("$async")]
    name = options.function or (callable_[0] if len(callable_) == 1 else "main")
    if name not in functions:
        choices = f"choose one: --on iree,function=NAME, of {', '.join(callable_)}"
        raise OpblameError(
            f"{job.model} has no public function '{name}'",
            choices if functions else "give a module with a function to run",
        )
    specs = []
    for index, type_text in enumerate(functions[name]["inputs"]):
        spec = source_nodes.tensor_spec(f"arg{index}", type_text)
        if spec is None:
            raise OpblameError(
                f"{job.model}: cannot make a value of type {type_text} for argument {index} of '{name}'",
                "give a function that takes tensors or scalars",
            )
        specs.append(spec)
    inputs = make_inputs(specs, job.inputs)
    phases.start_from_module(name)
    # From the start, IREE would take the launches of a scheduled module for dead code, and say nothing.
    if not options.done_phases and any(line.op == "stream.cmd.execute" for line in phases.base.lines):
        raise OpblameError(
            f"{job.model} is compiled as far as the stream phase, or further",
            "name its last phase, as in --on iree,flag=--compile-from=stream",
        )
    source = phases.base

    def cutter() -> Cutter:
        return MlirCutter(installation.bindings(), content, job.model, name, source, phases.builder.nodes)

    return Entry(name, inputs, functions[name]["inputs"], functions[name]["results"], cutter)
