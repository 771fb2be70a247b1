"""OpenVINO, through its Python interface and its performance counters."""

from opblame.tools.base.protocol import Backend, Job, Session


def _open(job: Job) -> Session:
    from opblame.tools.openvino.session import OpenVinoSession

    return OpenVinoSession(job)


BACKEND = Backend(
    "openvino",
    ("openvino",),
    ("onnx", "openvino"),
    _open,
    extra="openvino",
    numpy_2_from=(2024, 4),
    stated=("device", "shapes", "precision", "INFERENCE_PRECISION_HINT", "hint", "streams"),
)
