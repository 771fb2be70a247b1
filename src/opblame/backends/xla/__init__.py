"""XLA on the CPU, as TensorFlow drives it."""

from opblame.backends.protocol import Backend, Job, Session
from opblame.backends.tf import FORMATS


def _open(job: Job) -> Session:
    from opblame.backends.xla.session import XlaSession

    return XlaSession(job)


BACKEND = Backend("xla", ("tensorflow",), FORMATS, _open, extra="xla")
