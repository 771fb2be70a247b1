"""Compiles and runs one model on ONNX Runtime."""

from collections import deque
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from packaging.version import Version

from opblame.formats.pseudocode import name_nodes
from opblame.model.errors import OpblameError, RunError
from opblame.model.graph import Graph
from opblame.model.notes import Unmeasured
from opblame.model.profile import Profile
from opblame.model.tensors import TensorSpec
from opblame.runtime.hook.decoder_names import CACHE_LENGTH_AXIS, is_growing_cache
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import InputRequest, describe_inputs, make_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import ProfiledRunner
from opblame.tools.base.graph_session import Executed, GraphSession
from opblame.tools.base.session import Job
from opblame.tools.ort.launch_probe import LaunchProbe
from opblame.tools.ort.optimised import SavedGraphs
from opblame.tools.ort.options import CPU, LEVELS, Options
from opblame.tools.ort.profile_reader import is_asynchronous
from opblame.tools.ort.recipe import session_lines
from opblame.tools.ort.runner import OrtRunner
from opblame.tools.ort.span_builder import SpanBuilder

HOSTED = Hosted(
    "ONNX Runtime",
    "onnxruntime",
    Path(__file__).with_name("hosted.py"),
    boilerplate=(
        r"\[ONNXRuntimeError\] : \d+ : (?:FAIL : )?",
        "Fatal error:",
        r"Load model from .*? failed:",
    ),
)
_FIRST_WITH_DATA_FOLDER = Version("1.21")
"""From this release on, a session can be told where a model's external data is."""


class _LevelQueue:
    """Holds the levels of optimisation whose graphs are yet to be saved, or to be read."""

    def __init__(self, levels: list[int]) -> None:
        self.waiting = deque(levels)
        self.running: deque[tuple[int, Host]] = deque()


