"""The files that `--xla_dump_to` leaves for one module, as stages."""

import re
from collections.abc import Callable, Mapping

from opblame.build.builder import CaptureBuilder
from opblame.build.program import ComputingOp, Program
from opblame.model.compilation import GRAPH, SCHEDULE, SOURCE, Listing
from opblame.tools.xla.buffers import read_plan
from opblame.tools.xla.hlo import Hlo, read_hlo
from opblame.tools.xla.optimised_module import Compiled
from opblame.tools.xla.origins import hlo_listing, scheduled

FIRST, LAST = ".before_optimizations.txt", "after_optimizations.txt"
PASS = re.compile(r"\.\d{4}\.([^.]+)\.after_(.+?)(?:\.before_.*)?\.txt")
_BUFFERS = ("-buffer-assignment.txt", "-buffer-assignment-values.txt", "-live-range.txt")


def _program(hlo: Hlo, source: Listing, line_of: Callable[[str], int]) -> Program:
    listing = hlo_listing(hlo, source, line_of)
    lines = (listing[instruction.line] for instruction in scheduled(hlo))
    return Program(listing, ops=[ComputingOp(line.op, line.nodes) for line in lines if line.basis == "exact"])


class Dump:
    def __init__(self, files: Mapping[str, Callable[[], str]]) -> None:
        """Each file's name, with a way to read it."""
        self._files = dict(sorted(files.items()))

    def text(self, ending: str) -> str:
        """Empty if there is no such file. XLA does not compile a function that is all constants."""
        return next((read() for name, read in self._files.items() if name.endswith(ending)), "")

    def add_stages(
        self,
        builder: CaptureBuilder,
        line_of: Callable[[str], int],
        progress: Callable[[str], None] | None,
        last: Hlo | None = None,
    ) -> Compiled:
        """Adds all that follows `source`, and the launches. Without `progress`, the passes are left out.

        `line_of` finds an `op_name` in the source. `last` stands for the optimised module.
        """
        if progress:
            self._add_passes(builder, line_of, progress)
        hlo = last or read_hlo(self.text(LAST))
        program = _program(hlo, builder.listings[SOURCE], line_of)
        compiled = Compiled(hlo, program.listing, builder.nodes)
        builder.add_phase(GRAPH, program._replace(graph=compiled.graph))
        builder.add_launches(compiled.launches)
        assignment = "\n".join(map(self.text, _BUFFERS))
        schedule, lines = compiled.schedule(assignment)
        builder.add_summary(SCHEDULE, Program(schedule), GRAPH)
        if plan := read_plan(assignment, hlo, lines):
            builder.add_plan(plan)
        return compiled

    def _add_passes(
        self, builder: CaptureBuilder, line_of: Callable[[str], int], progress: Callable[[str], None]
    ) -> None:
        source = builder.listings[SOURCE]
        first = read_hlo(self.text(FIRST))
        if first.is_whole:
            builder.add_pass_if_changed("import", _program(first, source, line_of))
        for name, read in self._files.items():
            found = PASS.search(name)
            if not found:
                continue
            pipeline, pass_name = found.groups()
            title = pipeline if pass_name == "pipeline-start" else pass_name
            progress(f"reading the module after {title}")
            hlo = read_hlo(read())
            if hlo.is_whole:
                builder.add_pass_if_changed(title, _program(hlo, source, line_of))
            else:
                builder.note(f"skipped, being cut off or damaged: {name}")
