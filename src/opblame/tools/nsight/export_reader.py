"""Reads the tables of an export into a timeline. Those that describe the host's machine are never read."""

import re
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from opblame.formats.timeline.columns import Numbering, Numbers, groups_of
from opblame.formats.timeline.events import NO_CORRELATION, Stream, Thread, Timeline, check_op_count
from opblame.tools.nsight.database import Database
from opblame.tools.nsight.nvtx_names import NvtxNames

_THREAD_BITS = 24
"""A global id has the thread in this many low bits, and the process above them."""
_CORRELATION_BITS = 32
_NO_VALUE = -1
_RANGE_TYPES = (59, 60, 70, 71)
"""These events of NVTX have a start and an end. The others are marks and names."""
_COPY_DIRECTIONS = {1: "HtoD", 2: "DtoH", 8: "DtoD", 9: "HtoH", 10: "PtoP"}
_GENERIC_NAMES = ("Kernel", "Kernel2", "kernel", "device_kernel")
"""Many different kernels have one of these short names."""
_API_VERSION = re.compile(r"_v\d{4,}$")

_TIMES = {"start": _NO_VALUE, "end": _NO_VALUE}
_WORK_COLUMNS = {**_TIMES, "deviceId": 0, "streamId": 0, "correlationId": NO_CORRELATION, "globalPid": 0}


def _mapped(keys: Numbers, value_of: Callable[[int], int]) -> Numbers:
    """Applies a function to a column, and calls it once for each distinct key."""
    values = np.zeros(len(keys), np.int64)
    for key, chosen in groups_of(keys):
        values[chosen] = value_of(key)
    return values


