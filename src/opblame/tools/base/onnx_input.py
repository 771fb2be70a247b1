"""Loads the user's ONNX model, and makes the inputs that it is to run on."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from opblame.formats.model_formats import model_content
from opblame.formats.onnx.cutter import OnnxCutter
from opblame.formats.onnx.input_specs import fix_shapes, input_specs, with_head_sizes
from opblame.formats.onnx.loading import load_light
from opblame.formats.onnx.renamed import ModelCopy, write_copy
from opblame.model.piece import Cutter
from opblame.runtime.inputs import Array, make_inputs
from opblame.tools.base.session import Job


def load_onnx(job: Job, content: Path) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """Returns the model without its weights, and its inputs."""
    model = load_light(content, job.model)
    specs = input_specs(model, job.model)
    if not job.inputs.step:
        return model, make_inputs(specs, job.inputs)
    makes_cache = any(output.name.startswith("present") for output in model.graph.output)
    return model, make_inputs(with_head_sizes(specs, model), job.inputs, makes_cache=makes_cache)


def fit_to_inputs(model: onnx.ModelProto, inputs: dict[str, Array]) -> dict[str, int]:
    """Gives the model the shapes of these inputs, and returns the size of each symbolic dimension."""
    return fix_shapes(model, {name: array.shape for name, array in inputs.items()})


def usable_model(
    job: Job, content: Path, names: Sequence[str] | None = None, *, may_leave_data: bool = False
) -> ModelCopy:
    """Returns a model that a runtime can load.

    That is the user's own, unless it was compressed or its nodes are to be given `names`.
    """
    if names is None and content.samefile(job.model):
        return ModelCopy(content)
    return write_copy(
        content, job.model, names, job.processes.folder / "model", may_leave_data=may_leave_data
    )


def onnx_cutter(job: Job) -> Cutter:
    """Returns what cuts pieces out of the job's model."""
    return OnnxCutter(model_content(job.model, job.processes.folder), job.model)
