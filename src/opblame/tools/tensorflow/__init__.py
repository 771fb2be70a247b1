"""Declares the `tf` backend, which runs a model op by op on TensorFlow's own kernels, in a worker."""

from typing import TYPE_CHECKING

from opblame.tools.base.backend import Backend
from opblame.tools.base.tool import Tool
from opblame.tools.tensorflow.remedies import TUNING

if TYPE_CHECKING:
    from opblame.tools.base.session import Job, Session

FORMATS = ("tf-mlir", "savedmodel", "keras")
TRIAL_MODEL = b"""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "tf.Relu"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}"""


def _open(job: "Job") -> "Session":
    from opblame.tools.tensorflow.op_by_op import OpByOpSession

    return OpByOpSession(job)


BACKEND = Backend(
    name="tf",
    title="TensorFlow",
    formats=FORMATS,
    open=_open,
    packages=("tensorflow",),
    extra="tf",
    references=dict.fromkeys(FORMATS, "tf"),
    trial_model=TRIAL_MODEL,
    tuning=TUNING,
)
TOOL = Tool(backend=BACKEND)
