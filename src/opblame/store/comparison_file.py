"""Reads and writes the file of a comparison: its answer, all its times, and the capture of each side."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import zstandard

from opblame.io.databases import open_read_only
from opblame.io.files import write_whole
from opblame.model.notes import alarms_in, unmeasured_in
from opblame.model.privacy import shareable_message, without_folders
from opblame.store.containers import check_format, named_part, open_held_capture
from opblame.store.packing import compress, decompress
from opblame.store.schema import (
    COMPARISON_ID,
    COMPARISON_TABLES,
    COMPARISON_VERSION,
    as_json,
    has_application_id,
    stored_notes,
)
from opblame.store.seal import damaged

SIDES = ("A", "B")


def is_comparison(path: Path) -> bool:
    """Says whether the path is a comparison's file."""
    return has_application_id(path, COMPARISON_ID)


def named_side(path: Path) -> tuple[Path, str] | None:
    """Returns the file and the side that a path like `change.opb:B` stands for, or None for another path."""
    named = named_part(path, COMPARISON_ID)
    if named is None:
        return None
    comparison, side = named
    return (comparison, side.upper()) if side.upper() in SIDES else None


def _shareable(result: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the result without this machine's folders. Its names come from captures, which have none."""
    shareable = dict(result)
    for key in ("notes", "alarms", "unmeasured"):
        shareable[key] = [shareable_message(note) for note in result[key]]
    if result["stopped"]:
        shareable["stopped"] = shareable_message(result["stopped"])
    if repro := result["repro"]:
        shareable["repro"] = repro | {"folder": without_folders(repro["folder"])}
    return shareable


def write_comparison(
    path: Path, result: Mapping[str, object], captures: Sequence[Path], inferences: Iterable[Sequence[object]]
) -> None:
    """Writes a comparison. `captures` are the files of its sides, and `inferences` the rows of that table."""
    packed_result = compress(as_json(_shareable(result)).encode())
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(
            f"{COMPARISON_TABLES} PRAGMA application_id = {COMPARISON_ID};"
            f"PRAGMA user_version = {COMPARISON_VERSION};"
        )
        db.execute("INSERT INTO result (json) VALUES (?)", [packed_result])
        for side, capture in zip(SIDES, captures, strict=True):
            db.execute("INSERT INTO sides (side, capture) VALUES (?, ?)", (side, capture.read_bytes()))
        db.executemany("INSERT INTO inferences (round, side, ms, launches) VALUES (?, ?, ?, ?)", inferences)
        db.commit()
        write_whole(path, db.serialize())


def _read_blob(path: Path, query: str, *values: str) -> bytes:
    """Returns the one value that the query selects, after checking the file's format."""
    with closing(open_read_only(path)) as db:
        try:
            check_format(db, path, "comparison", COMPARISON_VERSION)
            [(value,)] = db.execute(query, values)
        except (sqlite3.DatabaseError, ValueError) as error:
            raise damaged(path, error) from error
    return bytes(value)


def _add_later_keys(result: dict[str, Any]) -> None:
    """Completes an answer that an earlier release stored. Its rows' times are means."""
    for key, value in {"by": "node", "error_share": 1.0, "gate": None, "layers": []}.items():
        result.setdefault(key, value)
    for side in (result["a"], result["b"]):
        side.setdefault("label", None)
    for row in (*result["rows"], *result["pooled"]):
        row.setdefault("a_mean_ms", row["a_ms"])
        row.setdefault("b_mean_ms", row["b_ms"])
        row.setdefault("accuracy", None)


def read_result(path: Path) -> Any:
    """Returns a comparison's answer, in the form of its JSON."""
    try:
        result = json.loads(decompress(_read_blob(path, "SELECT json FROM result")))
        notes = stored_notes(result)
        _add_later_keys(result)
    except (zstandard.ZstdError, ValueError, KeyError, AttributeError) as error:
        raise damaged(path, error) from error
    return result | {"notes": notes, "alarms": alarms_in(notes), "unmeasured": unmeasured_in(notes)}


def read_inferences(path: Path) -> list[Any]:
    """Returns the rows of the table of inferences, in the order in which they were written."""
    with closing(open_read_only(path)) as db:
        try:
            return db.execute("SELECT round, side, ms, launches FROM inferences ORDER BY rowid").fetchall()
        except sqlite3.DatabaseError as error:
            raise damaged(path, error) from error


def read_side(path: Path, side: str) -> sqlite3.Connection:
    """Returns the capture of one side, as a database in memory."""
    return open_held_capture(_read_blob(path, "SELECT capture FROM sides WHERE side = ?", side), path)
