"""Gets the user's model into the worker as MLIR, and its nodes into the capture."""

from collections.abc import Collection
from pathlib import Path

from opblame.formats.mlir.source_nodes import tensor_spec
from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError
from opblame.model.piece import Cutter
from opblame.model.tensors import TensorSpec
from opblame.runtime.inputs import make_inputs
from opblame.runtime.worker import Worker
from opblame.tools import tensorflow as tf
from opblame.tools.base.session import Job
from opblame.tools.iree.cutter import MlirCutter
from opblame.tools.iree.entry import Entry
from opblame.tools.iree.host_code import EXECUTE
from opblame.tools.iree.installation import Installation
from opblame.tools.iree.options import Options
from opblame.tools.iree.phases import Phases


def load_model(
    job: Job, options: Options, worker: Worker, phases: Phases, installation: Installation
) -> Entry:
    """Loads a model of any format that IREE takes, and leaves it stamped for the first phase."""
    content, model_format = job.content()
    if model_format == "onnx":
        worker.send("prepare_onnx")
        from opblame.tools.iree.onnx_frontend import import_onnx  # Both processes import onnx at once.

        return import_onnx(job, options, worker, phases, content)
    if model_format in tf.FORMATS:
        from opblame.tools.iree.tf_frontend import import_tf

        return import_tf(job, worker, phases)
    if model_format == "mlir":
        content = InputFile(content, job.model).clean_path(job.processes.folder)
    return _load_mlir(job, options, worker, phases, content, installation)


def _load_mlir(
    job: Job, options: Options, worker: Worker, phases: Phases, content: Path, installation: Installation
) -> Entry:
    worker.call("IREE's MLIR parser", "load", path=content, shown=job.model)
    signatures = worker.call("IREE's MLIR parser", "functions")
    function = _choose_function(job.model, signatures, options.function)
    signature = signatures[function]
    inputs = make_inputs(_argument_specs(job.model, function, signature["inputs"]), job.inputs)

    phases.start_from_module(function)
    source = phases.base
    # From the start, IREE would take the launches of a scheduled module for dead code, and say nothing.
    is_scheduled = any(line.op == EXECUTE for line in source.lines)
    if is_scheduled and not options.done_phases:
        raise OpblameError(
            f"{job.model} is compiled as far as the stream phase, or further",
            "name its last phase, as in --on iree,flag=--compile-from=stream",
        )

    def make_cutter() -> Cutter:
        return MlirCutter(
            installation.start_bindings(), content, job.model, function, source, phases.builder.nodes
        )

    return Entry(
        function=function,
        inputs=inputs,
        input_types=signature["inputs"],
        result_types=signature["results"],
        make_cutter=make_cutter,
    )


def _choose_function(model: Path, public: Collection[str], requested: str | None) -> str:
    """Returns the function that the user named, or else the only one, or else `main`."""
    candidates = [name for name in public if not name.endswith("$async")]
    default = candidates[0] if len(candidates) == 1 else "main"
    function = requested or default
    if function in public:
        return function
    if public:
        hint = f"choose one: --on iree,function=NAME, of {', '.join(candidates)}"
    else:
        hint = "give a module with a function to run"
    raise OpblameError(f"{model} has no public function '{function}'", hint)


def _argument_specs(model: Path, function: str, types: list[str]) -> list[TensorSpec]:
    specs = []
    for index, type_text in enumerate(types):
        spec = tensor_spec(f"arg{index}", type_text)
        if spec is None:
            raise OpblameError(
                f"{model}: cannot make a value of type {type_text} for argument {index} of '{function}'",
                "give a function that takes tensors or scalars",
            )
        specs.append(spec)
    return specs
