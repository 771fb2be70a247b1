"""Finishes the recording of a model whose work ran on a device."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from opblame.build.builder import CaptureBuilder
from opblame.build.device.notes import STACKS_NOTE
from opblame.build.device.summary import weigh_against_latency
from opblame.experiment.finishing import finish_capture
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime


def finish_on_device(builder: CaptureBuilder, sums: Profile, plain_ms: Sequence[float]) -> None:
    """Stores the device's times of a mean inference. `sums` has a step for each that was profiled."""
    count = len(sums.inferences)
    about = builder.about
    assert about.device
    about.latency_ms = median(plain_ms)
    weigh_against_latency(about.device, about.latency_ms)
    about.notes = [note for note in about.notes if note != STACKS_NOTE]
    builder.note("the idle times are those under the profiler, which slows the host")
    profile = replace(
        sums,
        total_ms=sums.total_ms / count,
        totals=[LaunchTime(time.ms / count, time.calls / count) for time in sums.totals],
        plain_inferences=[Inference(ms, []) for ms in plain_ms],
    )
    finish_capture(builder, profile)
