"""`onnx.reference`: the standard's definition of each op, in numpy. It is for `check`, and has no times."""

from opblame.backends.protocol import Backend, Job, Session


def _open(job: Job) -> Session:
    from opblame.backends.reference.session import ReferenceSession

    return ReferenceSession(job)


BACKEND = Backend("reference", ("onnx",), ("onnx",), _open, extra=None, timed=False)
