"""Runs a model under ONNX Runtime's profiler, and reads the profile that it writes."""

from pathlib import Path

from opblame.io.streams import InputFile
from opblame.model.notes import Alarm, Unmeasured
from opblame.model.timing import Inference
from opblame.runtime.host import Host
from opblame.runtime.runner import ProfiledHostedRunner
from opblame.tools.base.session import Job
from opblame.tools.ort.profile_reader import CountedPart, ProfileReader
from opblame.tools.ort.sites import Kernel, OpId
from opblame.tools.ort.span_builder import SpanBuilder


class OrtRunner(ProfiledHostedRunner):
    """Runs one session, which gives one profile. After that it runs as if it never had a profiler."""

    def __init__(self, host: Host, span_builder: SpanBuilder, job: Job) -> None:
        super().__init__(host)
        self.kernels: dict[OpId, Kernel] = {}
        """After `profile`, this has what the events said of each op."""
        self.with_kernels: CountedPart | None = None
        """After `profile`, this is the profile if it has a device's kernels."""
        self._span_builder = span_builder
        self._job = job

    def profile(self) -> list[Inference]:
        """Ends the profile, and returns the inferences after the warm-up with their spans."""
        file_name, start_ns = self.host.call("write its profile", "end_profile")
        self._job.processes.check_room()
        file = Path(file_name)
        reader = ProfileReader(InputFile(file))
        profiled = list(reader.inferences())
        inferences = [inference.events for inference in profiled]
        counted = profiled[self.warm_up :]
        if reader.has_device_events and counted and self._job.may_use_device_timeline:
            last = counted[-1]
            self.with_kernels = CountedPart(InputFile(file), counted[0].start, last.start + last.microseconds)
        else:
            file.unlink()
        self.kernels = reader.kernels
        if len(inferences) < len(self.timed):
            self._job.builder.note(self._cut_alarm(len(inferences)))
            inferences = inferences or [reader.unfinished]
            self.timed = self.timed[: len(inferences)]
            self.warm_up = min(self.warm_up, len(inferences) - 1)
        measured = []
        for window, events in zip(self.windows, inferences[self.warm_up :], strict=True):
            spans = self._span_builder.add_inference(events, self.kernels, start_ns)
            measured.append(Inference(window.nanoseconds / 1e6, spans))
        return measured

    def _cut_alarm(self, profiled: int) -> Alarm:
        """Returns the alarm for a profile with only `profiled` whole inferences, the warm-up included."""
        measured = max(0, profiled - self.warm_up)
        if measured:
            effect = "and only those count"
        elif profiled:
            effect = "so the warm-up counts instead"
        else:
            effect = "so most of the first is unattributed"
        text = (
            "THE PROFILE IS CUT: ONNX Runtime's profiler reached its limit on events with "
            f"{measured} of {len(self.windows)} inferences whole, {effect}; "
            "use fewer --runs, or inputs that loop less"
        )
        return Alarm(text) if measured else Unmeasured(text)
