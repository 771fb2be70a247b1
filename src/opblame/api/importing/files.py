"""The files of an import, sorted by what they hold."""

import os
from collections.abc import Sequence
from pathlib import Path

from opblame.api.logs import is_capture
from opblame.formats.dumps.kinds import EXPECTED, Kind, entries, is_tree, kind_of
from opblame.formats.files import saved_model, unpacked
from opblame.formats.streams import InputFile, is_stream
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.views.common import some


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """For temporary files."""
        self.paths: list[Path] = []
        self.trees: list[Path] = []
        self.unknown: list[Path] = []
        """What a folder held besides."""
        self._seen: set[str] = set()
        self._by_kind: dict[Kind, list[InputFile]] = {}

    def of(self, *kinds: Kind) -> list[InputFile]:
        return [file for kind in kinds for file in self._by_kind.get(kind, [])]

    def one(self, kind: Kind, what: str) -> InputFile | None:
        first, second, *_ = *self.of(kind), None, None
        if second:
            raise OpblameError(f"{first} and {second} are both {what}", ONE_BUILD)
        return first

    def plain(self, file: InputFile) -> Path:
        """For a reader that needs a real file, and no compressed one."""
        folder = self.folder / f"plain-{self.paths.index(file.shown)}"
        folder.mkdir()
        return unpacked(file.path, folder)

    def add(self, path: Path, is_named: bool) -> None:
        """A file that was not named, but only lay in a folder, may be anything."""
        if (real := os.path.realpath(path)) in self._seen:
            return
        self._seen.add(real)
        try:
            if is_tree(path):
                self.trees.append(path)
            else:
                self._add_file(path)
        except OpblameError:
            if is_named:
                raise
            self.unknown.append(path)
        else:
            self.paths.append(path)

    def _add_file(self, path: Path) -> None:
        if is_capture(path):
            raise OpblameError(f"{path} is a capture already", "read it: opblame top FILE")
        file = None if path.is_dir() else InputFile(path)
        kind = (kind_of(file) or ("onednn" if is_stream(path) else None)) if file else "model"
        if file is None or kind == "model":
            raise OpblameError(f"{path} is a model, and no log or MLIR text", "run it: opblame record MODEL")
        if kind is None:
            what = "is nothing that import reads" if file.start else "is empty"
            why = f"{file.damage[0]}, and what is left " if file.damage else ""
            raise OpblameError(
                f"{file} {why}{what}: it has no oneDNN verbose line, IR, code or sample", EXPECTED
            )
        if kind != "onednn" and is_stream(path):
            file = file.kept_at(self.folder / f"stream-{len(self.paths)}")
        self._by_kind.setdefault(kind, []).append(file)

    def check(self, given: Sequence[Path]) -> None:
        others = [
            *(file for kind in self._by_kind if kind != "onednn" for file in self.of(kind)),
            *self.trees,
        ]
        if not self.paths:
            inner = [path.name for path in self.unknown if path.is_dir()]
            raise OpblameError(
                f"the folder {given[0]} has no files" + " that import reads" * bool(self.unknown),
                f"name one of its folders, such as {inner[0]}" if inner else EXPECTED,
            )
        if self.of("onednn") and others:
            raise OpblameError(
                f"{self.of('onednn')[0]} is a oneDNN log, and {others[0]} is none", "import them apart"
            )
        if others == self.of("onnx") != []:
            raise OpblameError(
                f"{others[0]} is a model, and no log",
                "run it: opblame record MODEL; or import it together with a compiler's files",
            )

    def notes(self) -> list[str]:
        names = [path.name + "/" * path.is_dir() for path in self.unknown]
        return [f"not read, being no file that import knows: {some(names, 5)}"] if names else []


def sort_files(paths: Sequence[Path], folder: Path) -> Files:
    """A folder stands for what is in it, but not for the folders in it, which would be other builds."""
    files = Files(folder)
    for path in paths:
        is_folder = path.is_dir() and not is_tree(path) and not saved_model(path)
        for each in entries(path) if is_folder else [path]:
            files.add(each, not is_folder)
    files.check(paths)
    return files
