"""What the op-by-op executor and XLA have in common. TensorFlow is slow to import, so one worker does all."""

import json
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from opblame.build.program import Program
from opblame.build.sampled_code import SampledCode, during
from opblame.formats.machine_code.jitdump import JitKernel
from opblame.model.compilation import SOURCE
from opblame.model.piece import Cutter
from opblame.model.timing import Inference, Span
from opblame.runtime.host import Host
from opblame.runtime.inputs import describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import HostedRunner, ProfiledHostedRunner, ProfiledRunner, Runner
from opblame.runtime.sampler import ANONYMOUS, Hit
from opblame.tools.base.session import STATE_NOTE, Job, Session
from opblame.tools.tensorflow.dialect.dataflow import Shapes
from opblame.tools.tensorflow.user_module import HOSTED, TfSource


class _TfRunner(ProfiledHostedRunner):
    """Starts TensorFlow's profiler in a worker that has the model. When it ends, it leaves no cost behind."""

    def __init__(self, host: Host, folder: Path, launch_of: Callable[[str], int | None]) -> None:
        super().__init__(host)
        self._folder = folder
        self._launch_of = launch_of
        host.send("start_profile", folder=folder)

    def profile(self) -> list[Inference]:
        file = self._folder / "profile.json"
        self.host.call("give its profile", "end_profile", path=file)
        inferences = []
        for window, events in zip(self.timed, json.loads(file.read_bytes()), strict=True):
            spans = []
            for name, start, end in events:
                launch = self._launch_of(name)
                if launch is not None:
                    spans.append(Span(launch, start, end))
            inferences.append(Inference(window.nanoseconds / 1e6, spans))
        return inferences[self.warm_up :]


class TfSession(Session):
    """Its plain and its profiled runner share the worker, so they cannot take turns."""

    jit: bool
    """Whether XLA compiles the function."""

    def __init__(self, job: Job, environment: Mapping[str, str] | None = None) -> None:
        super().__init__(job)
        job.setup.allow(("threads", "function", "library", "python"))
        self._threads = 0 if job.setup.get("threads") == "0" else job.setup.count("threads") or 0
        self._host = Host(job.processes, job.setup, HOSTED, environment)
        self._recorded: _TfRunner | None = None
        self._code = SampledCode([])

    @abstractmethod
    def _add_stages(self, shapes: Shapes, hoisted: set[int]) -> None:
        """After the first inference. It adds the launches too."""

    @abstractmethod
    def _launch_of(self, event: str) -> int | None: ...

    def compile(self) -> None:
        job, host, builder, about = self.job, self._host, self.builder, self.builder.about
        job.progress("starting TensorFlow")
        self._source = TfSource(job, host)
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
        host.send("extend", libraries=self.job.setup.libraries())
        host.send("load", **self._source.arguments(), shapes=shapes, threads=self._threads, jit=self.jit)

    def start(self) -> Runner:
        return HostedRunner(self._host)

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        folder = self.job.processes.folder
        if not fresh:
            self._recorded = _TfRunner(self._host, folder, self._launch_of)
            return self._recorded
        host = Host(self.job.processes, self.job.setup, HOSTED)
        self._send_load(host)
        host.send_inputs(self.inputs)
        return _TfRunner(host, folder, self._launch_of)

    def complete(self, hits: Sequence[Hit]) -> None:
        assert self._recorded
        hits = during(hits, self._recorded.windows)
        addresses = list({hit.address for hit in hits if hit.file in ("", ANONYMOUS)})
        generated = self._host.call("give its generated code", "generated_code", addresses=addresses)
        kernels = [
            JitKernel(name="jit", address=at, code=bytes.fromhex(code), loaded=0) for at, code in generated
        ]
        self._code = SampledCode(hits, kernels)
        self._code.add_stage(self.builder)

    def address_of(self, hit: Hit) -> int | None:
        return self._code.address_of(hit)

    def cutter(self) -> Cutter:
        return self._source.cutter()

    def script(self, folder: Path, model: str) -> Script:
        """TensorFlow by itself cannot run MLIR, so the graph goes along."""
        graph = f"{Path(model).stem}.{self.job.setup.backend}.pb"
        with closing(Host(self.job.processes, self.job.setup, HOSTED)) as host:
            self._send_load(host)
            ends = host.call("write the graph", "save_graph", path=folder / graph)
        ends["libraries"] = [Path(library).name for library in self.job.setup.libraries()]
        return Script(
            Path(__file__).with_name("standalone.py"), {"graph": graph, "threads": self._threads, **ends}
        )

    def close(self) -> None:
        self._host.close()
