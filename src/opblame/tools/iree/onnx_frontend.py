"""Reads an ONNX model, and has the worker import a converted copy of it."""

from collections.abc import Mapping
from pathlib import Path

from opblame.formats.onnx.convert import convert
from opblame.formats.onnx.graph_reader import read_graph, typed_graph
from opblame.formats.pseudocode import read_source
from opblame.model.compilation import Node
from opblame.model.dtypes import is_sequence, is_text
from opblame.model.errors import OpblameError, RunError
from opblame.runtime.inputs import Array
from opblame.runtime.worker import Worker
from opblame.tools.base.onnx_input import fit_to_inputs, load_onnx, onnx_cutter
from opblame.tools.base.session import Job
from opblame.tools.iree.entry import Entry
from opblame.tools.iree.options import Options
from opblame.tools.iree.phases import IMPORT, Phases

MIN_OPSET = 17
"""IREE's importer lacks many ops as older opsets define them."""


def import_onnx(job: Job, options: Options, worker: Worker, phases: Phases, content: Path) -> Entry:
    """Adds the stages `source` and `import`, and leaves the imported module in the worker."""
    if options.function:
        raise OpblameError("setup: function= is for MLIR; an ONNX model has one graph", "leave it out")
    model, inputs = load_onnx(job, content)
    _check_inputs(job.model, inputs)
    if options.static_shapes:
        fit_to_inputs(model, inputs)
    source = typed_graph(model)
    nodes, listing = read_source(source)
    phases.start_from_listing(nodes, listing, source)

    model, notes = convert(model, MIN_OPSET)
    phases.builder.about.notes += notes
    # At a later opset, onnx can infer more of the shapes.
    for name, tensor in read_graph(model.graph).tensors.items():
        if tensor.sizes is not None:
            source.tensors[name] = tensor

    without_weights = job.processes.folder / "light.onnx"
    without_weights.write_bytes(model.SerializeToString())
    parameters = None if options.inline_weights else job.processes.folder / "weights.irpa"
    failure = worker.call(
        "IREE's ONNX importer",
        "import_onnx",
        without_weights=without_weights,
        content=content,
        shown=job.model,
        step=phases.step,
        node_lines=[node.line for node in nodes],
        parameters=parameters,
    )
    if failure:
        job.processes.check_room(failure["reason"])
        node = None if failure["node"] is None else nodes[failure["node"]]
        raise _import_error(job.model, node, failure["reason"])

    signature = worker.call("IREE's ONNX importer", "functions")["main"]
    phases.add_phase(IMPORT, phases.stamp())
    return Entry(
        function="main",
        inputs=inputs,
        input_types=signature["inputs"],
        result_types=signature["results"],
        make_cutter=lambda: onnx_cutter(job),
        parameters=parameters,
    )


def _check_inputs(model: Path, inputs: Mapping[str, Array]) -> None:
    """Raises if an input is of a kind that IREE does not take."""
    for name, array in inputs.items():
        if is_text(array.dtype) or is_sequence(array):
            kind = "sequence" if is_sequence(array) else "tensor of text"
            raise OpblameError(
                f"{model}: input '{name}' is a {kind}, which IREE does not take", "use --on ort"
            )


def _import_error(model: Path, node: Node | None, reason: str) -> RunError:
    culprit = "the model" if node is None else f"node '{node.name}' ({node.type})"
    return RunError(
        f"{model}: IREE cannot import {culprit}: {reason}",
        "check the model with onnx.checker.check_model, and export it again",
    )
