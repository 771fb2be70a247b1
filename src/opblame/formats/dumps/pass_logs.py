"""A pass log and a tree of dumps, as one kind of thing that can be read more than once."""

from collections.abc import Callable, Iterator
from pathlib import Path

from opblame.formats.mlir.log import LoggedDump, LogReader
from opblame.formats.mlir.tree import find_dumps
from opblame.formats.streams import InputFile


class PassLog:
    def __init__(self, source: InputFile | Path) -> None:
        """A path is the folder of a tree's root module."""
        self._source, self._reader = source, LogReader()
        self.name = source.name if isinstance(source, InputFile) else source.absolute().parent.name

    def __str__(self) -> str:
        return str(self._source)

    def dumps(self, other_text: Callable[[str], None] = lambda text: None) -> Iterator[LoggedDump]:
        reader = self._reader = LogReader(other_text)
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
        return notes + [f"the pass {title} failed" for title in self._reader.failed[:1]]
