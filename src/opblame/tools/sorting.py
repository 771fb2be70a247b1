"""The files of an import, sorted by what they hold."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from opblame.formats.mlir.tree import is_tree
from opblame.io.files import saved_model, unpacked
from opblame.io.streams import InputFile, is_stream
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.text import shortened, some
from opblame.store.reader import is_capture
from opblame.tools.detection import EXPECTED, Kind, entries, kind_of


class Tool(NamedTuple):
    module: str
    """Of this package, with `add_files`."""
    title: str
    own: tuple[Kind, ...]
    beside: tuple[Kind, ...] = ("onnx",)
    litter: str = ""
    """In the names of other files that it leaves in its folder. They, and all else there, are passed over."""


_OF_A_MODULE = re.compile(r"(\d+\.)?module_\d+\.")
"""A pattern for one module of XLA's names its object files too, which are not read."""

_TOOLS = (
    Tool("", "a oneDNN log", ("onednn",), ()),
    Tool("glow", "one of Glow's files", ("glow", "glow-dot", "glow-log", "glow-trace")),
    Tool("ort", "a profile of ONNX Runtime", ("ort-profile",)),
    Tool("openvino", "one of OpenVINO's files", ("ov-graph", "ov-counters"), ("onnx", "ov-model")),
    Tool("xla", "one of XLA's dumps", ("hlo",), ("trace",), "module_"),
    Tool("pytorch", "a Chrome trace", ("trace",)),
    Tool("mlir", "an MLIR compiler's file", ("mlir", "log", "elf", "objdump", "perf-data", "perf-script")),
)
"""The first that has a file of its own reads them all."""


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """For temporary files."""
        self.paths: list[Path] = []
        self.trees: list[Path] = []
        self.unknown: list[Path] = []
        """What a folder held besides."""
        self.tool = _TOOLS[-1]
        self._named: set[Path] = set()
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
        folder.mkdir(exist_ok=True)
        return unpacked(file.path, folder)

    def add(self, path: Path, is_named: bool) -> None:
        """A file that was not named, but only lay in a folder, may be anything."""
        if (real := os.path.realpath(path)) in self._seen:
            return
        self._seen.add(real)
        self._named |= {path} if is_named else set()
        try:
            if is_tree(path):
                self.trees.append(path)
            else:
                self._add_file(path)
        except OpblameError:
            if is_named and not _OF_A_MODULE.match(path.name):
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
                f"{file} {why}{what}: it has no oneDNN verbose line, IR, code, sample or event", EXPECTED
            )
        if kind != "onednn" and is_stream(path):
            file = file.kept_at(self.folder / f"stream-{len(self.paths)}")
        self._by_kind.setdefault(kind, []).append(file)

    def check(self, given: Sequence[Path]) -> None:
        if not self.paths:
            inner = [path.name for path in self.unknown if path.is_dir()]
            raise OpblameError(
                f"the folder {given[0]} has no files" + " that import reads" * bool(self.unknown),
                f"name one of its folders, such as {inner[0]}" if inner else EXPECTED,
            )
        models = self.of("onnx", "ov-model")
        if len(models) == len(self.paths):
            raise OpblameError(
                f"{models[0]} is a model, and no log",
                "run it: opblame record MODEL; or import it together with a compiler's files",
            )
        self.tool = tool = next((tool for tool in _TOOLS if self.of(*tool.own)), self.tool)
        strangers = [kind for kind in self._by_kind if kind not in (*tool.own, *tool.beside)]
        others = [file.shown for file in self.of(*strangers)] + self.trees * (tool is not _TOOLS[-1])
        if refused := [
            path
            for path in others
            if not (tool.litter and (path not in self._named or tool.litter in path.name))
        ]:
            own = next(iter(self.of(*tool.own)), None) or self.trees[0]
            raise OpblameError(f"{own} is {tool.title}, and {refused[0]} is none", "import them apart")
        self.unknown += others

    def notes(self) -> list[str]:
        names = [shortened(path.name, 48) + "/" * path.is_dir() for path in self.unknown]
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
