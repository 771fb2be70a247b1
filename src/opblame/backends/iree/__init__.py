"""IREE on the CPU: compiled phase by phase, run by IREE's own benchmark tool."""

from opblame.backends.protocol import Backend, Job, Session


def _open(job: Job) -> Session:
    from opblame.backends.iree.session import IreeSession  # Not before it is needed: it is slow to import.

    return IreeSession(job)


BACKEND = Backend(
    "iree",
    ("iree-base-compiler", "iree-base-runtime"),
    ("onnx", "mlir", "mlir-bytecode"),
    _open,
    extra="iree",
)
