"""Writes a row for each node's part of each launch, as CSV or Parquet.

Each row also names its run, so that many files can be queried as one table.
"""

import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from opblame.analysis.device.ranks import rank_row
from opblame.analysis.time.shares import time_shares
from opblame.analysis.totals import whole_ms
from opblame.io.outputs import OutputKind, starts_like
from opblame.model.capture import About, Capture
from opblame.model.errors import OpblameError, install_extra
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in
from opblame.model.python_lines import Stack
from opblame.views.spreadsheet import csv_text

_COLUMN_TYPES = {
    "model": "string",
    "model_sha256": "string",
    "setup": "string",
    "created": "string",
    "processor": "string",
    "versions": "string",
    "threads": "int64",
    "latency_ms": "double",
    "total_ms": "double",
    "timeline": "string",
    "rank": "int64",
    "steps": "int64",
    "step_ms": "double",
    "compute_ms": "double",
    "exposed_communication_ms": "double",
    "device": "string",
    "stream": "string",
    "kind": "string",
    "launch": "int64",
    "launch_name": "string",
    "kernel": "string",
    "node": "string",
    "nodes": "string",
    "type": "string",
    "scope": "string",
    "file": "string",
    "line": "int64",
    "text": "string",
    "lines": "string",
    "line_is_guess": "bool",
    "basis": "string",
    "inserted": "bool",
    "calls": "double",
    "ms": "double",
    "alarms": "string",
}
"""It lists the columns in order, each with its type in Arrow."""
_FOOTER_BYTES = 1 << 16


def _is_our_parquet(path: Path) -> bool:
    """Says whether `parquet` wrote the file, by the names of the columns, which stand in the footer."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _FOOTER_BYTES))
        footer = file.read()
    return footer.endswith(b"PAR1") and b"model_sha256" in footer and b"launch_name" in footer


CSV = OutputKind("table", starts_like(rb"model,model_sha256,setup,[\w,]*,calls,ms(,alarms)?\r\n"), (".csv",))
PARQUET = OutputKind("table", _is_our_parquet, (".parquet",))


def _python_columns(lines: Stack) -> dict[str, object]:
    """Returns the leading line of Python, and the list of all the lines that share the row's time."""
    if not lines:
        return {"file": None, "line": None, "text": None, "lines": "[]", "line_is_guess": None}
    return {
        "file": lines[0].file,
        "line": lines[0].line,
        "text": lines[0].text or None,
        "lines": json.dumps([str(frame.place) for frame in lines], ensure_ascii=False),
        "line_is_guess": lines[0].is_guess,
    }


def _device_columns(about: About) -> dict[str, object]:
    """Returns the figures that `top` gives for a rank."""
    names = ("steps", "step_ms", "compute_ms", "exposed_communication_ms")
    if not about.device or not about.device["devices"]:
        return dict.fromkeys(("rank", *names))
    row: dict[str, object] = dict(rank_row(0, about.device))
    return {"rank": about.device["rank"], **{name: row[name] for name in names}}


def _rows(contents: Capture | Log, notes: list[str]) -> Iterator[dict[str, object]]:
    about = contents.about
    run_columns = {
        "model": about.model,
        "model_sha256": about.model_sha256,
        "setup": about.setup,
        "created": about.created,
        "processor": about.machine.get("processor"),
        "versions": json.dumps(about.versions),
        "threads": about.threads,
        "latency_ms": about.latency_ms,
        "total_ms": whole_ms(about),
        "timeline": about.timeline,
        **_device_columns(about),
        "alarms": json.dumps(alarms_in(dict.fromkeys([*notes, *about.notes])), ensure_ascii=False),
    }
    for share in time_shares(contents):
        yield {
            **run_columns,
            "device": share.track and share.track.device,
            "stream": share.track and share.track.stream,
            "kind": share.kind,
            "launch": share.launch,
            "launch_name": share.launch_name or share.name,
            "kernel": share.kernel or None,
            "node": share.nodes[0] if share.nodes else None,
            "nodes": json.dumps(share.nodes, ensure_ascii=False),
            "type": share.type or None,
            "scope": share.scope or None,
            **_python_columns(share.lines),
            "basis": share.basis,
            "inserted": share.inserted,
            "calls": share.calls,
            "ms": share.ms,
        }


def csv(runs: Iterable[Capture | Log], notes: list[str]) -> list[bytes]:
    """Returns the table as CSV, with a header."""
    header = list(_COLUMN_TYPES)
    rows = [[row[column] for column in header] for run in runs for row in _rows(run, notes)]
    return [csv_text([header, *rows], "\r\n").encode()]


def parquet(runs: Iterable[Capture | Log], notes: list[str]) -> list[bytes]:
    """Returns the table as a Parquet file."""
    try:
        import pyarrow
        from pyarrow.parquet import write_table
    except ImportError as error:
        raise OpblameError("Parquet needs pyarrow", install_extra("parquet")) from error
    schema = pyarrow.schema(list(_COLUMN_TYPES.items()))
    table = pyarrow.concat_tables(pyarrow.Table.from_pylist(list(_rows(run, notes)), schema) for run in runs)
    file = io.BytesIO()
    write_table(table, file)
    return [file.getvalue()]
