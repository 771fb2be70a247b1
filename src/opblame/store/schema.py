"""The tables of a capture, and how values too bulky for rows are packed."""

import json
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import sub
from pathlib import Path
from typing import Any

import zstandard

from opblame.io.files import head
from opblame.io.limits import unpacks_too_far
from opblame.model.compilation import Line, Listing, new_line
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.notes import with_types, with_types_by_text

APPLICATION_ID = int.from_bytes(b"OPBL", "big")
FORMAT_VERSION = 1

TABLES = """
CREATE TABLE about (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE blobs (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE nodes (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, type TEXT NOT NULL, line INTEGER NOT NULL,
    scope TEXT NOT NULL, place TEXT NOT NULL, fate TEXT, history INTEGER REFERENCES blobs);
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
"""

OPERATION_COLUMNS = (
    *("engine", "kind", "implementation", "direction", "tensors", "attributes", "auxiliary", "shape"),
    *("calls", "ms", "first_calls", "first_ms", "fastest_ms", "median_ms", "creations", "creation_ms"),
    "passed_over",
)
"""The columns of `operations` that hold the fields of a `Call`, and then the rest of an `Operation`."""

COMPARISON_ID = int.from_bytes(b"OPBC", "big")
COMPARISON_VERSION = 1

COMPARISON_TABLES = """
CREATE TABLE result (json BLOB NOT NULL);
CREATE TABLE sides (side TEXT PRIMARY KEY, capture BLOB NOT NULL);
CREATE TABLE inferences (round INTEGER NOT NULL, side TEXT NOT NULL, ms REAL NOT NULL, launches TEXT);
"""

_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(6, window_log=24, write_checksum=True)


def compress(data: bytes) -> bytes:
    return zstandard.ZstdCompressor(compression_params=_COMPRESSION).compress(data)


def decompress(data: bytes) -> str:
    if unpacks_too_far(len(data), size := zstandard.frame_content_size(data)):
        raise ValueError(f"a part of {len(data):,} bytes claims to hold {size:,}")
    return zstandard.decompress(data).decode()


def as_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), check_circular=False)


def pack_listing(listing: Listing) -> tuple[str, str]:
    """Its text, and all else as JSON.

    Many lines are alike but for where their origins start, and that moves in small steps.
    """
    texts, ops, parents, weights, origins, bases, nodes = (
        zip(*listing.lines, strict=True) if listing else [()] * 7
    )
    # Lines share their tuples, which can be long, so those go by identity.
    keys = list(zip(ops, weights, map(id, origins), bases, map(id, nodes), strict=True))
    kinds: dict[tuple[Any, ...], int] = {}
    numbers = {}
    for key, line in dict(zip(keys, listing.lines, strict=True)).items():
        own = line.origins
        offsets = (0,) if len(own) == 1 else tuple([origin - own[0] for origin in own])
        numbers[key] = kinds.setdefault((line.op, line.weight, offsets, line.basis, line.nodes), len(kinds))
    anchor = 0
    anchors = [anchor := own[0] if own else anchor for own in origins]
    steps = list(map(sub, anchors, [0, *anchors]))
    links = {
        "kinds": list(kinds),
        "lines": list(map(numbers.__getitem__, keys)),
        "steps": steps,
        "parents": parents,
    }
    text = "\n".join(texts)
    if text.count("\n") >= len(texts):
        text = "\n".join([each.replace("\n", "\\n") for each in texts])
    return text, as_json(links)


def unpack_lines(text: str, packed: str, numbers: Sequence[int] | None = None) -> list[Line]:
    """All the lines, or only those with these numbers."""
    links = json.loads(packed)
    kinds = [(*kind[:4], tuple(kind[4])) for kind in links["kinds"]]
    texts = text.split("\n") if links["lines"] else []
    columns = [texts, links["lines"], list(accumulate(links["steps"])), links["parents"]]
    if numbers is not None:
        columns = [[column[number - 1] for number in numbers] for column in columns]
    lines = []
    for line, kind, first, parent in zip(*columns, strict=True):
        op, weight, offsets, basis, nodes = kinds[kind]
        origins = (first,) if len(offsets) == 1 else tuple([first + offset for offset in offsets])
        lines.append(new_line((line, op, parent, weight, origins, basis, nodes)))
    return lines


def has_application_id(path: Path, number: int) -> bool:
    start = head(path, 72) if path.is_file() else b""
    return start.startswith(b"SQLite format 3") and start[68:] == number.to_bytes(4, "big")


def stored_notes(stored: Mapping[str, Any]) -> list[str]:
    """The notes of a capture's `about` or of a comparison's result, with their types."""
    notes = stored.get("notes", [])
    if "alarms" not in stored:
        return with_types_by_text(notes)
    return with_types(notes, stored["alarms"], stored["unmeasured"])


def pack_graph(graph: Graph) -> dict[str, Any]:
    """Without the attributes and the values of constants, which the stage's text has."""
    ops = [
        [
            op.line,
            op.name,
            op.type,
            op.inputs,
            op.outputs,
            op.details,
            {k: pack_graph(v) for k, v in op.bodies.items()},
        ]
        for op in graph.ops
    ]
    lists = {"inputs": graph.inputs, "outputs": graph.outputs, "constants": list(graph.constants)}
    return {**lists, "tensors": graph.tensors, "ops": ops}


def unpack_graph(packed: dict[str, Any]) -> Graph:
    ops = [
        Op(
            name,
            kind,
            inputs,
            outputs,
            {},
            {k: unpack_graph(v) for k, v in bodies.items()},
            details,
            line=line,
        )
        for line, name, kind, inputs, outputs, details, bodies in packed["ops"]
    ]
    tensors = {
        name: Tensor(dtype, None if shape is None else tuple(shape), layout)
        for name, (dtype, shape, layout) in packed["tensors"].items()
    }
    return Graph(packed["inputs"], packed["outputs"], ops, tensors, dict.fromkeys(packed["constants"], ""))
