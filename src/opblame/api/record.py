"""Compiles, runs and samples a model, and writes the capture."""

import os
from pathlib import Path

from opblame.api.jobs import Progress, Request, Shapes, check_positive
from opblame.api.measure import Sampling, measure
from opblame.api.run import Run, StrPath
from opblame.backends.sampler import choose_sampler
from opblame.model.bulk import collector_paused
from opblame.model.errors import OpblameError, RunError
from opblame.store.writer import CaptureWriter


def record(
    model: StrPath,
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
    progress: Progress | None = None,
) -> Run:
    """Records `model` on the setup `on` into `output`, by default `<model's name>.opb` in this folder.

    The arguments are the options of `opblame record`; `progress` is told of each step. If the compiler
    or the runtime fails, the `RunError` names a capture with the stages up to there.
    """
    request = Request(model, on, shapes, inputs, seed, timeout, progress)
    check_positive({"--runs": runs})
    path = _destination(Path(output or f"{request.model.stem}.opb"), request.model, request.inputs.file)
    sampling = Sampling(*choose_sampler(sampler))

    with CaptureWriter(path, request.about) as writer:
        try:
            with request.prepared(writer, passes=passes) as session, collector_paused():
                measure(session, writer, runs, sampling, request.progress)
        except RunError as error:
            if len(writer.stages) > 1:
                _keep(writer, path, error)
            raise
        writer.finish(path)
    return Run(path)


def _keep(writer: CaptureWriter, path: Path, error: RunError) -> None:
    """A capture that stopped early never takes the place of another."""
    error.capture = path.with_name(f"{path.stem}.failed{path.suffix}") if path.exists() else path
    writer.about.failure = error.message
    writer.finish(error.capture)


def _destination(path: Path, *sources: Path | None) -> Path:
    if os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long)
        if not path.is_file():
            raise OpblameError(f"cannot write a capture to {path}: it is not a file", "name a file with -o")
        if any(source and path.samefile(source) for source in sources):
            raise OpblameError(f"the capture would overwrite its own input, {path}", "name another with -o")
    return Path(os.path.realpath(path)) if os.path.islink(path) else path  # noqa: PTH114
