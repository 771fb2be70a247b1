"""The tables of a capture, and how values too bulky for rows are packed."""

import json
from typing import Any

import zstandard

from opblame.model.program import Line, Listing

APPLICATION_ID = int.from_bytes(b"OPBL", "big")
FORMAT_VERSION = 1

TABLES = """
CREATE TABLE about (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE blobs (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE nodes (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, type TEXT NOT NULL, line INTEGER NOT NULL,
    scope TEXT NOT NULL, place TEXT NOT NULL, history INTEGER REFERENCES blobs);
CREATE TABLE stages (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, title TEXT NOT NULL, kind TEXT NOT NULL,
    base TEXT, whole INTEGER NOT NULL, ops INTEGER NOT NULL, ops_with_origin INTEGER NOT NULL,
    ops_inferred INTEGER NOT NULL, origins_lost INTEGER NOT NULL, removed TEXT NOT NULL,
    added TEXT NOT NULL, text INTEGER NOT NULL REFERENCES blobs, links INTEGER NOT NULL REFERENCES blobs,
    edits INTEGER NOT NULL REFERENCES blobs);
CREATE TABLE code (architecture TEXT NOT NULL, instructions INTEGER NOT NULL REFERENCES blobs);
CREATE TABLE kernels (name TEXT NOT NULL, first_line INTEGER NOT NULL, last_line INTEGER NOT NULL);
CREATE TABLE launches (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL, kernel TEXT, nodes TEXT NOT NULL,
    basis TEXT, inserted INTEGER NOT NULL, site TEXT, lead TEXT,
    ms REAL NOT NULL, calls REAL NOT NULL, samples INTEGER NOT NULL);
CREATE TABLE inferences (
    id INTEGER PRIMARY KEY, profiled INTEGER NOT NULL, counted INTEGER NOT NULL, ms REAL NOT NULL);
CREATE TABLE spans (
    inference INTEGER NOT NULL REFERENCES inferences, launch INTEGER NOT NULL REFERENCES launches,
    start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL);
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
"""

_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(6, window_log=24, write_checksum=True)


def compress(data: bytes) -> bytes:
    return zstandard.ZstdCompressor(compression_params=_COMPRESSION).compress(data)


def as_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def pack_listing(listing: Listing) -> tuple[str, str]:
    """Its text, and all else as JSON. Most lines share their op, origins and nodes with many others."""
    kinds: dict[tuple[Any, ...], int] = {}
    lines = [kinds.setdefault((line.op, *line[3:]), len(kinds)) for line in listing.lines]
    links = {"kinds": list(kinds), "lines": lines, "parents": [line.parent for line in listing.lines]}
    return "\n".join(line.text for line in listing.lines), as_json(links)


def unpack_listing(text: str, packed: str) -> Listing:
    links = json.loads(packed)
    kinds = [
        (op, (weight, tuple(up), basis, tuple(nodes))) for op, weight, up, basis, nodes in links["kinds"]
    ]
    rows = zip(text.split("\n") if links["lines"] else (), links["lines"], links["parents"], strict=True)
    return Listing(
        [Line._make((line, kinds[kind][0], parent, *kinds[kind][1])) for line, kind, parent in rows]
    )
