"""Each op by its definition, with no runtime's kernels: `onnx.reference`, and our own for OpenVINO's IR.

It is for `check`, and has no times.
"""

from opblame.tools.base.protocol import Backend, Job, Session


def _open(job: Job) -> Session:
    from opblame.tools.reference.session import ReferenceSession

    return ReferenceSession(job)


BACKEND = Backend("reference", ("onnx",), ("onnx", "openvino"), _open, extra=None, timed=False)
