"""Runs queries on a capture's database, and reports what goes wrong as damage to its file."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import zstandard

from opblame.model.records import Record, records
from opblame.store.packing import decompress
from opblame.store.seal import damaged


class Queries:
    """Reads one open database."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path = path
        self.connection = connection

    def has_table(self, table: str) -> bool:
        """Says whether the table exists. A capture of an earlier release lacks some."""
        return bool(self.rows("SELECT 1 FROM sqlite_master WHERE name = ?", table))

    def rows(self, query: str, *values: Any) -> list[Any]:
        """Returns all rows of a query."""
        with self.reading():
            return self.connection.execute(query, values).fetchall()

    def records(self, kind: type[Record], query: str, *values: Any) -> list[Record]:
        """Returns each row of a query as a named tuple."""
        with self.reading():
            return records(kind, self.connection.execute(query, values))

    def tables(self, tables: Mapping[str, Sequence[str]]) -> list[list[Any]]:
        """Returns the rows of each table, with these columns, in the order in which they were written."""
        return [
            self.rows(f"SELECT {', '.join(columns)} FROM {table} ORDER BY rowid")
            for table, columns in tables.items()
        ]

    def blob(self, number: int) -> str:
        """Returns the text of a blob."""
        with self.reading():
            [(data,)] = self.rows("SELECT data FROM blobs WHERE id = ?", number)
            return decompress(data)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Reports any failure to make sense of the stored data as damage to the file."""
        try:
            yield
        except sqlite3.ProgrammingError:  # This is a bug of ours, such as reading after `close`.
            raise
        except (sqlite3.DatabaseError, zstandard.ZstdError, LookupError, ValueError, TypeError) as error:
            raise damaged(self._path, error) from error
