"""Writes a capture under a temporary name, and gives it its real one only when it is whole.

All text loses the folders of its paths on the way in, so that no backend and no importer can leak one.
"""

import hashlib
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, astuple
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
from opblame.model.log import Log
from opblame.model.memory import Plan
from opblame.model.notes import alarms_in, unmeasured_in
from opblame.model.privacy import shareable_message, without_file_folders
from opblame.model.timing import Finding, Inference, Landmark, LaunchTime, LineTime, Sample, Work
from opblame.store.reader import CaptureFile
from opblame.store.schema import (
    APPLICATION_ID,
    FORMAT_VERSION,
    TABLES,
    as_json,
    compress,
    pack_graph,
    pack_listing,
)
from opblame.store.seal import BLANK, seal

_WITHOUT_NAMES = ("blobs", "inferences", "spans", "samples", "line_times", "landmarks", "operations")
"""The long tables, in which no path can stand."""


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


def _flat(record: Iterable[object]) -> list[object]:
    return [as_json(value) if isinstance(value, tuple) else value for value in record]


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
        self._insert("nodes", ((index, *node, None) for index, node in enumerate(_without_paths(nodes))))

    def add_stage(
        self,
        stage: Stage,
        listing: Listing,
        edits: Sequence[Edit] = (),
        changes: Mapping[int, NodeChange] | None = None,
    ) -> None:
        number = self.stages.setdefault(stage.name, len(self.stages))
        counts = (as_json(value) if isinstance(value, dict) else value for value in astuple(stage))
        self._insert(
            "stages", [(number, *counts, *map(self._blob, (*pack_listing(listing), as_json(edits))))]
        )
        for node, change in (changes or {}).items():
            self._histories.setdefault(node, []).append(as_json(change))

    def add_graph(self, stage: str, graph: Graph) -> None:
        self._graphs[stage] = graph

    def add_fates(self, fates: Mapping[int, Fate]) -> None:
        self._db.executemany("UPDATE nodes SET fate = ? WHERE id = ?", ((v, k) for k, v in fates.items()))

    def add_efficiency(self, work: Sequence[Work], findings: Sequence[Finding]) -> None:
        counts = ([None if n is None else float(n) for n in row] for row in work)
        rows = ((*row, index) for index, row in enumerate(counts))
        self._db.executemany("UPDATE launches SET flops = ?, bytes = ? WHERE id = ?", rows)
        self._insert(
            "findings", ((*found[:3], as_json(found.launches), found.evidence) for found in findings)
        )

    def add_code(self, code: Code) -> None:
        instructions = as_json({"addresses": code.addresses, "bytes": code.encodings})
        self._insert("code", [(code.architecture, self._blob(instructions))])
        self._insert("kernels", code.kernels)

    def add_remarks(self, remarks: Sequence[Remark]) -> None:
        self._insert("remarks", remarks)

    def add_plan(self, plan: Plan) -> None:
        self._insert("plan", [(plan.stage, as_json(plan.arenas), plan.source)])
        self._insert("buffers", map(_flat, plan.buffers))

    def add_launches(self, launches: Sequence[Launch], times: Sequence[LaunchTime]) -> None:
        self._insert(
            "launches",
            (
                (index, *_flat(launch), time.ms, time.calls, time.samples, None, None)
                for index, (launch, time) in enumerate(zip(launches, times, strict=True))
            ),
        )
        parts = ((index, time.profiler_ms, time.waiting_ms) for index, time in enumerate(times))
        self._insert("overheads", (row for row in parts if any(row[1:])))

    def add_runs(
        self,
        plain: Sequence[Inference],
        profiled: Sequence[Inference],
        counted: Sequence[bool],
        samples: Sequence[Sample],
    ) -> None:
        """Times are stored from the first launch on, since the clock's own zero is the machine's boot."""
        zero = min((span.start for inference in profiled for span in inference.spans), default=0)
        self._insert("inferences", ((i, True, counted[i], run.ms) for i, run in enumerate(profiled)))
        self._insert("inferences", ((None, False, True, run.ms) for run in plain))
        self._insert(
            "spans",
            (
                (i, s.launch, s.start - zero, s.end - zero)
                for i, run in enumerate(profiled)
                for s in run.spans
            ),
        )
        self._insert("samples", ((s.time - zero, s.thread, s.address, s.launch) for s in samples))

    def add_times(self, stage: str, times: Iterable[LineTime], landmarks: Mapping[int, Landmark]) -> None:
        number = self.stages[stage]
        self._insert("line_times", ((number, *time) for time in times))
        self._insert("landmarks", ((number, launch, *lines) for launch, lines in landmarks.items()))

    def add_log(self, log: Log) -> None:
        rows = (
            (i, *call, *times, as_json(reasons)) for i, (call, *times, reasons) in enumerate(log.operations)
        )
        self._insert("operations", rows)
        self._insert("log", [(as_json(log.lines), as_json(log.skipped))])

    def finish(self, path: Path) -> None:
        for node, changes in self._histories.items():
            blob = self._blob(f"[{','.join(changes)}]")
            self._db.execute("UPDATE nodes SET history = ? WHERE id = ?", (blob, node))
        for stage, graph in self._graphs.items():
            self._insert("graphs", [(stage, self._blob(as_json(pack_graph(graph))))])
        notes = [type(note)(shareable_message(note)) for note in self.about.notes]
        about = asdict(self.about) | {
            "failure": self.about.failure and shareable_message(self.about.failure),
            "notes": notes,
            "alarms": alarms_in(notes),
            "unmeasured": unmeasured_in(notes),
        }
        self._insert("about", ((key, as_json(value)) for key, value in about.items()))
        self._insert("about", [("seal", as_json(BLANK))])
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
            self._insert("blobs", [(self._blobs[digest], compress(data))])
        return self._blobs[digest]

    def _insert(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        rows = list(rows)
        if table not in _WITHOUT_NAMES:
            rows = [[without_file_folders(v) if isinstance(v, str) else v for v in row] for row in rows]
        if rows:
            self._db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
