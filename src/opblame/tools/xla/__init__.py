"""The backend for XLA on the CPU, as TensorFlow drives it, and the importer of XLA's dumps."""

from typing import TYPE_CHECKING

from opblame.tools.base.backend import Backend
from opblame.tools.base.file_kinds import CHROME_TRACE
from opblame.tools.base.tool import Importer, Progress, Tool
from opblame.tools.tensorflow import FORMATS, TRIAL_MODEL
from opblame.tools.xla.file_kinds import HLO_DUMP, MODULE_FILE_NAME
from opblame.tools.xla.remedies import TUNING

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.model.profile import Profile
    from opblame.tools.base.import_files import ImportFiles
    from opblame.tools.base.session import Job, Session


def _open(job: "Job") -> "Session":
    from opblame.tools.xla.session import XlaSession

    return XlaSession(job)


def _import(files: "ImportFiles", builder: "CaptureBuilder", progress: Progress) -> "Profile | None":
    from opblame.tools.xla.importer import import_files

    return import_files(files, builder, progress)


TOOL = Tool(
    backend=Backend(
        name="xla",
        title="TensorFlow",
        formats=FORMATS,
        open=_open,
        packages=("tensorflow",),
        extra="xla",
        trial_model=TRIAL_MODEL,
        tuning=TUNING,
    ),
    importer=Importer(
        title="one of XLA's dumps",
        reads="XLA's dumps",
        kinds=(HLO_DUMP,),
        beside=(CHROME_TRACE,),
        leftovers=MODULE_FILE_NAME,
        import_files=_import,
    ),
)
