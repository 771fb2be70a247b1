"""Defines `opblame.open` and `opblame.Run`: an open capture, and the questions that it answers.

Each method imports its own analysis, since loading them all takes longer than most answers do.
"""

from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, overload

from opblame.analysis.results.exports import Batches, Exported
from opblame.analysis.results.memory import Levels, Memory
from opblame.analysis.results.stages import Blame, Passes, Show, StageIndex
from opblame.analysis.results.top import Top
from opblame.api.run_file import RunFile, guard_of, open_run_file
from opblame.io.files import StrPath

if TYPE_CHECKING:
    from opblame.api.picture import Picture


class Run:
    """Comes from `opblame.open` or `opblame.record`. Each answer is the object that `--json` prints."""

    def __init__(self, path: StrPath, *, timeline: str | None = None) -> None:
        self._file = open_run_file(Path(path), timeline)
        self.kept_inputs: dict[str, list[str]] = {}
        """After `record` with `keep_inputs`, this has the commands that use each workload's inputs."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self._file.program:
            return f"<opblame.Run of the program {self._file.program.program.name}>"
        about = self._file.contents.about
        return f"<opblame.Run {about.model} on {about.setup}>"

    @property
    def path(self) -> Path:
        """Returns the file or folder that was opened."""
        return self._file.path

    def close(self) -> None:
        """Closes the capture's file."""
        if self._file.program:
            self._file.program.close()
        elif self._file.capture:
            self._file.capture.close()
        if self._file.ranks:
            self._file.ranks.stored.close()

    def workload(self, id: str) -> "Run":
        """Returns one workload of a program, or one of several ranks, by the `id` of its row in `top`."""
        run = copy(self)
        run._file = self._file.workload(id)
        return run

    def timeline(self, name: str | None) -> "Run":
        """Returns the run with the times of the `device` or of the `host`. It lasts as long as this one."""
        run = copy(self)
        run._file = self._file.on_timeline(name)
        return run

    def top(
        self,
        by: str | None = None,
        *,
        depth: int | None = None,
        limit: int | None = None,
        timeline: str | None = None,
    ) -> Top:
        """Says where the time goes, by `launch`, `node`, `kernel`, `type`, `scope`, `layer` or `line`.

        A scope is cut to `depth` levels. A log's time goes by `operation`, `primitive` or `implementation`.
        The default is `launch`, and for a program `workload`.
        """
        from opblame.analysis.programs.top import BY_WORKLOAD, program_top
        from opblame.analysis.time.top import top

        file = self._file.on_timeline(timeline)
        if file.program and (by in (None, BY_WORKLOAD) or not file.program.whole):
            return program_top(file.program.program, file.program.captures, by or BY_WORKLOAD, depth, limit)
        if file.log:
            from opblame.analysis.onednn.top import log_top

            return log_top(file.log, by or "launch", limit)
        result = top(file.require_capture(), by or "launch", depth, limit)
        result["ranks"] = file.ranks.comparison if file.ranks else None
        return result

    def passes(self, *, node: str | None = None, limit: int | None = None) -> Passes:
        """Lists the stages and what each changed; with `node`, only those that changed that node."""
        from opblame.analysis.stages.passes import passes

        return passes(self._file.require_capture(), node, limit)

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
        """Returns the lines of a stage or of `python`, with their time. `ir` is the phase beside `asm`."""
        from opblame.analysis.stages.show import show

        capture = self._file.require_capture()
        return show(capture, stage, node=node, diff=diff, hot=hot, ir=ir, details=details, limit=limit)

    def beside(
        self,
        stage: str = "graph",
        other: str = "schedule",
        *,
        node: str | None = None,
        limit: int | None = None,
    ) -> Levels:
        """Sets `graph` or `source` against the schedule, to show what lowering fused, removed or added."""
        from opblame.analysis.stages.levels import levels

        return levels(self._file.require_capture(), stage, other, node, limit)

    def memory(self, *, node: str | None = None, limit: int | None = None) -> Memory:
        """Lists the buffers of the activations, with those that are live at the peak first."""
        from opblame.analysis.memory.peak import memory

        return memory(self._file.require_capture(), node, limit)

    def blame(self, what: str) -> Blame:
        """Follows a node, a pattern, an `id` from `top`, `FILE:LINE`, `STAGE:LINE` or `0xADDRESS`."""
        from opblame.analysis.time.blame import blame

        if self._file.log:
            from opblame.analysis.onednn.top import log_blame

            return log_blame(self._file.log, what)
        return blame(self._file.require_capture(), what)

    def graph(
        self, stage: str | None = None, *, scope: str | None = None, limit: int | None = None
    ) -> "Picture":
        """Draws `graph` or `source`, coloured by time. Beyond `limit` boxes, by default 200, scopes close."""
        from opblame.analysis.graph.picture import picture
        from opblame.api.picture import Picture

        return Picture(picture(self._file.require_capture(), stage, scope, limit), self._file.guard)

    def write_stages(self, folder: StrPath, *, force: bool = False) -> StageIndex:
        """Writes every stage as a numbered file with locations, and `index.json`."""
        from opblame.views.stage_files import write_stages

        return write_stages(self._file.require_capture(), Path(folder), guard_of([self._file], force))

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
        from opblame.api.exporting import export_run

        return export_run(self._file, to, Path(output), onednn_version, force)


def file_of(run: Run) -> RunFile:
    """Returns what a run holds. This is opblame's own way in, and no part of the public API."""
    return run._file


def open(path: StrPath, *, timeline: str | None = None) -> Run:
    """Opens a capture, or a file or folder that `import_files` reads. Nothing in it is ever executed.

    A run with work on a device has the device's times, unless `timeline` is `host`.
    """
    return Run(path, timeline=timeline)
