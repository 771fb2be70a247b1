"""Computes each op by its definition, with no runtime's kernels.

It uses `onnx.reference` for ONNX, and opblame's own interpreter for OpenVINO's IR. It is for `check`, and
gives no times.
"""

from typing import TYPE_CHECKING

from opblame.tools.base.backend import Backend
from opblame.tools.base.tool import Tool

if TYPE_CHECKING:
    from opblame.tools.base.session import Job, Session


def _open(job: "Job") -> "Session":
    from opblame.tools.reference.session import ReferenceSession

    return ReferenceSession(job)


TOOL = Tool(
    backend=Backend(
        name="reference",
        title="onnx.reference",
        formats=("onnx", "openvino"),
        open=_open,
        packages=("onnx",),
        timed=False,
        references={"openvino": "reference"},
    )
)
