"""onnx-mlir, as the user has built it. The model that it compiles is called through its C interface."""

from opblame.tools.base.protocol import Backend, Job, Session


def _open(job: Job) -> Session:
    from opblame.tools.onnx_mlir.session import OnnxMlirSession

    return OnnxMlirSession(job)


BACKEND = Backend("onnx-mlir", (), ("onnx",), _open, extra=None, program="onnx-mlir")
