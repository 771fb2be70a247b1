"""Where a result may be written."""

import os
from pathlib import Path

from opblame.model.errors import OpblameError, RunError
from opblame.store.writer import CaptureWriter


def destination(path: Path, *sources: Path | None, what: str = "capture", may_be_pipe: bool = False) -> Path:
    if os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long)
        if may_be_pipe and not path.is_file() and not path.is_dir():
            return path
        if not path.is_file():
            raise OpblameError(f"cannot write the {what} to {path}: it is not a file", "name a file with -o")
        if any(source and os.path.exists(source) and path.samefile(source) for source in sources):  # noqa: PTH110
            raise OpblameError(f"the {what} would overwrite its own input, {path}", "name another with -o")
    return Path(os.path.realpath(path)) if os.path.islink(path) else path  # noqa: PTH114


def failed_path(path: Path) -> Path:
    """What stopped early never takes the place of another file."""
    return path.with_name(f"{path.stem}.failed{path.suffix}") if path.exists() else path


def keep_failed(writer: CaptureWriter, path: Path, error: RunError) -> None:
    error.capture = failed_path(path)
    writer.about.failure = error.message
    writer.finish(error.capture)
