"""An open capture, and the questions that it answers."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, Self, overload

from opblame.analysis.graph.picture import picture
from opblame.analysis.memory.peak import memory
from opblame.analysis.onednn.batches import batch_files
from opblame.analysis.onednn.refusals import not_a_log
from opblame.analysis.onednn.top import log_blame, log_top
from opblame.analysis.results.exports import Batches, Exported
from opblame.analysis.results.memory import Levels, Memory
from opblame.analysis.results.stages import Blame, Passes, Show, StageIndex
from opblame.analysis.results.top import Top
from opblame.analysis.stages.levels import levels
from opblame.analysis.stages.passes import passes
from opblame.analysis.stages.show import show
from opblame.analysis.time.blame import blame
from opblame.analysis.time.top import top
from opblame.api.picture import Picture
from opblame.formats.model_formats import saved_model
from opblame.io.files import StrPath
from opblame.io.folders import scratch_folder
from opblame.io.limits import within_limits
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log
from opblame.store.comparison_file import named_side
from opblame.store.reader import CaptureFile, is_capture
from opblame.views.onednn.batch_files import write_batches
from opblame.views.stage_files import write_stages


class Run:
    """Comes from `opblame.open` or `opblame.record`. Each answer is the object that `--json` prints."""

    def __init__(self, path: StrPath) -> None:
        self._path, self._file = Path(path), None
        side = named_side(self._path)
        self._guard = Guard((side[0] if side else self._path,))
        if is_capture(self._path):
            self._file = CaptureFile.open(self._path)
            self._log = self._file.log
        else:
            self._import()

    def _import(self) -> None:
        # Opening a capture does not wait for the tools.
        from opblame.api.import_capture import import_guard, read_log, write_capture
        from opblame.tools.detection import is_model
        from opblame.tools.sorting import sort_files

        if is_model(self._path):
            raise OpblameError(
                f"{self._path} is not a capture, but a model", "make one: opblame record MODEL -o RUN.opb"
            )
        with scratch_folder() as folder, within_limits(self._path):
            found = sort_files([self._path], folder)
            self._guard = import_guard(found)
            self._log = read_log(found, lambda step: None)
            if self._log is None:
                write_capture(found, folder / "run.opb", lambda step: None)
                self._file = CaptureFile.copied(folder / "run.opb", self._path)

    @property
    def _capture(self) -> CaptureFile:
        if self._log or self._file is None:
            raise OpblameError(
                f"{self._path} is a log, which has no stages, nodes or graph",
                "use top, blame, diff or export",
            )
        return self._file

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        about = contents(self).about
        return f"<opblame.Run {about.model} on {about.setup}>"

    @property
    def path(self) -> Path:
        return self._path

    def close(self) -> None:
        if self._file:
            self._file.close()

    def top(self, by: str = "launch", *, depth: int | None = None, limit: int | None = None) -> Top:
        """Where the time goes, by `launch`, `node`, `kernel`, `type` or `scope` (cut to `depth` levels).

        For a log: by `operation`, `primitive` or `implementation`.
        """
        return log_top(self._log, by, limit) if self._log else top(self._capture, by, depth, limit)

    def passes(self, *, node: str | None = None, limit: int | None = None) -> Passes:
        """The stages and what each changed; with `node`, those that changed that node."""
        return passes(self._capture, node, limit)

    def show(
        self,
        stage: str,
        *,
        node: str | None = None,
        diff: bool = False,
        hot: bool = False,
        ir: str | None = None,
        details: bool = False,
        limit: int | None = None,
    ) -> Show:
        """A stage's lines with their time. For `asm`, `ir` names the phase to set beside it."""
        return show(self._capture, stage, node=node, diff=diff, hot=hot, ir=ir, details=details, limit=limit)

    def beside(
        self,
        stage: str = "graph",
        other: str = "schedule",
        *,
        node: str | None = None,
        limit: int | None = None,
    ) -> Levels:
        """`graph` or `source` against the schedule: what was lowered, fused, removed or added."""
        return levels(self._capture, stage, other, node, limit)

    def memory(self, *, node: str | None = None, limit: int | None = None) -> Memory:
        """The buffers of the activations, those at the peak first."""
        return memory(self._capture, node, limit)

    def blame(self, what: str) -> Blame:
        """Follows a node, an `id` from `top`, `STAGE:LINE` or `0xADDRESS` both ways."""
        return log_blame(self._log, what) if self._log else blame(self._capture, what)

    def graph(
        self, stage: str | None = None, *, scope: str | None = None, limit: int | None = None
    ) -> Picture:
        """`graph` or `source`, coloured by time. Beyond `limit` boxes, by default 200, scopes are closed."""
        return Picture(picture(self._capture, stage, scope, limit), self._guard)

    def write_stages(self, folder: StrPath, *, force: bool = False) -> StageIndex:
        """Writes every stage as a numbered file with locations, and `index.json`."""
        return write_stages(self._capture, Path(folder), guard_of([self], force))

    @overload
    def export(
        self,
        to: Literal["benchdnn"],
        output: StrPath,
        *,
        onednn_version: str | None = None,
        force: bool = False,
    ) -> Batches: ...

    @overload
    def export(
        self, to: str, output: StrPath, *, onednn_version: str | None = None, force: bool = False
    ) -> Exported | Batches: ...

    def export(
        self, to: str, output: StrPath, *, onednn_version: str | None = None, force: bool = False
    ) -> Exported | Batches:
        """Writes the run in another tool's format. For `benchdnn`, `output` is a folder for batch files."""
        if to != "benchdnn":
            from opblame.api.exporting import export

            if onednn_version:
                raise OpblameError("--onednn-version goes with benchdnn", "leave it out")
            return export(contents(self), self._path, to, Path(output), guard_of([self], force))
        log = log_of(self, "benchdnn")
        operations = sorted(log.operations, key=lambda operation: -operation.ms)
        return write_batches(
            batch_files(log, operations, onednn_version), Path(output), guard_of([self], force)
        )


def contents(run: Run) -> Log | CaptureFile:
    return run._log or run._capture


def guard_of(runs: Iterable[Run], force: bool = False) -> Guard:
    """For the outputs of a command that reads these runs."""
    return Guard.of_all([run._guard for run in runs], force)


def stand_for(run: Run, model: Path, guard: Guard) -> None:
    """Makes a temporary capture stand for the model that it was recorded from, in names and in messages."""
    run._path, run._guard = model, guard


def log_of(run: Run, purpose: str) -> Log:
    if run._log is None:
        raise not_a_log(run.path, purpose)
    return run._log


def as_paths(given: StrPath | Sequence[StrPath]) -> list[Path]:
    """A folder stands for the files in it that are not hidden."""
    paths = []
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given):
        inside = (
            sorted(p for p in path.iterdir() if p.is_file() and p.name[0] != ".")
            if path.is_dir() and not saved_model(path)
            else [path]
        )
        if not inside:
            raise OpblameError(f"the folder {path} has no files", "name the files themselves")
        paths += inside
    if not paths:
        raise OpblameError("no file is given", "name one or more")
    return paths


def open(path: StrPath) -> Run:
    """Opens a capture, or a file or folder that `import_files` reads. Nothing in it is ever executed."""
    return Run(path)
