"""The user's model in OpenVINO's IR, with the inputs that it is to run on."""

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
from opblame.tools.openvino.standalone import NARROW_TYPES
from opblame.tools.openvino.xml import numpy_dtype, read_xml, weights_needed

_INPUT_TYPES = NARROW_TYPES | {"string": "str"}


class Loaded(NamedTuple):
    source: Graph
    inputs: dict[str, Array]
    file: Path
    weights: Path | None


def _weights(model: Path, needed: int) -> Path | None:
    path = ir_weights(model)
    if not path.is_file():
        if needed:
            raise OpblameError(
                f"{model}: its weights are in {path}, which is missing", "copy that file along"
            )
        return None
    if (size := path.stat().st_size) < needed:
        raise OpblameError(
            f"{model}: its weights end at byte {needed:,} of {path}, which is cut off at {size:,}",
            "copy that file again",
        )
    return path.absolute()


def load_ir(job: Job, content: Path) -> Loaded:
    file = job.processes.folder / "model.xml"
    text = whole_text(content, job.model)
    file.write_text(text.partition("?>")[2] if text.lstrip().startswith("<?xml") else text, encoding="utf-8")
    weights = _weights(job.model, weights_needed(text))
    source = read_xml(file, job.model, weights)
    if not source.ops:
        raise OpblameError(f"{job.model} has no nodes", "there is nothing to measure; check the conversion")
    if any("kernel" in op.details for op in source.ops):
        raise OpblameError(
            f"{job.model} is an execution graph, which cannot run", "give the model that it came from"
        )
    specs = []
    for name in source.inputs:
        tensor = source.tensors[name]
        if (dtype := _INPUT_TYPES.get(tensor.dtype) or numpy_dtype(tensor.dtype)) is None:
            raise OpblameError(
                f"{job.model}: input '{name}' is {tensor.dtype or 'untyped'}, which numpy cannot hold",
                "convert the model with inputs of a plain type",
            )
        specs.append(
            TensorSpec(name, dtype, tensor.shape, index_limit(source, name) if "int" in dtype else None)
        )
    inputs = make_inputs(specs, job.inputs)
    source.tensors |= {
        name: source.tensors[name]._replace(shape=array.shape) for name, array in inputs.items()
    }
    return Loaded(source, inputs, file, weights)
