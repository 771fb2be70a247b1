"""Hands the files of an import to the importer of their tool."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

import opblame
from opblame.api.importing.files import Files
from opblame.api.logs import read_logs
from opblame.formats.outputs import Guard
from opblame.model.bulk import collector_paused
from opblame.model.capture import IMPORTED, About
from opblame.store.writer import CaptureWriter


def import_guard(files: Files, force: bool = False) -> Guard:
    """For the outputs of a command that reads these files."""
    models = [file.shown for file in files.of("onnx", "ov-model") if file.shown.is_file()]
    return Guard(tuple(files.paths), tuple(models), force)


def write_capture(files: Files, target: Path, progress: Callable[[str], None]) -> None:
    if files.of("onednn"):
        log = read_logs(files.of("onednn"), progress)
        log.about.notes += files.notes()
        with CaptureWriter(target, log.about) as writer:
            writer.add_log(log)
            writer.finish(target)
        return
    created = datetime.now(UTC).isoformat(timespec="seconds")
    about = About(
        "", "", IMPORTED, "", created, versions={"opblame": opblame.__version__}, notes=files.notes()
    )
    with CaptureWriter(target, about) as writer, collector_paused():
        import_module(f"opblame.api.importing.{files.tool.module}").add_files(files, writer, progress)
        nodes = repr([node[:2] for node in writer.so_far().nodes]).encode(errors="replace")
        about.model_sha256 = about.model_sha256 or hashlib.sha256(nodes).hexdigest()
        writer.finish(target)
