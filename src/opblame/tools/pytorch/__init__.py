"""Reads the traces of PyTorch's profiler, and of any other producer of Chrome traces."""

from typing import TYPE_CHECKING

from opblame.tools.base.file_kinds import CHROME_TRACE, ONNX_MODEL
from opblame.tools.base.tool import Importer, Progress, Tool

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.model.profile import Profile
    from opblame.tools.base.import_files import ImportFiles


def _import(files: "ImportFiles", builder: "CaptureBuilder", progress: Progress) -> "Profile | None":
    from opblame.tools.pytorch.importer import import_files

    return import_files(files, builder, progress)


TOOL = Tool(
    importer=Importer(
        title="a Chrome trace",
        reads="Chrome traces",
        kinds=(CHROME_TRACE,),
        beside=(ONNX_MODEL,),
        import_files=_import,
    )
)
