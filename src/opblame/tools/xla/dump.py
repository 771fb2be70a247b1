"""Turns the files that `--xla_dump_to` leaves for one module into stages."""

import re
from collections.abc import Callable, Mapping

from opblame.build.builder import CaptureBuilder
from opblame.build.program import ComputingOp, Program
from opblame.model.compilation import GRAPH, SCHEDULE, SOURCE, Listing
from opblame.tools.base.tool import Progress
from opblame.tools.xla.buffers import read_plan
from opblame.tools.xla.hlo import HloModule
from opblame.tools.xla.hlo_reader import read_hlo
from opblame.tools.xla.optimised_module import OptimisedModule
from opblame.tools.xla.origins import SourceLineOf, hlo_listing

UNOPTIMISED_SUFFIX = ".before_optimizations.txt"
OPTIMISED_SUFFIX = "after_optimizations.txt"
_BUFFER_SUFFIXES = ("-buffer-assignment.txt", "-buffer-assignment-values.txt", "-live-range.txt")
_PASS_FILE = re.compile(r"\.\d{4}\.(?P<pipeline>[^.]+)\.after_(?P<pass>.+?)(?:\.before_.*)?\.txt")


def hlo_program(hlo: HloModule, source: Listing, source_line_of: SourceLineOf) -> Program:
    """Returns a stage's program. Its computing ops are the scheduled instructions that name their origin."""
    listing = hlo_listing(hlo, source, source_line_of)
    lines = [listing[instruction.line] for instruction in hlo.scheduled()]
    return Program(listing, ops=[ComputingOp(line.op, line.nodes) for line in lines if line.basis == "exact"])


class Dump:
    """The files of one module. It is given each file's name, with a function that reads the file."""

    def __init__(self, files: Mapping[str, Callable[[], str]]) -> None:
        self._files = dict(sorted(files.items()))

    def text(self, suffix: str) -> str:
        """Reads the first file whose name ends so.

        The text is empty if there is none. XLA does not compile a function that is all constants.
        """
        for name, read in self._files.items():
            if name.endswith(suffix):
                return read()
        return ""

    def add_passes(self, builder: CaptureBuilder, source_line_of: SourceLineOf, progress: Progress) -> None:
        """Adds the module as XLA got it, and after each pass that changed it."""
        source = builder.listings[SOURCE]
        unoptimised = read_hlo(self.text(UNOPTIMISED_SUFFIX))
        if unoptimised.is_whole:
            builder.add_pass_if_changed("import", hlo_program(unoptimised, source, source_line_of))
        for name, read in self._files.items():
            match = _PASS_FILE.search(name)
            if not match:
                continue
            title = match["pipeline"] if match["pass"] == "pipeline-start" else match["pass"]
            progress(f"reading the module after {title}")
            hlo = read_hlo(read())
            if hlo.is_whole:
                builder.add_pass_if_changed(title, hlo_program(hlo, source, source_line_of))
            else:
                builder.note(f"skipped {name}, which is cut off or damaged")

    def add_optimised_module(
        self, builder: CaptureBuilder, source_line_of: SourceLineOf, hlo: HloModule | None = None
    ) -> OptimisedModule:
        """Adds `graph`, the launches, `schedule` and the memory plan. `hlo` stands in for the file."""
        if hlo is None:
            hlo = read_hlo(self.text(OPTIMISED_SUFFIX))
        program = hlo_program(hlo, builder.listings[SOURCE], source_line_of)
        module = OptimisedModule(hlo, program.listing, builder.nodes)
        builder.add_phase(GRAPH, program._replace(graph=module.graph))
        builder.add_launches(module.launches)

        buffer_assignment = "\n".join(self.text(suffix) for suffix in _BUFFER_SUFFIXES)
        schedule, schedule_lines = module.schedule(buffer_assignment)
        builder.add_summary(SCHEDULE, Program(schedule), GRAPH)
        if plan := read_plan(buffer_assignment, hlo, schedule_lines):
            builder.add_plan(plan)
        return module
