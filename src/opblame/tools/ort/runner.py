"""Runs a model under ONNX Runtime's profiler, and reads the profile that it writes."""

from pathlib import Path

from opblame.io.streams import InputFile
from opblame.model.notes import Alarm, Unmeasured
from opblame.model.timing import Inference
from opblame.runtime.host import Host
from opblame.runtime.runner import ProfiledHostedRunner
from opblame.tools.base.session import Job
from opblame.tools.ort.profile_reader import ProfileReader
from opblame.tools.ort.sites import Kernel, OpId
from opblame.tools.ort.span_reader import SpanReader


class OrtRunner(ProfiledHostedRunner):
    """A session gives one profile. Once that has ended, it runs as one that never had a profiler."""

    def __init__(self, host: Host, events: SpanReader, job: Job) -> None:
        super().__init__(host)
        self.kernels: dict[OpId, Kernel] = {}
        """After `profile`: what its events said of each op."""
        self._events = events
        self._job = job

    def profile(self) -> list[Inference]:
        file_name, start_ns = self.host.call("write its profile", "end_profile")
        self._job.processes.check_room()
        file = Path(file_name)
        reader = ProfileReader(InputFile(file))
        inferences = [inference.events for inference in reader.inferences()]
        file.unlink()
        self.kernels = reader.kernels
        if len(inferences) < len(self.timed):
            self._job.builder.note(self._cut_alarm(len(inferences)))
            inferences = inferences or [reader.unfinished]
            self.timed = self.timed[: len(inferences)]
            self.warm_up = min(self.warm_up, len(inferences) - 1)
        return [
            Inference(window.nanoseconds / 1e6, self._events.spans(events, self.kernels, start_ns))
            for window, events in zip(self.windows, inferences[self.warm_up :], strict=True)
        ]

    def _cut_alarm(self, profiled: int) -> Alarm:
        """`profiled` inferences are whole in the profile, the warm-up included."""
        whole = max(0, profiled - self.warm_up)
        if whole:
            effect = "and only those count"
        elif profiled:
            effect = "so the warm-up counts instead"
        else:
            effect = "so most of the first is unattributed"
        text = (
            "THE PROFILE IS CUT: ONNX Runtime's profiler reached its limit on events with "
            f"{whole} of {len(self.windows)} inferences whole, {effect}; "
            "use fewer --runs, or inputs that loop less"
        )
        return Alarm(text) if whole else Unmeasured(text)
