"""The files that `--xla_dump_to` leaves for one module, as stages."""

import re
from collections.abc import Callable, Mapping, Sequence

from opblame.model.capture import Sink, Tracer
from opblame.model.compilation import GRAPH, SCHEDULE, Listing, Node, Stage
from opblame.tools.xla.buffers import read_plan
from opblame.tools.xla.hlo import Hlo, read_hlo
from opblame.tools.xla.optimised_module import Compiled
from opblame.tools.xla.origins import hlo_listing, scheduled

FIRST, LAST = ".before_optimizations.txt", "after_optimizations.txt"
PASS = re.compile(r"\.\d{4}\.([^.]+)\.after_(.+?)(?:\.before_.*)?\.txt")
_BUFFERS = ("-buffer-assignment.txt", "-buffer-assignment-values.txt", "-live-range.txt")


class Dump:
    def __init__(self, files: Mapping[str, Callable[[], str]]) -> None:
        """Each file's name, with a way to read it."""
        self._files = dict(sorted(files.items()))

    def text(self, ending: str) -> str:
        """Empty if there is no such file. XLA does not compile a function that is all constants."""
        return next((read() for name, read in self._files.items() if name.endswith(ending)), "")

    def add_stages(
        self,
        sink: Sink,
        tracer: Tracer,
        source: tuple[Sequence[Node], Listing],
        line_of: Callable[[str], int],
        progress: Callable[[str], None] | None,
        last: Hlo | None = None,
    ) -> Compiled:
        """`line_of` finds an `op_name` in the source. Without `progress`, the passes are left out."""

        def add(title: str, hlo: Hlo) -> Listing:
            listing = hlo_listing(hlo, source[1], line_of)
            lines = (listing[each.line] for each in scheduled(hlo))
            tracer.add_listing(
                title, listing, [(line.op, line.nodes) for line in lines if line.basis == "exact"]
            )
            return listing

        if progress:
            if (first := read_hlo(self.text(FIRST))).is_whole:
                add("import", first)
            for name, read in self._files.items():
                if found := PASS.search(name):
                    title = found[1] if found[2] == "pipeline-start" else found[2]
                    progress(f"reading the module after {title}")
                    if (hlo := read_hlo(read())).is_whole:
                        add(title, hlo)
                    else:
                        sink.about.notes.append(f"skipped, being cut off or damaged: {name}")
        hlo = last or read_hlo(self.text(LAST))
        compiled = Compiled(hlo, add(GRAPH, hlo), source[0])
        sink.add_graph(GRAPH, compiled.graph)
        assignment = "\n".join(map(self.text, _BUFFERS))
        schedule, lines = compiled.schedule(assignment)
        stage = Stage(SCHEDULE, SCHEDULE, "summary", GRAPH)
        stage.count_ops(schedule)
        sink.add_stage(stage, schedule)
        if plan := read_plan(assignment, hlo, lines):
            sink.add_plan(plan)
        return compiled
