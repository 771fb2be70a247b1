"""One model on Abacus, which runs each node as it is."""

from copy import deepcopy
from pathlib import Path

from opblame.formats.onnx.graph_reader import typed_graph
from opblame.model.timing import Inference, Span
from opblame.runtime.host import Host, Hosted
from opblame.runtime.runner import HostedRunner, ProfiledHostedRunner
from opblame.tools.base.onnx_input import load_onnx
from opblame.tools.base.session import Session

HOSTED = Hosted("Abacus", "numpy", Path(__file__).with_name("hosted.py"))


class AbacusRunner(ProfiledHostedRunner):
    def profile(self):
        """The worker's counters are the start and the end of each op."""
        return [
            Inference(
                window.nanoseconds / 1e6,
                [Span(launch, start, end) for launch, (start, end) in enumerate(window.counters)],
            )
            for window in self.windows
        ]


class AbacusSession(Session):
    def compile(self):
        self._file, _ = self.job.content()
        model, self.inputs = load_onnx(self.job, self._file)
        source = typed_graph(model)
        self.builder.add_source_graph(source)
        self.builder.add_executed_graph(deepcopy(source), range(len(source.ops)))

    def start(self):
        return HostedRunner(self._loaded_host())

    def start_profiled(self, *, fresh=False):
        return AbacusRunner(self._loaded_host())

    def _loaded_host(self):
        host = Host(self.job.processes, self.job.setup, HOSTED)
        host.send("load", model=self._file)
        host.send_inputs(self.inputs)
        return host
