"""Compiles and records one model into a capture's file."""

from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.experiment.destination import keep_failed_capture
from opblame.experiment.host_timeline import add_host_timeline
from opblame.experiment.recording import USUAL_BUDGET, Budget, record_session
from opblame.experiment.recording_notes import Sampling
from opblame.experiment.request import Request
from opblame.io.outputs import Guard
from opblame.model.errors import RunError
from opblame.model.gc_pause import collector_paused
from opblame.runtime.sampler import choose_sampler
from opblame.store.writer import CaptureWriter


def record_model(
    request: Request,
    path: Path,
    guard: Guard,
    *,
    runs: int | None,
    passes: bool,
    sampler: str,
    budget: Budget = USUAL_BUDGET,
) -> None:
    """Writes the capture of `runs` inferences, by default as many as `budget` allows.

    If the compiler or the runtime fails, the stages up to there are kept.
    """
    sampling = Sampling(*choose_sampler(sampler))
    with CaptureWriter(path, request.about) as writer:
        builder = CaptureBuilder(writer)
        try:
            with request.compiled(builder, passes=passes) as session, collector_paused():
                recorded = record_session(session, sampling, runs, budget)
        except RunError as error:
            has_more_than_source = len(writer.stages) > 1
            if has_more_than_source:
                keep_failed_capture(writer, path, guard, error)
            raise
        add_host_timeline(writer, recorded.device_profile)
        writer.finish(path)
