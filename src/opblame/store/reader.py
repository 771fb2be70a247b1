"""Opens a capture, and reads each part only when a view asks for it."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields, replace
from functools import cached_property
from graphlib import TopologicalSorter
from operator import itemgetter
from pathlib import Path

from opblame.io.databases import open_in_memory, open_read_only
from opblame.model.capture import About
from opblame.model.compilation import (
    Code,
    Edit,
    Kernel,
    Launch,
    Line,
    Listing,
    Node,
    NodeChange,
    Remark,
    Stage,
)
from opblame.model.def_use import DefUse
from opblame.model.device import DeviceWork, HostTracks, TimelineName
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.graph import Graph
from opblame.model.library_log import Log, Skipped
from opblame.model.machine_limits import LaunchLimit
from opblame.model.memory import Plan
from opblame.model.python_lines import PythonSource, Stack
from opblame.model.records import records
from opblame.model.setup import Setup
from opblame.model.timing import (
    Finding,
    Inference,
    Landmark,
    LaunchTime,
    LineTime,
    Work,
)
from opblame.store.comparison_file import is_comparison, named_side, read_side
from opblame.store.device_tables import DEVICE_COLUMNS, HOST_TABLES, DeviceRows, unpack_device, unpack_host
from opblame.store.held import Dataflow, Held, shared_dataflow
from opblame.store.own_files import is_database
from opblame.store.packing import decompress_bytes, unpack_lines
from opblame.store.program_file import StoredProgram, named_workload
from opblame.store.python_tables import PYTHON_COLUMNS, PythonRows, unpack_python
from opblame.store.queries import Queries
from opblame.store.ranks_file import StoredRanks, named_rank
from opblame.store.rows import buffer_from, launches_from, nodes_from, operation_from
from opblame.store.schema import (
    APPLICATION_ID,
    FORMAT_VERSION,
    OPERATION_COLUMNS,
    stored_notes,
)
from opblame.store.seal import check_seal, damaged
from opblame.store.spans import (
    read_inference_lengths,
    read_inferences,
    read_launch_series,
    read_median_inference,
)

_MAX_CACHED_LISTINGS = 4
"""A listing can have a million lines, so only the latest few stay in memory."""
_ROWS_AT_ONCE = 2048
_SELECT_MISSING_NODES = "SELECT 1 FROM launches, json_each(nodes) WHERE value NOT IN (SELECT id FROM nodes)"
_STAGE_ID = "(SELECT id FROM stages WHERE name = ?)"
_MAKE_A_CAPTURE = "make one: opblame record MODEL -o RUN.opb"


def _int_or_none(count: float | None) -> int | None:
    return None if count is None else int(count)


class CaptureFile:
    """This is a `Capture` that is read from SQLite. That protocol says what each of its parts is."""

    def __init__(
        self,
        path: Path,
        connection: sqlite3.Connection,
        about: About | None = None,
        held: Held | None = None,
    ) -> None:
        """A writer passes `about`, and what else it holds in memory."""
        self.path = path
        self._db = Queries(path, connection)
        self._held = held or Held()
        self._dataflows: dict[str, Dataflow] = {}
        self._listings: dict[str, Listing] = {}
        self._line_times: dict[str, list[LineTime]] = {}
        self._landmarks: dict[str, dict[int, Landmark]] = {}
        self.about = about or self._read_about()

    @classmethod
    def open(cls, path: Path) -> "CaptureFile":
        """Opens a capture's file, or a part of another file, such as `change.opb:B` or `run.opb:decode`."""
        if workload := named_workload(path):
            program_path, workload_id = workload
            return cls(path, StoredProgram(program_path).connect(workload_id))
        if rank := named_rank(path):
            ranks_path, rank_id = rank
            with closing(StoredRanks(ranks_path)) as ranks:
                return cls(path, ranks.connect(ranks.rank_named(rank_id)))
        if side := named_side(path):
            return cls(path, read_side(*side))
        if is_comparison(path):
            raise OpblameError(
                f"{path} is a comparison, which holds two captures",
                f"name one, as {path}:A or {path}:B; `opblame compare` on it prints its result",
            )
        if not is_database(path):
            raise OpblameError(f"{path} is not a capture", _MAKE_A_CAPTURE)
        check_seal(path.read_bytes(), path)
        connection = open_read_only(path)  # A capture is replaced whole, and never changed.
        try:
            return cls(path, connection)
        except OpblameError:
            connection.close()
            raise

    @classmethod
    def copied(cls, path: Path, shown: Path) -> "CaptureFile":
        """Reads a capture into memory, so that its file can be deleted. Messages call it `shown`."""
        return cls(shown, open_in_memory(path.read_bytes()))

    def on_timeline(self, timeline: TimelineName) -> "CaptureFile":
        """Returns this capture if it is of that timeline, and else the one that it carries."""
        if timeline == self.about.timeline:
            return self
        if timeline == "device":
            raise OpblameError(f"{self.path} has no times of a device", "leave --timeline out")
        rows = self._db.rows("SELECT capture FROM host_timeline")
        if not rows:
            raise OpblameError(
                f"{self.path} has no times of the host",
                "profile the host too: in PyTorch, add ProfilerActivity.CPU",
            )
        with self._db.reading():
            connection = open_in_memory(decompress_bytes(rows[0][0]))
        return CaptureFile(self.path, connection)

    def per_inference(self) -> "CaptureFile | None":
        """Returns the capture with the launches' times of one inference.

        It returns None if the times are sums over an unknown number of inferences.
        """
        if not self.about.is_sum:
            return self
        [(count,)] = self._db.rows("SELECT count(*) FROM inferences")
        if not count:
            return None
        about = replace(
            self.about, total_ms=self.about.total_ms / count, waiting_ms=self.about.waiting_ms / count
        )
        scaled = CaptureFile(self.path, self._db.connection, about)
        scaled.launch_times = [
            LaunchTime(ms=time.ms / count, calls=time.calls / count, samples=time.samples)
            for time in self.launch_times
        ]
        return scaled

    def close(self) -> None:
        """Closes the database. Parts that have not been read cannot be read after this."""
        self._db.connection.close()

    @cached_property
    def nodes(self) -> list[Node]:
        stacks, _ = self._python
        with self._db.reading():
            query = "SELECT name, type, line, scope, place, fate FROM nodes ORDER BY id"
            return nodes_from(self._db.connection.execute(query), stacks)

    @property
    def python_source(self) -> PythonSource:
        _, source = self._python
        return source

    @cached_property
    def _python(self) -> tuple[dict[int, Stack], PythonSource]:
        if not self._db.has_table("python_files"):
            return {}, {}
        rows = PythonRows._make(self._db.tables(PYTHON_COLUMNS))
        with self._db.reading():
            return unpack_python(rows)

    @cached_property
    def stages(self) -> dict[str, Stage]:
        columns = ", ".join(each.name for each in fields(Stage))
        stages = [Stage(*row) for row in self._db.rows(f"SELECT {columns} FROM stages ORDER BY id")]
        with self._db.reading():
            for stage in stages:
                stage.whole = bool(stage.whole)
                stage.removed = json.loads(str(stage.removed))
                stage.added = json.loads(str(stage.added))
            # This raises `ValueError` if the bases form a cycle.
            TopologicalSorter({stage.name: [stage.base] for stage in stages}).prepare()
        return {stage.name: stage for stage in stages}

    @cached_property
    def launches(self) -> list[Launch]:
        if self._held.launches is not None:
            return self._held.launches
        launches = []
        with self._db.reading():
            cursor = self._db.connection.execute(
                "SELECT name, type, kernel, nodes, basis, inserted, site, "
                "CASE WHEN lead = site THEN '' ELSE lead END, within FROM launches ORDER BY id"
            )
            while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                launches += launches_from(rows)
        return launches

    @cached_property
    def launch_times(self) -> list[LaunchTime]:
        query = "SELECT ms, calls, samples, 0.0, 0.0 FROM launches ORDER BY id"
        if self._db.has_table("overheads"):
            query = (
                "SELECT ms, calls, samples, coalesce(profiler_ms, 0.0), coalesce(waiting_ms, 0.0) "
                "FROM launches LEFT JOIN overheads ON launch = id ORDER BY id"
            )
        return self._db.records(LaunchTime, query)

    @cached_property
    def code(self) -> Code | None:
        rows = self._db.rows("SELECT architecture, instructions FROM code")
        if not rows:
            return None
        architecture, blob = rows[0]
        kernel_rows = self._db.rows("SELECT name, first_line, last_line FROM kernels ORDER BY first_line")
        kernels = [Kernel(*row) for row in kernel_rows]
        with self._db.reading():
            instructions = json.loads(self._db.blob(blob))
            return Code(architecture, instructions["addresses"], instructions["bytes"], kernels)

    @cached_property
    def work(self) -> list[Work]:
        rows = self._db.rows("SELECT flops, bytes FROM launches ORDER BY id")
        distinct = {row: Work(*map(_int_or_none, row)) for row in set(rows)}
        return [distinct[row] for row in rows]

    @cached_property
    def limits(self) -> list[LaunchLimit]:
        if not self._db.has_table("limits"):
            return []
        return self._db.records(LaunchLimit, "SELECT compute_ms, memory_ms FROM limits ORDER BY launch")

    @cached_property
    def findings(self) -> list[Finding]:
        rows = self._db.rows("SELECT kind, text, ms, launches, evidence FROM findings ORDER BY rowid")
        with self._db.reading():
            return [
                Finding(kind, text, ms, json.loads(launches), evidence)
                for kind, text, ms, launches, evidence in rows
            ]

    @cached_property
    def remarks(self) -> list[Remark]:
        if not self._db.has_table("remarks"):
            return []
        rows = self._db.rows("SELECT node, kind, applied, text FROM remarks ORDER BY rowid")
        return [Remark(node, kind, bool(applied), text) for node, kind, applied, text in rows]

    @cached_property
    def plan(self) -> Plan | None:
        if not self._db.has_table("plan"):
            return None
        rows = self._db.rows("SELECT stage, arenas, source FROM plan")
        if not rows:
            return None
        stage, arenas, source = rows[0]
        buffer_rows = self._db.rows(
            "SELECT name, bytes, first_line, last_line, writers, readers, views, arena, offset "
            "FROM buffers ORDER BY rowid"
        )
        with self._db.reading():
            return Plan(stage, [buffer_from(row) for row in buffer_rows], json.loads(arenas), source)

    @cached_property
    def log(self) -> Log | None:
        """Gives the library's log, if the capture was made from one."""
        rows = self._db.rows("SELECT lines, skipped FROM log")
        if not rows:
            return None
        lines, skipped = rows[0]
        operation_rows = self._db.rows(f"SELECT {', '.join(OPERATION_COLUMNS)} FROM operations ORDER BY id")
        with self._db.reading():
            return Log(
                self.about,
                operations=[operation_from(row) for row in operation_rows],
                lines=json.loads(lines),
                skipped=[Skipped._make(entry) for entry in json.loads(skipped)],
            )

    @cached_property
    def device_work(self) -> DeviceWork | None:
        if self.about.timeline != "device":
            return None
        rows = DeviceRows._make(self._db.tables(DEVICE_COLUMNS))
        with self._db.reading():
            return unpack_device(rows)

    def host_tracks(self) -> HostTracks | None:
        if not self._db.has_table("host_events"):
            return None
        tracks, names, events = self._db.tables(HOST_TABLES)
        with self._db.reading():
            return unpack_host(tracks, names, events) if tracks else None

    def launch_series(self) -> dict[int, list[float]]:
        return read_launch_series(self._db)

    def inferences(self) -> list[Inference]:
        return read_inferences(self._db)

    def median_inference(self) -> tuple[Inference, int] | None:
        return read_median_inference(self._db)

    def inference_lengths(self) -> list[float]:
        return read_inference_lengths(self._db)

    def graph(self, stage: str) -> Graph | None:
        dataflow = self._dataflow(stage)
        return dataflow.graph if dataflow else None

    def def_use(self, stage: str) -> DefUse:
        with collector_paused():
            return (self._dataflow(stage) or Dataflow(Graph())).def_use

    def _dataflow(self, stage: str) -> Dataflow | None:
        if stage in self._held.dataflows:
            return self._held.dataflows[stage]
        if stage not in self._dataflows:
            query = "SELECT data FROM graphs LEFT JOIN blobs ON graph = id WHERE stage = ?"
            for (blob,) in self._db.rows(query, stage):
                with self._db.reading():
                    self._dataflows[stage] = shared_dataflow(blob)
        return self._dataflows.get(stage)

    def release(self) -> None:
        for cache in (self._dataflows, self._listings, self._line_times, self._landmarks):
            cache.clear()

    def has_same_lines(self, stage: str, other: str) -> bool:
        query = "SELECT DISTINCT text, links FROM stages WHERE name IN (?, ?)"  # Equal blobs are stored once.
        return len(self._db.rows(query, stage, other)) == 1

    def listing(self, stage: str) -> Listing:
        if stage in self._held.listings:
            return self._held.listings[stage]
        if stage not in self._listings:
            if len(self._listings) >= _MAX_CACHED_LISTINGS:
                oldest = next(iter(self._listings))
                del self._listings[oldest]
            self._listings[stage] = Listing(self.lines(stage, None))
        return self._listings[stage]

    def lines(self, stage: str, numbers: Sequence[int] | None) -> list[Line]:
        with self._db.reading(), collector_paused():
            [(text, links)] = self._db.rows("SELECT text, links FROM stages WHERE name = ?", stage)
            return unpack_lines(self._db.blob(text), self._db.blob(links), numbers)

    def texts(self, stage: str) -> list[str]:
        with self._db.reading():
            [(text,)] = self._db.rows("SELECT text FROM stages WHERE name = ?", stage)
            return self._db.blob(text).split("\n")

    def edits(self, stage: str) -> list[Edit]:
        with self._db.reading():
            [(blob,)] = self._db.rows("SELECT edits FROM stages WHERE name = ?", stage)
            return [Edit(*row) for row in json.loads(self._db.blob(blob))]

    @cached_property
    def _history_blobs(self) -> dict[int, int]:
        return dict(self._db.rows("SELECT id, history FROM nodes WHERE history"))

    def history(self, node: int) -> list[NodeChange]:
        if node not in self._history_blobs:
            return []
        with self._db.reading():
            return [NodeChange(*row) for row in json.loads(self._db.blob(self._history_blobs[node]))]

    def line_times(self, stage: str) -> list[LineTime]:
        if stage in self._held.line_times:
            return self._held.line_times[stage]
        if stage not in self._line_times:
            query = f"SELECT launch, line, node, ms, samples, basis FROM line_times WHERE stage = {_STAGE_ID}"
            self._line_times[stage] = self._db.records(LineTime, query, stage)
        return self._line_times[stage]

    def landmarks(self, stage: str) -> dict[int, Landmark]:
        if stage not in self._landmarks:
            rows = self._db.rows(f"SELECT launch, site, lead FROM landmarks WHERE stage = {_STAGE_ID}", stage)
            landmarks = records(Landmark, map(itemgetter(1, 2), rows))
            self._landmarks[stage] = dict(zip(map(itemgetter(0), rows), landmarks, strict=True))
        return self._landmarks[stage]

    def _check_format(self) -> None:
        """Refuses a database that is no capture, is of a later format, or refers to nodes that it lacks."""
        [(application,)] = self._db.rows("PRAGMA application_id")
        [(version,)] = self._db.rows("PRAGMA user_version")
        if application != APPLICATION_ID:
            raise OpblameError(f"{self.path} is a database, but not a capture", _MAKE_A_CAPTURE)
        if version > FORMAT_VERSION:
            raise OpblameError(
                f"{self.path} has capture format {version}, and this opblame reads up to {FORMAT_VERSION}",
                "upgrade opblame",
            )
        if self._db.rows(_SELECT_MISSING_NODES):
            raise damaged(self.path, "a launch names a node that is not there")

    def _read_about(self) -> About:
        self._check_format()
        with self._db.reading():
            stored = {key: json.loads(value) for key, value in self._db.rows("SELECT key, value FROM about")}
            stored["notes"] = stored_notes(stored)
            if "env." in stored["setup"]:  # The file may hold a secret, which no report must repeat.
                stored["setup"] = Setup.parse(stored["setup"]).shareable()
            known_keys = [each.name for each in fields(About) if each.name in stored]
            return About(**{key: stored[key] for key in known_keys})
