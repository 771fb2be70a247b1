"""Reads the SQLite export of NVIDIA's Nsight Systems."""

from typing import TYPE_CHECKING

from opblame.tools.base.tool import Importer, Progress, Tool
from opblame.tools.nsight.file_kinds import EXPORT, REPORT

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.io.streams import InputFile
    from opblame.model.profile import Profile
    from opblame.tools.base.import_files import ImportFiles


def _import(files: "ImportFiles", builder: "CaptureBuilder", progress: Progress) -> "Profile | None":
    from opblame.tools.nsight.importer import import_files

    return import_files(files, builder, progress)


def _split_ranks(files: "ImportFiles") -> "dict[int, list[InputFile]]":
    from opblame.tools.base.device_import import ranks_by_names

    return ranks_by_names(files.of(EXPORT), "databases")


TOOL = Tool(
    importer=Importer(
        title="a profile of Nsight Systems",
        reads="the SQLite exports of Nsight Systems",
        kinds=(EXPORT, REPORT),
        import_files=_import,
        split_ranks=_split_ranks,
    )
)
