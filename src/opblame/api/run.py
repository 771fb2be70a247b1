"""An open capture, and the questions that it answers."""

import os
from pathlib import Path
from typing import Self

from opblame.analysis.blame import blame
from opblame.analysis.passes import passes
from opblame.analysis.picture import picture
from opblame.analysis.results import Blame, Passes, Show, StageIndex, Top
from opblame.analysis.show import show
from opblame.analysis.top import top
from opblame.api.picture import Picture
from opblame.store.reader import CaptureFile
from opblame.views.stage_files import write_stages

StrPath = str | os.PathLike[str]


class Run:
    """Comes from `opblame.open` or `opblame.record`. Each answer is the object that `--json` prints."""

    def __init__(self, path: StrPath) -> None:
        self._capture = CaptureFile.open(Path(path))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        about = self._capture.about
        return f"<opblame.Run {about.model} on {about.setup}>"

    @property
    def path(self) -> Path:
        return self._capture.path

    def close(self) -> None:
        self._capture.close()

    def top(self, by: str = "launch", *, depth: int | None = None, limit: int | None = None) -> Top:
        """Where the time goes, by `launch`, `node`, `kernel`, `type` or `scope` (cut to `depth` levels)."""
        return top(self._capture, by, depth, limit)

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

    def blame(self, what: str) -> Blame:
        """Follows a node, an `id` from `top`, `STAGE:LINE` or `0xADDRESS` both ways."""
        return blame(self._capture, what)

    def graph(
        self, stage: str | None = None, *, scope: str | None = None, limit: int | None = None
    ) -> Picture:
        """`graph` or `source`, coloured by time. Beyond `limit` boxes, by default 200, scopes are closed."""
        return Picture(picture(self._capture, stage, scope, limit))

    def write_stages(self, folder: StrPath) -> StageIndex:
        """Writes every stage as a numbered file with locations, and `index.json`."""
        return write_stages(self._capture, Path(folder))


def open(path: StrPath) -> Run:
    """Opens a capture. Nothing in it is ever executed."""
    return Run(path)
