"""The IREE backend for the CPU. It compiles phase by phase, and runs with IREE's own benchmark tool."""

from typing import TYPE_CHECKING

from opblame.tools.base.backend import Backend
from opblame.tools.base.tool import Tool
from opblame.tools.iree.remedies import TUNING

if TYPE_CHECKING:
    from opblame.tools.base.session import Job, Session


def _open(job: "Job") -> "Session":
    from opblame.tools.iree.session import IreeSession

    return IreeSession(job)


TOOL = Tool(
    backend=Backend(
        name="iree",
        title="IREE",
        formats=("onnx", "mlir", "mlir-bytecode", "tf-mlir", "savedmodel", "keras"),
        open=_open,
        packages=("iree-base-compiler", "iree-base-runtime"),
        extra="iree",
        stated_options=("flag", "device"),
        tuning=TUNING,
    )
)
