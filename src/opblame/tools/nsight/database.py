"""Opens a database that came from elsewhere. Nothing is written, and nothing that it defines is run."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from opblame.io.databases import open_read_only

_ROWS_PER_BATCH = 1 << 16


class Database:
    """Reads plain tables only: a view or a virtual table could compute anything, for any length of time."""

    def __init__(self, path: Path) -> None:
        self._db = open_read_only(path)
        self._db.text_factory = lambda data: data.decode(errors="replace")

    def close(self) -> None:
        """Closes the file."""
        self._db.close()

    def has_table(self, table: str) -> bool:
        """Says whether there is a plain table of this name. An export has only those that got a row."""
        query = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND name = ?"
        return self._db.execute(query, (table,)).fetchone() is not None

    def batches(self, table: str, columns: Mapping[str, object]) -> Iterator[list[Any]]:
        """Yields the rows of a table, if there is one. Each column has the value to use where it has none.

        The names are never the file's own, so they can stand in the query as they are.
        """
        if not self.has_table(table):
            return
        self._db.execute("PRAGMA trusted_schema = OFF")
        present = {row[1] for row in self._db.execute(f"PRAGMA table_info({table})")}
        selected = [f'coalesce("{name}", ?)' if name in present else "?" for name in columns]
        rows = self._db.execute(f"SELECT {', '.join(selected)} FROM {table}", list(columns.values()))
        while batch := rows.fetchmany(_ROWS_PER_BATCH):
            yield batch

    def rows(self, table: str, columns: Mapping[str, object]) -> Iterator[Any]:
        """Does what `batches` does, row by row."""
        for batch in self.batches(table, columns):
            yield from batch
