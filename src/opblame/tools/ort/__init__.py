"""Drives ONNX Runtime through its Python interface, and reads the files of its profiler."""

from pathlib import Path
from typing import TYPE_CHECKING

from opblame.tools.base.backend import Backend
from opblame.tools.base.file_kinds import ONNX_MODEL
from opblame.tools.base.tool import Hook, Importer, Progress, Tool
from opblame.tools.ort.file_kinds import PROFILE
from opblame.tools.ort.remedies import TUNING

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.model.profile import Profile
    from opblame.tools.base.import_files import ImportFiles
    from opblame.tools.base.session import Job, Session


def _open(job: "Job") -> "Session":
    from opblame.tools.ort.session import OrtSession

    return OrtSession(job)


def _import(files: "ImportFiles", builder: "CaptureBuilder", progress: Progress) -> "Profile | None":
    from opblame.tools.ort.importer import import_files

    return import_files(files, builder, progress)


TOOL = Tool(
    backend=Backend(
        name="ort",
        title="ONNX Runtime",
        formats=("onnx",),
        open=_open,
        packages=("onnxruntime",),
        numpy_2_from=(1, 19),
        stated_options=("opt", "provider", "shapes"),
        references={"onnx": "ort,opt=0"},
        tuning=TUNING,
    ),
    importer=Importer(
        title="a profile of ONNX Runtime",
        reads="profiles of ONNX Runtime",
        kinds=(PROFILE,),
        beside=(ONNX_MODEL,),
        import_files=_import,
    ),
    hook=Hook(module="onnxruntime", file=Path(__file__).with_name("hook.py")),
)
