"""Runs PyTorch in eager mode, and reads Chrome traces: those of its profiler, and any others."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opblame.tools.base.backend import Backend
from opblame.tools.base.file_kinds import CHROME_TRACE, ONNX_MODEL
from opblame.tools.base.tool import Hook, Importer, Progress, Tool
from opblame.tools.pytorch.remedies import TUNING

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.io.streams import InputFile
    from opblame.model.profile import Profile
    from opblame.model.program import Workload
    from opblame.tools.base.import_files import ImportFiles
    from opblame.tools.base.session import Job, Session

TRIAL_MODEL = b"import torch\n\ndef build():\n    return lambda x: x.exp() + 1, (torch.ones(64),)\n"


def _open(job: "Job") -> "Session":
    from opblame.tools.pytorch.eager import EagerSession
    from opblame.tools.pytorch.session import device_of

    if device_of(job.setup) is None:
        return EagerSession(job)
    from opblame.tools.pytorch.on_device import DeviceSession

    return DeviceSession(job)


def _import(files: "ImportFiles", builder: "CaptureBuilder", progress: Progress) -> "Profile | None":
    from opblame.tools.pytorch.importer import import_files

    return import_files(files, builder, progress)


def _split_ranks(files: "ImportFiles") -> "dict[int, list[InputFile]]":
    from opblame.tools.pytorch.trace_facts import traces_by_rank

    return traces_by_rank(files.of(CHROME_TRACE))


def _read_profiles(
    typical: Any, profiles: Sequence[Any], workload: "Workload", builder: "CaptureBuilder"
) -> "Profile":
    from opblame.tools.pytorch.eager import add_eager_program
    from opblame.tools.pytorch.in_place import read_profiles

    return read_profiles(typical, profiles, workload, builder, add_eager_program)


TOOL = Tool(
    backend=Backend(
        name="torch",
        title="PyTorch",
        formats=("pytorch",),
        open=_open,
        packages=("torch",),
        extra="torch",
        numpy_2_from=(2, 3),
        references={"pytorch": "torch"},
        trial_model=TRIAL_MODEL,
        tuning=TUNING,
    ),
    importer=Importer(
        title="a Chrome trace",
        reads="Chrome traces",
        kinds=(CHROME_TRACE,),
        beside=(ONNX_MODEL,),
        import_files=_import,
        split_ranks=_split_ranks,
    ),
    hook=Hook(module="torch", file=Path(__file__).with_name("hook.py"), read_profiles=_read_profiles),
)
