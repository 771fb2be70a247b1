"""Reads a pass log or a tree of dumps through one interface, as often as needed."""

import tempfile
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from opblame.formats.mlir.compilations import FirstCompilation
from opblame.formats.mlir.dump_splitting import LoggedDump, LogReader
from opblame.formats.mlir.dump_tree import find_dumps
from opblame.formats.mlir.inliner import without_inliners_cleanups
from opblame.formats.mlir.pass_grouping import Pass, PassGrouper
from opblame.io.streams import InputFile
from opblame.model.notes import Alarm

_TEXT_CHARACTERS = 1 << 20
"""The text between the dumps is handed on in pieces of about this length."""


class LogEnd(NamedTuple):
    """This is what is known of a log once all its passes have been read."""

    notes: list[str]
    first_lines: list[str]
    """These are the distinct lines with which its dumps begin. That of a module has its attributes."""
    other_compilations: int
    """This many dumps were skipped, since they are of other modules."""
    nameless: int
    """This many were skipped, since their op has no name."""
    unfinished: str | None
    """This is the last pass, if the log has only the IR before it."""


class PassLog:
    """The dumps of a compiler's passes, in one file or in a tree of files."""

    def __init__(self, source: InputFile | Path) -> None:
        """A path is the folder of a tree's root module."""
        self._source = source
        self._reader = LogReader()
        self.compilation = FirstCompilation()
        self.name = source.name if isinstance(source, InputFile) else source.absolute().parent.name

    def __str__(self) -> str:
        return str(self._source)

    def __reduce__(self) -> tuple[type["PassLog"], tuple[InputFile | Path]]:
        """Pickles it without the state of its last reading."""
        return PassLog, (self._source,)

    def dumps(self, other_text: Callable[[str], None] = lambda text: None) -> Iterator[LoggedDump]:
        """Reads the first compilation's dumps from the start. `other_text` is given the text between them."""
        self._reader = LogReader(other_text)
        self.compilation = FirstCompilation()
        return without_inliners_cleanups(self.compilation.filter(self._all_dumps(self._reader)))

    def size(self) -> int:
        """Returns the bytes that it takes on disk."""
        if isinstance(self._source, InputFile):
            return self._source.path.stat().st_size
        return sum(dump.file.stat().st_size for dump in find_dumps(self._source, is_module=True))

    def passes(self, folder: Path) -> Generator[Pass | str | LogEnd, None, None]:
        """Yields the passes, then the text between the dumps, and last the end.

        `folder` takes temporary files. That text waits in one, since the log of a run may be of any length.
        """
        first_lines: dict[str, None] = {}
        with (
            tempfile.TemporaryFile(dir=folder) as spool,
            tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=folder) as other_text,
        ):

            def dumps() -> Iterator[LoggedDump]:
                for dump in self.dumps(partial(print, file=other_text)):
                    first_lines[dump.body[: dump.body.find("\n")]] = None
                    yield dump

            grouper = PassGrouper(spool)
            yield from grouper.group(dumps())
            other_text.seek(0)
            while lines := other_text.readlines(_TEXT_CHARACTERS):
                yield "".join(lines)
        yield LogEnd(
            self.notes(), list(first_lines), self.compilation.skipped, grouper.nameless, grouper.unfinished
        )

    def _all_dumps(self, reader: LogReader) -> Iterator[LoggedDump]:
        if isinstance(self._source, InputFile):
            yield from reader.dumps(self._source.chunks())
            return
        for tree_dump in find_dumps(self._source, is_module=True):
            for dump in reader.dumps(InputFile(tree_dump.file).chunks()):
                yield dump._replace(title=tree_dump.title, folders=tree_dump.folders)

    def notes(self) -> list[str]:
        """Says what the last reading skipped, and which pass failed first."""
        notes = self._source.damage_notes() if isinstance(self._source, InputFile) else []
        for why, count in self._reader.skipped.items():
            notes.append(f"{self.name}: skipped dumps that are {why}: {count:,}")
        if self.compilation.skipped:
            notes.append(
                Alarm(
                    f"THE PASSES ARE THOSE OF THE FIRST MODULE: {self.name} has dumps of others, which "
                    f"are not read: {self.compilation.skipped:,}. Log each compilation to a file of its own"
                )
            )
        if self._reader.failed:
            notes.append(f"the pass {self._reader.failed[0]} failed")
        return notes
