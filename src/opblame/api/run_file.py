"""Opens the file behind a `Run`: a capture, a program, a log, or what can be imported on the spot."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opblame.api.ranks_file import RanksFile
from opblame.formats.model_formats import saved_model_folder
from opblame.io.files import StrPath
from opblame.io.folders import scratch_folder
from opblame.io.limits import within_limits
from opblame.io.outputs import Guard
from opblame.io.streams import is_stream
from opblame.model.device import TIMELINES
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log
from opblame.model.text import plural
from opblame.store.own_files import file_on_disk, is_capture
from opblame.store.program_file import WHOLE, StoredProgram, is_program
from opblame.store.ranks_file import StoredRanks, is_ranks
from opblame.store.reader import CaptureFile


class ProgramFile:
    """A program's file, with the captures of its workloads."""

    def __init__(self, path: Path, shown: Path) -> None:
        self._stored = StoredProgram(path, shown)
        self.program = self._stored.program
        self.whole = self.open(WHOLE) if self._stored.has_capture(WHOLE) else None
        """An imported profile has this capture of all its inferences."""
        ids = [workload.id for workload in self.program.workloads]
        self.captures = {each: self.open(each) for each in ids if self._stored.has_capture(each)}

    def open(self, workload_id: str) -> CaptureFile:
        """Opens the capture of a workload anew."""
        shown = Path(f"{self._stored.path}:{workload_id}") if workload_id else self._stored.path
        return CaptureFile(shown, self._stored.connect(workload_id))

    def only_capture(self) -> CaptureFile | None:
        """Returns the capture that stands for the whole program, if one does."""
        if self.whole or len(self.program.workloads) > 1:
            return self.whole
        return next(iter(self.captures.values()), None)

    def needs_workload_error(self) -> OpblameError:
        """Returns the error for a view that takes one capture."""
        count = plural(len(self.program.workloads), "workload")
        return OpblameError(
            f"{self._stored.path} is a program with {count}, and this takes the capture of one",
            self._stored.how_to_name_one(),
        )

    def close(self) -> None:
        """Closes the captures."""
        for capture in filter(None, [self.whole, *self.captures.values()]):
            capture.close()


@dataclass
class RunFile:
    """What a `Run` holds. It has a capture, a log, or both if the capture is that of a log.

    A program has a capture here only if one stands for all of it. Several ranks have that of one of them.
    """

    path: Path
    """Messages and the default names of outputs use this."""
    guard: Guard
    """It protects the files that were read."""
    capture: CaptureFile | None
    log: Log | None
    program: ProgramFile | None = None
    ranks: RanksFile | None = None
    lacks_host_timeline: bool = False
    """A profile that was opened for its device's timeline is read again for the host's."""

    @property
    def contents(self) -> Log | CaptureFile:
        """Returns the log if there is one, and else the capture."""
        return self.log or self.require_capture()

    def require_capture(self) -> CaptureFile:
        """Returns the capture of a model, or raises for a log and for a program."""
        if self.program and self.capture is None:
            raise self.program.needs_workload_error()
        if self.log or self.capture is None:
            raise OpblameError(
                f"{self.path} is a log, which has no stages, nodes or graph", "use top, blame, diff or export"
            )
        return self.capture

    def require_log(self, purpose: str) -> Log:
        """Returns the log, or raises an error that says that `purpose` needs one."""
        if self.log is None:
            from opblame.analysis.onednn.refusals import not_a_log  # It loads the tools.

            raise not_a_log(self.path, purpose)
        return self.log

    def workload(self, workload_id: str) -> "RunFile":
        """Opens one workload of a program, or one of several ranks."""
        if self.ranks:
            capture = self.ranks.open(self.ranks.stored.rank_named(workload_id))
            return RunFile(capture.path, self.guard, capture, log=None)
        if self.program is None:
            raise OpblameError(f"{self.path} is no program, and has no workloads", "use it as it is")
        capture = self.program.open(workload_id)
        return RunFile(capture.path, self.guard, capture, log=None)

    def on_timeline(self, timeline: str | None) -> "RunFile":
        """Returns the run with the times of the `device` or of the `host`. None keeps those that it has."""
        if timeline is None:
            return self
        if timeline not in TIMELINES:
            raise OpblameError(f"there is no timeline '{timeline}'", f"use one of: {', '.join(TIMELINES)}")
        if timeline == (self.capture.about.timeline if self.capture else "host"):
            return self
        if self.lacks_host_timeline:
            return _import_temporarily(self.path, with_host=True).on_timeline(timeline)
        if self.capture is None:
            raise OpblameError(f"{self.path} has no times of a device", "leave --timeline out")
        if self.ranks:
            ranks = RanksFile(self.ranks.stored, timeline)
            return replace(self, capture=ranks.open_shown(), ranks=ranks)
        return replace(self, capture=self.capture.on_timeline(timeline))

    def stand_for(self, model: Path, guard: Guard) -> None:
        """Makes a temporary capture stand for the model that it was recorded from, in names and messages."""
        self.path = model
        self.guard = guard


def open_run_file(path: Path, timeline: str | None = None) -> RunFile:
    """Opens a capture, or imports any other file or folder for as long as it is open."""
    if is_capture(path):
        return _open_stored(path).on_timeline(timeline)
    return _import_temporarily(path, with_host=timeline == "host" or is_stream(path)).on_timeline(timeline)


def _open_stored(path: Path) -> RunFile:
    if is_ranks(path):
        return _open_ranks(StoredRanks(path), Guard((path,)))
    if is_program(path):
        return _open_program(path, path, Guard((path,)))
    capture = CaptureFile.open(path)
    return RunFile(path, Guard((file_on_disk(path),)), capture, capture.log)


def _open_program(path: Path, shown: Path, guard: Guard) -> RunFile:
    program = ProgramFile(path, shown)
    return RunFile(shown, guard, program.only_capture(), log=None, program=program)


def _open_ranks(stored: StoredRanks, guard: Guard) -> RunFile:
    ranks = RanksFile(stored)
    return RunFile(stored.path, guard, ranks.open_shown(), log=None, ranks=ranks)


def _import_temporarily(path: Path, with_host: bool) -> RunFile:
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
        written = folder / "run.opb"
        write_capture(sorted_files, written, progress=lambda step: None, with_host=with_host)
        if is_program(written):
            return _open_program(written, path, guard)
        if is_ranks(written):
            file = _open_ranks(StoredRanks(written, path), guard)
        else:
            file = RunFile(path, guard, CaptureFile.copied(written, path), log=None)
    file.lacks_host_timeline = not with_host and file.require_capture().about.timeline == "device"
    return file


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
