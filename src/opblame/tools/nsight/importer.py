"""Imports an export of Nsight Systems. Its ops are the NVTX ranges that PyTorch's `emit_nvtx` makes."""

import shlex
import sqlite3
from contextlib import closing

from opblame.build.builder import CaptureBuilder
from opblame.build.device.run import DeviceRun
from opblame.build.device.traced_ops import profile_of_traced_ops
from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError
from opblame.model.profile import Profile
from opblame.tools.base.device_import import with_host_timeline
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.tool import Progress
from opblame.tools.nsight.database import Database
from opblame.tools.nsight.export_reader import ExportReader
from opblame.tools.nsight.file_kinds import EXPORT, REPORT

_HOW_TO_PROFILE = "profile with: nsys profile --trace=cuda,nvtx --cuda-graph-trace=node COMMAND"


def _needs_export_error(report: InputFile) -> OpblameError:
    export = report.shown.with_suffix(".sqlite")
    command = shlex.join(["nsys", "export", "--type", "sqlite", "--output", str(export), str(report.shown)])
    return OpblameError(
        f"{report} is a report of Nsight Systems, whose format only nsys reads",
        f"export it, and give {export.name}: {command}",
    )


def _read(file: InputFile, files: ImportFiles) -> ExportReader:
    try:
        with closing(Database(files.plain(file))) as database:
            if not database.has_table("StringIds"):
                raise OpblameError(
                    f"{file} is a database, but not a capture, nor an export of Nsight Systems",
                    "unpack it if it is a compressed capture; or make one: opblame record MODEL -o RUN.opb",
                )
            reader = ExportReader(database, str(file))
            reader.read()
            return reader
    except (sqlite3.DatabaseError, TypeError, ValueError, OverflowError) as error:
        raise OpblameError(
            f"{file} is cut off or damaged ({error})", "copy it again, or export it again"
        ) from error


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile:
    """Imports one export. The report that it was made from may lie beside it."""
    if not files.of(EXPORT):
        raise _needs_export_error(files.of(REPORT)[0])
    [file] = files.of(EXPORT)
    progress("reading the export")
    reader = _read(file, files)
    if not len(reader.timeline.work):
        raise OpblameError(f"{file} has no kernel and no copy of a GPU", _HOW_TO_PROFILE)
    builder.about.model = file.name
    builder.about.setup = "CUDA"
    builder.about.notes += reader.notes()
    progress("matching the kernels to their ranges")
    run = DeviceRun(reader.timeline)
    return with_host_timeline(profile_of_traced_ops(run, builder), run)