class ExportReader:
    """Fills `timeline` from one database."""

    def __init__(self, database: Database, shown: str) -> None:
        self.timeline = Timeline(shown)
        self._database = database
        self._strings: dict[int, str] = {}
        self._processes = Numbering[int]()
        self._skipped = 0
        self._has_whole_graphs = False

    def read(self) -> None:
        """Reads all the tables."""
        self._strings = {
            key: str(text) for key, text in self._database.rows("StringIds", {"id": 0, "value": ""})
        }
        self._read_kernels()
        self._read_copies()
        self._read_graphs()
        self._read_calls()
        self._read_ranges()
        devices = self._database.rows("TARGET_INFO_GPU", {"id": 0, "name": ""})
        self.timeline.device_names = {str(device): str(name) for device, name in devices}

    def notes(self) -> Iterator[str]:
        """Says what was skipped, and what the export does not tell."""
        if self._skipped:
            yield f"skipped events that have no end, or end before they start: {self._skipped:,}"
        if self._has_whole_graphs:
            yield "each replay of a CUDA graph counts as one kernel; for its own, add --cuda-graph-trace=node"

    def _numbers(self, table: str, columns: Mapping[str, int]) -> Iterator[dict[str, Numbers]]:
        """Yields batches of the rows that have valid times, as columns."""
        for batch in self._database.batches(table, columns):
            rows = np.array(batch, np.int64)
            is_valid = (rows[:, 1] >= rows[:, 0]) & (rows[:, 1] != _NO_VALUE)
            self._skipped += int((~is_valid).sum())
            yield dict(zip(columns, rows[is_valid].T, strict=True))

    def _correlations(self, ids: Numbers, global_ids: Numbers) -> Numbers:
        """Each process counts its correlations for itself."""
        processes = _mapped(global_ids >> _THREAD_BITS, self._processes.__getitem__)
        return np.where(ids == NO_CORRELATION, NO_CORRELATION, (processes << _CORRELATION_BITS) + ids)

    def _thread(self, global_id: int) -> int:
        return self.timeline.threads[Thread(str(global_id >> _THREAD_BITS), str(global_id))]

    def _add_work(self, rows: dict[str, Numbers], names: Numbers, is_copy: bool) -> None:
        streams = np.zeros(len(names), np.int64)
        for device, chosen in groups_of(rows["deviceId"]):
            for stream, on_stream in groups_of(rows["streamId"][chosen]):
                streams[chosen[on_stream]] = self.timeline.streams[Stream(str(device), str(stream))]
        self.timeline.work.add(
            start=rows["start"],
            end=rows["end"],
            correlation=self._correlations(rows["correlationId"], rows["globalPid"]),
            bytes=rows.get("bytes", 0),
            stream=streams,
            name=names,
            is_copy=is_copy,
        )

    def _read_kernels(self) -> None:
        texts = self.timeline.texts
        columns = {**_WORK_COLUMNS, "shortName": _NO_VALUE, "demangledName": _NO_VALUE}
        for rows in self._numbers("CUPTI_ACTIVITY_KIND_KERNEL", columns):
            is_telling = _mapped(
                rows["shortName"], lambda key: self._strings.get(key, "kernel") not in _GENERIC_NAMES
            )
            keys = np.where(
                is_telling | (rows["demangledName"] == _NO_VALUE), rows["shortName"], rows["demangledName"]
            )
            self._add_work(
                rows, _mapped(keys, lambda key: texts[self._strings.get(key, "kernel")]), is_copy=False
            )

    def _read_copies(self) -> None:
        texts = self.timeline.texts
        for rows in self._numbers("CUPTI_ACTIVITY_KIND_MEMCPY", {**_WORK_COLUMNS, "bytes": 0, "copyKind": 0}):
            names = _mapped(
                rows["copyKind"], lambda kind: texts[f"Memcpy {_COPY_DIRECTIONS.get(kind, '')}".strip()]
            )
            self._add_work(rows, names, is_copy=True)
        for rows in self._numbers("CUPTI_ACTIVITY_KIND_MEMSET", {**_WORK_COLUMNS, "bytes": 0}):
            self._add_work(rows, np.full(len(rows["start"]), texts["Memset"]), is_copy=True)

    def _read_graphs(self) -> None:
        """By default, Nsight Systems times a graph only as a whole."""
        for rows in self._numbers("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", {**_WORK_COLUMNS, "graphId": 0}):
            names = _mapped(rows["graphId"], lambda graph: self.timeline.texts[f"CUDA graph {graph}"])
            self._add_work(rows, names, is_copy=False)
            self._has_whole_graphs = True

    def _read_calls(self) -> None:
        texts = self.timeline.texts
        columns = {**_TIMES, "correlationId": NO_CORRELATION, "globalTid": 0, "nameId": _NO_VALUE}
        for rows in self._numbers("CUPTI_ACTIVITY_KIND_RUNTIME", columns):
            self.timeline.calls.add(
                start=rows["start"],
                end=rows["end"],
                correlation=self._correlations(rows["correlationId"], rows["globalTid"]),
                thread=_mapped(rows["globalTid"], self._thread),
                name=_mapped(
                    rows["nameId"], lambda key: texts[_API_VERSION.sub("", self._strings.get(key, "call"))]
                ),
            )

    def _read_ranges(self) -> None:
        names = NvtxNames(self.timeline)
        columns = {**_TIMES, "eventType": _RANGE_TYPES[0], "globalTid": 0, "text": "", "textId": _NO_VALUE}
        for batch in self._database.batches("NVTX_EVENTS", columns):
            ranges = []
            for start, end, event_type, thread, text, text_id in batch:
                if event_type not in _RANGE_TYPES:
                    continue
                if end < start or end == _NO_VALUE:
                    self._skipped += 1
                elif parsed := names.parse(str(text) or self._strings.get(text_id, "")):
                    ranges.append((start, end, thread, *parsed))
            if ranges:
                self._add_ranges(np.array(ranges, np.int64))
            check_op_count(len(self.timeline.names), self.timeline.shown)

    def _add_ranges(self, ranges: Numbers) -> None:
        starts, ends, global_ids, names, numbers, is_backward = ranges.T
        threads = _mapped(global_ids, self._thread)
        self.timeline.add_ranges_of_threads(threads, starts, ends, names)
        chosen = numbers >= 0
        self.timeline.sequenced.add(
            start=starts[chosen],
            end=ends[chosen],
            number=numbers[chosen],
            thread=threads[chosen],
            forward_thread=is_backward[chosen],
        )
