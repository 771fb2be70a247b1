"""Has what the files that hold several captures share: comparisons, programs and ranks."""

import sqlite3
from pathlib import Path

from opblame.io.databases import open_in_memory
from opblame.model.errors import OpblameError
from opblame.store.schema import has_application_id
from opblame.store.seal import check_seal


def named_part(path: Path, application_id: int) -> tuple[Path, str] | None:
    """Returns the file and the id that a path like `run.opb:ID` stands for, if that file is of this kind."""
    name, _, part_id = path.name.rpartition(":")
    if not name or not part_id or path.exists():
        return None
    file = path.parent / name
    return (file, part_id) if has_application_id(file, application_id) else None


def check_format(db: sqlite3.Connection, shown: Path, kind: str, newest: int) -> None:
    """Refuses a file that a later release wrote in a format of its own."""
    [(version,)] = db.execute("PRAGMA user_version")
    if version > newest:
        raise OpblameError(
            f"{shown} has {kind} format {version}, and this opblame reads up to {newest}", "upgrade opblame"
        )


def open_held_capture(capture: bytes, shown: Path) -> sqlite3.Connection:
    """Returns one of the captures, as a database in memory."""
    check_seal(capture, shown)
    return open_in_memory(capture)
