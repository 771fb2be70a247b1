"""Folders for work in progress."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from opblame.model.errors import OpblameError


def new_scratch() -> Path:
    """The caller removes it."""
    try:
        return Path(tempfile.mkdtemp(prefix="opblame-"))
    except OSError as error:
        raise OpblameError(
            f"cannot make a temporary folder: {error.strerror}", "set TMPDIR to a folder with room"
        ) from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = new_scratch()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(folder: Path, earlier: Iterable[Path]) -> Iterator[Path]:
    """A place to write files. They take that of `earlier` in `folder` only when all are whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".opblame-", dir=folder) as draft:
        yield Path(draft)
        for path in earlier:
            path.unlink()
        for path in Path(draft).iterdir():
            path.replace(folder / path.name)
