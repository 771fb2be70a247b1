"""Holds what the op-by-op executor and XLA have in common.

TensorFlow is slow to import, so one worker reads, compiles, times and profiles the model.
"""

import json
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from opblame.build.program import Program
from opblame.build.sampled_code import SampledCode, hits_during
from opblame.formats.machine_code.jitdump import JitKernel
from opblame.model.compilation import SOURCE
from opblame.model.piece import Cutter
from opblame.model.timing import Inference, Span
from opblame.runtime.host import Host
from opblame.runtime.inputs import describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import HostedRunner, ProfiledHostedRunner, ProfiledRunner, Runner
from opblame.runtime.sampler import ANONYMOUS, Hit
from opblame.tools.base.recipes import python_environment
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
        """Stops the profiler, and returns the inferences after the warm-up."""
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


def _thread_count(job: Job) -> int:
    """Returns the size of the thread pools. The default is 0, which runs every op on the calling thread."""
    if job.setup.get("threads") == "0":
        return 0
    return job.setup.count("threads") or 0


class TfSession(Session):
    """Runs a model in a worker. Its plain and profiled runners share that, so they cannot take turns."""

    jit: bool
    """This says whether XLA compiles the function."""

    def __init__(self, job: Job, environment: Mapping[str, str] | None = None) -> None:
        super().__init__(job)
        job.setup.allow(("threads", "function", "library", "python"))
        self._threads = _thread_count(job)
        self._host = Host(job.processes, job.setup, HOSTED, environment)
        self._compiled_source: TfSource | None = None
        self._recorded: _TfRunner | None = None
        """This is the profiled runner of the recording."""
        self._code = SampledCode([])

    @property
    def _source(self) -> TfSource:
        """Returns the user's model, which `compile` has read."""
        assert self._compiled_source
        return self._compiled_source

    @abstractmethod
    def _add_stages(self, shapes: Shapes, hoisted: set[int]) -> None:
        """Adds the stages after `source`, and the launches. The model has run once by then.

        `hoisted` has the lines of the ops that were run once, ahead of all inferences.
        """

    @abstractmethod
    def _launch_of(self, event: str) -> int | None:
        """Returns the launch that the profiler's events of this name belong to, if there is one."""

    def compile(self) -> None:
        """Has the worker read and load the model, and adds the stages."""
        job = self.job
        host = self._host
        about = self.builder.about
        job.progress("starting TensorFlow")
        source = self._compiled_source = TfSource(job, host)
        self.inputs = source.inputs
        about.versions |= {"python": host.about()["python"], HOSTED.package: host.about()["version"]}
        about.inputs = describe_inputs(source.inputs)
        about.threads = self._threads or 1
        about.settings = {"function": source.function.name}
        self.builder.add_source(source.nodes, Program(source.listing))

        job.progress("compiling" if self.jit else "setting up the kernels")
        self._send_load(host)
        loaded: dict[str, Any] = host.wait(f"load {job.model}")
        host.send_inputs(self.inputs)
        if loaded["keeps_state"]:
            about.notes.append(STATE_NOTE)
        if job.profiled:
            host.time(1)
            shapes = dict(loaded["shapes"])
            self.builder.add_graph(SOURCE, source.graph(shapes))
            self._add_stages(shapes, set(loaded["hoisted"]))
        about.call_overhead_ms = host.call("make an empty call", "call_overhead")

    def _send_load(self, host: Host) -> None:
        shapes = [array.shape for array in self.inputs.values()]
        host.send("load_op_libraries", libraries=self.job.setup.libraries())
        host.send("load", **self._source.arguments(), shapes=shapes, threads=self._threads, jit=self.jit)

    def start(self) -> Runner:
        """Returns a runner without the profiler."""
        return HostedRunner(self._host)

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        """Returns a runner with the profiler on. A `fresh` one has a worker of its own."""
        folder = self.job.processes.folder
        if not fresh:
            self._recorded = _TfRunner(self._host, folder, self._launch_of)
            return self._recorded
        host = Host(self.job.processes, self.job.setup, HOSTED)
        self._send_load(host)
        host.send_inputs(self.inputs)
        return _TfRunner(host, folder, self._launch_of)

    def complete(self, hits: Sequence[Hit]) -> None:
        """Adds the machine code that the samples fell in, including the code that XLA generated."""
        assert self._recorded
        hits = hits_during(hits, self._recorded.windows)
        addresses = list({hit.address for hit in hits if hit.file in ("", ANONYMOUS)})
        generated = self._host.call("give its generated code", "generated_code", addresses=addresses)
        kernels = [
            JitKernel(name="jit", address=start, code=bytes.fromhex(code), loaded=0)
            for start, code in generated
        ]
        self._code = SampledCode(hits, kernels)
        self._code.add_stage(self.builder)

    def address_of(self, hit: Hit) -> int | None:
        """Returns a sample's address in the stage of machine code."""
        return self._code.address_of(hit)

    def cutter(self) -> Cutter:
        """Returns a cutter for the model's function."""
        return self._source.cutter()

    def recipe(self, model: str) -> list[str]:
        """Returns the Python that runs the user's `function` so."""
        lines = [*python_environment(self.job.setup), "import tensorflow as tf"]
        lines.append(f"tf.config.threading.set_intra_op_parallelism_threads({self._threads or 1})")
        return [*lines, f"function = tf.function(function, jit_compile={self.jit})"]

    def script(self, folder: Path, model: str) -> Script:
        """Returns a reproducer's script. TensorFlow by itself cannot run MLIR, so this writes a graph too."""
        graph_file = f"{Path(model).stem}.{self.job.setup.backend}.pb"
        with closing(Host(self.job.processes, self.job.setup, HOSTED)) as host:
            self._send_load(host)
            tensor_names = host.call("write the graph", "save_graph", path=folder / graph_file)
        libraries = [Path(library).name for library in self.job.setup.libraries()]
        settings = {"graph": graph_file, "threads": self._threads, **tensor_names, "libraries": libraries}
        return Script(Path(__file__).with_name("standalone.py"), settings)

    def close(self) -> None:
        """Ends the worker."""
        self._host.close()
