"""The backend for the user's own build of onnx-mlir. It calls a compiled model through its C interface."""

from typing import TYPE_CHECKING

from opblame.tools.base.backend import Backend
from opblame.tools.base.tool import Tool

if TYPE_CHECKING:
    from opblame.tools.base.session import Job, Session


def _open(job: "Job") -> "Session":
    from opblame.tools.onnx_mlir.session import OnnxMlirSession

    return OnnxMlirSession(job)


TOOL = Tool(
    backend=Backend(name="onnx-mlir", title="onnx-mlir", formats=("onnx",), open=_open, program="onnx-mlir")
)
