"""Compiles and runs one PyTorch model with `torch.compile`."""

from collections.abc import Sequence
from typing import Any

import msgspec

from opblame.model.graph import Graph
from opblame.model.notes import Alarm
from opblame.model.setup import Setup
from opblame.model.timing import Finding, Inference
from opblame.runtime.sampler import Hit
from opblame.tools.base.session import Job
from opblame.tools.inductor.compiled import Compilation, called_graphs
from opblame.tools.inductor.executed import ExecutedGraph
from opblame.tools.inductor.findings import Interruptions
from opblame.tools.inductor.generated_code import GeneratedCode
from opblame.tools.inductor.machine_code import MachineCode
from opblame.tools.inductor.passes import add_passes
from opblame.tools.pytorch.session import Compiling, PyTorchSession
from opblame.tools.pytorch.spans import StepLaunches
from opblame.tools.pytorch.traced import Traced

_OWN_KEYS = ("threads", "mode", "dynamic", "fullgraph", "python")
_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def _compiling(setup: Setup) -> Compiling:
    """Reads the setup. Only the worker knows Inductor's options, and checks them."""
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
        self._executed: ExecutedGraph | None = None
        self._generated = GeneratedCode([])
        self._interruptions: Interruptions | None = None
        self._machine_code: MachineCode | None = None

    def _add_program(self, traced: Traced, source: Graph) -> list[StepLaunches]:
        builder = self.builder
        compilation = msgspec.convert(traced.compilation, Compilation)
        graphs = called_graphs(compilation, traced)
        if not compilation.is_watched:
            builder.note(
                Alarm(
                    "THE COMPILED GRAPHS ARE NOT SEEN on this release: only their calls of libraries are "
                    "launches, and the time of their own kernels counts as Python's"
                )
            )
        elif not graphs:
            builder.note(
                Alarm("THE MODEL IS NOT COMPILED: no graph of Inductor's ran, so these are eager times")
            )
        add_passes(builder, traced, graphs)

        executed = self._executed = ExecutedGraph(traced, source, graphs)
        executed.add_stages(builder)
        if executed.undivided_graphs:
            builder.note("the launches inside a compiled graph are not known, so it is timed as a whole")
        self._work = executed.work()
        self._generated = GeneratedCode(graphs)
        if self._generated:
            self._generated.add_stage(builder, executed.compiled)
        self.calling_files = {
            kernel.library for graph in graphs for kernel in graph.compiled.kernels.values()
        }
        self._interruptions = Interruptions(compilation, traced, source, executed.steps, self._folder)
        return executed.steps

    def complete(self, hits: Sequence[Hit]) -> None:
        super().complete(hits)
        assert self._executed
        assert self._recorded
        self._machine_code = MachineCode(self._executed, hits, self._recorded.inferences, self._jit_kernels())
        self._machine_code.add_stage(self.builder, self._generated)

    def address_of(self, hit: Hit) -> int | None:
        assert self._machine_code
        return self._machine_code.address_of(hit)

    def findings(self, inferences: Sequence[Inference]) -> Sequence[Finding]:
        assert self._interruptions
        return self._interruptions.findings(inferences)
