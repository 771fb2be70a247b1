"""Hands the files of an import to the importer of their tool."""

from pathlib import Path

from opblame.formats.model_parts import guard_with_models
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log
from opblame.model.machine_limits import MachineLimits
from opblame.store.writer import CaptureWriter
from opblame.tools.base.file_kinds import GRAPH_MODELS
from opblame.tools.base.import_files import ImportFiles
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


def write_capture(
    sorted_files: SortedFiles,
    target: Path,
    progress: Progress,
    *,
    with_host: bool = True,
    limits: MachineLimits | None = None,
) -> None:
    """Has the files' tool read them, and writes the capture. `with_host` adds the host's to a device's."""
    if limits and sorted_files.importer.read_log:
        raise OpblameError("--limits is for the profile of a model, and not for a log", "leave it out")
    if log := read_log(sorted_files, progress):
        log.about.notes += sorted_files.notes()
        with CaptureWriter(target, log.about) as writer:
            writer.add_log(log)
            writer.finish(target)
        return

    # Opening a log does not wait for it.
    from opblame.experiment.import_profile import (
        ImportInto,
        ImportOptions,
        write_imported,
        write_imported_ranks,
    )

    import_files = sorted_files.importer.import_files
    assert import_files
    files = sorted_files.files
    options = ImportOptions(sorted_files.notes(), with_host, limits)

    def importing(some: ImportFiles) -> ImportInto:
        return lambda builder: import_files(some, builder, progress)

    split_ranks = sorted_files.importer.split_ranks
    if split_ranks and (ranks := split_ranks(files)):
        imports = {rank: importing(files.only(own)) for rank, own in ranks.items()}
        write_imported_ranks(imports, target, options)
    else:
        write_imported(importing(files), target, options)
