"""Hands the files of an import to the importer of their tool."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from opblame.formats.model_parts import guard_with_models
from opblame.io.outputs import Guard
from opblame.model.capture import IMPORTED, About
from opblame.model.compilation import Node
from opblame.model.gc_pause import collector_paused
from opblame.model.library_log import Log
from opblame.model.version import VERSION
from opblame.store.writer import CaptureWriter
from opblame.tools.base.file_kinds import GRAPH_MODELS
from opblame.tools.base.tool import Progress
from opblame.tools.sorting import SortedFiles


def import_guard(sorted_files: SortedFiles, force: bool = False) -> Guard:
    """Returns the guard for the outputs of a command that reads these files."""
    models = [file.shown for file in sorted_files.files.of(*GRAPH_MODELS) if file.shown.is_file()]
    return guard_with_models(sorted_files.files.paths, models, force)


def read_log(sorted_files: SortedFiles, progress: Progress) -> Log | None:
    """Reads a library's logs, which can be used without a capture. It returns None for any other files."""
    if sorted_files.importer.read_log is None:
        return None
    return sorted_files.importer.read_log(sorted_files.files.of(*sorted_files.importer.kinds), progress)


def write_capture(sorted_files: SortedFiles, target: Path, progress: Progress) -> None:
    """Has the files' tool read them, and writes the capture."""
    if log := read_log(sorted_files, progress):
        log.about.notes += sorted_files.notes()
        with CaptureWriter(target, log.about) as writer:
            writer.add_log(log)
            writer.finish(target)
        return

    # Opening a log does not wait for these.
    from opblame.build.builder import CaptureBuilder
    from opblame.experiment.finishing import finish_capture

    assert sorted_files.importer.import_files
    about = About(
        model="",
        model_sha256="",
        backend=IMPORTED,
        setup="",
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={"opblame": VERSION},
        notes=sorted_files.notes(),
    )
    with CaptureWriter(target, about) as writer, collector_paused():
        builder = CaptureBuilder(writer)
        if profile := sorted_files.importer.import_files(sorted_files.files, builder, progress):
            finish_capture(builder, profile)
        about.model_sha256 = about.model_sha256 or _digest(builder.capture().nodes)
        writer.finish(target)


def _digest(nodes: Sequence[Node]) -> str:
    """Returns a stand-in for the checksum of a model that was not among the files."""
    names_and_types = repr([(node.name, node.type) for node in nodes])
    return hashlib.sha256(names_and_types.encode(errors="replace")).hexdigest()
