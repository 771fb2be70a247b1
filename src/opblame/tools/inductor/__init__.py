"""Runs a PyTorch model through `torch.compile`, and follows it from Dynamo's graph to the instructions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from opblame.tools.base.backend import Backend
from opblame.tools.base.tool import Hook, Tool
from opblame.tools.inductor.remedies import TUNING
from opblame.tools.pytorch import TRIAL_MODEL

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.model.profile import Profile
    from opblame.model.program import Workload
    from opblame.tools.base.session import Job, Session


def _open(job: "Job") -> "Session":
    from opblame.tools.inductor.session import InductorSession

    return InductorSession(job)


def _read_profiles(
    typical: Any, profiles: Sequence[Any], workload: "Workload", builder: "CaptureBuilder"
) -> "Profile":
    from opblame.tools.inductor.program import add_compiled_program
    from opblame.tools.pytorch.in_place import read_profiles

    return read_profiles(typical, profiles, workload, builder, add_compiled_program)


TOOL = Tool(
    backend=Backend(
        name="inductor",
        title="Inductor",
        formats=("pytorch",),
        open=_open,
        packages=("torch",),
        extra="torch",
        numpy_2_from=(2, 3),
        trial_model=TRIAL_MODEL,
        tuning=TUNING,
    ),
    hook=Hook(module="torch", read_profiles=_read_profiles),
)
