"""A pass log and a tree of dumps, as one kind of thing that can be read more than once."""

from collections.abc import Callable, Iterator
from pathlib import Path

from opblame.formats.mlir.compilations import FirstCompilation
from opblame.formats.mlir.dump_splitting import LoggedDump, LogReader
from opblame.formats.mlir.dump_tree import find_dumps
from opblame.formats.mlir.inliner import without_inliners_cleanups
from opblame.io.streams import InputFile
from opblame.model.notes import Alarm


class PassLog:
    def __init__(self, source: InputFile | Path) -> None:
        """A path is the folder of a tree's root module."""
        self._source, self._reader = source, LogReader()
        self.compilation = FirstCompilation()
        self.name = source.name if isinstance(source, InputFile) else source.absolute().parent.name

    def __str__(self) -> str:
        return str(self._source)

    def dumps(self, other_text: Callable[[str], None] = lambda text: None) -> Iterator[LoggedDump]:
        self._reader, self.compilation = LogReader(other_text), FirstCompilation()
        return without_inliners_cleanups(self.compilation.of(self._all_dumps(self._reader)))

    def _all_dumps(self, reader: LogReader) -> Iterator[LoggedDump]:
        if isinstance(self._source, InputFile):
            yield from reader.dumps(self._source.chunks())
            return
        for found in find_dumps(self._source, is_module=True):
            dumps = reader.dumps(InputFile(found.file).chunks())
            yield from (dump._replace(title=found.title, folders=found.folders) for dump in dumps)

    def notes(self) -> list[str]:
        """Of the last reading."""
        notes = self._source.damage_notes() if isinstance(self._source, InputFile) else []
        notes += [
            f"{self.name}: skipped dumps that are {why}: {n:,}" for why, n in self._reader.skipped.items()
        ]
        if count := self.compilation.skipped:
            notes.append(
                Alarm(
                    f"THE PASSES ARE THOSE OF THE FIRST MODULE: {self.name} has dumps of others, which "
                    f"are not read: {count:,}. Log each compilation to a file of its own"
                )
            )
        return notes + [f"the pass {title} failed" for title in self._reader.failed[:1]]
