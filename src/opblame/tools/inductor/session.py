"""Compiles and runs one PyTorch model with `torch.compile`."""

from collections.abc import Sequence
from typing import Any

from opblame.model.errors import OpblameError
from opblame.model.graph import Graph
from opblame.model.setup import Setup
from opblame.model.timing import Finding, Inference
from opblame.runtime.sampler import Hit
from opblame.tools.base.session import Job
from opblame.tools.inductor.machine_code import MachineCode
from opblame.tools.inductor.program import CompiledProgram
from opblame.tools.pytorch.session import Compiling, PyTorchSession
from opblame.tools.pytorch.spans import StepLaunches
from opblame.tools.pytorch.traced import Traced

_OWN_KEYS = ("threads", "mode", "dynamic", "fullgraph", "python")
_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def _compiling(setup: Setup) -> Compiling:
    """Reads the setup. Only the worker knows Inductor's options, and checks them."""
    if setup.get("device") is not None:
        raise OpblameError(
            "setup: inductor runs only on the CPU, and takes no device=",
            "use --on torch,device=cuda, or import a trace that torch.profiler made of the compiled model",
        )
    options = setup.allow(_OWN_KEYS, r"[A-Za-z_][\w.]*", "those of torch._inductor.config")
    arguments: dict[str, Any] = {}
    if setup.get("mode") is not None:
        arguments["mode"] = setup.choice("mode", *_MODES)
    for key in ("dynamic", "fullgraph"):
        if setup.get(key) is not None:
            arguments[key] = setup.choice(key, "0", "1") == "1"
    return Compiling(options, arguments)


class InductorSession(PyTorchSession):
    """Times each launch by reading the clock in the generated Python. The kernels stay as they are."""

    def __init__(self, job: Job) -> None:
        super().__init__(job, _compiling(job.setup))
        self._program: CompiledProgram | None = None
        self._machine_code: MachineCode | None = None

    def _add_program(self, traced: Traced, source: Graph) -> list[StepLaunches]:
        program = self._program = CompiledProgram(self.builder, traced, source, self._folder)
        self._work = program.executed.work()
        self.calling_files = program.libraries
        return program.executed.steps

    def complete(self, hits: Sequence[Hit]) -> None:
        super().complete(hits)
        assert self._program
        assert self._recorded
        executed = self._program.executed
        self._machine_code = MachineCode(executed, hits, self._recorded.inferences, self._jit_kernels())
        self._machine_code.add_stage(self.builder, self._program.generated)

    def address_of(self, hit: Hit) -> int | None:
        assert self._machine_code
        return self._machine_code.address_of(hit)

    def findings(self, inferences: Sequence[Inference]) -> Sequence[Finding]:
        assert self._program
        return self._program.interruptions.findings(inferences)
