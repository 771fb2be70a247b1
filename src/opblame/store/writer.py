"""Writes a capture under a temporary name, and gives it its real one only when it is whole.

All text loses the folders of its paths on the way in, so that no backend and no importer can leak one.
"""

import hashlib
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from opblame.model.capture import About
from opblame.model.compilation import (
    Code,
    Edit,
    Fate,
    Launch,
    Listing,
    Node,
    NodeChange,
    Remark,
    Stage,
    scope_of,
)
from opblame.model.errors import OpblameError, disk_full
from opblame.model.graph import Graph
from opblame.model.library_log import Log
from opblame.model.memory import Buffer, Plan
from opblame.model.notes import alarms_in, unmeasured_in
from opblame.model.privacy import shareable_message, without_file_folders
from opblame.model.profile import Profile
from opblame.model.timing import Finding, Landmark, LaunchTime, LineTime, Track, Work
from opblame.store.reader import CaptureFile
from opblame.store.schema import (
    APPLICATION_ID,
    FORMAT_VERSION,
    OPERATION_COLUMNS,
    TABLES,
    as_json,
    compress,
    pack_graph,
    pack_listing,
)
from opblame.store.seal import BLANK, seal

_TABLES_WITHOUT_NAMES = ("blobs", "inferences", "spans", "samples", "line_times", "landmarks", "operations")
"""These are the long tables, in which no path can stand."""

_Row = dict[str, Any]
"""A row's values by the names of their columns."""


def _without_paths(nodes: Sequence[Node]) -> Iterator[Node]:
    """Two files of one name in different folders must still make two names."""
    taken = {node.name for node in nodes}
    for node in nodes:
        name = without_file_folders(node.name)
        if name == node.name:
            yield node
            continue
        while name in taken:
            name += "'"
        taken.add(name)
        yield node._replace(
            name=name, scope=scope_of(name) if node.scope == scope_of(node.name) else node.scope
        )


def _json_or_null(value: object) -> str | None:
    return None if value is None else as_json(value)


def _float_or_null(count: int | None) -> float | None:
    """A count of operations can be too large for SQLite's integers."""
    return None if count is None else float(count)


def _node_row(index: int, node: Node) -> _Row:
    return {
        "id": index,
        "name": node.name,
        "type": node.type,
        "line": node.line,
        "scope": node.scope,
        "place": node.where,
        "fate": node.fate,
    }


def _launch_row(index: int, launch: Launch, time: LaunchTime) -> _Row:
    return {
        "id": index,
        "name": launch.name,
        "type": launch.type,
        "kernel": launch.kernel,
        "nodes": as_json(launch.nodes),
        "basis": launch.basis,
        "inserted": launch.inserted,
        "site": _json_or_null(launch.site),
        "lead": _json_or_null(launch.lead),
        "within": launch.within,
        "ms": time.ms,
        "calls": time.calls,
        "samples": time.samples,
    }


def _buffer_row(buffer: Buffer) -> _Row:
    return {
        "name": buffer.name,
        "bytes": buffer.bytes,
        "first_line": buffer.first,
        "last_line": buffer.last,
        "writers": as_json(buffer.writers),
        "readers": as_json(buffer.readers),
        "views": as_json(buffer.views),
        "arena": buffer.arena,
        "offset": buffer.offset,
    }


def _finding_row(finding: Finding) -> _Row:
    return {
        "kind": finding.kind,
        "text": finding.text,
        "ms": finding.ms,
        "launches": as_json(finding.launches),
        "evidence": finding.evidence,
    }


