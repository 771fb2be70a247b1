"""One model on ONNX Runtime, behind the backends' protocol."""

from pathlib import Path
from typing import Any

from opblame.model.errors import OpblameError, RunError
from opblame.model.graph import Graph
from opblame.model.notes import Unmeasured
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import ProfiledRunner
from opblame.tools.base.graph_session import Executed, GraphSession
from opblame.tools.base.session import Job
from opblame.tools.ort.launch_probe import LaunchProbe
from opblame.tools.ort.options import CPU, LEVELS, Options
from opblame.tools.ort.profile_reader import queues_its_work
from opblame.tools.ort.runner import OrtRunner
from opblame.tools.ort.span_reader import SpanReader

HOSTED = Hosted("ONNX Runtime", "onnxruntime", Path(__file__).with_name("hosted.py"))


class OrtSession(GraphSession):
    """It imports what needs onnx late, so that the workers import their runtime meanwhile."""

    def __init__(self, job: Job) -> None:
        self._options = Options(job.setup)
        super().__init__(job, HOSTED)
        self._file = job.model
        """The file that the workers load."""
        self._sizes: dict[str, int] = {}
        """The size of each symbolic dimension."""
        self._provider = CPU
        self._events = SpanReader(Graph())
        self._recorded: OrtRunner | None = None
        self._probe: LaunchProbe | None = None

    def _load(self) -> None:
        job, about = self.job, self.builder.about
        job.progress("reading the model")
        self._read_model()
        providers = self._options.providers(self._plain.about())
        if self._options.checked_keys:
            known = self._plain.call("list its configuration entries", "known_entries")
            self._options.check_keys(known, self._plain.about()["version"])
        about.inputs, about.threads = describe_inputs(self.inputs), self._options.threads
        about.settings = {"opt": LEVELS[self._options.level], "providers": ", ".join(providers)}
        if self._options.static_shapes and self._sizes:
            about.settings["shapes"] = "static"
        self._provider = providers[0]

        job.progress("loading")
        saved = job.processes.folder / "optimised.onnx"
        self._send_load(self._plain)
        if job.profiled and not job.passes:
            self._send_load(self._observed, saved)
        self._plain.wait(f"load {job.model}")
        active = self._plain.call(f"load {job.model}", "providers")
        if failed := [name for name in providers if name not in active]:
            raise OpblameError(
                f"ONNX Runtime could not start {failed[0]}, and would run on the CPU instead",
                "check that provider's libraries, driver and provider.* options",
            )
        if job.profiled:
            if job.passes:
                self._add_lower_levels(saved)
                self._send_load(self._observed, saved)
            self._read_executed(saved)

    def _read_model(self) -> None:
        content, _ = self.job.content()
        from opblame.formats.onnx.graph_reader import typed_graph
        from opblame.tools.base.onnx_input import fit_to_inputs, load_onnx, usable_file

        model, self.inputs = load_onnx(self.job, content)
        self._sizes = fit_to_inputs(model, self.inputs)
        source = typed_graph(model)
        stated = [op.name for _, op in source.walk()]
        self.builder.add_source_graph(source)
        names = [op.name for _, op in source.walk()]
        self._file = usable_file(self.job, content, None if names == stated else names)

    def _arguments(self, level: int | None = None) -> dict[str, Any]:
        return {
            "model": self._file,
            "settings": self._options.settings(self._plain.about(), self._sizes, level),
        }

    def _send_load(self, host: Host, save: Path | None = None) -> None:
        profile = None if host is self._plain else self.job.processes.folder / "profile"
        host.send("load", **self._arguments(), profile=profile, save=save)
        host.send_inputs(self.inputs)

    def _add_lower_levels(self, saved: Path) -> None:
        from opblame.tools.ort.optimised import read_optimised

        for level in self._plain.about()["levels"]:
            if 0 < level < self._options.level:
                self.job.progress(f"optimising: level {level}")
                try:
                    self._observed.call("save its graph", "save", **self._arguments(level), save=saved)
                except RunError as error:
                    self.builder.note(f"there is no stage for opt={level}: {error.message}")
                else:
                    self.builder.add_graph_pass(
                        LEVELS.get(level, str(level)), read_optimised(saved), always=True
                    )

    def _read_executed(self, saved: Path) -> None:
        from opblame.tools.ort.optimised import read_optimised

        graph = Graph()
        try:
            self._observed.wait("save its graph")
        except RunError as error:
            # A provider that compiles parts of the graph cannot write it. The events still name the ops.
            self.builder.note(f"launches are tied to nodes by their names alone: {error.message}")
            self._send_load(self._observed)
            self._observed.wait(f"load {self.job.model}")
        else:
            graph = read_optimised(saved)
            if self.job.passes:
                self.builder.add_graph_pass(LEVELS[self._options.level], graph, always=True)
        self._events = SpanReader(graph)

    def expected_launches(self) -> int:
        return sum(1 for _ in self._events.graph.walk())

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        if fresh:
            host = self._fresh_host()
            self._send_load(host)
            return OrtRunner(host, self._events, self.job)
        self._probe = LaunchProbe(self._plain, self.job.processes.folder)
        self._recorded = OrtRunner(self._observed, self._events, self.job)
        return self._recorded

    def before_turn(self) -> None:
        assert self._probe
        self._probe.measure()
        self.builder.about.empty_launch_ms = self._probe.ms_per_launch

    def _executed(self) -> Executed:
        assert self._recorded
        kernels = self._recorded.kernels
        self._events.describe(kernels)
        self._note_providers({kernel.provider for kernel in kernels.values()})
        return Executed(self._events.graph, list(self._events.order), self._recorded.windows)

    def _note_providers(self, used: set[str]) -> None:
        if self._provider != CPU and self._provider not in used:
            self.builder.note(
                Unmeasured(f"THE PROVIDER DID NOT RUN: {self._provider} took no node of the model")
            )
        if queueing := sorted(filter(queues_its_work, used)):
            self.builder.note(
                Unmeasured(
                    f"THE TIMES ARE THE HOST'S: a launch on {queueing[0]} has only the time to queue its work"
                )
            )

    def script(self, folder: Path, model: str) -> Script:
        values = {"model": model, **self._arguments()["settings"]}
        values["libraries"] = [Path(library).name for library in values["libraries"]]
        del values["sizes"]  # A piece of a model has no symbolic ones.
        return Script(Path(__file__).with_name("standalone.py"), values)
