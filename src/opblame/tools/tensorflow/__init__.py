"""TensorFlow's own kernels, op by op: the reference executor in a worker."""

from opblame.tools.base.protocol import Backend, Job, Session

FORMATS = ("tf-mlir", "savedmodel", "keras")


def _open(job: Job) -> Session:
    from opblame.tools.tensorflow.op_by_op import OpByOpSession

    return OpByOpSession(job)


BACKEND = Backend("tf", ("tensorflow",), FORMATS, _open, extra="tf")
