"""Reads the `.xplane.pb` that XLA's profiler writes for JAX and TensorFlow."""

import re
from typing import TYPE_CHECKING

from opblame.tools.base.file_kinds import CHROME_TRACE, Evidence, FileKind
from opblame.tools.base.tool import Importer, Progress, Tool

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.io.streams import InputFile
    from opblame.model.profile import Profile
    from opblame.tools.base.import_files import ImportFiles

_NUMBER = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_FIRST_PLANE = re.compile(
    rb"\x0a%b(?:\x08%b)?\x12.(?:/host:|/device:|Task Environment)" % (_NUMBER, _NUMBER), re.DOTALL
)
"""This matches the length of the first plane, its id, and the start of its name."""

XSPACE = FileKind("XLA's profile", Evidence.MAGIC_NUMBER, lambda head: bool(_FIRST_PLANE.match(head.data)))


def _import(files: "ImportFiles", builder: "CaptureBuilder", progress: Progress) -> "Profile | None":
    from opblame.tools.xprof.importer import import_files

    return import_files(files, builder, progress)


def _split_ranks(files: "ImportFiles") -> "dict[int, list[InputFile]]":
    from opblame.tools.base.device_import import ranks_by_names

    return ranks_by_names(files.of(XSPACE), "profiles of XLA")


TOOL = Tool(
    importer=Importer(
        title="a profile of XLA",
        reads="XLA's .xplane.pb",
        kinds=(XSPACE,),
        beside=(CHROME_TRACE,),
        import_files=_import,
        split_ranks=_split_ranks,
    )
)
