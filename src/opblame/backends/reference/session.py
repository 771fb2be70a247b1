from pathlib import Path
from typing import NoReturn

from opblame.backends.graph_session import GraphSession
from opblame.backends.host import Hosted
from opblame.backends.inputs import describe_inputs
from opblame.backends.onnx_input import load_onnx, usable_file
from opblame.backends.protocol import Job
from opblame.model.errors import OpblameError

_HOSTED = Hosted("onnx.reference", "onnx", Path(__file__).with_name("hosted.py"))


def _untimed(*_: object, **__: object) -> NoReturn:
    raise OpblameError(
        "onnx.reference gives results, and no times", "opblame check MODEL --against reference"
    )


class ReferenceSession(GraphSession):
    def __init__(self, job: Job) -> None:
        if job.profiled:
            _untimed()
        job.setup.allow(("python",))
        super().__init__(job, _HOSTED)

    def _load(self) -> None:
        content, _ = self._content(("onnx",))
        self.inputs = load_onnx(self._job, content)[1]
        self._sink.about.inputs = describe_inputs(self.inputs)
        self._plain.call(f"load {self._job.model}", "load", model=usable_file(self._job, content))
        self._plain.send_inputs(self.inputs)

    _profile = _executed = trial = script = _untimed
