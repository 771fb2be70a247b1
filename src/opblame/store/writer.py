"""Writes a capture under a temporary name, and gives it its real one only when it is whole.

All text loses the folders of its paths on the way in, so that no backend and no importer can leak one.
"""

import hashlib
import secrets
import sqlite3
from collections import defaultdict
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
from opblame.model.machine_limits import LaunchLimit
from opblame.model.memory import Buffer, Plan
from opblame.model.notes import alarms_in, unmeasured_in
from opblame.model.privacy import shareable_message, without_file_folders
from opblame.model.profile import Profile
from opblame.model.python_lines import PythonSource
from opblame.model.timing import Finding, Landmark, LaunchTime, LineTime, Track, Work
from opblame.store.device_tables import DEVICE_COLUMNS, HOST_TABLES, pack_device, pack_host
from opblame.store.held import Dataflow, Held
from opblame.store.packing import as_bulk_json, compress_quickly, compress_text, pack_graph, pack_listing
from opblame.store.python_tables import PYTHON_COLUMNS, pack_python
from opblame.store.reader import CaptureFile
from opblame.store.schema import APPLICATION_ID, FORMAT_VERSION, OPERATION_COLUMNS, TABLES, as_json
from opblame.store.seal import BLANK, seal

_TABLES_WITHOUT_NAMES = (
    *("blobs", "inferences", "spans", "samples", "line_times", "landmarks"),
    *("operations", "overheads", "limits"),
)
"""These are the long tables, in which no path can stand."""
_LAUNCH_COLUMNS = (
    *("id", "name", "type", "kernel", "nodes", "basis", "inserted", "site", "lead", "within"),
    *("ms", "calls", "samples"),
)

_Row = dict[str, Any]
"""A row has its values by the names of their columns."""


def _without_paths(nodes: Sequence[Node]) -> Iterator[Node]:
    """Yields the nodes without the folders of any paths in their names.

    Two files of one name in different folders must still make two names, so the second gets a `'`.
    """
    taken = {node.name for node in nodes}
    for node in nodes:
        name = without_file_folders(node.name)
        if name == node.name:
            yield node
            continue
        while name in taken:
            name += "'"
        taken.add(name)
        is_scope_from_name = node.scope == scope_of(node.name)
        yield node._replace(name=name, scope=scope_of(name) if is_scope_from_name else node.scope)


def _row_without_paths(row: Sequence[Any]) -> list[Any]:
    return [without_file_folders(value) if isinstance(value, str) else value for value in row]


def _cannot_write(path: Path, error: OSError) -> OpblameError:
    return OpblameError(f"cannot write {path}: {error.strerror}", "choose another place with -o")


def _float_or_null(count: int | None) -> float | None:
    """Returns a count as a float, since a count of operations can be too large for SQLite's integers."""
    return None if count is None else float(count)


