"""The importer of any MLIR compiler's files: modules, pass logs, its binary, and perf's samples in that."""

from typing import TYPE_CHECKING

from opblame.tools.base.file_kinds import MLIR_MODULE, ONNX_MODEL
from opblame.tools.base.tool import Importer, Progress, Tool
from opblame.tools.mlir.file_kinds import BINARY, COMPILER_LOG, OBJDUMP, PERF_DATA, PERF_SCRIPT

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.model.profile import Profile
    from opblame.tools.base.import_files import ImportFiles


def _import(files: "ImportFiles", builder: "CaptureBuilder", progress: Progress) -> "Profile | None":
    from opblame.tools.mlir.importer import import_files

    return import_files(files, builder, progress)


TOOL = Tool(
    importer=Importer(
        title="an MLIR compiler's file",
        reads=(
            "MLIR, pass logs and folders of pass dumps; an ELF binary, or objdump's listing and line table; "
            "perf.data, or the output of perf script; onnx-mlir's reports"
        ),
        kinds=(MLIR_MODULE, COMPILER_LOG, BINARY, OBJDUMP, PERF_DATA, PERF_SCRIPT),
        beside=(ONNX_MODEL,),
        reads_trees=True,
        import_files=_import,
    )
)
