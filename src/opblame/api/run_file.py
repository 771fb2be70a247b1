"""Opens the file behind a `Run`: a capture, a library's log, or what can be imported on the spot."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from opblame.analysis.onednn.refusals import not_a_log
from opblame.formats.model_formats import saved_model_folder
from opblame.io.files import StrPath
from opblame.io.folders import scratch_folder
from opblame.io.limits import within_limits
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log
from opblame.store.comparison_file import named_side
from opblame.store.reader import CaptureFile, is_capture


@dataclass
class RunFile:
    """What a `Run` holds. It has a capture, a log, or both if the capture is that of a log."""

    path: Path
    """Messages and the default names of outputs use this."""
    guard: Guard
    """It protects the files that were read."""
    capture: CaptureFile | None
    log: Log | None

    @property
    def contents(self) -> Log | CaptureFile:
        """Returns the log if there is one, and else the capture."""
        return self.log or self.require_capture()

    def require_capture(self) -> CaptureFile:
        """Returns the capture of a model, or raises for a log."""
        if self.log or self.capture is None:
            raise OpblameError(
                f"{self.path} is a log, which has no stages, nodes or graph", "use top, blame, diff or export"
            )
        return self.capture

    def require_log(self, purpose: str) -> Log:
        """Returns the log, or raises an error that says that `purpose` needs one."""
        if self.log is None:
            raise not_a_log(self.path, purpose)
        return self.log

    def stand_for(self, model: Path, guard: Guard) -> None:
        """Makes a temporary capture stand for the model that it was recorded from, in names and messages."""
        self.path = model
        self.guard = guard


def open_run_file(path: Path) -> RunFile:
    """Opens a capture, or imports any other file or folder for as long as it is open."""
    if not is_capture(path):
        return _import_temporarily(path)
    file_on_disk = path
    if side := named_side(path):
        file_on_disk, _label = side
    capture = CaptureFile.open(path)
    return RunFile(path, Guard((file_on_disk,)), capture, capture.log)


def _import_temporarily(path: Path) -> RunFile:
    # Opening a capture does not wait for the tools.
    from opblame.experiment.import_capture import import_guard, read_log, write_capture
    from opblame.tools.detection import is_model
    from opblame.tools.sorting import sort_files

    if is_model(path):
        raise OpblameError(
            f"{path} is not a capture, but a model", "make one: opblame record MODEL -o RUN.opb"
        )
    with scratch_folder() as folder, within_limits(path):
        sorted_files = sort_files([path], folder)
        guard = import_guard(sorted_files)
        log = read_log(sorted_files, progress=lambda step: None)
        if log is not None:
            return RunFile(path, guard, capture=None, log=log)
        write_capture(sorted_files, folder / "run.opb", progress=lambda step: None)
        return RunFile(path, guard, CaptureFile.copied(folder / "run.opb", path), log=None)


def guard_of(files: Iterable[RunFile], force: bool = False) -> Guard:
    """Returns the guard for the outputs of a command that reads these runs."""
    return Guard.combine([file.guard for file in files], force)


def as_paths(given: StrPath | Sequence[StrPath]) -> list[Path]:
    """Returns one path or several as a list, or raises if there is none."""
    if isinstance(given, str | os.PathLike):
        return [Path(given)]
    paths = [Path(path) for path in given]
    if not paths:
        raise OpblameError("no file is given", "name one or more")
    return paths


def run_paths(given: StrPath | Sequence[StrPath]) -> list[Path]:
    """Returns the paths of runs. A folder that is no model stands for the files in it that are not hidden."""
    paths = []
    for path in as_paths(given):
        if not path.is_dir() or saved_model_folder(path):
            paths.append(path)
            continue
        files = sorted(file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
        if not files:
            raise OpblameError(f"the folder {path} has no files", "name the files themselves")
        paths += files
    return paths
