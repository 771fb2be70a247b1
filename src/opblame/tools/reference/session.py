"""A model on the reference of its format, behind the backends' protocol."""

from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.formats.model_formats import peek_format
from opblame.model.errors import OpblameError
from opblame.model.notes import Alarm, Unmeasured
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import Array, describe_inputs
from opblame.runtime.runner import HostedRunner, ProfiledRunner, Runner
from opblame.tools.base.graph_session import VERBOSE_VARIABLES
from opblame.tools.base.session import Job, Session

_FOR_ONNX = Hosted("onnx.reference", "onnx", Path(__file__).with_name("hosted.py"))
_FOR_IR = Hosted("the reference for OpenVINO IR", "openvino", Path(__file__).with_name("ir_hosted.py"))


def _no_times() -> OpblameError:
    return OpblameError(
        "the reference gives results, and no times", "opblame check MODEL --against reference"
    )


class _IrRunner(HostedRunner):
    """Says with its outputs which ops it had to leave to OpenVINO's own kernels."""

    def __init__(self, host: Host, op_types: set[str], builder: CaptureBuilder) -> None:
        super().__init__(host)
        self._op_types = op_types
        self._builder = builder

    def outputs(self) -> list[Array]:
        if shared := self.host.call("say what it compiled", "compiled_types"):
            text = f"THE REFERENCE SHARES KERNELS: it runs {', '.join(shared)} on OpenVINO's own"
            self._builder.note(Unmeasured(text) if self._op_types.issubset(shared) else Alarm(text))
        return super().outputs()


class ReferenceSession(Session):
    def __init__(self, job: Job) -> None:
        if job.profiled:
            raise _no_times()
        super().__init__(job)
        self._is_ir = peek_format(job.model) == "openvino"
        job.setup.allow(("python", "library") if self._is_ir else ("python",))
        self._hosted = _FOR_IR if self._is_ir else _FOR_ONNX
        self._host = Host(job.processes, job.setup, self._hosted, unset=VERBOSE_VARIABLES)
        self._op_types: set[str] = set()

    def compile(self) -> None:
        content, _ = self.job.content()
        arguments = self._read_ir(content) if self._is_ir else self._read_onnx(content)
        about, worker = self.builder.about, self._host.about()
        about.inputs = describe_inputs(self.inputs)
        about.versions |= {"python": worker["python"], self._hosted.package: worker["version"]}
        self._host.call(f"load {self.job.model}", "load", **arguments)
        self._host.send_inputs(self.inputs)

    def _read_onnx(self, content: Path) -> dict[str, object]:
        from opblame.tools.base.onnx_input import load_onnx, usable_file  # Slow to import.

        self.inputs = load_onnx(self.job, content)[1]
        return {"model": usable_file(self.job, content)}

    def _read_ir(self, content: Path) -> dict[str, object]:
        from opblame.tools.openvino.ir_input import load_ir

        model = load_ir(self.job, content)
        self.inputs, self._op_types = model.inputs, {op.type for op in model.source.ops}
        return {"model": model.file, "weights": model.weights, "libraries": self.job.setup.libraries()}

    def start(self) -> Runner:
        if self._is_ir:
            return _IrRunner(self._host, self._op_types, self.builder)
        return HostedRunner(self._host)

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        raise _no_times()

    def close(self) -> None:
        self._host.close()
