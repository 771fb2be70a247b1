"""Defines the tables of a capture and of a comparison, and how to recognise either file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opblame.io.files import head
from opblame.model.notes import with_types, with_types_by_text

APPLICATION_ID = int.from_bytes(b"OPBL", "big")
"""This number in SQLite's header marks a database as a capture."""
FORMAT_VERSION = 1
"""A capture states this as SQLite's `user_version`. A file with a higher one is refused."""

_APPLICATION_ID_OFFSET = 68
_APPLICATION_ID_BYTES = 4

TABLES = """
CREATE TABLE about (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE blobs (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE nodes (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, type TEXT NOT NULL, line INTEGER NOT NULL,
    scope TEXT NOT NULL, place TEXT NOT NULL, fate TEXT, history INTEGER REFERENCES blobs);
CREATE TABLE python_files (id INTEGER PRIMARY KEY, path TEXT NOT NULL, owner TEXT NOT NULL);
CREATE TABLE python_lines (
    file INTEGER NOT NULL REFERENCES python_files, line INTEGER NOT NULL, text TEXT NOT NULL);
CREATE TABLE python_frames (
    stack INTEGER NOT NULL, depth INTEGER NOT NULL, file INTEGER NOT NULL REFERENCES python_files,
    line INTEGER NOT NULL, function TEXT NOT NULL, is_guess INTEGER NOT NULL);
CREATE TABLE python_stacks (node INTEGER PRIMARY KEY REFERENCES nodes, stack INTEGER NOT NULL);
CREATE TABLE stages (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, title TEXT NOT NULL, kind TEXT NOT NULL,
    base TEXT, whole INTEGER NOT NULL, ops INTEGER NOT NULL, ops_with_origin INTEGER NOT NULL,
    ops_inferred INTEGER NOT NULL, origins_lost INTEGER NOT NULL, removed TEXT NOT NULL,
    added TEXT NOT NULL, text INTEGER NOT NULL REFERENCES blobs, links INTEGER NOT NULL REFERENCES blobs,
    edits INTEGER NOT NULL REFERENCES blobs);
CREATE TABLE graphs (stage TEXT PRIMARY KEY, graph INTEGER NOT NULL REFERENCES blobs);
CREATE TABLE code (architecture TEXT NOT NULL, instructions INTEGER NOT NULL REFERENCES blobs);
CREATE TABLE kernels (name TEXT NOT NULL, first_line INTEGER NOT NULL, last_line INTEGER NOT NULL);
CREATE TABLE launches (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL, kernel TEXT, nodes TEXT NOT NULL,
    basis TEXT, inserted INTEGER NOT NULL, site TEXT, lead TEXT, within INTEGER REFERENCES launches,
    ms REAL NOT NULL, calls REAL NOT NULL, samples INTEGER NOT NULL, flops REAL, bytes REAL);
CREATE TABLE overheads (
    launch INTEGER PRIMARY KEY REFERENCES launches, profiler_ms REAL NOT NULL, waiting_ms REAL NOT NULL);
CREATE TABLE limits (
    launch INTEGER PRIMARY KEY REFERENCES launches, compute_ms REAL NOT NULL, memory_ms REAL NOT NULL);
CREATE TABLE findings (
    kind TEXT NOT NULL, text TEXT NOT NULL, ms REAL NOT NULL, launches TEXT NOT NULL, evidence TEXT NOT NULL);
CREATE TABLE remarks (
    node INTEGER NOT NULL REFERENCES nodes, kind TEXT NOT NULL, applied INTEGER NOT NULL, text TEXT NOT NULL);
CREATE TABLE plan (stage TEXT NOT NULL, arenas TEXT NOT NULL, source TEXT NOT NULL);
CREATE TABLE buffers (
    name TEXT NOT NULL, bytes INTEGER NOT NULL, first_line INTEGER NOT NULL, last_line INTEGER NOT NULL,
    writers TEXT NOT NULL, readers TEXT NOT NULL, views TEXT NOT NULL, arena TEXT NOT NULL, offset INTEGER);
CREATE TABLE operations (
    id INTEGER PRIMARY KEY, engine TEXT NOT NULL, kind TEXT NOT NULL, implementation TEXT NOT NULL,
    direction TEXT NOT NULL, tensors TEXT NOT NULL, attributes TEXT, auxiliary TEXT NOT NULL,
    shape TEXT NOT NULL, calls INTEGER NOT NULL, ms REAL NOT NULL, first_calls INTEGER NOT NULL,
    first_ms REAL NOT NULL, fastest_ms REAL, median_ms REAL, creations INTEGER NOT NULL,
    creation_ms REAL NOT NULL, passed_over TEXT NOT NULL);
CREATE TABLE log (lines TEXT NOT NULL, skipped TEXT NOT NULL);
CREATE TABLE inferences (
    id INTEGER PRIMARY KEY, profiled INTEGER NOT NULL, counted INTEGER NOT NULL, ms REAL NOT NULL);
CREATE TABLE tracks (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, number INTEGER NOT NULL);
CREATE TABLE spans (
    inference INTEGER NOT NULL REFERENCES inferences, launch INTEGER NOT NULL REFERENCES launches,
    start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, track INTEGER NOT NULL REFERENCES tracks);
CREATE TABLE samples (
    time_ns INTEGER NOT NULL, thread INTEGER NOT NULL, address INTEGER, launch INTEGER REFERENCES launches);
CREATE TABLE line_times (
    stage INTEGER NOT NULL REFERENCES stages, launch INTEGER NOT NULL REFERENCES launches,
    line INTEGER NOT NULL, node INTEGER REFERENCES nodes, ms REAL NOT NULL, samples INTEGER NOT NULL,
    basis TEXT NOT NULL);
CREATE INDEX line_times_by_stage ON line_times (stage);
CREATE TABLE landmarks (
    stage INTEGER NOT NULL REFERENCES stages, launch INTEGER NOT NULL REFERENCES launches,
    site INTEGER NOT NULL, lead INTEGER NOT NULL, PRIMARY KEY (stage, launch)) WITHOUT ROWID;
CREATE TABLE device_launches (kind TEXT NOT NULL, reason TEXT, op TEXT NOT NULL, shapes TEXT NOT NULL);
CREATE TABLE device_tracks (device TEXT NOT NULL, stream TEXT NOT NULL);
CREATE TABLE device_events (name TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE host_tracks (name TEXT NOT NULL);
CREATE TABLE host_names (name TEXT NOT NULL);
CREATE TABLE host_events (name TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE host_timeline (capture BLOB NOT NULL);
"""

