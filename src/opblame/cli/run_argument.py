"""Opens a command's RUN argument, which is a capture, a log, or a model that must be recorded first.

`model` holds the values of `--on` and of the inputs' options, under the names that `opblame.record` takes.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import opblame
from opblame.cli.progress import showing_progress
from opblame.model.errors import OpblameError, RunError

if TYPE_CHECKING:
    from opblame.io.outputs import Guard


@contextmanager
def opened_run(
    path: Path, model: Mapping[str, Any], passes: bool = True, timeline: str | None = None
) -> Iterator["opblame.Run"]:
    """Yields the capture or the log at `path`, or a recording of the model there that lasts for the block."""
    from opblame.store.own_files import is_capture

    if is_model_argument(path):
        with _temporary_recording(path, model, passes) as run:
            yield run.timeline(timeline)
        return
    with opblame.open(path, timeline=timeline) as run:
        if any(model.values()):
            kind = "a capture" if is_capture(path) else "a log"
            options = "--on, --shape and --inputs"
            if model["prompt"] or model["context"]:
                options = "--prompt and --context"
            raise OpblameError(f"{path} is {kind}, and {options} are for a model", "leave them out")
        yield run


def argument_guard(path: Path, model: Mapping[str, Any], force: bool = False) -> "Guard":
    """Returns the guard for the outputs of a command that is given `path`, without opening or running it."""
    from opblame.formats.model_parts import guard_with_models
    from opblame.io.outputs import Guard
    from opblame.model.setup import Setup
    from opblame.store.own_files import file_on_disk

    if not is_model_argument(path):
        return Guard(() if path.is_dir() else (file_on_disk(path),), force=force)
    other_files = Setup.parse(model["on"]).files if model["on"] else []
    if model["inputs"]:
        other_files.append(model["inputs"])
    return guard_with_models(other_files, [path], force)


def given_places(name: str, path: object, inputs: Path | None) -> dict[str, object]:
    """Returns the paths that the user gave, by the names that a capture has for them."""
    places = {name: path}
    if inputs:
        places[inputs.name] = inputs
    return places


def is_model_argument(path: Path) -> bool:
    """Says whether it names a model, which must be recorded first."""
    from opblame.formats.python_function import python_function
    from opblame.store.own_files import is_capture

    if python_function(path):
        return True
    if is_capture(path):
        return False
    # Detection imports every tool, for which a view of a capture must not wait.
    from opblame.tools.detection import is_model

    return is_model(path)


@contextmanager
def _temporary_recording(path: Path, model: Mapping[str, Any], passes: bool) -> Iterator["opblame.Run"]:
    from opblame.api.run import file_of
    from opblame.io.folders import scratch_folder

    with scratch_folder() as folder:
        try:
            with showing_progress() as progress:
                output = Path(folder, "run.opb")
                run = opblame.record(path, output=output, passes=passes, progress=progress, **model)
        except RunError as error:
            if error.capture:  # It lies in the folder that is about to be removed.
                error.capture = None
                error.hint += "\n  `opblame record` keeps the stages up to there"
            raise
        with run:
            file_of(run).stand_for(path, argument_guard(path, model))
            yield run
