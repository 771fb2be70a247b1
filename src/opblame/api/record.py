"""Defines `opblame.record`."""

import os
from collections.abc import Sequence
from pathlib import Path

from opblame.api.run import Run
from opblame.experiment.destination import CAPTURE
from opblame.experiment.model_recording import record_model
from opblame.experiment.request import Request, Shapes, check_positive
from opblame.experiment.watching import record_program
from opblame.io.files import StrPath
from opblame.model.errors import OpblameError
from opblame.model.setup import Setup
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
    given = [model] if isinstance(model, str | os.PathLike) else model
    words = [os.fspath(word) for word in given]
    output_path = Path(output) if output else None
    setup = Setup.parse(on) if on else None
    if setup and setup.backend in WATCHERS:
        check_positive({"--timeout": timeout})
        has_model_options = shapes or inputs or seed or runs or sampler != "auto"
        if not words or has_model_options:
            raise OpblameError(
                f"--on {setup.backend} takes a command, and none of a model's options",
                f"opblame record --on {setup.backend} -o run.opb -- python script.py",
            )
        watcher = WATCHERS[setup.backend]
        return Run(record_program(watcher, words, setup, output=output_path, timeout=timeout, force=force))

    if len(words) != 1:
        hint = f"to record a program: opblame record --on {next(iter(WATCHERS))} -- COMMAND..."
        raise OpblameError(f"record takes one model, and was given {len(words)}", hint)
    request = Request(words[0], on, shapes, inputs, seed, timeout, progress)
    check_positive({"--runs": runs})
    guard = request.guard(force)
    path = guard.check(output_path or Path(f"{request.model.absolute().stem}.opb"), CAPTURE)
    record_model(request, path, guard, runs=runs, passes=passes, sampler=sampler)
    return Run(path)
