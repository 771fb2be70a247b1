"""Runs the two builds of a model, each in a worker."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from opblame.model.errors import RunError
from opblame.model.timing import Inference, Span
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import Array
from opblame.runtime.runner import ProfiledHostedRunner, Runner
from opblame.tools.base.session import Job
from opblame.tools.onnx_mlir.reports import OpRun, Reports

_HOSTED = Hosted("the compiled model", "numpy", Path(__file__).with_name("hosted.py"))
_REPORT_VARIABLES = ("ONNX_MLIR_INSTRUMENT_FILE", "ONNX_MLIR_NO_INSTRUMENT", "ONNX_MLIR_NO_INSTRUMENT_TIME")
"""These would silence the timers or send their report elsewhere, so a worker unsets them."""
_NS_PER_US = 1000


class CompiledModel(NamedTuple):
    """The shared libraries of a model, and what a worker needs to run them."""

    job: Job
    inputs: Mapping[str, Array]
    environment: Mapping[str, str]
    plain_library: Path
    timed_library: Path | None
    """Only a profiled job has one."""

    def start_worker(self) -> Host:
        """Starts a worker that holds no library yet."""
        return Host(self.job.processes, self.job.setup, _HOSTED, self.environment, _REPORT_VARIABLES)

    def load_plain(self, host: Host) -> None:
        """Has a worker load the plain build, and does not wait for it."""
        self._load(host, self.plain_library, report=None)

    def load_timed(self, host: Host) -> Path:
        """Has a worker load the timed build, and returns the file that it will report to."""
        assert self.timed_library
        report = self.job.processes.folder / f"report-{secrets.token_hex(4)}"
        self._load(host, self.timed_library, report)
        return report

    def _load(self, host: Host, library: Path, report: Path | None) -> None:
        if not library.exists():
            raise RunError(
                "onnx-mlir wrote no shared library", "leave out any flag that changes what it writes"
            )
        host.send("load", library=library, report=report)
        host.send_inputs(self.inputs)


class TimedRunner(ProfiledHostedRunner):
    """Runs the build that has a timer around each op."""

    def __init__(self, model: CompiledModel) -> None:
        super().__init__(model.start_worker())
        self._model = model
        self._report = model.load_timed(self.host)

    def profile(self) -> list[Inference]:
        reports = Reports()
        reports.read(self._report.read_text(errors="replace"))
        # In this build, the name of each timer is the number of its launch.
        launch_of_timer = [int(name) for _, name in reports.timers]

        # The report begins with the warm-up, and has no inference at all if no op has a timer.
        windows = self.windows
        reported = reports.inferences[-len(windows) :]
        unreported: list[list[OpRun]] = [[] for _ in range(len(windows) - len(reported))]
        inferences = []
        for window, runs in zip(windows, unreported + reported, strict=True):
            spans = []
            for run in runs:  # The report's clock starts anew with each inference.
                start = window.start + _NS_PER_US * run.start
                end = window.start + _NS_PER_US * run.end
                spans.append(Span(launch_of_timer[run.timer], start, end))
            inferences.append(Inference(window.nanoseconds / 1e6, spans))
        return inferences

    def without_profiler(self) -> Runner:
        self._model.load_plain(self.host)
        return super().without_profiler()
