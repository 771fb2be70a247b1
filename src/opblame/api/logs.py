"""Tells a capture from a model and from a log, and reads oneDNN's logs."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from opblame.io.files import saved_model
from opblame.io.streams import InputFile, is_stream
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.log import Log
from opblame.tools.detection import kind_at_start
from opblame.tools.onednn.reader import LogReader
from opblame.tools.onednn.summary import HOW_TO_LOG, finished_log

_ONNX_DIALECT = re.compile(rb'(?<!torch\.operator )"onnx\.\w+"\(|onnx-mlir\.|= onnx\.Constant')


def is_model(path: Path) -> bool:
    """Whether it is to be run, and not read. MLIR that onnx-mlir wrote is read, as a pass log is."""
    if is_stream(path) or path.is_dir() or saved_model(path):
        return not is_stream(path) and bool(saved_model(path))
    file = InputFile(path)
    kind = kind_at_start(file)
    return kind in ("onnx", "ov-model", "model") or (kind == "mlir" and not _ONNX_DIALECT.search(file.start))


def read_logs(files: Sequence[InputFile], progress: Callable[[str], None] | None = None) -> Log:
    """oneDNN's, as one log in which each file is a process of its own."""
    reader = LogReader()
    with collector_paused():
        for file in files:
            if progress:
                progress(f"reading {file.name}")
            if not reader.read(file.name, file.blocks()):
                why = f"{file.damage[0]}, and what is left " if file.damage else ""
                raise OpblameError(
                    f"{file} {why}has no oneDNN verbose line, and is no capture or model", HOW_TO_LOG
                )
            reader.notes += file.damage_notes()
        more = f" and {len(files) - 1} more" * (len(files) > 1)
        return finished_log(reader, files[0].name + more)
