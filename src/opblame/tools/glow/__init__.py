"""Imports what Glow dumps: graphs, low-level IR, the compilation log and the trace."""

from typing import TYPE_CHECKING

from opblame.tools.base.file_kinds import ONNX_MODEL
from opblame.tools.base.tool import Importer, Progress, Tool
from opblame.tools.glow.file_kinds import COMPILATION_LOG, CONSOLE_OUTPUT, DOT_GRAPH, TRACE

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.model.profile import Profile
    from opblame.tools.base.import_files import ImportFiles


def _import(files: "ImportFiles", builder: "CaptureBuilder", progress: Progress) -> "Profile | None":
    from opblame.tools.glow.importer import import_files

    return import_files(files, builder, progress)


TOOL = Tool(
    importer=Importer(
        title="one of Glow's files",
        reads="Glow's dumps",
        kinds=(CONSOLE_OUTPUT, DOT_GRAPH, COMPILATION_LOG, TRACE),
        beside=(ONNX_MODEL,),
        import_files=_import,
    )
)
