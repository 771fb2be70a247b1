"""Reads an ONNX model, and has the worker import a converted copy of it."""

from pathlib import Path

from opblame.backends.inputs import make_inputs
from opblame.backends.iree.entry import Entry
from opblame.backends.iree.options import Options
from opblame.backends.iree.phases import Phases
from opblame.backends.protocol import Job
from opblame.backends.worker import Worker
from opblame.formats.onnx import source as onnx_source
from opblame.formats.onnx.convert import convert, with_types
from opblame.formats.onnx.files import load_light
from opblame.formats.onnx.inputs import fix_shapes, input_specs
from opblame.model.errors import OpblameError, RunError

_OPSET = 17
"""IREE's importer lacks many ops as older opsets define them."""


def load_onnx(job: Job, options: Options, worker: Worker, phases: Phases, content: Path) -> Entry:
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
