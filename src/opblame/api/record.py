"""Defines `opblame.record`."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from opblame.api.run import Run
from opblame.experiment.destination import CAPTURE
from opblame.experiment.model_recording import record_model
from opblame.experiment.programs.captures import CaptureOptions
from opblame.experiment.programs.recording import record_command
from opblame.experiment.request import Request, Shapes, check_positive
from opblame.experiment.watching import record_program
from opblame.io.files import StrPath
from opblame.model.errors import OpblameError
from opblame.model.setup import Setup
from opblame.runtime.decoder_inputs import Step
from opblame.tools.base.tool import Progress
from opblame.tools.detection import is_model
from opblame.tools.registry import WATCHERS

_PROGRAM_USAGE = "opblame record -o run.opb -- python script.py"


def record(
    model: StrPath | Sequence[StrPath],
    on: str | None = None,
    output: StrPath | None = None,
    *,
    shapes: Shapes | None = None,
    prompt: int | None = None,
    context: int | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    runs: int | None = None,
    passes: bool = True,
    sampler: str = "auto",
    keep_inputs: StrPath | None = None,
    timeout: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Records `model` on the setup `on` into `output`, by default `<model's name>.opb` in this folder.

    The arguments are the options of `opblame record`; `progress` is told of each step. If the compiler
    or the runtime fails, the `RunError` names a capture with the stages up to there.

    A list is a command: a program and its arguments. All the models that it calls are recorded; or on
    `onednn`, that library's log.
    """
    is_list = not isinstance(model, str | os.PathLike)
    words = [os.fspath(word) for word in ([model] if isinstance(model, str | os.PathLike) else model)]
    output_path = Path(output) if output else None
    setup = Setup.parse(on) if on else None
    step = Step.of(prompt, context)
    has_input_options = bool(shapes or step or inputs or seed)
    check_positive({"--timeout": timeout, "--runs": runs})
    if setup and setup.backend in WATCHERS:
        if not words or has_input_options or runs or sampler != "auto" or keep_inputs:
            raise OpblameError(
                f"--on {setup.backend} takes a command, and none of a model's options",
                f"opblame record --on {setup.backend} -o run.opb -- python script.py",
            )
        watcher = WATCHERS[setup.backend]
        return Run(record_program(watcher, words, setup, output=output_path, timeout=timeout, force=force))

    if is_list and _is_command(words):
        if setup or has_input_options:
            raise OpblameError(
                "a program chooses its own runtimes and inputs, so --on and the inputs' options do not apply",
                f"leave them out: {_PROGRAM_USAGE}",
            )
        recorded = record_command(
            words,
            output_path,
            CaptureOptions(runs, passes, sampler, progress or (lambda step: None)),
            keep_inputs=Path(keep_inputs) if keep_inputs else None,
            timeout=timeout,
            force=force,
        )
        run = Run(recorded.path)
        run.kept_inputs = {kept.id: kept.commands for kept in recorded.kept_inputs}
        return run

    if keep_inputs:
        raise OpblameError("--keep-inputs is for a program, and not for a model", _PROGRAM_USAGE)
    request = Request(words[0], on, shapes, inputs, seed, timeout, progress, step)
    guard = request.guard(force)
    path = guard.check(output_path or Path(f"{request.model.absolute().stem}.opb"), CAPTURE)
    request.may_use_device_timeline = True
    record_model(request, path, guard, runs=runs, passes=passes, sampler=sampler)
    return Run(path)


def _is_command(words: Sequence[str]) -> bool:
    """Tells a command from one model. It raises for what is neither."""
    if words and shutil.which(words[0]):
        # A model's file may be marked as executable, and a model may have the name of a program.
        local = Path(words[0])
        is_local_model = is_model(local) if local.is_file() else local.is_dir() and len(words) == 1
        if not is_local_model:
            return True
    if len(words) == 1:
        return False
    raise OpblameError(
        f"record takes one model, and was given {len(words)}"
        + (f" words, of which {words[0]} is no program that can be run" if words else ""),
        f"to record a program: {_PROGRAM_USAGE}",
    )
