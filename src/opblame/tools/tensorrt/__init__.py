"""Reads the profile and the list of layers that TensorRT's `trtexec` exports."""

from typing import TYPE_CHECKING

from opblame.tools.base.file_kinds import ONNX_MODEL
from opblame.tools.base.tool import Importer, Progress, Tool
from opblame.tools.tensorrt.file_kinds import LAYERS, PROFILE

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.model.profile import Profile
    from opblame.tools.base.import_files import ImportFiles


def _import(files: "ImportFiles", builder: "CaptureBuilder", progress: Progress) -> "Profile | None":
    from opblame.tools.tensorrt.importer import import_files

    return import_files(files, builder, progress)


TOOL = Tool(
    importer=Importer(
        title="one of trtexec's files",
        reads="the profile and the layers that trtexec exports",
        kinds=(PROFILE, LAYERS),
        beside=(ONNX_MODEL,),
        import_files=_import,
    )
)
