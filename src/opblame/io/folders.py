"""These functions make temporary folders for work in progress."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from opblame.model.errors import OpblameError


def new_scratch() -> Path:
    """Makes a temporary folder, which the caller must remove."""
    try:
        return Path(tempfile.mkdtemp(prefix="opblame-"))
    except OSError as error:
        raise OpblameError(
            f"cannot make a temporary folder: {error.strerror}", "set TMPDIR to a folder with room"
        ) from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a temporary folder, and removes it afterwards."""
    folder = new_scratch()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(folder: Path, earlier: Iterable[Path]) -> Iterator[Path]:
    """Yields a staging folder, whose files then move into `folder` and replace the files `earlier`.

    If the writing fails, nothing is replaced.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".opblame-", dir=folder) as staging:
        yield Path(staging)
        for path in earlier:
            path.unlink()
        for path in Path(staging).iterdir():
            path.replace(folder / path.name)
