"""The user's TF-dialect MLIR or SavedModel, read by a worker: its nodes, its function and its inputs."""

from pathlib import Path
from typing import Any

from opblame.formats.mlir.source_nodes import read_source
from opblame.formats.mlir.syntax import outline, without_weights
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

HOSTED = Hosted("TensorFlow", "tensorflow", Path(__file__).with_name("hosted.py"))

_INPUT_TYPES = ("string", "bool", "int", "uint", "float", "bfloat", "complex")


def _entry(job: Job, module: Module, wanted: str | None) -> Function:
    public = [function.name for function in module.functions.values() if function.public]
    name = wanted or (public[0] if len(public) == 1 else "main")
    if name not in module.functions:
        hint = (
            f"choose one: --on {job.setup.backend},function=NAME, of {', '.join(public or module.functions)}"
        )
        raise OpblameError(f"{job.model} has no function '{name}'", hint)
    return module.functions[name]


class TfSource:
    def __init__(self, job: Job, host: Host) -> None:
        content, kind = job.content()
        if kind == "tf-mlir":  # The worker has no library to decode it with.
            content = InputFile(content, job.model).clean_path(job.processes.folder)
        self._file, self._shown = job.processes.folder / "normal.mlir", str(job.model)
        wanted, is_saved = job.setup.get("function"), kind != "tf-mlir"
        host.send("extend", libraries=job.setup.libraries())
        names = host.call(
            f"read {job.model}",
            "read",
            path=content,
            kind=kind,
            shown=self._shown,
            signature=wanted,
            normal_form=self._file,
        )
        text = without_weights(self._file.read_text(encoding="utf-8"))
        self.module = parse(text, self._shown)
        self.function = _entry(job, self.module, None if is_saved else wanted)
        self.nodes, self.listing = read_source(outline(text), self.function.name)
        specs = []
        for index, kind_of_argument in enumerate(self.function.body.arguments.values()):
            name = names[index] if names else f"arg{index}"
            if not kind_of_argument.dtype.startswith(_INPUT_TYPES):
                raise OpblameError(
                    f"{job.model}: input '{name}' is {kind_of_argument.text}, "
                    "and no tensor of numbers or text",
                    "give the part of the model that takes tensors; for one with variables, its SavedModel",
                )
            dtype = "str" if kind_of_argument.dtype == "string" else kind_of_argument.dtype
            specs.append(TensorSpec(name, dtype, kind_of_argument.shape))
        self.inputs = make_inputs(specs, job.inputs)

    def arguments(self) -> dict[str, Any]:
        """For the worker's `load` and `lower`."""
        return {"normal_form": self._file, "shown": self._shown, "function": self.function.name}

    def graph(self, shapes: Shapes | None = None, folded: set[int] | None = None) -> Graph:
        sizes = [array.shape for array in self.inputs.values()]
        return read_dataflow(self.module, self.function, sizes, shapes or {}, folded or ())

    def cutter(self) -> TfCutter:
        return TfCutter(self._file.read_text(encoding="utf-8"), self.function.name, self.listing, self.nodes)
