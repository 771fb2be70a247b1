"""The `xla` backend: its dumps become stages, and its thunks launches."""

import os
import re

from opblame.backends.protocol import Job
from opblame.backends.tf.session import TfSession
from opblame.backends.xla.program import Compiled
from opblame.formats.tf.dataflow import Shapes
from opblame.formats.tf.module import CONSTANTS, marked_line
from opblame.formats.xla.hlo import Hlo, read_hlo
from opblame.formats.xla.origins import hlo_listing, scheduled
from opblame.model.errors import OpblameError
from opblame.model.program import GRAPH, SCHEDULE, Listing, Stage

_PASS = re.compile(r"\.\d{4}\.([^.]+)\.after_(.+?)(?:\.before_.*)?\.txt")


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

    def _add(self, title: str, hlo: Hlo) -> Listing:
        listing = hlo_listing(hlo, self._source.listing, marked_line)
        lines = (listing[each.line] for each in scheduled(hlo))
        self._job.tracer.add_listing(
            title, listing, [(line.op, line.nodes) for line in lines if line.basis == "exact"]
        )
        return listing

    def _dumped(self, ending: str) -> str:
        """Empty for a function that is all constants, which XLA does not compile."""
        return "".join(
            path.read_text(errors="replace") for path in sorted(self._dumps.glob(f"*{ending}"))[:1]
        )

    def _add_stages(self, shapes: Shapes, hoisted: set[int]) -> None:
        source, sink = self._source.listing, self._sink
        if self._job.passes:
            self._add("import", read_hlo(self._dumped(".before_optimizations.txt")))
            for path in sorted(self._dumps.glob("*.txt")):
                if found := _PASS.search(path.name):
                    title = found[1] if found[2] == "pipeline-start" else found[2]
                    self._job.progress(f"reading the module after {title}")
                    self._add(title, read_hlo(path.read_text(errors="replace")))
        hlo = read_hlo(self._dumped("_after_optimizations.txt"))
        compiled = Compiled(hlo, self._add(GRAPH, hlo), self._source.nodes)
        sink.add_graph(GRAPH, compiled.graph)
        self.launches, self._by_name = compiled.launches, compiled.positions
        running = {node for launch in self.launches for node in launch.nodes}
        sink.add_fates(
            {
                n: "constant"
                for _, line in source
                if line.op in CONSTANTS
                for n in line.nodes
                if n not in running
            }
        )
        schedule = compiled.schedule(self._dumped("-buffer-assignment.txt"))
        stage = Stage(SCHEDULE, SCHEDULE, "summary", GRAPH)
        stage.count_ops(schedule)
        sink.add_stage(stage, schedule)

    def _launch_of(self, event: str) -> int | None:
        return self._by_name.get(event)
