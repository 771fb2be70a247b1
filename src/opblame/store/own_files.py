"""Tells the paths of opblame's own files, and of their parts, from those of files to import."""

from pathlib import Path

from opblame.io.streams import is_stream
from opblame.model.errors import unreadable
from opblame.store.comparison_file import named_side
from opblame.store.program_file import named_workload
from opblame.store.ranks_file import named_rank
from opblame.store.schema import APPLICATION_ID, COMPARISON_ID, PROGRAM_ID, RANKS_ID, has_application_id

_SQLITE_MAGIC = b"SQLite format 3\0"


def is_database(path: Path) -> bool:
    """Says whether the file is an SQLite database of any kind."""
    try:
        with path.open("rb") as file:
            return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
    except OSError as error:
        raise unreadable(path, error) from error


def file_on_disk(path: Path) -> Path:
    """Returns the file behind a path, which may name a part of it: `change.opb:B` or `run.opb:decode`."""
    named_part = named_side(path) or named_workload(path) or named_rank(path)
    return named_part[0] if named_part else path


def is_capture(path: Path) -> bool:
    """Says whether the path is meant as a capture, so that `CaptureFile.open` should read or refuse it."""
    if is_stream(path) or path.is_dir():
        return False
    if file_on_disk(path) != path:
        return True
    own_ids = (APPLICATION_ID, COMPARISON_ID, PROGRAM_ID, RANKS_ID)
    is_own_database = is_database(path) and any(has_application_id(path, number) for number in own_ids)
    return is_own_database or path.suffix == ".opb"
