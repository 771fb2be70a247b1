"""What the op-by-op executor and XLA have in common. TensorFlow is slow to import, so one worker does all."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from opblame.build.builder import CaptureBuilder
from opblame.build.program import Program
from opblame.build.sampled_code import SampledCode, during
from opblame.formats.machine_code.jitdump import JitKernel
from opblame.model.compilation import SOURCE, Basis, Launch
from opblame.model.piece import Cutter
from opblame.model.timing import Inference, Span
from opblame.runtime.host import Host, Timed
from opblame.runtime.inputs import Array, describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.sampler import ANONYMOUS, Hit, Sampler
from opblame.runtime.trial import HostedTrial, Trial
from opblame.tools.base.session import STATE_NOTE, Job
from opblame.tools.tensorflow.dialect.dataflow import Shapes
from opblame.tools.tensorflow.source import HOSTED, TfSource


class _Trial(HostedTrial):
    def __init__(self, host: Host, session: "TfSession") -> None:
        super().__init__(host)
        self._session = session

    def load(self) -> None:
        self._session._send_load(self._host)
        self._host.send_inputs(self._session.inputs)
        self._host.send("start_profile", folder=self._session._folder)

    def profile(self) -> list[Inference]:
        return self._session._end_profile(self._host, self._timed)[self._warm_up :]


class TfSession(ABC):
    timeline: Basis = "exact"
    jit: bool

    def __init__(self, job: Job, environment: Mapping[str, str] | None = None) -> None:
        job.setup.allow(("threads", "function", "library", "python"))
        self._threads = 0 if job.setup.get("threads") == "0" else job.setup.count("threads") or 0
        self._job, self._folder = job, job.processes.folder
        self._host = Host(job.processes, job.setup, HOSTED, environment)
        self.launches: list[Launch] = []
        self.plain_in_turns: list[Inference] | None = None
        self.inputs: dict[str, Array] = {}

    @abstractmethod
    def _add_stages(self, shapes: Shapes, hoisted: set[int]) -> None:
        """After the first inference. It also sets `launches`."""

    @abstractmethod
    def _launch_of(self, event: str) -> int | None: ...

    def prepare(self, builder: CaptureBuilder) -> None:
        job, host, about = self._job, self._host, builder.about
        job.progress("starting TensorFlow")
        self._builder, self._source = builder, TfSource(job, host)
        about.versions |= {"python": host.about()["python"], HOSTED.package: host.about()["version"]}
        self.inputs, about.inputs = self._source.inputs, describe_inputs(self._source.inputs)
        about.threads, about.settings = self._threads or 1, {"function": self._source.function.name}
        builder.add_source(self._source.nodes, Program(self._source.listing))

        job.progress("compiling" if self.jit else "setting up the kernels")
        self._send_load(host)
        loaded: dict[str, Any] = host.wait(f"load {job.model}")
        host.send_inputs(self.inputs)
        if loaded["keeps_state"]:
            about.notes.append(STATE_NOTE)
        if job.profiled:
            host.time(1)
            shapes = dict(loaded["shapes"])
            builder.add_graph(SOURCE, self._source.graph(shapes))
            self._add_stages(shapes, set(loaded["hoisted"]))
        about.call_overhead_ms = host.call("make an empty call", "call_overhead")

    def _send_load(self, host: Host) -> None:
        shapes = [array.shape for array in self.inputs.values()]
        host.send("extend", libraries=self._job.setup.libraries())
        host.send("load", **self._source.arguments(), shapes=shapes, threads=self._threads, jit=self.jit)

    def run(self, count: int, *, profile: bool = False, sampler: Sampler | None = None) -> list[Inference]:
        warm_up = 1 + count // 10
        if not profile:
            return [
                Inference(row.nanoseconds / 1e6, []) for row in self._host.time(warm_up + count)[warm_up:]
            ]
        self._host.call("start its profiler", "start_profile", folder=self._folder)
        timed = self._host.time(warm_up + count, sampler=sampler)
        self._windows = timed[warm_up:]
        return self._end_profile(self._host, timed)[warm_up:]

    def _end_profile(self, host: Host, timed: list[Timed]) -> list[Inference]:
        file = self._folder / "profile.json"
        host.call("give its profile", "end_profile", path=file)
        inferences = []
        for window, events in zip(timed, json.loads(file.read_bytes()), strict=True):
            named = ((self._launch_of(name), start, end) for name, start, end in events)
            spans = [Span(launch, start, end) for launch, start, end in named if launch is not None]
            inferences.append(Inference(window.nanoseconds / 1e6, spans))
        return inferences

    def outputs(self) -> list[Array]:
        return self._host.outputs()

    def complete(self, hits: Sequence[Hit]) -> None:
        hits = during(hits, self._windows)
        addresses = list({hit.address for hit in hits if hit.file in ("", ANONYMOUS)})
        generated = self._host.call("give its generated code", "generated_code", addresses=addresses)
        kernels = [
            JitKernel(name="jit", address=at, code=bytes.fromhex(code), loaded=0) for at, code in generated
        ]
        self._code = SampledCode(hits, kernels)
        self._code.add_stage(self._builder)

    def address_of(self, hit: Hit) -> int | None:
        return self._code.address_of(hit)

    def host(self) -> Host:
        return self._host

    def trial(self) -> Trial:
        return _Trial(Host(self._job.processes, self._job.setup, HOSTED), self)

    def cutter(self) -> Cutter:
        return self._source.cutter()

    def script(self, folder: Path, model: str) -> Script:
        """TensorFlow by itself cannot run MLIR, so the graph goes along."""
        graph = f"{Path(model).stem}.{self._job.setup.backend}.pb"
        with closing(Host(self._job.processes, self._job.setup, HOSTED)) as host:
            self._send_load(host)
            ends = host.call("write the graph", "save_graph", path=folder / graph)
        ends["libraries"] = [Path(library).name for library in self._job.setup.libraries()]
        return Script(
            Path(__file__).with_name("standalone.py"), {"graph": graph, "threads": self._threads, **ends}
        )

    def close(self) -> None:
        self._host.close()
