"""A row for each node's part of each launch. Each also names its run, so that many files are one table."""

import io
import json
from collections.abc import Iterator

from opblame.analysis.shares import shares
from opblame.model.capture import Capture
from opblame.model.errors import OpblameError, install_extra
from opblame.model.log import Log
from opblame.views.spreadsheet import csv_text

_COLUMNS = {
    **dict.fromkeys(("model", "model_sha256", "setup", "created", "processor", "versions"), "string"),
    **{"threads": "int64", "latency_ms": "double", "total_ms": "double", "launch": "int64"},
    **dict.fromkeys(("launch_name", "kernel", "node", "nodes", "type", "scope", "basis"), "string"),
    **{"inserted": "bool", "calls": "double", "ms": "double"},
}


def _rows(contents: Capture | Log) -> Iterator[list[object]]:
    about = contents.about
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
            about.total_ms,
            *launch,
            *nodes,
            *kind,
            each.calls,
            each.ms,
        ]


def csv(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    return [csv_text([_COLUMNS, *_rows(contents)], "\r\n").encode()]


def parquet(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    try:
        import pyarrow
        from pyarrow.parquet import write_table
    except ImportError as error:
        raise OpblameError("Parquet needs pyarrow", install_extra("parquet")) from error
    schema, file = pyarrow.schema(list(_COLUMNS.items())), io.BytesIO()
    write_table(
        pyarrow.Table.from_pylist([dict(zip(_COLUMNS, row, strict=True)) for row in _rows(contents)], schema),
        file,
    )
    return [file.getvalue()]
