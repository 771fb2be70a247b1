"""Reads a pass log or a tree of dumps through one interface, as often as needed."""

from collections.abc import Callable, Iterator
from pathlib import Path

from opblame.formats.mlir.compilations import FirstCompilation
from opblame.formats.mlir.dump_splitting import LoggedDump, LogReader
from opblame.formats.mlir.dump_tree import find_dumps
from opblame.formats.mlir.inliner import without_inliners_cleanups
from opblame.io.streams import InputFile
from opblame.model.notes import Alarm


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

    def dumps(self, other_text: Callable[[str], None] = lambda text: None) -> Iterator[LoggedDump]:
        """Reads the first compilation's dumps from the start. `other_text` is given the text between them."""
        self._reader = LogReader(other_text)
        self.compilation = FirstCompilation()
        return without_inliners_cleanups(self.compilation.filter(self._all_dumps(self._reader)))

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
