"""Drives OpenVINO through its Python interface, and reads its performance counters."""

from pathlib import Path
from typing import TYPE_CHECKING

from opblame.tools.base.backend import Backend
from opblame.tools.base.file_kinds import ONNX_MODEL, OPENVINO_MODEL
from opblame.tools.base.tool import Hook, Importer, Progress, Tool
from opblame.tools.openvino.file_kinds import COUNTERS, EXECUTION_GRAPH
from opblame.tools.openvino.remedies import TUNING

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.model.profile import Profile
    from opblame.tools.base.import_files import ImportFiles
    from opblame.tools.base.session import Job, Session


def _open(job: "Job") -> "Session":
    from opblame.tools.openvino.session import OpenVinoSession

    return OpenVinoSession(job)


def _import(files: "ImportFiles", builder: "CaptureBuilder", progress: Progress) -> "Profile | None":
    from opblame.tools.openvino.importer import import_files

    return import_files(files, builder, progress)


BACKEND = Backend(
    name="openvino",
    title="OpenVINO",
    formats=("onnx", "openvino"),
    open=_open,
    packages=("openvino",),
    extra="openvino",
    numpy_2_from=(2024, 4),
    stated_options=("device", "shapes", "precision", "INFERENCE_PRECISION_HINT", "hint", "streams"),
    tuning=TUNING,
)
TOOL = Tool(
    backend=BACKEND,
    importer=Importer(
        title="one of OpenVINO's files",
        reads="OpenVINO's counters and execution graphs",
        kinds=(EXECUTION_GRAPH, COUNTERS),
        beside=(ONNX_MODEL, OPENVINO_MODEL),
        import_files=_import,
    ),
    hook=Hook(module="openvino", file=Path(__file__).with_name("hook.py")),
)
