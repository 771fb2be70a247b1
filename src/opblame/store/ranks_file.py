"""Reads and writes the file of several ranks of one job, which has the capture of each."""

import json
import os
import secrets
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from opblame.model.capture import About
from opblame.model.device import DeviceSummary
from opblame.model.errors import OpblameError, disk_full
from opblame.model.notes import alarms_in
from opblame.model.text import list_some
from opblame.store.schema import RANKS_ID, RANKS_TABLES, RANKS_VERSION, as_json, has_application_id
from opblame.store.seal import check_seal, damaged

RANK_PREFIX = "rank"


def is_ranks(path: Path) -> bool:
    """Says whether the path is a file of several ranks."""
    return has_application_id(path, RANKS_ID)


def named_rank(path: Path) -> tuple[Path, str] | None:
    """Returns the file and the id that a path like `job.opb:rank3` stands for, or None for another path."""
    name, _, rank_id = path.name.rpartition(":")
    if not name or not rank_id or path.exists():
        return None
    return (path.parent / name, rank_id) if is_ranks(path.parent / name) else None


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
        if shown:
            self._db = sqlite3.connect(":memory:")
            self._db.deserialize(path.read_bytes())
        else:
            self._db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)
        try:
            [(version,)] = self._db.execute("PRAGMA user_version")
            if version > RANKS_VERSION:
                raise OpblameError(
                    f"{self.path} has ranks format {version}, and this opblame reads up to {RANKS_VERSION}",
                    "upgrade opblame",
                )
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
        check_seal(capture, self.path)
        connection = sqlite3.connect(":memory:")
        connection.deserialize(capture)
        return connection

    def close(self) -> None:
        """Closes the file."""
        self._db.close()
