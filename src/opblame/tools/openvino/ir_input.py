"""Loads the user's model in OpenVINO's IR, with the inputs that it is to run on."""

from pathlib import Path
from typing import NamedTuple

from opblame.formats.index_limits import index_limit
from opblame.formats.model_parts import ir_weights
from opblame.io.files import whole_text
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph
from opblame.model.tensors import TensorSpec
from opblame.runtime.inputs import Array, make_inputs
from opblame.tools.base.session import Job
from opblame.tools.openvino.layers import state_name
from opblame.tools.openvino.standalone import NARROW_TYPES
from opblame.tools.openvino.xml import numpy_dtype, read_xml, weights_size

_SPECIAL_INPUT_TYPES = NARROW_TYPES | {"string": "str"}
"""An input may also have these types, which `numpy_dtype` does not know."""

ERROR_BOILERPLATE = (r"Exception from \S+", r"Check '.*?' failed at \S+")
"""OpenVINO puts these around the reason when it cannot read or compile a model."""


class LoadedModel(NamedTuple):
    """Is a model that is ready for a worker."""

    source: Graph
    inputs: dict[str, Array]
    file: Path
    """The worker reads this file."""
    weights: Path | None


def _find_weights(model: Path, needed_bytes: int) -> Path | None:
    """Returns the model's `.bin` file. Refuses one that is too short, or is needed and missing."""
    path = ir_weights(model)
    if not path.is_file():
        if needed_bytes:
            raise OpblameError(
                f"{model}: its weights are in {path}, which is missing", "copy that file along with the model"
            )
        return None
    size = path.stat().st_size
    if size < needed_bytes:
        raise OpblameError(
            f"{model}: its weights end at byte {needed_bytes:,} of {path}, which is cut off at {size:,}",
            "copy that file again",
        )
    return path.absolute()


def _without_declaration(xml: str) -> str:
    if xml.lstrip().startswith("<?xml"):
        return xml.partition("?>")[2]
    return xml


def _check_can_run(source: Graph, model: Path) -> None:
    if not source.ops:
        raise OpblameError(f"{model} has no nodes", "there is nothing to measure; check the conversion")
    if any("kernel" in op.details for op in source.ops):
        raise OpblameError(
            f"{model} is an execution graph, which cannot run", "give the model that it came from"
        )


def _input_spec(source: Graph, name: str, model: Path) -> TensorSpec:
    tensor = source.tensors[name]
    dtype = _SPECIAL_INPUT_TYPES.get(tensor.dtype) or numpy_dtype(tensor.dtype)
    if dtype is None:
        raise OpblameError(
            f"{model}: input '{name}' is {tensor.dtype or 'untyped'}, which numpy cannot hold",
            "convert the model with inputs of a plain type",
        )
    limit = index_limit(source, name) if "int" in dtype else None
    return TensorSpec(name, dtype, tensor.shape, limit)


def _state_specs(source: Graph) -> list[TensorSpec]:
    """Describes the model's variables as inputs, which a run need not set."""
    specs = {}
    for op in source.ops:
        if op.type == "ReadValue":
            tensor = source.tensors[op.outputs[0]]
            dtype = _SPECIAL_INPUT_TYPES.get(tensor.dtype) or numpy_dtype(tensor.dtype) or "float32"
            specs[state_name(op)] = TensorSpec(state_name(op), dtype, tensor.shape)
    return list(specs.values())


def load_ir(job: Job, content: Path) -> LoadedModel:
    """Copies the XML into the job's folder as UTF-8, reads its graph, and makes its inputs."""
    file = job.processes.folder / "model.xml"
    text = whole_text(content, job.model)
    file.write_text(_without_declaration(text), encoding="utf-8")
    weights = _find_weights(job.model, weights_size(text))
    source = read_xml(file, job.model, weights)
    _check_can_run(source, job.model)
    specs = [_input_spec(source, name, job.model) for name in source.inputs]
    inputs = make_inputs(specs, job.inputs, state=_state_specs(source))
    for name in source.inputs:
        source.tensors[name] = source.tensors[name]._replace(shape=inputs[name].shape)
    return LoadedModel(source, inputs, file, weights)
