"""Hands the files of an import to the importer of their tool."""

from pathlib import Path

from opblame.formats.model_parts import guard_with_models
from opblame.io.outputs import Guard
from opblame.model.library_log import Log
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

    from opblame.experiment.import_profile import write_imported  # Opening a log does not wait for it.

    import_files = sorted_files.importer.import_files
    assert import_files
    write_imported(
        lambda builder: import_files(sorted_files.files, builder, progress), target, sorted_files.notes()
    )
