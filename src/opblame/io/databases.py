"""Opens SQLite databases that are only read."""

import sqlite3
from pathlib import Path


def open_read_only(path: Path) -> sqlite3.Connection:
    """Opens a file that does not change while it is read. It needs no locks, nor a folder to put them in."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)


def open_in_memory(content: bytes) -> sqlite3.Connection:
    """Opens the content of a database's file."""
    connection = sqlite3.connect(":memory:")
    connection.deserialize(content)
    return connection