class CaptureWriter:
    """Leaving the block without `finish` leaves no file behind."""

    def __init__(self, path: Path, about: About | None = None) -> None:
        self.about = about or About("", "", "", "", "")
        self.stages: dict[str, int] = {}
        self._path = path
        self._temporary = path.with_name(f".opblame-{secrets.token_hex(6)}.tmp")
        self._graphs: dict[str, Graph] = {}
        self._blobs: dict[bytes, int] = {}
        self._histories: dict[int, list[str]] = {}

    def __enter__(self) -> Self:
        try:
            self._temporary.touch(exist_ok=False)
        except OSError as error:
            raise OpblameError(
                f"cannot write {self._path}: {error.strerror}", "choose another place with -o"
            ) from error
        self._db = sqlite3.connect(self._temporary)
        try:
            self._db.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; {TABLES}"
                f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
            )
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._db.close()
        self._temporary.unlink(missing_ok=True)
        name = getattr(error, "sqlite_errorname", "")
        if name == "SQLITE_FULL" or name.startswith("SQLITE_IOERR"):
            raise disk_full(
                self._path.absolute().parent, "free some, or choose another place with -o"
            ) from error

    def so_far(self) -> CaptureFile:
        return CaptureFile(self._path, self._db, self.about, self._graphs)

    def add_nodes(self, nodes: Sequence[Node]) -> None:
        self._insert("nodes", [_node_row(index, node) for index, node in enumerate(_without_paths(nodes))])

    def add_stage(
        self,
        stage: Stage,
        listing: Listing,
        edits: Sequence[Edit] = (),
        changes: Mapping[int, NodeChange] | None = None,
    ) -> None:
        text, links = pack_listing(listing)
        row = {
            "id": self.stages.setdefault(stage.name, len(self.stages)),
            "name": stage.name,
            "title": stage.title,
            "kind": stage.kind,
            "base": stage.base,
            "whole": stage.whole,
            "ops": stage.ops,
            "ops_with_origin": stage.ops_with_origin,
            "ops_inferred": stage.ops_inferred,
            "origins_lost": stage.origins_lost,
            "removed": as_json(stage.removed),
            "added": as_json(stage.added),
            "text": self._blob(text),
            "links": self._blob(links),
            "edits": self._blob(as_json(edits)),
        }
        self._insert("stages", [row])
        for node, change in (changes or {}).items():
            self._histories.setdefault(node, []).append(as_json(change))

    def add_graph(self, stage: str, graph: Graph) -> None:
        self._graphs[stage] = graph

    def add_fates(self, fates: Mapping[int, Fate]) -> None:
        rows = ((fate, node) for node, fate in fates.items())
        self._db.executemany("UPDATE nodes SET fate = ? WHERE id = ?", rows)

    def add_efficiency(self, work: Sequence[Work], findings: Sequence[Finding]) -> None:
        rows = (
            (_float_or_null(own.flops), _float_or_null(own.bytes), index) for index, own in enumerate(work)
        )
        self._db.executemany("UPDATE launches SET flops = ?, bytes = ? WHERE id = ?", rows)
        self._insert("findings", [_finding_row(finding) for finding in findings])

    def add_code(self, code: Code) -> None:
        instructions = self._blob(as_json({"addresses": code.addresses, "bytes": code.encodings}))
        self._insert("code", [{"architecture": code.architecture, "instructions": instructions}])
        self._insert_tuples("kernels", ("name", "first_line", "last_line"), code.kernels)

    def add_remarks(self, remarks: Sequence[Remark]) -> None:
        self._insert_tuples("remarks", ("node", "kind", "applied", "text"), remarks)

    def add_plan(self, plan: Plan) -> None:
        self._insert("plan", [{"stage": plan.stage, "arenas": as_json(plan.arenas), "source": plan.source}])
        self._insert("buffers", [_buffer_row(buffer) for buffer in plan.buffers])

    def add_profile(self, launches: Sequence[Launch], profile: Profile) -> None:
        self._add_inferences(profile)
        self._add_spans_and_samples(profile)
        timed = list(enumerate(zip(launches, profile.totals, strict=True)))
        self._insert("launches", [_launch_row(index, launch, time) for index, (launch, time) in timed])
        overheads = [
            {"launch": index, "profiler_ms": time.profiler_ms, "waiting_ms": time.waiting_ms}
            for index, time in enumerate(profile.totals)
            if time.profiler_ms or time.waiting_ms
        ]
        self._insert("overheads", overheads)

    def _add_inferences(self, profile: Profile) -> None:
        """A profiled inference has its position as its id, by which spans refer to it."""
        columns = ("id", "profiled", "counted", "ms")
        profiled = (
            (index, True, index not in profile.disturbed, inference.ms)
            for index, inference in enumerate(profile.inferences)
        )
        self._insert_tuples("inferences", columns, profiled)
        plain = ((None, False, True, inference.ms) for inference in profile.plain_inferences)
        self._insert_tuples("inferences", columns, plain)

    def _add_spans_and_samples(self, profile: Profile) -> None:
        """Times are stored from the first launch on, since the clock's own zero is the machine's boot."""
        zero = min((span.start for inference in profile.inferences for span in inference.spans), default=0)
        tracks: dict[Track, int] = {}
        spans = (
            (
                index,
                span.launch,
                span.start - zero,
                span.end - zero,
                tracks.setdefault(span.track, len(tracks)),
            )
            for index, inference in enumerate(profile.inferences)
            for span in inference.spans
        )
        self._insert_tuples("spans", ("inference", "launch", "start_ns", "end_ns", "track"), spans)
        rows = [{"id": index, "kind": track.kind, "number": track.number} for track, index in tracks.items()]
        self._insert("tracks", rows)
        samples = ((each.time - zero, each.thread, each.address, each.launch) for each in profile.samples)
        self._insert_tuples("samples", ("time_ns", "thread", "address", "launch"), samples)

    def add_times(self, stage: str, times: Iterable[LineTime], landmarks: Mapping[int, Landmark]) -> None:
        number = self.stages[stage]
        self._insert_tuples(
            "line_times",
            ("stage", "launch", "line", "node", "ms", "samples", "basis"),
            (
                (number, time.launch, time.line, time.node, time.ms, time.samples, time.basis)
                for time in times
            ),
        )
        self._insert_tuples(
            "landmarks",
            ("stage", "launch", "site", "lead"),
            ((number, launch, landmark.site, landmark.lead) for launch, landmark in landmarks.items()),
        )

    def add_log(self, log: Log) -> None:
        rows = (
            (index, *call, *times, as_json(passed_over))
            for index, (call, *times, passed_over) in enumerate(log.operations)
        )
        self._insert_tuples("operations", ("id", *OPERATION_COLUMNS), rows)
        self._insert("log", [{"lines": as_json(log.lines), "skipped": as_json(log.skipped)}])

    def finish(self, path: Path) -> None:
        for node, changes in self._histories.items():
            blob = self._blob(f"[{','.join(changes)}]")
            self._db.execute("UPDATE nodes SET history = ? WHERE id = ?", (blob, node))
        for stage, graph in self._graphs.items():
            self._insert("graphs", [{"stage": stage, "graph": self._blob(as_json(pack_graph(graph)))}])
        notes = [type(note)(shareable_message(note)) for note in self.about.notes]
        about = asdict(self.about) | {
            "failure": self.about.failure and shareable_message(self.about.failure),
            "notes": notes,
            "alarms": alarms_in(notes),
            "unmeasured": unmeasured_in(notes),
        }
        self._insert("about", [{"key": key, "value": as_json(value)} for key, value in about.items()])
        self._insert("about", [{"key": "seal", "value": as_json(BLANK)}])
        self._db.commit()
        self._db.close()
        try:
            seal(self._temporary)
            self._temporary.replace(path)
        except OSError as error:
            raise OpblameError(
                f"cannot write {path}: {error.strerror}", "choose another place with -o"
            ) from error

    def _blob(self, text: str) -> int:
        data = without_file_folders(text).encode(errors="replace")
        digest = hashlib.blake2b(data, digest_size=16).digest()
        if digest not in self._blobs:
            self._blobs[digest] = len(self._blobs) + 1
            self._insert("blobs", [{"id": self._blobs[digest], "data": compress(data)}])
        return self._blobs[digest]

    def _insert(self, table: str, rows: Sequence[_Row]) -> None:
        """All the rows must have the same columns."""
        if rows:
            columns = list(rows[0])
            self._insert_tuples(table, columns, ([row[column] for column in columns] for row in rows))

    def _insert_tuples(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Is quicker than `_insert`, for the tables that can have a million rows."""
        if table not in _TABLES_WITHOUT_NAMES:
            rows = ([without_file_folders(v) if isinstance(v, str) else v for v in row] for row in rows)
        placeholders = ", ".join("?" for _ in columns)
        self._db.executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders})", rows)
