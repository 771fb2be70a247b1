"""A model on the reference of its format, behind the backends' protocol."""

from pathlib import Path
from typing import NoReturn

from opblame.formats.model_formats import peek_format
from opblame.model.errors import OpblameError
from opblame.model.notes import Alarm, Unmeasured
from opblame.runtime.host import Hosted
from opblame.runtime.inputs import Array, describe_inputs
from opblame.tools.base.graph_session import GraphSession
from opblame.tools.base.session import Job

_FOR_ONNX = Hosted("onnx.reference", "onnx", Path(__file__).with_name("hosted.py"))
_FOR_IR = Hosted("the reference for OpenVINO IR", "openvino", Path(__file__).with_name("ir_hosted.py"))


def _untimed(*_: object, **__: object) -> NoReturn:
    raise OpblameError("the reference gives results, and no times", "opblame check MODEL --against reference")


class ReferenceSession(GraphSession):
    def __init__(self, job: Job) -> None:
        if job.profiled:
            _untimed()
        self._is_ir = peek_format(job.model) == "openvino"
        job.setup.allow(("python", "library") if self._is_ir else ("python",))
        super().__init__(job, _FOR_IR if self._is_ir else _FOR_ONNX)

    def _load(self) -> None:
        content, _ = self._job.content()
        arguments = self._read_ir(content) if self._is_ir else self._read_onnx(content)
        self._builder.about.inputs = describe_inputs(self.inputs)
        self._plain.call(f"load {self._job.model}", "load", **arguments)
        self._plain.send_inputs(self.inputs)

    def _read_onnx(self, content: Path) -> dict[str, object]:
        from opblame.tools.base.onnx_input import load_onnx, usable_file  # Slow to import.

        self.inputs = load_onnx(self._job, content)[1]
        return {"model": usable_file(self._job, content)}

    def _read_ir(self, content: Path) -> dict[str, object]:
        from opblame.tools.openvino.ir_input import load_ir

        model = load_ir(self._job, content)
        self.inputs, self._types = model.inputs, {op.type for op in model.source.ops}
        return {"model": model.file, "weights": model.weights, "libraries": self._job.setup.libraries()}

    def outputs(self) -> list[Array]:
        if self._is_ir and (shared := self._plain.call("say what it compiled", "compiled_types")):
            kind = Unmeasured if self._types.issubset(shared) else Alarm
            self._builder.note(
                kind(f"THE REFERENCE SHARES KERNELS: it runs {', '.join(shared)} on OpenVINO's own")
            )
        return super().outputs()

    _profile = _executed = trial = script = _untimed
