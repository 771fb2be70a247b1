"""Reads and writes the file of several ranks of one job, which has the capture of each."""

import json
import os
import secrets
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from opblame.io.databases import open_in_memory, open_read_only
from opblame.model.capture import About
from opblame.model.device import DeviceSummary
from opblame.model.errors import OpblameError, disk_full
from opblame.model.notes import alarms_in
from opblame.model.text import list_some
from opblame.store.containers import check_format, named_part, open_held_capture
from opblame.store.schema import RANKS_ID, RANKS_TABLES, RANKS_VERSION, as_json, has_application_id
from opblame.store.seal import damaged

RANK_PREFIX = "rank"


def is_ranks(path: Path) -> bool:
    """Says whether the path is a file of several ranks."""
    return has_application_id(path, RANKS_ID)


def named_rank(path: Path) -> tuple[Path, str] | None:
    """Returns the file and the id that a path like `job.opb:rank3` stands for, or None for another path."""
    return named_part(path, RANKS_ID)


def write_ranks(path: Path, ranks: Mapping[int, tuple[About, Path]]) -> None:
    """Writes the figures and the capture's file of each rank. Only one capture is in memory at a time."""
    draft = path.with_name(f".opblame-{secrets.token_hex(6)}.tmp")
    try:
        draft.touch(exist_ok=False)
        with closing(sqlite3.connect(draft)) as db:
            db.executescript(
                f"PRAGMA journal_mode = OFF; {RANKS_TABLES}"
                f"PRAGMA application_id = {RANKS_ID}; PRAGMA user_version = {RANKS_VERSION};"
            )
            for rank, (about, capture) in ranks.items():
                row = rank, as_json(about.device), as_json(alarms_in(about.notes)), capture.read_bytes()
                db.execute("INSERT INTO ranks (rank, device, alarms, capture) VALUES (?, ?, ?, ?)", row)
            db.commit()
        draft.replace(os.path.realpath(path))
    except sqlite3.OperationalError as error:
        raise disk_full(path.absolute().parent, "free some space, or choose another place with -o") from error
    except OSError as error:
        raise OpblameError(
            f"cannot write {path}: {error.strerror}", "choose another place with -o"
        ) from error
    finally:
        draft.unlink(missing_ok=True)


class StoredRanks:
    """A file of several ranks. A capture is read only when it is asked for."""

    def __init__(self, path: Path, shown: Path | None = None) -> None:
        """With `shown`, the file is a temporary one that goes by that name, and is read into memory."""
        self.path = shown or path
        self._db = open_in_memory(path.read_bytes()) if shown else open_read_only(path)
        try:
            check_format(self._db, self.path, "ranks", RANKS_VERSION)
            rows = self._db.execute("SELECT rank, device FROM ranks ORDER BY rank")
            self.summaries: dict[int, DeviceSummary] = {rank: json.loads(device) for rank, device in rows}
            rows = self._db.execute("SELECT rank, alarms FROM ranks ORDER BY rank")
            self.alarms: dict[int, list[str]] = {rank: json.loads(alarms) for rank, alarms in rows}
        except (sqlite3.DatabaseError, ValueError, TypeError) as error:
            raise damaged(self.path, error) from error
        if not self.summaries:
            raise damaged(self.path, "it has no rank")

    def rank_named(self, rank_id: str) -> int:
        """Returns the rank that `rank3`, or just `3`, stands for."""
        number = rank_id.removeprefix(RANK_PREFIX)
        if not number.isdecimal() or int(number) not in self.summaries:
            ids = [f"{RANK_PREFIX}{rank}" for rank in self.summaries]
            raise OpblameError(f"{self.path} has no rank '{rank_id}'", f"it has: {list_some(ids, 12)}")
        return int(number)

    def connect(self, rank: int) -> sqlite3.Connection:
        """Returns the capture of a rank, as a database in memory."""
        try:
            [(capture,)] = self._db.execute("SELECT capture FROM ranks WHERE rank = ?", (rank,))
        except sqlite3.DatabaseError as error:
            raise damaged(self.path, error) from error
        return open_held_capture(capture, self.path)

    def close(self) -> None:
        """Closes the file."""
        self._db.close()
