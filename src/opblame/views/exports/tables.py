"""A row for each node's part of each launch. Each also names its run, so that many files are one table."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

from opblame.analysis.time.shares import shares
from opblame.analysis.totals import whole_ms
from opblame.io.outputs import OutputKind, starts_like
from opblame.model.capture import Capture
from opblame.model.errors import OpblameError, install_extra
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in
from opblame.views.spreadsheet import csv_text

_COLUMNS = {
    **dict.fromkeys(("model", "model_sha256", "setup", "created", "processor", "versions"), "string"),
    **{"threads": "int64", "latency_ms": "double", "total_ms": "double", "launch": "int64"},
    **dict.fromkeys(("launch_name", "kernel", "node", "nodes", "type", "scope", "basis"), "string"),
    **{"inserted": "bool", "calls": "double", "ms": "double", "alarms": "string"},
}
_FOOTER_BYTES = 1 << 16


def _is_our_parquet(path: Path) -> bool:
    """The names of the columns stand in the footer."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _FOOTER_BYTES))
        footer = file.read()
    return footer.endswith(b"PAR1") and b"model_sha256" in footer and b"launch_name" in footer


CSV = OutputKind("table", starts_like(rb"model,model_sha256,setup,[\w,]*,calls,ms(,alarms)?\r\n"), (".csv",))
PARQUET = OutputKind("table", _is_our_parquet, (".parquet",))


def _rows(contents: Capture | Log, notes: list[str]) -> Iterator[list[object]]:
    about, alarms = contents.about, json.dumps(alarms_in(notes), ensure_ascii=False)
    run = [
        about.model,
        about.model_sha256,
        about.setup,
        about.created,
        about.machine.get("processor"),
        json.dumps(about.versions),
    ]
    for each in shares(contents):
        launch = [each.launch, each.launch_name or each.name, each.kernel or None]
        nodes = [each.nodes[0] if each.nodes else None, json.dumps(each.nodes, ensure_ascii=False)]
        kind = [each.type or None, each.scope or None, each.basis, each.inserted]
        yield [
            *run,
            about.threads,
            about.latency_ms,
            whole_ms(about),
            *launch,
            *nodes,
            *kind,
            each.calls,
            each.ms,
            alarms,
        ]


def csv(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    return [csv_text([_COLUMNS, *_rows(contents, notes)], "\r\n").encode()]


def parquet(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    try:
        import pyarrow
        from pyarrow.parquet import write_table
    except ImportError as error:
        raise OpblameError("Parquet needs pyarrow", install_extra("parquet")) from error
    schema, file = pyarrow.schema(list(_COLUMNS.items())), io.BytesIO()
    write_table(
        pyarrow.Table.from_pylist(
            [dict(zip(_COLUMNS, row, strict=True)) for row in _rows(contents, notes)], schema
        ),
        file,
    )
    return [file.getvalue()]
