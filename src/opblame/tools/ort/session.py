"""One model on ONNX Runtime, behind the backends' protocol."""

from pathlib import Path
from typing import Any

from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError, RunError
from opblame.model.graph import Graph
from opblame.model.notes import Alarm, Unmeasured
from opblame.model.timing import Inference
from opblame.runtime.host import Host, Hosted, Timed
from opblame.runtime.inputs import describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.sampler import Sampler
from opblame.runtime.trial import HostedTrial, Trial
from opblame.tools.base.graph_session import GraphSession
from opblame.tools.base.session import Job
from opblame.tools.ort.launch_probe import LaunchProbe
from opblame.tools.ort.options import CPU, LEVELS, Options

HOSTED = Hosted("ONNX Runtime", "onnxruntime", Path(__file__).with_name("hosted.py"))


class _Trial(HostedTrial):
    """A session whose profile has ended runs as one that never had any."""

    def __init__(self, host: Host, session: "OrtSession") -> None:
        super().__init__(host)
        self._session = session

    def load(self) -> None:
        self._session._send_load(self._host)

    def profile(self) -> list[Inference]:
        return self._session._end_profile(self._host, self._timed, self._warm_up)


class OrtSession(GraphSession):
    """It imports onnx late, so that the workers import their runtime meanwhile."""

    def __init__(self, job: Job) -> None:
        self._options = Options(job.setup)
        super().__init__(job, HOSTED)

    def _load(self) -> None:
        job, about = self._job, self._builder.about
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
        content, _ = self._job.content()
        from opblame.formats.onnx.graph import typed_graph
        from opblame.tools.base.onnx_input import fit_to_inputs, load_onnx, usable_file

        model, self.inputs = load_onnx(self._job, content)
        self._sizes = fit_to_inputs(model, self.inputs)
        source = typed_graph(model)
        stated = [op.name for _, op in source.walk()]
        self._builder.add_source_graph(source)
        names = [op.name for _, op in source.walk()]
        self._file = usable_file(self._job, content, None if names == stated else names)

    def _arguments(self, level: int | None = None) -> dict[str, Any]:
        return {
            "model": self._file,
            "settings": self._options.settings(self._plain.about(), self._sizes, level),
        }

    def _send_load(self, host: Host, save: Path | None = None) -> None:
        profile = None if host is self._plain else self._job.processes.folder / "profile"
        host.send("load", **self._arguments(), profile=profile, save=save)
        host.send_inputs(self.inputs)

    def _add_lower_levels(self, saved: Path) -> None:
        from opblame.tools.ort.optimised import read_optimised

        for level in self._plain.about()["levels"]:
            if 0 < level < self._options.level:
                self._job.progress(f"optimising: level {level}")
                try:
                    self._observed.call("save its graph", "save", **self._arguments(level), save=saved)
                except RunError as error:
                    self._builder.note(f"there is no stage for opt={level}: {error.message}")
                else:
                    self._builder.add_graph_pass(
                        LEVELS.get(level, str(level)), read_optimised(saved), always=True
                    )

    def _read_executed(self, saved: Path) -> None:
        from opblame.tools.ort.events import EventReader
        from opblame.tools.ort.optimised import read_optimised

        graph = Graph()
        try:
            self._observed.wait("save its graph")
        except RunError as error:
            # A provider that compiles parts of the graph cannot write it. The events still name the ops.
            self._builder.note(f"launches are tied to nodes by their names alone: {error.message}")
            self._send_load(self._observed)
            self._observed.wait(f"load {self._job.model}")
        else:
            graph = read_optimised(saved)
            if self._job.passes:
                self._builder.add_graph_pass(LEVELS[self._options.level], graph, always=True)
        self._events, self._is_profiling = EventReader(graph), True
        self._expect_launches(graph)

    def _profile(self, warm_up: int, count: int, sampler: Sampler | None) -> list[Inference]:
        if not self._is_profiling:  # A session gives one profile.
            self._send_load(self._observed)
        probe = LaunchProbe(self._plain, self._job.processes.folder)
        timed = self._observe(warm_up, count, sampler, each_turn=probe.measure)
        self._builder.about.empty_launch_ms = probe.ms_per_launch
        self._is_profiling = False
        return self._end_profile(self._observed, timed, warm_up)

    def _end_profile(self, host: Host, timed: list[Timed], warm_up: int) -> list[Inference]:
        from opblame.tools.ort.profile import ProfileReader

        file, zero = host.call("write its profile", "end_profile")
        self._job.processes.check_room()
        count, profile = len(timed) - warm_up, ProfileReader(InputFile(Path(file)))
        runs = [inference.events for inference in profile.inferences()]
        self._kernels = profile.kernels
        Path(file).unlink()
        if len(runs) < len(timed):
            whole = max(0, len(runs) - warm_up)
            kept = "so the warm-up counts instead" if runs else "so most of the first is unattributed"
            kind = Alarm if whole else Unmeasured
            self._builder.note(
                kind(
                    "THE PROFILE IS CUT: ONNX Runtime's profiler reached its limit on events with "
                    f"{whole} of {count} inferences whole, {'and only those count' if whole else kept}; "
                    "use fewer --runs, or inputs that loop less"
                )
            )
            runs = runs or [profile.unfinished]
            warm_up = min(warm_up, len(runs) - 1)
        self._windows = timed[warm_up : len(runs)]
        return [
            Inference(window.nanoseconds / 1e6, self._events.spans(events, self._kernels, zero))
            for window, events in zip(self._windows, runs[warm_up:], strict=True)
        ]

    def _executed(self) -> tuple[Graph, list[int]]:
        self._events.describe(self._kernels)
        self._note_providers({kernel.provider for kernel in self._kernels.values()})
        return self._events.graph, list(self._events.order)

    def _note_providers(self, used: set[str]) -> None:
        from opblame.tools.ort.profile import queues_its_work

        if self._provider != CPU and self._provider not in used:
            self._builder.note(
                Unmeasured(f"THE PROVIDER DID NOT RUN: {self._provider} took no node of the model")
            )
        if queueing := sorted(filter(queues_its_work, used)):
            self._builder.note(
                Unmeasured(
                    f"THE TIMES ARE THE HOST'S: a launch on {queueing[0]} has only the time to queue its work"
                )
            )

    def trial(self) -> Trial:
        return _Trial(self._fresh_host(), self)

    def script(self, folder: Path, model: str) -> Script:
        values = {"model": model, **self._arguments()["settings"]}
        values["libraries"] = [Path(library).name for library in values["libraries"]]
        del values["sizes"]  # A piece of a model has no symbolic ones.
        return Script(Path(__file__).with_name("standalone.py"), values)
