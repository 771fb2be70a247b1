"""The files of one import, as an importer is given them."""

from pathlib import Path

from opblame.io.files import unpacked
from opblame.io.streams import InputFile
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.tools.base.file_kinds import FileKind


class ImportFiles:
    """The user's files, sorted by their kind."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """For temporary files."""
        self.paths: list[Path] = []
        """Every file and tree that is of a known kind, in the user's order."""
        self.trees: list[Path] = []
        """Folders that `--mlir-print-ir-tree-dir` made."""
        self.by_kind: dict[FileKind, list[InputFile]] = {}

    def of(self, *kinds: FileKind) -> list[InputFile]:
        """Returns all the files of these kinds."""
        return [file for kind in kinds for file in self.by_kind.get(kind, [])]

    def one(self, kind: FileKind, plural_name: str) -> InputFile | None:
        """Returns the only file of a kind, if there is one. Several are an error."""
        files = self.of(kind)
        if len(files) > 1:
            raise OpblameError(f"{files[0]} and {files[1]} are both {plural_name}", ONE_BUILD)
        return files[0] if files else None

    def only(self, chosen: list[InputFile]) -> "ImportFiles":
        """Returns some of the files, as an import of their own."""
        files = ImportFiles(self.folder)
        files.paths = self.paths
        files.by_kind = {
            kind: [file for file in some if file in chosen] for kind, some in self.by_kind.items()
        }
        return files

    def plain(self, file: InputFile) -> Path:
        """Returns the file unpacked, for a reader that needs a real file."""
        folder = self.folder / f"plain-{self.paths.index(file.shown)}"
        folder.mkdir(exist_ok=True)
        return unpacked(file.path, folder)
