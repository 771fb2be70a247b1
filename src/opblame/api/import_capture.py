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


def import_guard(found: SortedFiles, force: bool = False) -> Guard:
    """Returns the guard for the outputs of a command that reads these files."""
    models = [file.shown for file in found.files.of(*GRAPH_MODELS) if file.shown.is_file()]
    return guard_with_models(found.files.paths, models, force)


def read_log(found: SortedFiles, progress: Progress) -> Log | None:
    """Returns None unless the files are a library's logs, which can be used without a capture."""
    if found.importer.read_log is None:
        return None
    return found.importer.read_log(found.files.of(*found.importer.kinds), progress)


def write_capture(found: SortedFiles, target: Path, progress: Progress) -> None:
    """Has the files' tool read them, and writes the capture."""
    if log := read_log(found, progress):
        log.about.notes += found.notes()
        with CaptureWriter(target, log.about) as writer:
            writer.add_log(log)
            writer.finish(target)
        return

    # Opening a log does not wait for these.
    from opblame.build.builder import CaptureBuilder
    from opblame.experiment.finishing import finish_capture

    assert found.importer.import_files
    about = About(
        model="",
        model_sha256="",
        backend=IMPORTED,
        setup="",
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={"opblame": VERSION},
        notes=found.notes(),
    )
    with CaptureWriter(target, about) as writer, collector_paused():
        builder = CaptureBuilder(writer)
        if profile := found.importer.import_files(found.files, builder, progress):
            finish_capture(builder, profile)
        about.model_sha256 = about.model_sha256 or _digest(builder.capture().nodes)
        writer.finish(target)


def _digest(nodes: Sequence[Node]) -> str:
    """Stands for the checksum of a model that was not among the files."""
    names_and_types = repr([(node.name, node.type) for node in nodes])
    return hashlib.sha256(names_and_types.encode(errors="replace")).hexdigest()
