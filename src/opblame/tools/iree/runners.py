"""Runs a compiled module: with IREE's benchmark program, or in a worker with its Python runtime.

Only the benchmark program gives launch events. But it cannot wait for a turn, nor put a model's state back
between two inferences.
"""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.model.timing import Inference
from opblame.runtime.host import Host
from opblame.runtime.inputs import Array
from opblame.runtime.runner import HostedRunner, ProfiledRunner, Runner
from opblame.runtime.sampler import Sampler
from opblame.tools.iree.benchmark_tool import BenchmarkTool
from opblame.tools.iree.submissions import Matcher


class CompiledModel(NamedTuple):
    """The two ways to run one module."""

    tool: BenchmarkTool
    start_worker: Callable[[], Host]
    keeps_state: bool


class PlainRunner(Runner):
    """Each call of `run` is a process of the benchmark program."""

    def __init__(self, model: CompiledModel) -> None:
        self._model = model
        self._worker: Host | None = None

    def run(self, count: int, *, warm_up: int = 0, sampler: Sampler | None = None) -> list[float]:
        if not self._model.keeps_state:
            return self._model.tool.time(warm_up + count)[warm_up:]
        self._model.tool.time(1)  # For the outputs.
        with closing(HostedRunner(self._model.start_worker())) as runner:
            return runner.run(count, warm_up=warm_up)

    def outputs(self) -> list[Array]:
        return self._model.tool.outputs()

    def worker(self) -> Host:
        self._worker = self._worker or self._model.start_worker()
        return self._worker

    def close(self) -> None:
        if self._worker:
            self._worker.close()


class EventRunner(ProfiledRunner):
    """Each call of `run` is a process of the benchmark program, so a turn must be long to be worth it."""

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
            measured = [tool.profile(1, sampler)[0] for _ in range(count)]
        else:
            warm_up = max(1, warm_up)
            measured = tool.profile(warm_up + count, sampler)[warm_up:]
        self._inferences += [Inference(ms, self._matcher.spans(submissions)) for ms, submissions in measured]
        return [ms for ms, _ in measured]

    def profile(self) -> list[Inference]:
        for note in self._matcher.notes:
            self._builder.note(note)
        return self._inferences

    def outputs(self) -> list[Array]:
        return self._model.tool.outputs()

    def without_profiler(self) -> Runner:
        return HostedRunner(self._model.start_worker())