OPERATION_COLUMNS = (
    *("engine", "kind", "implementation", "direction", "tensors", "attributes", "auxiliary", "shape"),
    *("calls", "ms", "first_calls", "first_ms", "fastest_ms", "median_ms", "creations", "creation_ms"),
    "passed_over",
)
"""These columns of `operations` hold the fields of a `Call`, and then the rest of an `Operation`."""

COMPARISON_ID = int.from_bytes(b"OPBC", "big")
"""This number in SQLite's header marks a database as a comparison."""
COMPARISON_VERSION = 1

COMPARISON_TABLES = """
CREATE TABLE result (json BLOB NOT NULL);
CREATE TABLE sides (side TEXT PRIMARY KEY, capture BLOB NOT NULL);
CREATE TABLE inferences (round INTEGER NOT NULL, side TEXT NOT NULL, ms REAL NOT NULL, launches TEXT);
"""

PROGRAM_ID = int.from_bytes(b"OPBP", "big")
"""This number in SQLite's header marks a database as a program."""
PROGRAM_VERSION = 1

PROGRAM_TABLES = """
CREATE TABLE program (json BLOB NOT NULL);
CREATE TABLE captures (id TEXT PRIMARY KEY, capture BLOB NOT NULL);
"""

RANKS_ID = int.from_bytes(b"OPBR", "big")
"""This number in SQLite's header marks a database as that of several ranks."""
RANKS_VERSION = 1

RANKS_TABLES = """
CREATE TABLE ranks (rank INTEGER PRIMARY KEY, device TEXT NOT NULL, alarms TEXT NOT NULL,
    capture BLOB NOT NULL);
"""


def as_json(value: Any) -> str:
    """Returns a value as JSON without spaces."""
    return json.dumps(value, separators=(",", ":"), check_circular=False)


def has_application_id(path: Path, number: int) -> bool:
    """Says whether the path is an SQLite file whose header has this application id."""
    if not path.is_file():
        return False
    header = head(path, _APPLICATION_ID_OFFSET + _APPLICATION_ID_BYTES)
    expected = number.to_bytes(_APPLICATION_ID_BYTES, "big")
    return header.startswith(b"SQLite format 3") and header[_APPLICATION_ID_OFFSET:] == expected


def stored_notes(stored: Mapping[str, Any]) -> list[str]:
    """Returns the notes of a capture's `about` or of a comparison's result, with their types."""
    notes = stored.get("notes", [])
    if "alarms" not in stored:
        return with_types_by_text(notes)
    return with_types(notes, stored["alarms"], stored["unmeasured"])
