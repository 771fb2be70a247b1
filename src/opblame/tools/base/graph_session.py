"""What the runtimes that execute a graph of library kernels have in common.

Two workers hold the model. One is never observed, and gives the latency and the outputs to check against.
The other is profiled and sampled.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from opblame.build.builder import CaptureBuilder
from opblame.build.launches import unmatched_launch
from opblame.build.sampled_code import SampledCode, during
from opblame.formats.machine_code.jitdump import JitKernel
from opblame.model.compilation import Basis, Launch
from opblame.model.graph import Graph
from opblame.model.piece import Cutter
from opblame.model.timing import Inference
from opblame.runtime.host import Host, Hosted, Timed
from opblame.runtime.inputs import Array
from opblame.runtime.sampler import Hit, Sampler
from opblame.tools.base.session import Job

_OBSERVERS = ("ONEDNN_VERBOSE", "DNNL_VERBOSE", "MKLDNN_VERBOSE")
"""They profile too, and one release of OpenVINO computes nothing under them."""
_MOST_TURNS, _FEWEST_IN_A_TURN = 16, 3
_WARM_MS, _MOST_TO_WARM = 10, 200
"""A worker that was stopped needs some milliseconds to reach its speed, however short an inference is."""


class GraphSession(ABC):
    timeline: Basis = "exact"

    def __init__(self, job: Job, hosted: Hosted, observing: Mapping[str, str] | None = None) -> None:
        self._job, self._hosted = job, hosted
        self._plain = self._last = self._fresh_host()
        self._observed = Host(job.processes, job.setup, hosted, observing) if job.profiled else self._plain
        self.inputs: dict[str, Array] = {}
        self._windows: list[Timed] = []
        self._inferences_to_warm = 0
        self.plain_in_turns: list[Inference] | None = []
        self.launches: list[Launch] = []

    @abstractmethod
    def _load(self) -> None:
        """Has both workers load the model, and hands the builder `source` and the passes."""

    @abstractmethod
    def _profile(self, warm_up: int, count: int, sampler: Sampler | None) -> list[Inference]: ...

    @abstractmethod
    def _executed(self) -> tuple[Graph, list[int]]:
        """The graph as the profile showed it, and the order in which its ops ran."""

    def _jit_kernels(self) -> list[JitKernel]:
        return []

    def prepare(self, builder: CaptureBuilder) -> None:
        self._builder, environment = builder, {**os.environ, **self._job.setup.environment}
        for name in (name for name in _OBSERVERS if environment.get(name, "0") not in ("", "0", "none")):
            builder.about.notes.append(
                f"{name} is a profiler too, so the unprofiled inferences run without it"
            )
        self._load()
        about = self._plain.about()
        builder.about.versions |= {"python": about["python"], self._hosted.package: about["version"]}

    def run(self, count: int, *, profile: bool = False, sampler: Sampler | None = None) -> list[Inference]:
        warm_up = max(1 + count // 10, self._inferences_to_warm) if self._job.profiled else 0
        self._last = self._observed if profile else self._plain
        if profile:
            return self._profile(warm_up, count, sampler)
        timed = self._plain.time(warm_up + count)
        self._inferences_to_warm = min(_MOST_TO_WARM, _WARM_MS * 10**6 // max(1, timed[-1].nanoseconds))
        return [Inference(row.nanoseconds / 1e6, []) for row in timed[warm_up:]]

    def _observe(
        self, warm_up: int, count: int, sampler: Sampler | None, each_turn: Callable[[], None] | None = None
    ) -> list[Timed]:
        """The profiled inferences, with the warm-up first.

        They take turns with plain ones, so that both meet the same machine, and differ only by the profiler.
        """
        turns = max(1, min(_MOST_TURNS, count // max(_FEWEST_IN_A_TURN, self._inferences_to_warm)))
        sizes = [(count + number) // turns for number in range(turns)]
        # The first inference starts the runtime's threads, which the sampler must find when it attaches.
        plain, observed = self._plain.turn(1), self._observed.turn(1, observe=True)
        sizes[0] += warm_up - 1
        for size in sizes:
            if each_turn:
                each_turn()
            plain += self._plain.turn(size)
            observed += self._observed.turn(size, observe=True, sampler=sampler)
        self.plain_in_turns = [Inference(row.nanoseconds / 1e6, []) for row in plain[warm_up:]]
        return observed

    def complete(self, hits: Sequence[Hit]) -> None:
        self._builder.add_executed_graph(*self._executed())
        self.launches = self._builder.launches
        self._code = SampledCode(during(hits, self._windows), self._jit_kernels())
        self._code.add_stage(self._builder)

    def outputs(self) -> list[Array]:
        return self._last.outputs()

    def address_of(self, hit: Hit) -> int | None:
        return self._code.address_of(hit)

    def host(self) -> Host:
        return self._plain

    def cutter(self) -> Cutter:
        from opblame.tools.base.onnx_input import onnx_cutter

        return onnx_cutter(self._job)

    def close(self) -> None:
        self._plain.close()
        self._observed.close()

    def _fresh_host(self) -> Host:
        return Host(self._job.processes, self._job.setup, self._hosted, unset=_OBSERVERS)

    def _expect_launches(self, graph: Graph) -> None:
        """They get their nodes in `complete`, when the run has shown the shapes."""
        self.launches = [unmatched_launch(op.name, op.type) for _, op in graph.walk()]
