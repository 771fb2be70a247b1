"""Has a worker read the user's TF-dialect MLIR or SavedModel, and gives its nodes, function and inputs."""

from pathlib import Path
from typing import Any

from opblame.formats.mlir.elided_constants import without_weights
from opblame.formats.mlir.outline import outline
from opblame.formats.mlir.source_nodes import read_source
from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph
from opblame.model.tensors import TensorSpec
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import make_inputs
from opblame.tools.base.session import Job
from opblame.tools.tensorflow.dialect.cutter import TfCutter
from opblame.tools.tensorflow.dialect.dataflow import Shapes, read_dataflow
from opblame.tools.tensorflow.dialect.module import Function, Module
from opblame.tools.tensorflow.dialect.parser import parse
from opblame.tools.tensorflow.dialect.python_frames import with_python_frames

HOSTED = Hosted("TensorFlow", "tensorflow", Path(__file__).with_name("hosted.py"))

_INPUT_DTYPE_PREFIXES = ("string", "bool", "int", "uint", "float", "bfloat", "complex")


def _entry_function(job: Job, module: Module, name: str | None) -> Function:
    """Returns the named function, or else the only public one, or else `main`."""
    public = [function.name for function in module.functions.values() if function.public]
    if not name:
        name = public[0] if len(public) == 1 else "main"
    if name not in module.functions:
        choices = ", ".join(public or module.functions)
        raise OpblameError(
            f"{job.model} has no function '{name}'",
            f"choose one: --on {job.setup.backend},function=NAME, of {choices}",
        )
    return module.functions[name]


def _input_specs(job: Job, function: Function, names: list[str] | None) -> list[TensorSpec]:
    specs = []
    for index, declared in enumerate(function.body.arguments.values()):
        name = names[index] if names else f"arg{index}"
        if not declared.dtype.startswith(_INPUT_DTYPE_PREFIXES):
            raise OpblameError(
                f"{job.model}: input '{name}' is {declared.text}, which is not a tensor of numbers or text",
                "give the part of the model that takes tensors; for one with variables, its SavedModel",
            )
        dtype = "str" if declared.dtype == "string" else declared.dtype
        specs.append(TensorSpec(name, dtype, declared.shape))
    return specs


class TfSource:
    """Holds the user's model in the normal form, which the worker writes to a file."""

    def __init__(self, job: Job, host: Host) -> None:
        self._normal_form_file = job.processes.folder / "normal.mlir"
        self._file_name = str(job.model)
        path, model_format = job.content()
        is_mlir = model_format == "tf-mlir"
        if is_mlir:  # The worker has no library to decode it with.
            path = InputFile(path, job.model).clean_path(job.processes.folder)
        requested_function = job.setup.get("function")
        host.send("load_op_libraries", libraries=job.setup.libraries())
        input_names = host.call(
            f"read {job.model}",
            "read",
            path=path,
            model_format=model_format,
            file_name=self._file_name,
            signature=requested_function,
            normal_form=self._normal_form_file,
        )

        text = without_weights(self._read_normal_form())
        self.module = parse(text, self._file_name)
        # For a saved model, the worker has already chosen the signature and called it `main`.
        self.function = _entry_function(job, self.module, requested_function if is_mlir else None)
        self.nodes, self.listing = read_source(outline(text), self.function.name)
        if is_mlir:
            self.nodes = with_python_frames(self.nodes, InputFile(path, job.model).short_text())
        self.inputs = make_inputs(_input_specs(job, self.function, input_names), job.inputs)

    def _read_normal_form(self) -> str:
        return self._normal_form_file.read_text(encoding="utf-8")

    def arguments(self) -> dict[str, Any]:
        """Returns the arguments that tell the worker's `load` and `lower` which function to take."""
        return {
            "normal_form": self._normal_form_file,
            "file_name": self._file_name,
            "function": self.function.name,
        }

    def graph(self, shapes: Shapes | None = None, folded_lines: set[int] | None = None) -> Graph:
        """Returns the function's dataflow, in which the ops on `folded_lines` count as constants."""
        input_shapes = [array.shape for array in self.inputs.values()]
        return read_dataflow(self.module, self.function, input_shapes, shapes or {}, folded_lines or ())

    def cutter(self) -> TfCutter:
        """Returns a cutter for the function, with its weights."""
        return TfCutter(self._read_normal_form(), self.function.name, self.listing, self.nodes)