def _launch_rows(launches: Sequence[Launch], times: Sequence[LaunchTime]) -> Iterator[tuple[Any, ...]]:
    """Yields rows that have the `_LAUNCH_COLUMNS`."""
    for index, (launch, time) in enumerate(zip(launches, times, strict=True)):
        name, launch_type, kernel, nodes, basis, inserted, site, lead, within = launch
        site_text = site and as_bulk_json(site)
        lead_text = site_text if lead == site else lead and as_bulk_json(lead)
        texts = (name, launch_type, kernel, f"[{','.join(map(str, nodes))}]", basis)
        yield index, *texts, inserted, site_text, lead_text, within, time.ms, time.calls, time.samples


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
    """This is the `Sink` that writes a capture's file. That protocol says what each of its parts is.

    Use it in a `with` block. Leaving the block without `finish` leaves no file behind.
    """

    _db: sqlite3.Connection
    """The database is open only inside the block, so that making a writer creates no file."""

    def __init__(self, path: Path, about: About | None = None) -> None:
        self.about = about or About(model="", model_sha256="", backend="", setup="", created="")
        self.stages: dict[str, int] = {}
        """These are the ids of the stages that have been written."""
        self._path = path
        self._temporary = path.with_name(f".opblame-{secrets.token_hex(6)}.tmp")
        self._blob_ids: dict[bytes, int] = {}
        """Equal blobs are stored once. These are their ids, by the hash of their bytes."""
        self._last_listing = Listing([])
        self._last_blobs: tuple[int, ...] = ()
        self._held = Held()
        self._histories: dict[int, list[str]] = {}
        """These still grow, so they are written at the end."""

    def __enter__(self) -> Self:
        try:
            self._temporary.touch(exist_ok=False)
        except OSError as error:
            raise _cannot_write(self._path, error) from error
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
        sqlite_error = getattr(error, "sqlite_errorname", "")
        if sqlite_error == "SQLITE_FULL" or sqlite_error.startswith("SQLITE_IOERR"):
            folder = self._path.absolute().parent
            raise disk_full(folder, "free some space, or choose another place with -o") from error

    def so_far(self) -> CaptureFile:
        return CaptureFile(self._path, self._db, self.about, self._held)

    def add_nodes(self, nodes: Sequence[Node]) -> None:
        rows = (
            (index, node.name, node.type, node.line, node.scope, node.where, node.fate)
            for index, node in enumerate(_without_paths(nodes))
        )
        self._insert_tuples("nodes", ("id", "name", "type", "line", "scope", "place", "fate"), rows)

    def add_python(self, nodes: Sequence[Node], source: PythonSource) -> None:
        self._insert_tables(PYTHON_COLUMNS, pack_python(nodes, source))

    def add_stage(
        self,
        stage: Stage,
        listing: Listing,
        edits: Sequence[Edit] = (),
        changes: Mapping[int, NodeChange] | None = None,
    ) -> None:
        if listing is not self._last_listing:
            self._last_blobs = tuple(map(self._blob, pack_listing(listing)))
            self._last_listing = listing
        text, links = self._last_blobs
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
            "text": text,
            "links": links,
            "edits": self._blob(as_json(edits)),
        }
        self._insert("stages", [row])
        if stage.kind in ("source", "phase"):
            self._held.listings[stage.name] = listing
        for node, change in (changes or {}).items():
            self._histories.setdefault(node, []).append(as_json(change))

    def add_graph(self, stage: str, graph: Graph) -> None:
        self._held.dataflows[stage] = Dataflow(graph)

    def add_fates(self, fates: Mapping[int, Fate]) -> None:
        rows = ((fate, node) for node, fate in fates.items())
        self._db.executemany("UPDATE nodes SET fate = ? WHERE id = ?", rows)

    def add_efficiency(
        self, work: Sequence[Work], findings: Sequence[Finding], limits: Sequence[LaunchLimit] = ()
    ) -> None:
        rows = (
            (_float_or_null(flops), _float_or_null(size), launch) for launch, (flops, size) in enumerate(work)
        )
        self._db.executemany("UPDATE launches SET flops = ?, bytes = ? WHERE id = ?", rows)
        self._insert("findings", [_finding_row(finding) for finding in findings])
        limit_rows = [(launch, *limit) for launch, limit in enumerate(limits)]
        self._insert_tuples("limits", ("launch", "compute_ms", "memory_ms"), limit_rows)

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
        self._held.launches = list(launches)
        self._insert_tuples("launches", _LAUNCH_COLUMNS, _launch_rows(launches, profile.totals))
        overheads = (
            (index, time.profiler_ms, time.waiting_ms)
            for index, time in enumerate(profile.totals)
            if time.profiler_ms or time.waiting_ms
        )
        self._insert_tuples("overheads", ("launch", "profiler_ms", "waiting_ms"), overheads)
        if profile.device_work:
            self._insert_tables(DEVICE_COLUMNS, pack_device(profile.device_work))
            if host := profile.device_work.host:
                self._insert_tables(HOST_TABLES, pack_host(host))

    def add_host_timeline(self, capture: bytes) -> None:
        """Adds, to the capture of a device's timeline, the file of that of the host's."""
        self._insert("host_timeline", [{"capture": compress_quickly(capture)}])

    def _add_inferences(self, profile: Profile) -> None:
        """Writes the inferences. A profiled one has its position as its id, by which spans refer to it."""
        columns = ("id", "profiled", "counted", "ms")
        profiled = (
            (index, True, index not in profile.disturbed, inference.ms)
            for index, inference in enumerate(profile.inferences)
        )
        self._insert_tuples("inferences", columns, profiled)
        plain = ((None, False, True, inference.ms) for inference in profile.plain_inferences)
        self._insert_tuples("inferences", columns, plain)

    def _add_spans_and_samples(self, profile: Profile) -> None:
        """Writes both with times from the first launch on, since the clock's zero is the machine's boot."""
        zero = min((span.start for inference in profile.inferences for span in inference.spans), default=0)
        track_ids: dict[Track, int] = defaultdict(lambda: len(track_ids))

        def span_rows() -> Iterator[tuple[int, ...]]:
            for index, inference in enumerate(profile.inferences):
                for launch, start, end, track in inference.spans:
                    yield index, launch, start - zero, end - zero, track_ids[track]

        self._insert_tuples("spans", ("inference", "launch", "start_ns", "end_ns", "track"), span_rows())
        track_rows = [(track_id, track.kind, track.number) for track, track_id in track_ids.items()]
        self._insert_tuples("tracks", ("id", "kind", "number"), track_rows)
        sample_rows = (
            (sample.time - zero, sample.thread, sample.address, sample.launch) for sample in profile.samples
        )
        self._insert_tuples("samples", ("time_ns", "thread", "address", "launch"), sample_rows)

    def add_times(self, stage: str, times: Iterable[LineTime], landmarks: Mapping[int, Landmark]) -> None:
        stage_id = self.stages[stage]
        times = self._held.line_times[stage] = list(times)
        self._insert_tuples(
            "line_times",
            ("stage", "launch", "line", "node", "ms", "samples", "basis"),
            (
                (stage_id, time.launch, time.line, time.node, time.ms, time.samples, time.basis)
                for time in times
            ),
        )
        self._insert_tuples(
            "landmarks",
            ("stage", "launch", "site", "lead"),
            ((stage_id, launch, landmark.site, landmark.lead) for launch, landmark in landmarks.items()),
        )

    def add_log(self, log: Log) -> None:
        """Adds a library's log, which such a capture has in the place of a model."""
        rows = (
            (index, *call, *times, as_json(passed_over))
            for index, (call, *times, passed_over) in enumerate(log.operations)
        )
        self._insert_tuples("operations", ("id", *OPERATION_COLUMNS), rows)
        self._insert("log", [{"lines": as_json(log.lines), "skipped": as_json(log.skipped)}])

    def finish(self, path: Path) -> None:
        """Writes what is left, seals the file, and moves it to `path`."""
        self._write_histories()
        for stage, dataflow in self._held.dataflows.items():
            blob = self._blob(as_bulk_json(pack_graph(dataflow.graph)))
            self._insert("graphs", [{"stage": stage, "graph": blob}])
        self._write_about()
        self._db.commit()
        self._db.close()
        try:
            seal(self._temporary)
            self._temporary.replace(path)
        except OSError as error:
            raise _cannot_write(path, error) from error

    def _write_histories(self) -> None:
        for node, changes in self._histories.items():
            blob = self._blob(f"[{','.join(changes)}]")  # Each change is JSON already.
            self._db.execute("UPDATE nodes SET history = ? WHERE id = ?", (blob, node))

    def _write_about(self) -> None:
        about = asdict(self.about)
        if self.about.failure:
            about["failure"] = shareable_message(self.about.failure)
        # JSON loses the type of a note, so the alarms are also listed apart.
        notes = [type(note)(shareable_message(note)) for note in self.about.notes]
        about["notes"] = notes
        about["alarms"] = alarms_in(notes)
        about["unmeasured"] = unmeasured_in(notes)
        about["seal"] = BLANK
        self._insert("about", [{"key": key, "value": as_json(value)} for key, value in about.items()])

    def _blob(self, text: str) -> int:
        """Stores a text as a compressed blob, unless an equal one is there, and returns its id."""
        data = without_file_folders(text).encode(errors="replace")
        digest = hashlib.blake2b(data, digest_size=16).digest()
        if digest not in self._blob_ids:
            self._blob_ids[digest] = len(self._blob_ids) + 1
            self._insert("blobs", [{"id": self._blob_ids[digest], "data": compress_text(data)}])
        return self._blob_ids[digest]

    def _insert(self, table: str, rows: Sequence[_Row]) -> None:
        """Inserts rows, which must all have the same columns."""
        if rows:
            columns = list(rows[0])
            self._insert_tuples(table, columns, ([row[column] for column in columns] for row in rows))

    def _insert_tables(
        self, tables: Mapping[str, Sequence[str]], contents: Iterable[Iterable[Sequence[Any]]]
    ) -> None:
        """Fills several tables. `tables` has the columns of each, and `contents` the rows, in one order."""
        for (table, columns), rows in zip(tables.items(), contents, strict=True):
            self._insert_tuples(table, columns, rows)

    def _insert_tuples(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Inserts rows of bare values. For a table with a million rows, that is quicker than `_insert`."""
        if table not in _TABLES_WITHOUT_NAMES:
            rows = map(_row_without_paths, rows)
        placeholders = ", ".join("?" for _ in columns)
        self._db.executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders})", rows)
