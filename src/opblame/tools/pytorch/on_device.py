"""Runs a PyTorch model on a GPU. Its profile is PyTorch's own trace, which is read as an imported one is."""

import re
from pathlib import Path

import numpy as np

from opblame.formats.timeline.events import Timeline
from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError, RunError
from opblame.model.piece import Cutter
from opblame.model.profile import Profile
from opblame.model.timing import Inference
from opblame.runtime.host import Host
from opblame.runtime.runner import ProfiledHostedRunner, ProfiledRunner
from opblame.runtime.sampler import Sampler
from opblame.tools.base.chrome_traces import read_events
from opblame.tools.base.session import Job
from opblame.tools.pytorch.eager import EagerSession
from opblame.tools.pytorch.importer import import_device_timeline

_MAX_PROFILED_RUNS = 10
"""With Python's stacks, a trace has megabytes for each inference, and a kernel's time hardly varies."""


_ENTRY_FRAME = re.compile(r"(.*/)?worker/model\.py\(\d+\): infer")
"""The worker calls the model from this function."""


def _drop_workers_frames(timeline: Timeline) -> None:
    """Leaves out that frame and all around it, so that each stack starts in the user's code."""
    is_entry = np.array([bool(_ENTRY_FRAME.fullmatch(name.text)) for name in timeline.names.in_order])
    for thread in list(timeline.frames):
        frames = timeline.frames.pop(thread).table()
        entry_starts = np.sort(frames["start"][is_entry[frames["name"]]])
        before_start, before_end = np.searchsorted(entry_starts, [frames["start"], frames["end"]])
        kept = frames[before_start == before_end]
        timeline.add_frames(thread, kept["start"], kept["end"], kept["name"])


class _TracingRunner(ProfiledHostedRunner):
    """Has the worker's profiler on from the first inference that counts."""

    def __init__(self, host: Host, trace: Path) -> None:
        super().__init__(host)
        self._trace = trace

    def run(self, count: int, *, warm_up: int = 0, sampler: Sampler | None = None) -> list[float]:
        if count:
            self.host.call("start its profiler", "start_trace", warm_up=warm_up)
        return super().run(count, warm_up=warm_up)

    def profile(self) -> list[Inference]:
        self.host.call("write its trace", "end_trace", file=self._trace)
        return [Inference(window.nanoseconds / 1e6, []) for window in self.windows]


class DeviceSession(EagerSession):
    """Each inference ends when the device has finished it, so the latency includes all of its work."""

    takes_turns = False
    max_profiled_runs = _MAX_PROFILED_RUNS

    def __init__(self, job: Job) -> None:
        if job.profiled and not job.may_use_device_timeline:
            raise OpblameError(
                "only `record` and `bench` run PyTorch on a GPU",
                "leave device= out; or record each side, and compare the captures with `opblame diff`",
            )
        super().__init__(job)
        self._trace_file = job.processes.folder / "trace.json"

    def _trace(self) -> None:
        """The nodes come from the profile."""

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        return _TracingRunner(self._host, self._trace_file)

    def cutter(self) -> Cutter:
        raise OpblameError("a model on a GPU cannot be cut into pieces", "use --on torch without device=")

    def device_profile(self) -> Profile:
        read = read_events(InputFile(self._trace_file), self.builder.about)
        if not len(read.timeline.work):
            raise RunError(
                f"PyTorch's profiler saw no kernel of {self.job.model} on the GPU",
                "check that the model computes on its inputs, and that this user may profile the GPU",
            )
        _drop_workers_frames(read.timeline)
        return import_device_timeline(read, self.builder, with_captures=[], python_root=self._folder)
