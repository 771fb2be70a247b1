"""Runs a PyTorch model through `torch.compile`, and follows it from Dynamo's graph to the instructions."""

from typing import TYPE_CHECKING

from opblame.tools.base.backend import Backend
from opblame.tools.base.tool import Tool
from opblame.tools.pytorch import TRIAL_MODEL

if TYPE_CHECKING:
    from opblame.tools.base.session import Job, Session


def _open(job: "Job") -> "Session":
    from opblame.tools.inductor.session import InductorSession

    return InductorSession(job)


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
    )
)
