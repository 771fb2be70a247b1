"""What the runtimes that execute a graph of library kernels have in common.

Two workers hold the model. The plain one gives the latency and the outputs to check against. The other is
profiled and sampled. A large model is held by one at a time, the profiled one first.
"""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opblame.build.sampled_code import SampledCode, hits_during
from opblame.formats.machine_code.jitdump import JitKernel
from opblame.model.errors import OpblameError
from opblame.model.graph import UNKNOWN, Graph
from opblame.model.piece import Cutter
from opblame.runtime.host import Host, Hosted, Timed
from opblame.runtime.runner import HostedRunner, Runner
from opblame.runtime.sampler import Hit
from opblame.tools.base.session import Job, Session

VERBOSE_VARIABLES = ("ONEDNN_VERBOSE", "DNNL_VERBOSE", "MKLDNN_VERBOSE")
"""They profile too, and one release of OpenVINO computes nothing under them."""
_MAX_BYTES_HELD_TWICE = 768 << 20
"""Above this, a second copy of the weights matters more than what taking turns does against drift."""


class Executed(NamedTuple):
    """What the recording's profile showed."""

    graph: Graph
    order: list[int]
    """The ops that ran, in their order."""
    windows: list[Timed]
    """The inferences that count."""
    jit_kernels: Sequence[JitKernel] = ()


class GraphSession(Session):
    """Its launches are the ops of the executed graph, and its `asm` is the code that samples fell in."""

    takes_turns = True

    def __init__(
        self, job: Job, hosted: Hosted, profiled_environment: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(job)
        self._hosted = hosted
        self._next_host: Host | None = None
        self._plain = self._fresh_host()
        self._observed = self._plain
        if job.profiled:
            self._observed = Host(job.processes, job.setup, hosted, profiled_environment)
        self._is_plain_deferred = False
        self._code = SampledCode([])

    @abstractmethod
    def _load(self) -> None:
        """Has the `_holders` load the model, and hands the builder `source` and the passes."""

    @abstractmethod
    def _load_plain(self) -> None:
        """Has the plain worker load the model, if it was no holder, and waits for that."""

    def _weigh(self, source: Graph) -> None:
        """Decides from the size of the model's weights whether both workers may hold it."""
        size = sum(source.tensors.get(name, UNKNOWN).bytes or 0 for name in source.constants)
        if self.job.profiled and size > _MAX_BYTES_HELD_TWICE:
            self.has_one_runner_at_a_time = self._is_plain_deferred = True
            self.takes_turns = False

    @property
    def _holders(self) -> list[Host]:
        """Gives the workers that load the model while it is compiled. A profiled one comes last."""
        if self._is_plain_deferred:
            return [self._observed]
        return [self._plain, self._observed] if self.job.profiled else [self._plain]

    @abstractmethod
    def _executed(self) -> Executed: ...

    def compile(self) -> None:
        environment = {**os.environ, **self.job.setup.environment}
        for name in VERBOSE_VARIABLES:
            if environment.get(name, "0") not in ("", "0", "none"):
                self.builder.note(f"{name} is a profiler too, so the unprofiled inferences run without it")
        self._load()
        worker = self._plain.about()
        self.builder.about.versions |= {"python": worker["python"], self._hosted.package: worker["version"]}

    def start(self) -> Runner:
        if self._is_plain_deferred:
            self._observed.close()
            self._load_plain()
            self._is_plain_deferred = False
        return HostedRunner(self._plain)

    def complete(self, hits: Sequence[Hit]) -> None:
        executed = self._executed()
        self.builder.add_executed_graph(executed.graph, executed.order)
        self._code = SampledCode(hits_during(hits, executed.windows), executed.jit_kernels)
        self._code.add_stage(self.builder)

    def address_of(self, hit: Hit) -> int | None:
        return self._code.address_of(hit)

    def cutter(self) -> Cutter:
        from opblame.tools.base.onnx_input import onnx_cutter  # onnx is slow to import.

        return onnx_cutter(self.job)

    def close(self) -> None:
        self._plain.close()
        self._observed.close()

    def expect_fresh_runner(self) -> None:
        self._next_host = self._fresh_host()

    def settle(self) -> None:
        try:
            if self._next_host:
                self._next_host.about()
        except OpblameError:  # The next round starts another, and reports what is wrong with that.
            self._next_host = None

    def _fresh_host(self) -> Host:
        host, self._next_host = self._next_host, None
        return host or Host(self.job.processes, self.job.setup, self._hosted, unset=VERBOSE_VARIABLES)
