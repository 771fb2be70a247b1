"""Runs a model on the reference of its format."""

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
from opblame.tools.openvino.ir_input import ERROR_BOILERPLATE

_ONNX_REFERENCE = Hosted("onnx.reference", "onnx", Path(__file__).with_name("hosted.py"))
_IR_REFERENCE = Hosted(
    "the reference for OpenVINO IR", "openvino", Path(__file__).with_name("ir_hosted.py"), ERROR_BOILERPLATE
)


def _no_times_error() -> OpblameError:
    return OpblameError(
        "the reference gives results, and no times", "opblame check MODEL --against reference"
    )


class _IrRunner(HostedRunner):
    """Runs the reference for OpenVINO's IR."""

    def __init__(self, host: Host, op_types: set[str], builder: CaptureBuilder) -> None:
        super().__init__(host)
        self._op_types = op_types
        self._builder = builder

    def outputs(self) -> list[Array]:
        """Returns the outputs, and notes which ops had to be left to OpenVINO's own kernels."""
        compiled_types = self.host.call("say what it compiled", "compiled_types")
        if compiled_types:
            text = f"THE REFERENCE SHARES KERNELS: it runs {', '.join(compiled_types)} on OpenVINO's own"
            shares_all_kernels = self._op_types.issubset(compiled_types)
            self._builder.note(Unmeasured(text) if shares_all_kernels else Alarm(text))
        return super().outputs()


class ReferenceSession(Session):
    """Drives one model in one worker. It refuses any job that needs times."""

    def __init__(self, job: Job) -> None:
        if job.profiled:
            raise _no_times_error()
        super().__init__(job)
        self._is_ir = peek_format(job.model) == "openvino"
        job.setup.allow(("python", "library") if self._is_ir else ("python",))
        self._hosted = _IR_REFERENCE if self._is_ir else _ONNX_REFERENCE
        self._host = Host(job.processes, job.setup, self._hosted, unset=VERBOSE_VARIABLES)
        self._op_types: set[str] = set()

    def compile(self) -> None:
        """Makes the inputs, and has the worker load the model."""
        content, _ = self.job.content()
        arguments = self._read_ir(content) if self._is_ir else self._read_onnx(content)
        worker = self._host.about()
        about = self.builder.about
        about.inputs = describe_inputs(self.inputs)
        about.versions |= {"python": worker["python"], self._hosted.package: worker["version"]}
        self._host.call(f"load {self.job.model}", "load", **arguments)
        self._host.send_inputs(self.inputs)

    def _read_onnx(self, content: Path) -> dict[str, object]:
        """Makes the inputs of an ONNX model, and returns the arguments of the worker's `load`."""
        from opblame.tools.base.onnx_input import load_onnx, usable_model  # Slow to import.

        _, self.inputs = load_onnx(self.job, content)
        return {"model": usable_model(self.job, content).path}

    def _read_ir(self, content: Path) -> dict[str, object]:
        """Makes the inputs of a model in the IR, and returns the arguments of the worker's `load`."""
        from opblame.tools.openvino.ir_input import load_ir

        model = load_ir(self.job, content)
        self.inputs = model.inputs
        self._op_types = {op.type for op in model.source.ops}
        return {"model": model.file, "weights": model.weights, "libraries": self.job.setup.libraries()}

    def start(self) -> Runner:
        """Returns a runner for the loaded model."""
        if self._is_ir:
            return _IrRunner(self._host, self._op_types, self.builder)
        return HostedRunner(self._host)

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        """Raises an error, since the reference has no profiler."""
        raise _no_times_error()

    def close(self) -> None:
        """Ends the worker."""
        self._host.close()
