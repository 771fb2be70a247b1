"""IREE on the CPU: compiled phase by phase, run by IREE's own benchmark tool."""

from opblame.tools.base.protocol import Backend, Job, Session

FORMATS = ("onnx", "mlir", "mlir-bytecode", "tf-mlir", "savedmodel", "keras")


def _open(job: Job) -> Session:
    from opblame.tools.iree.session import IreeSession  # Not before it is needed: it is slow to import.

    return IreeSession(job)


BACKEND = Backend(
    "iree",
    ("iree-base-compiler", "iree-base-runtime"),
    FORMATS,
    _open,
    extra="iree",
    stated=("flag", "device"),
)
