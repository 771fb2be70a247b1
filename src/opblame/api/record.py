"""Compiles, runs and samples a model, and writes the capture."""

import os
import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import opblame
from opblame.api.measure import Sampling, measure
from opblame.api.run import Run, StrPath
from opblame.backends import backend_named, best_backend
from opblame.backends.inputs import InputRequest
from opblame.backends.machine import describe_machine
from opblame.backends.processes import Processes
from opblame.backends.protocol import Job
from opblame.backends.sampler import choose_sampler
from opblame.formats.files import sha256
from opblame.model.bulk import collector_paused
from opblame.model.capture import About
from opblame.model.errors import OpblameError, RunError
from opblame.model.setup import Setup
from opblame.store.writer import CaptureWriter


def record(
    model: StrPath,
    on: str | None = None,
    output: StrPath | None = None,
    *,
    shapes: Mapping[str, int | Sequence[int]] | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    runs: int | None = None,
    passes: bool = True,
    sampler: str = "auto",
    timeout: float | None = None,
    progress: Callable[[str], None] | None = None,
) -> Run:
    """Records `model` on the setup `on` into `output`, by default `<model's name>.opb` in this folder.

    The arguments are the options of `opblame record`; `progress` is told of each step. If the compiler
    or the runtime fails, the `RunError` names a capture with the stages up to there.
    """
    model = Path(model)
    setup = Setup.parse(on or best_backend())
    backend = backend_named(setup.backend)
    request = InputRequest(_shapes(shapes or {}), Path(inputs) if inputs else None, seed)
    _check_numbers(runs, timeout, seed)
    about = About(
        model.name,
        sha256(model),
        backend.name,
        setup.shareable(),
        datetime.now(UTC).isoformat(timespec="seconds"),
        describe_machine(),
        {"opblame": opblame.__version__, "python": platform.python_version(), **backend.versions()},
        inputs_from=request.describe(),
    )
    path = _destination(Path(output or f"{model.stem}.opb"), model, request.file)
    sampling = Sampling(*choose_sampler(sampler))
    report = progress or (lambda step: None)

    with CaptureWriter(path, about) as writer:
        try:
            with Processes(setup.environment, timeout) as processes:
                job = Job(model, setup, request, passes, processes, report)
                with closing(backend.open(job)) as session:
                    with collector_paused():
                        session.prepare(writer)
                    measure(session, writer, runs, sampling, report)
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


def _shapes(shapes: Mapping[str, int | Sequence[int]]) -> dict[str, tuple[int, ...]]:
    found = {name: (sizes,) if isinstance(sizes, int) else tuple(sizes) for name, sizes in shapes.items()}
    for name, sizes in found.items():
        if any(size < 1 for size in sizes):
            raise OpblameError(f"the shape of '{name}' has a size below 1", "give sizes of 1 or more")
    return found


def _check_numbers(runs: int | None, timeout: float | None, seed: int) -> None:
    for name, value in (("--runs", runs), ("--timeout", timeout)):
        if value is not None and not value > 0:
            raise OpblameError(f"{name} is {value}", "give a number above 0, or leave it out")
    if seed < 0:
        raise OpblameError(f"--seed is {seed}", "give 0 or more")


def _destination(path: Path, *sources: Path | None) -> Path:
    if os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long)
        if not path.is_file():
            raise OpblameError(f"cannot write a capture to {path}: it is not a file", "name a file with -o")
        if any(source and path.samefile(source) for source in sources):
            raise OpblameError(f"the capture would overwrite its own input, {path}", "name another with -o")
    return Path(os.path.realpath(path)) if os.path.islink(path) else path  # noqa: PTH114
