"""Compiles, runs and samples a model, and writes the capture."""

import os
from collections.abc import Sequence
from pathlib import Path

from opblame.api.destination import CAPTURE, keep_failed
from opblame.api.run import Run
from opblame.api.watching import record_program
from opblame.build.builder import CaptureBuilder
from opblame.experiment.recording import record_session
from opblame.experiment.recording_notes import Sampling
from opblame.experiment.request import Request, Shapes, check_positive
from opblame.io.files import StrPath
from opblame.model.errors import OpblameError, RunError
from opblame.model.gc_pause import collector_paused
from opblame.model.setup import Setup
from opblame.runtime.sampler import choose_sampler
from opblame.store.writer import CaptureWriter
from opblame.tools.base.tool import Progress
from opblame.tools.registry import WATCHERS


def record(
    model: StrPath | Sequence[StrPath],
    on: str | None = None,
    output: StrPath | None = None,
    *,
    shapes: Shapes | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    runs: int | None = None,
    passes: bool = True,
    sampler: str = "auto",
    timeout: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Records `model` on the setup `on` into `output`, by default `<model's name>.opb` in this folder.

    The arguments are the options of `opblame record`; `progress` is told of each step. If the compiler
    or the runtime fails, the `RunError` names a capture with the stages up to there.

    On `onednn`, `model` is a command: a program and its arguments.
    """
    words = [os.fspath(word) for word in ([model] if isinstance(model, str | os.PathLike) else model)]
    if on and (setup := Setup.parse(on)).backend in WATCHERS:
        check_positive({"--timeout": timeout})
        if not words or shapes or inputs or seed or runs or sampler != "auto":
            raise OpblameError(
                f"--on {setup.backend} takes a command, and none of a model's options",
                f"opblame record --on {setup.backend} -o run.opb -- python script.py",
            )
        return record_program(
            WATCHERS[setup.backend], words, setup, Path(output) if output else None, timeout, force
        )
    if len(words) != 1:
        hint = f"to record a program: opblame record --on {next(iter(WATCHERS))} -- COMMAND..."
        raise OpblameError(f"record takes one model, and was given {len(words)}", hint)
    request = Request(words[0], on, shapes, inputs, seed, timeout, progress)
    check_positive({"--runs": runs})
    guard = request.guard(force)
    path = guard.check(Path(output or f"{request.model.absolute().stem}.opb"), CAPTURE)
    sampling = Sampling(*choose_sampler(sampler))

    with CaptureWriter(path, request.about) as writer:
        builder = CaptureBuilder(writer)
        try:
            with request.compiled(builder, passes=passes) as session, collector_paused():
                record_session(session, sampling, runs)
        except RunError as error:
            if len(writer.stages) > 1:
                keep_failed(writer, path, guard, error)
            raise
        writer.finish(path)
    return Run(path)
