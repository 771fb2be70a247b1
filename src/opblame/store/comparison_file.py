"""The file of a comparison: its answer, every time that it measured, and the capture of each side."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import zstandard

from opblame.io.files import write_whole
from opblame.model.errors import OpblameError
from opblame.model.notes import alarms_in, unmeasured_in
from opblame.model.privacy import shareable_message, without_folders
from opblame.store.schema import (
    COMPARISON_ID,
    COMPARISON_TABLES,
    COMPARISON_VERSION,
    as_json,
    compress,
    decompress,
    has_application_id,
    stored_notes,
)
from opblame.store.seal import check_seal, damaged

SIDES = ("A", "B")


def is_comparison(path: Path) -> bool:
    return has_application_id(path, COMPARISON_ID)


def named_side(path: Path) -> tuple[Path, str] | None:
    """`change.opb:B` stands for that side's capture."""
    name, _, side = path.name.rpartition(":")
    if name and side.upper() in SIDES and not path.exists() and is_comparison(path.parent / name):
        return path.parent / name, side.upper()
    return None


def _shareable(result: Mapping[str, Any]) -> dict[str, Any]:
    """The result without this machine's folders. Its names come from captures, which have none."""
    kept = dict(result)
    for key in ("notes", "alarms", "unmeasured"):
        kept[key] = list(map(shareable_message, result[key]))
    if result["stopped"]:
        kept["stopped"] = shareable_message(result["stopped"])
    if repro := result["repro"]:
        kept["repro"] = repro | {"folder": without_folders(repro["folder"])}
    return kept


def write_comparison(
    path: Path, result: Mapping[str, object], captures: Sequence[Path], inferences: Iterable[Sequence[object]]
) -> None:
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(
            f"{COMPARISON_TABLES} PRAGMA application_id = {COMPARISON_ID};"
            f"PRAGMA user_version = {COMPARISON_VERSION};"
        )
        db.execute("INSERT INTO result (json) VALUES (?)", [compress(as_json(_shareable(result)).encode())])
        db.executemany(
            "INSERT INTO sides (side, capture) VALUES (?, ?)",
            zip(SIDES, map(Path.read_bytes, captures), strict=True),
        )
        db.executemany("INSERT INTO inferences (round, side, ms, launches) VALUES (?, ?, ?, ?)", inferences)
        db.commit()
        write_whole(path, db.serialize())


def _value(path: Path, query: str, *values: str) -> bytes:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as db:
        try:
            [(version,)] = db.execute("PRAGMA user_version")
            if version > COMPARISON_VERSION:
                raise OpblameError(
                    f"{path} has comparison format {version}, and this opblame reads up to "
                    f"{COMPARISON_VERSION}",
                    "upgrade opblame",
                )
            [(value,)] = db.execute(query, values)
        except (sqlite3.DatabaseError, ValueError) as error:
            raise damaged(path, error) from error
    return bytes(value)


def read_result(path: Path) -> Any:
    try:
        result = json.loads(decompress(_value(path, "SELECT json FROM result")))
        notes = stored_notes(result)
    except (zstandard.ZstdError, ValueError, KeyError, AttributeError) as error:
        raise damaged(path, error) from error
    return result | {"notes": notes, "alarms": alarms_in(notes), "unmeasured": unmeasured_in(notes)}


def read_side(path: Path, side: str) -> sqlite3.Connection:
    check_seal(data := _value(path, "SELECT capture FROM sides WHERE side = ?", side), path)
    connection = sqlite3.connect(":memory:")
    connection.deserialize(data)
    return connection
