"""Lists the settings of TensorFlow that may make a model faster on a CPU."""

from opblame.tools.base.remedies import Remedy, Situation, Tuning, setting

_ONEDNN = "env.TF_ENABLE_ONEDNN_OPTS"


def _remedies(situation: Situation) -> list[Remedy]:
    return [setting(_ONEDNN, "1", "uses oneDNN's kernels"), setting(_ONEDNN, "0", "uses Eigen's kernels")]


TUNING = Tuning(remedies=_remedies)
