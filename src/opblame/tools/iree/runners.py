"""Runs a compiled module: with IREE's benchmark program, or in a worker with its Python runtime.

Only the benchmark program gives launch events. But it cannot wait for a turn, nor put a model's state back
between two inferences.
"""

from contextlib import closing
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.model.timing import Inference
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import Array
from opblame.runtime.runner import HostedRunner, ProfiledRunner, Runner
from opblame.runtime.sampler import Sampler
from opblame.tools.base.session import Job
from opblame.tools.iree.benchmark_tool import BenchmarkTool
from opblame.tools.iree.entry import Entry
from opblame.tools.iree.options import Options
from opblame.tools.iree.submissions import Matcher

_HOSTED = Hosted("IREE's runtime", "iree-base-runtime", Path(__file__).with_name("hosted.py"))


class CompiledModel:
    """A compiled module with its inputs, and the two ways to run it: `tool` and `start_worker`."""

    def __init__(self, job: Job, options: Options, module: Path, entry: Entry, keeps_state: bool) -> None:
        self.entry = entry
        self.keeps_state = keeps_state
        self.tool = BenchmarkTool(job.processes, options, module, entry)
        self._job = job
        self._options = options
        self._module = module

    def start_worker(self) -> Host:
        """Starts a Python process, and waits until it has loaded the module and the inputs."""
        parameters = self.entry.parameters
        if parameters and not parameters.exists():
            parameters = None
        host = Host(self._job.processes, self._job.setup, _HOSTED)
        host.send(
            "load",
            module=self._module,
            parameters=parameters,
            flags=self._options.run_flags,
            settings=self.call_settings(),
        )
        host.send_inputs(self.entry.inputs)
        host.wait("load the compiled model")
        return host

    def call_settings(self) -> dict[str, object]:
        """Returns what `standalone.py` must know to call the model."""
        return {
            "function": self.entry.function,
            "tensors": self.entry.input_is_tensor,
            "keeps_state": self.keeps_state,
        }


class PlainRunner(Runner):
    """Runs without the profiler. Each call of `run` is a new process."""

    def __init__(self, model: CompiledModel) -> None:
        self._model = model
        self._worker: Host | None = None

    def run(self, count: int, *, warm_up: int = 0, sampler: Sampler | None = None) -> list[float]:
        if not self._model.keeps_state:
            return self._model.tool.time(warm_up + count)[warm_up:]
        self._model.tool.time(1)  # This writes the files that `outputs` reads.
        with closing(HostedRunner(self._model.start_worker())) as runner:
            return runner.run(count, warm_up=warm_up)

    def outputs(self) -> list[Array]:
        return self._model.tool.outputs()

    def for_turns(self) -> Runner:
        return HostedRunner(self.worker())

    def worker(self) -> Host:
        if self._worker is None:
            self._worker = self._model.start_worker()
        return self._worker

    def close(self) -> None:
        if self._worker:
            self._worker.close()


class EventRunner(ProfiledRunner):
    """Runs with the profiler. Each call of `run` is a new process, so a turn must be long to be worth it."""

    turn_ms = 300.0
    round_seconds = 5.0

    def __init__(self, model: CompiledModel, matcher: Matcher, builder: CaptureBuilder) -> None:
        self._model = model
        self._matcher = matcher
        self._builder = builder
        self._inferences: list[Inference] = []
        if model.keeps_state:  # Each inference is a process, and so a turn by itself.
            self.turn_ms = 0.0

    def run(self, count: int, *, warm_up: int = 0, sampler: Sampler | None = None) -> list[float]:
        if not count:  # No later process would gain from this warm-up.
            return []
        tool = self._model.tool
        if self._model.keeps_state:
            profiled = [tool.profile(1, sampler)[0] for _ in range(count)]
        else:
            warm_up = max(1, warm_up)
            profiled = tool.profile(warm_up + count, sampler)[warm_up:]
        for inference in profiled:
            self._inferences.append(Inference(inference.ms, self._matcher.spans(inference.submissions)))
        return [inference.ms for inference in profiled]

    def profile(self) -> list[Inference]:
        for note in self._matcher.notes:
            self._builder.note(note)
        return self._inferences

    def outputs(self) -> list[Array]:
        return self._model.tool.outputs()

    def without_profiler(self) -> Runner:
        return HostedRunner(self._model.start_worker())
