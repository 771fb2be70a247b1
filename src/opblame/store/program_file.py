"""Reads and writes the file of a program: what is known of its run, and the capture of each workload."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeVar

import zstandard

from opblame.io.databases import open_read_only
from opblame.io.files import write_whole
from opblame.model.errors import OpblameError
from opblame.model.notes import alarms_in, unmeasured_in
from opblame.model.privacy import shareable_message
from opblame.model.program import Program, Workload
from opblame.model.text import list_some
from opblame.store.containers import check_format, named_part, open_held_capture
from opblame.store.packing import compress, decompress
from opblame.store.schema import (
    PROGRAM_ID,
    PROGRAM_TABLES,
    PROGRAM_VERSION,
    as_json,
    has_application_id,
    stored_notes,
)
from opblame.store.seal import damaged

WHOLE = ""
"""An imported profile also has one capture of all its inferences, under this id."""

_MAX_IDS_IN_HINT = 12
Stored = TypeVar("Stored", Program, Workload)


def is_program(path: Path) -> bool:
    """Says whether the path is a program's file."""
    return has_application_id(path, PROGRAM_ID)


def named_workload(path: Path) -> tuple[Path, str] | None:
    """Returns the file and the id that a path like `run.opb:decode` stands for, or None for another path."""
    return named_part(path, PROGRAM_ID)


def write_program(path: Path, program: Program, captures: Mapping[str, Path]) -> None:
    """Writes a program. `captures` has the file of each workload that has one, by its id."""
    stored = asdict(program)
    notes = [type(note)(shareable_message(note)) for note in program.notes]
    stored |= {"notes": notes, "alarms": alarms_in(notes), "unmeasured": unmeasured_in(notes)}
    for workload in stored["workloads"]:
        workload["problem"] = workload["problem"] and shareable_message(workload["problem"])
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(
            f"{PROGRAM_TABLES} PRAGMA application_id = {PROGRAM_ID}; PRAGMA user_version = {PROGRAM_VERSION};"
        )
        db.execute("INSERT INTO program (json) VALUES (?)", [compress(as_json(stored).encode())])
        for workload_id, capture in captures.items():
            db.execute(
                "INSERT INTO captures (id, capture) VALUES (?, ?)", (workload_id, capture.read_bytes())
            )
        db.commit()
        write_whole(path, db.serialize())


def _with_known_fields(kind: type[Stored], stored: Mapping[str, Any]) -> Stored:
    """A later release may add keys without changing the format's number."""
    return kind(**{field.name: stored[field.name] for field in fields(kind) if field.name in stored})


class StoredProgram:
    """A program's file, read into memory."""

    def __init__(self, path: Path, shown: Path | None = None) -> None:
        self.path = shown or path
        with closing(open_read_only(path)) as db:
            try:
                check_format(db, self.path, "program", PROGRAM_VERSION)
                [(packed,)] = db.execute("SELECT json FROM program")
                stored = json.loads(decompress(packed))
                self._captures: dict[str, bytes] = dict(db.execute("SELECT id, capture FROM captures"))
                self.program = _with_known_fields(Program, stored)
                self.program.workloads = [_with_known_fields(Workload, each) for each in stored["workloads"]]
                self.program.notes = stored_notes(stored)
            except (sqlite3.DatabaseError, zstandard.ZstdError, ValueError, KeyError, TypeError) as error:
                raise damaged(self.path, error) from error

    def has_capture(self, workload_id: str) -> bool:
        """Says whether a workload, or `WHOLE`, has a capture."""
        return workload_id in self._captures

    def how_to_name_one(self) -> str:
        """Returns a hint that lists the workloads that have a capture."""
        ids = [workload.id for workload in self.program.workloads if self.has_capture(workload.id)]
        if not ids:
            return "`opblame top` on it says why none has a capture"
        return f"name one, as {self.path}:{ids[0]}; they are: {list_some(ids, _MAX_IDS_IN_HINT)}"

    def connect(self, workload_id: str) -> sqlite3.Connection:
        """Returns the capture of a workload, as a database in memory."""
        if not self.has_capture(workload_id):
            for workload in self.program.workloads:
                if workload.id == workload_id:
                    raise OpblameError(
                        f"{self.path}:{workload_id} has no capture: {workload.problem}",
                        "`opblame top` on the whole has the times of its calls",
                    )
            raise OpblameError(f"{self.path} has no workload '{workload_id}'", self.how_to_name_one())
        return open_held_capture(self._captures[workload_id], self.path)
