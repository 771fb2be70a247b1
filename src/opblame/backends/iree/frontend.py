"""Gets the user's model into the worker as MLIR, and its nodes into the capture."""

from pathlib import Path
from typing import NamedTuple

from opblame.backends.inputs import Array, make_inputs
from opblame.backends.iree.options import Options
from opblame.backends.iree.phases import Phases
from opblame.backends.protocol import Job
from opblame.backends.worker import Worker
from opblame.formats import files
from opblame.formats.mlir import source as mlir_source
from opblame.formats.onnx import source as onnx_source
from opblame.formats.onnx.convert import convert, with_types
from opblame.formats.onnx.files import load_light
from opblame.formats.onnx.inputs import fix_shapes, input_specs
from opblame.model.errors import OpblameError, RunError

_OPSET = 17
"""IREE's importer lacks many ops as older opsets define them."""


class Entry(NamedTuple):
    """The function to run, and what to run it on."""

    function: str
    inputs: dict[str, Array]
    input_types: list[str]
    result_types: list[str]
    parameters: Path | None = None


def load_model(job: Job, options: Options, worker: Worker, phases: Phases) -> Entry:
    content = files.unpacked(job.model, job.processes.folder)
    kind = files.model_format(content, job.model)
    if kind == "onnx":
        return _load_onnx(job, options, worker, phases, content)
    if kind == "mlir":
        text = files.clean_text(content.read_bytes())
        content = job.processes.folder / "model.mlir"
        content.write_text(text, encoding="utf-8")
    return _load_mlir(job, options, worker, phases, content)


def _load_onnx(job: Job, options: Options, worker: Worker, phases: Phases, content: Path) -> Entry:
    if options.function:
        raise OpblameError("setup: function= is for MLIR; an ONNX model has one graph", "leave it out")
    model = load_light(content, job.model)
    inputs = make_inputs(input_specs(model, job.model), job.inputs)
    if options.static_shapes:
        fix_shapes(model, {name: array.shape for name, array in inputs.items()})
    nodes, listing = onnx_source.read_source(with_types(model))
    phases.start_from_listing(nodes, listing)

    model, notes = convert(model, _OPSET)
    phases.sink.about.notes += notes
    light = job.processes.folder / "light.onnx"
    light.write_bytes(model.SerializeToString())
    parameters = None if options.inline_weights else job.processes.folder / "weights.irpa"
    failure = worker.call(
        "IREE's ONNX importer",
        "import_onnx",
        light=light,
        content=content,
        shown=job.model,
        step=phases.step,
        lines=[node.line for node in nodes],
        parameters=parameters,
    )
    if failure:
        index, reason = failure
        job.processes.check_room(reason)
        what = "the model" if index is None else f"node '{nodes[index].name}' ({nodes[index].type})"
        raise RunError(
            f"{job.model}: IREE cannot import {what}: {reason}",
            "check the model with onnx.checker.check_model, and export it again",
        )
    signature = worker.call("IREE's ONNX importer", "functions")["main"]
    phases.add_phase("import", phases.stamp())
    return Entry("main", inputs, signature["inputs"], signature["results"], parameters)


def _load_mlir(job: Job, options: Options, worker: Worker, phases: Phases, content: Path) -> Entry:
    worker.call("IREE's MLIR parser", "load", path=content, shown=job.model)
    functions = worker.call("IREE's MLIR parser", "functions")
    name = options.function or (next(iter(functions)) if len(functions) == 1 else "main")
    if name not in functions:
        choices = f"choose one: --on iree,function=NAME, of {', '.join(functions)}"
        raise OpblameError(
            f"{job.model} has no public function '{name}'",
            choices if functions else "give a module with a function to run",
        )
    specs = []
    for index, type_text in enumerate(functions[name]["inputs"]):
        spec = mlir_source.tensor_spec(f"arg{index}", type_text)
        if spec is None:
            raise OpblameError(
                f"{job.model}: cannot make a value of type {type_text} for argument {index} of '{name}'",
                "give a function that takes tensors or scalars",
            )
        specs.append(spec)
    inputs = make_inputs(specs, job.inputs)
    phases.start_from_module(name)
    return Entry(name, inputs, functions[name]["inputs"], functions[name]["results"])
