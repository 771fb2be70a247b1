"""ONNX Runtime, through its Python interface and its profiler."""

from opblame.tools.base.protocol import Backend, Job, Session


def _open(job: Job) -> Session:
    from opblame.tools.ort.session import OrtSession

    return OrtSession(job)


BACKEND = Backend(
    "ort",
    ("onnxruntime",),
    ("onnx",),
    _open,
    extra=None,
    numpy_2_from=(1, 19),
    stated=("opt", "provider", "shapes"),
)
