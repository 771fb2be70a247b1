"""XLA on the CPU, as TensorFlow drives it."""

from opblame.tools.base.protocol import Backend, Job, Session
from opblame.tools.tensorflow import FORMATS


def _open(job: Job) -> Session:
    from opblame.tools.xla.session import XlaSession

    return XlaSession(job)


BACKEND = Backend("xla", ("tensorflow",), FORMATS, _open, extra="xla")
