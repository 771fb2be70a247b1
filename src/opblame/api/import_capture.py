"""Hands the files of an import to the importer of their tool."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

from opblame.api.logs import read_logs
from opblame.build.builder import CaptureBuilder
from opblame.experiment.finishing import finish_capture
from opblame.formats.model_parts import guard_with_models
from opblame.io.outputs import Guard
from opblame.model.capture import IMPORTED, About
from opblame.model.gc_pause import collector_paused
from opblame.model.version import VERSION
from opblame.store.writer import CaptureWriter
from opblame.tools.sorting import Files


def import_guard(files: Files, force: bool = False) -> Guard:
    """For the outputs of a command that reads these files."""
    models = [file.shown for file in files.of("onnx", "ov-model") if file.shown.is_file()]
    return guard_with_models(files.paths, models, force)


def write_capture(files: Files, target: Path, progress: Callable[[str], None]) -> None:
    if files.of("onednn"):
        log = read_logs(files.of("onednn"), progress)
        log.about.notes += files.notes()
        with CaptureWriter(target, log.about) as writer:
            writer.add_log(log)
            writer.finish(target)
        return
    created = datetime.now(UTC).isoformat(timespec="seconds")
    about = About("", "", IMPORTED, "", created, versions={"opblame": VERSION}, notes=files.notes())
    with CaptureWriter(target, about) as writer, collector_paused():
        builder = CaptureBuilder(writer)
        importer = import_module(f"opblame.tools.{files.tool.module}.importer")
        if profile := importer.import_files(files, builder, progress):
            finish_capture(builder, profile)
        nodes = repr([node[:2] for node in writer.so_far().nodes]).encode(errors="replace")
        about.model_sha256 = about.model_sha256 or hashlib.sha256(nodes).hexdigest()
        writer.finish(target)
