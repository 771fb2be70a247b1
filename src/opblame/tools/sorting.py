"""Sorts the files of an import by their kind, and chooses the tool that reads them."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from opblame.formats.mlir.dump_tree import ROOT_FOLDER, is_tree
from opblame.formats.model_formats import saved_model_folder
from opblame.io.streams import InputFile, is_stream
from opblame.model.errors import OpblameError
from opblame.model.text import list_some, shortened
from opblame.store.own_files import is_capture
from opblame.tools.base.file_kinds import GRAPH_MODELS, OTHER_MODEL
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.tool import Importer
from opblame.tools.detection import kind_of
from opblame.tools.registry import IMPORTERS

_WHAT_IS_READ = f"import reads {'; '.join(each.reads for each in IMPORTERS)}; and a model beside those"
_NAME_WIDTH = 48
_MAX_NAMES_IN_NOTE = 5


class SortedFiles(NamedTuple):
    """The files of an import, with the tool that reads them."""

    importer: Importer
    files: ImportFiles
    passed_over: list[Path]
    """What else the user's folders held."""

    def notes(self) -> list[str]:
        names = [
            shortened(path.name, _NAME_WIDTH) + ("/" if path.is_dir() else "") for path in self.passed_over
        ]
        if not names:
            return []
        return [f"not read, being no file that import knows: {list_some(names, _MAX_NAMES_IN_NOTE)}"]


def _is_leftover(path: Path, importer: Importer) -> bool:
    return bool(importer.leftovers and re.match(importer.leftovers, path.name))


def _entries(folder: Path) -> Iterator[Path]:
    """Yields its files that are not hidden, and its trees of dumps, which may lie one folder down."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        inner = sorted(path.glob(f"{ROOT_FOLDER}*")) if path.is_dir() and not is_tree(path) else []
        if inner:
            yield from filter(is_tree, inner)
        else:
            yield path


def _unreadable(file: InputFile) -> OpblameError:
    what = "is nothing that import reads" if file.start else "is empty"
    why = f"{file.damage[0]}, and what is left " if file.damage else ""
    return OpblameError(f"{file} {why}{what}: it has no log line, IR, code, sample or event", _WHAT_IS_READ)


class _Sorter:
    def __init__(self, folder: Path) -> None:
        self._files = ImportFiles(folder)
        self._passed_over: list[Path] = []
        self._named: set[Path] = set()
        self._seen: set[str] = set()

    def add(self, path: Path, is_named: bool) -> None:
        """Sorts in one file. One that was not named, but only lay in a folder, may be anything."""
        real_path = os.path.realpath(path)
        if real_path in self._seen:
            return
        self._seen.add(real_path)
        if is_named:
            self._named.add(path)
        try:
            if is_tree(path):
                self._files.trees.append(path)
            else:
                self._add_file(path)
        except OpblameError:
            # A shell's pattern for a tool's dumps names its leftovers too.
            if is_named and not any(_is_leftover(path, importer) for importer in IMPORTERS):
                raise
            self._passed_over.append(path)
        else:
            self._files.paths.append(path)

    def _add_file(self, path: Path) -> None:
        if is_capture(path):
            raise OpblameError(f"{path} is a capture already", "read it: opblame top FILE")
        file = None if path.is_dir() else InputFile(path)
        kind = kind_of(file) if file else None
        if file is None or kind is OTHER_MODEL:
            raise OpblameError(f"{path} is a model, and no log or MLIR text", "run it: opblame record MODEL")
        if kind is None:
            raise _unreadable(file)
        if is_stream(path) and not kind.is_streamed:
            file = file.copy_to(self._files.folder / f"stream-{len(self._files.paths)}")
        self._files.by_kind.setdefault(kind, []).append(file)

    def finish(self, first_given: Path) -> SortedFiles:
        """Chooses the tool, or raises if the files are not those of one."""
        files = self._files
        if not files.paths:
            raise self._empty_folder(first_given)
        importer = next(filter(self._own_files, IMPORTERS), None)
        if importer is None:
            raise OpblameError(
                f"{files.of(*GRAPH_MODELS)[0]} is a model, and no log",
                "run it: opblame record MODEL; or import it together with a compiler's files",
            )
        foreign_kinds = [kind for kind in files.by_kind if kind not in (*importer.kinds, *importer.beside)]
        foreign = [file.shown for file in files.of(*foreign_kinds)]
        if not importer.reads_trees:
            foreign += files.trees
        for path in foreign:
            # In the folder of a tool that leaves other files, any file may be one of those.
            is_passed_over = _is_leftover(path, importer) or (importer.leftovers and path not in self._named)
            if not is_passed_over:
                own = self._own_files(importer)[0]
                raise OpblameError(f"{own} is {importer.title}, and {path} is none", "import them apart")
        return SortedFiles(importer, files, self._passed_over + foreign)

    def _own_files(self, importer: Importer) -> list[InputFile | Path]:
        trees = self._files.trees if importer.reads_trees else []
        return [*self._files.of(*importer.kinds), *trees]

    def _empty_folder(self, folder: Path) -> OpblameError:
        what = "files that import reads" if self._passed_over else "files"
        inner = [path.name for path in self._passed_over if path.is_dir()]
        hint = f"name one of its folders, such as {inner[0]}" if inner else _WHAT_IS_READ
        return OpblameError(f"the folder {folder} has no {what}", hint)


def sort_files(paths: Sequence[Path], folder: Path) -> SortedFiles:
    """A folder stands for what is in it, but not for the folders in it, which would be other builds.

    `folder` is for temporary files.
    """
    sorter = _Sorter(folder)
    for path in paths:
        if path.is_dir() and not is_tree(path) and not saved_model_folder(path):
            for entry in _entries(path):
                sorter.add(entry, is_named=False)
        else:
            sorter.add(path, is_named=True)
    return sorter.finish(paths[0])