class OrtSession(GraphSession):
    """Drives one model. It imports onnx late, so that the workers import their runtime meanwhile."""

    def __init__(self, job: Job) -> None:
        self._options = Options(job.setup)
        super().__init__(job, HOSTED)
        self._file = job.model
        """The workers load this file."""
        self._data_folder: Path | None = None
        """Its external data is in this folder, if not beside it."""
        self._saved_graphs = SavedGraphs(job.processes.folder)
        self._symbolic_sizes: dict[str, int] = {}
        """This has the size of each symbolic dimension."""
        self._provider = CPU
        self._span_builder = SpanBuilder(Graph())
        self._recorded: OrtRunner | None = None
        self._probe: LaunchProbe | None = None

    def _load(self) -> None:
        job = self.job
        job.progress("reading the model")
        source = self._read_model()
        providers = self._options.providers(self._plain.about())
        self._provider = providers[0]
        self.computes_on_host = providers == [CPU]
        self._check_entry_keys()
        self._describe_settings(providers)

        job.progress("loading")
        lower_levels = []
        if job.profiled and job.passes:
            lower_levels = [
                level for level in self._plain.about()["levels"] if 0 < level < self._options.level
            ]
        # The last of them seldom differs from its neighbours, and would keep one of two workers idle.
        deferred = lower_levels.pop() if len(lower_levels) > len(self._holders) > 1 else None
        levels = _LevelQueue(lower_levels)
        for host in self._holders:
            self._send_next(host, levels)
        self.builder.add_source_graph(source)  # The workers are busy meanwhile.
        self._add_lower_levels(levels)
        if not self.has_one_runner_at_a_time:
            self._plain.wait(f"load {job.model}")
        if job.profiled:
            self._read_executed_graph(deferred)
        self._check_providers_started(providers)

    def _load_plain(self) -> None:
        self._send_load(self._plain)
        self._plain.wait(f"load {self.job.model}")

    def _check_entry_keys(self) -> None:
        if self._options.keys_to_check:
            known_keys = self._plain.call("list its configuration entries", "known_entries")
            self._options.check_keys(known_keys, self._plain.about()["version"])

    def _describe_settings(self, providers: list[str]) -> None:
        about = self.builder.about
        about.threads = self._options.threads
        about.settings = {"opt": LEVELS[self._options.level], "providers": ", ".join(providers)}
        if self._options.static_shapes and self._symbolic_sizes:
            about.settings["shapes"] = "static"
        if self._options.shares_cache:
            about.settings["cache"] = "shared"

    def _check_providers_started(self, providers: list[str]) -> None:
        started = self._holders[0].call(f"load {self.job.model}", "providers")
        failed = [name for name in providers if name not in started]
        if failed:
            raise OpblameError(
                f"ONNX Runtime could not start {failed[0]}, and would run on the CPU instead",
                "check that provider's libraries, driver and provider.* options",
            )

    def _read_model(self) -> Graph:
        """Returns the model, in which each node has a name of its own."""
        content, _ = self.job.content()
        from opblame.formats.onnx.graph_reader import typed_graph
        from opblame.tools.base.onnx_input import fit_to_inputs, load_onnx, usable_model

        model, self.inputs = load_onnx(self.job, content)
        self.builder.about.inputs = describe_inputs(self.inputs)  # The room in a cache is no other input.
        if self._options.shares_cache:
            self._make_room_in_cache()
        self._symbolic_sizes = fit_to_inputs(model, self.inputs)
        source = typed_graph(model)
        original_names = [op.name for _, op in source.walk()]
        name_nodes(source)
        names = [op.name for _, op in source.walk()]
        new_names = None if names == original_names else names
        takes_data_folder = Version(self._plain.about()["version"]) >= _FIRST_WITH_DATA_FOLDER
        self._file, self._data_folder = usable_model(
            self.job, content, new_names, may_leave_data=takes_data_folder
        )
        self._weigh(source)
        return source

    def _make_room_in_cache(self) -> None:
        """Lengthens the cache of a step by its new tokens, since those are to be written into it."""
        step = self.job.inputs.step
        if step is None:
            return
        for name in filter(is_growing_cache, self.inputs):
            padding = [(0, 0)] * self.inputs[name].ndim
            padding[CACHE_LENGTH_AXIS] = (0, step.tokens)
            self.inputs[name] = np.pad(self.inputs[name], padding)

    def _settings(self, level: int | None = None) -> dict[str, Any]:
        return self._options.settings(self._plain.about(), self._symbolic_sizes, level)

    def _model_arguments(self, level: int | None = None) -> dict[str, Any]:
        return {"model": self._file, "settings": {**self._settings(level), "data_folder": self._data_folder}}

    def _send_load(self, host: Host, save: Path | None = None) -> None:
        """Has a worker start to load the model, and write its optimised graph to `save` if that is given."""
        profile = None if host is self._plain else self.job.processes.folder / "profile"
        host.send("load", **self._model_arguments(), profile=profile, save=save)
        host.send_inputs(self.inputs)

    def _send_save(self, host: Host, level: int) -> None:
        host.send("save", **self._model_arguments(level), save=self._saved_graphs.file_for(level))

    def _send_next(self, host: Host, levels: _LevelQueue) -> None:
        """Has an idle worker save the graph of the next lower level or, after the last, load the model."""
        if levels.waiting:
            level = levels.waiting.popleft()
            self._send_save(host, level)
            levels.running.append((level, host))
        elif host is self._plain:
            self._send_load(host)
        else:
            self._send_load(host, self._saved_graphs.file_for(self._options.level))

    def _add_lower_levels(self, levels: _LevelQueue) -> None:
        """Adds a stage for each level below the one that runs. Each is read while the next are made."""
        while levels.running:
            level, host = levels.running.popleft()
            is_saved = self._wait_for_save(host, level)
            self._send_next(host, levels)
            if is_saved:
                self._add_pass(level, self._saved_graphs.read(level))

    def _wait_for_save(self, host: Host, level: int) -> bool:
        self.job.progress(f"optimising: level {level}")
        try:
            host.wait("save its graph")
        except RunError as error:
            self.builder.note(f"there is no stage for opt={level}: {error.message}")
            return False
        return True

    def _add_pass(self, level: int, graph: Graph) -> None:
        self.builder.add_graph_pass(LEVELS.get(level, str(level)), graph, always=True)

    def _add_deferred_level(self, level: int) -> None:
        """Adds the level just below the one that runs. If those on both sides are equal, so is it."""
        if self._saved_graphs.repeats_last(self._options.level):
            self._add_pass(level, self._saved_graphs.last_graph)
            return
        self._send_save(self._observed, level)
        if self._wait_for_save(self._observed, level):
            self._add_pass(level, self._saved_graphs.read(level))

    def _read_executed_graph(self, deferred_level: int | None) -> None:
        """Waits for the profiled worker to load the model, and reads the graph that it saved."""
        graph = Graph()
        try:
            self._observed.wait("save its graph")
        except RunError as error:
            # A provider that compiles parts of the graph cannot write it. The events still name the ops.
            self._send_load(self._observed)
            self._observed.wait(f"load {self.job.model}")
            self.builder.note(f"launches are matched to nodes by their names alone: {error.message}")
        else:
            if deferred_level:
                self._add_deferred_level(deferred_level)
            graph = self._saved_graphs.read(self._options.level)
            if self.job.passes:
                self._add_pass(self._options.level, graph)
        self._span_builder = SpanBuilder(graph)

    @cached_property
    def _input_specs(self) -> list[TensorSpec]:
        from opblame.formats.onnx.input_specs import input_specs
        from opblame.formats.onnx.loading import load_light

        content, _ = self.job.content()
        return input_specs(load_light(content, self.job.model), self.job.model)

    def take_inputs(self, request: InputRequest) -> bool:
        """Binds other inputs, unless the session was made for the sizes of the present ones."""
        if request.step or self._options.static_shapes or self._options.shares_cache:
            return False
        self.inputs = make_inputs(self._input_specs, request)
        self._plain.send_inputs(self.inputs)
        return True

    def expected_launches(self) -> int:
        """Returns the number of ops in the optimised graph."""
        return sum(1 for _ in self._span_builder.graph.walk())

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        """Returns the recording's runner, or with `fresh` one in a new worker."""
        if fresh:
            host = self._fresh_host()
            self._send_load(host)
            return OrtRunner(host, self._span_builder, self.job)
        self._probe = LaunchProbe(self._plain, self.job.processes.folder)
        self._recorded = OrtRunner(self._observed, self._span_builder, self.job)
        return self._recorded

    def before_turn(self) -> None:
        """Measures the cost of an empty launch once more."""
        assert self._probe
        self._probe.measure()
        self.builder.about.empty_launch_ms = self._probe.ms_per_launch

    def device_profile(self) -> Profile | None:
        """Returns the times of the kernels, if this build of ONNX Runtime profiles them."""
        assert self._recorded
        if not self._recorded.with_kernels:
            return None
        from opblame.tools.ort.device_events import device_profile, read_device_events

        events = read_device_events([self._recorded.with_kernels])
        if events is None:
            return None
        self._span_builder.annotate_ops(self._recorded.kernels)
        self.builder.add_executed_graph(self._span_builder.graph, list(self._span_builder.run_order))
        return device_profile(events, self._span_builder.positions, self.builder)

    def _executed(self) -> Executed:
        assert self._recorded
        kernels = self._recorded.kernels
        self._span_builder.annotate_ops(kernels)
        self._note_providers({kernel.provider for kernel in kernels.values()})
        return Executed(self._span_builder.graph, list(self._span_builder.run_order), self._recorded.windows)

    def _note_providers(self, used: set[str]) -> None:
        """Notes a provider that ran no node, and one whose events do not cover its work."""
        if self._provider != CPU and self._provider not in used:
            self.builder.note(
                Unmeasured(f"THE PROVIDER DID NOT RUN: {self._provider} took no node of the model")
            )
        asynchronous = sorted(filter(is_asynchronous, used))
        if asynchronous:
            self.builder.note(
                Unmeasured(
                    f"THE TIMES ARE THE HOST'S: a launch on {asynchronous[0]} has only the time to queue "
                    "its work"
                )
            )

    def recipe(self, model: str) -> list[str]:
        """Returns the Python that opens such a session."""
        return session_lines(self.job.setup, self._settings(), model)

    def script(self, folder: Path, model: str) -> Script:
        """Returns the reproducer's script, with this session's settings."""
        values = {"model": model, **self._settings()}
        values["libraries"] = [Path(library).name for library in values["libraries"]]
        del values["sizes"]  # A piece of a model has no symbolic dimensions.
        return Script(Path(__file__).with_name("standalone.py"), values)
