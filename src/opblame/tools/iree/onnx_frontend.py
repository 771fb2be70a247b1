"""Reads an ONNX model, and has the worker import a converted copy of it."""

from pathlib import Path

from opblame.formats.onnx.convert import convert
from opblame.formats.onnx.graph_reader import read_graph, typed_graph
from opblame.formats.pseudocode import read_source
from opblame.model.dtypes import is_sequence, is_text
from opblame.model.errors import OpblameError, RunError
from opblame.runtime.worker import Worker
from opblame.tools.base.onnx_input import fit_to_inputs, load_onnx, onnx_cutter
from opblame.tools.base.session import Job
from opblame.tools.iree.entry import Entry
from opblame.tools.iree.options import Options
from opblame.tools.iree.phases import Phases

_OPSET = 17
"""IREE's importer lacks many ops as older opsets define them."""


def import_onnx(job: Job, options: Options, worker: Worker, phases: Phases, content: Path) -> Entry:
    if options.function:
        raise OpblameError("setup: function= is for MLIR; an ONNX model has one graph", "leave it out")
    model, inputs = load_onnx(job, content)
    for name, array in inputs.items():
        if is_text(array.dtype) or is_sequence(array):
            raise OpblameError(
                f"{job.model}: input '{name}' is a {'sequence' if is_sequence(array) else 'tensor of text'}, "
                "which IREE does not take",
                "use --on ort",
            )
    if options.static_shapes:
        fit_to_inputs(model, inputs)
    source = typed_graph(model)
    nodes, listing = read_source(source)
    phases.start_from_listing(nodes, listing, source)

    model, notes = convert(model, _OPSET)
    phases.builder.about.notes += notes
    # At a later opset, onnx can infer more of the shapes.
    source.tensors |= {name: t for name, t in read_graph(model.graph).tensors.items() if t.sizes is not None}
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
    return Entry(
        "main", inputs, signature["inputs"], signature["results"], lambda: onnx_cutter(job), parameters
    )
