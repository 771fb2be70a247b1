"""The `xla` backend: its dumps become stages, and its thunks launches."""

import os
from functools import partial

from opblame.model.errors import OpblameError
from opblame.tools.base.session import Job
from opblame.tools.tensorflow.dialect.dataflow import Shapes
from opblame.tools.tensorflow.dialect.module import CONSTANTS, marked_line
from opblame.tools.tensorflow.session import TfSession
from opblame.tools.xla.dump import Dump


class XlaSession(TfSession):
    jit = True

    def __init__(self, job: Job) -> None:
        self._dumps = job.processes.folder / "xla"
        given = (os.environ | job.setup.environment).get("XLA_FLAGS", "")
        if "--xla_dump" in given:
            raise OpblameError(
                "XLA_FLAGS has an --xla_dump flag, and opblame sets those itself", "leave it out"
            )
        flags = [given, f"--xla_dump_to='{self._dumps}'", *["--xla_dump_hlo_pass_re=.*"] * job.passes]
        super().__init__(job, {"XLA_FLAGS": " ".join(flags)} if job.profiled else None)

    def _add_stages(self, shapes: Shapes, hoisted: set[int]) -> None:
        job, source, builder = self.job, self._source.listing, self.builder
        dump = Dump(
            {path.name: partial(path.read_text, errors="replace") for path in self._dumps.glob("*.txt")}
        )
        progress = job.progress if job.passes else None
        compiled = dump.add_stages(builder, marked_line, progress)
        self._by_name = compiled.positions
        running = {node for launch in builder.launches for node in launch.nodes}
        builder.add_fates(
            {
                n: "constant"
                for _, line in source
                if line.op in CONSTANTS
                for n in line.nodes
                if n not in running
            }
        )

    def _launch_of(self, event: str) -> int | None:
        return self._by_name.get(event)
