"""Hands the builder all that `torch.compile` made of a traced inference, down to the generated code."""

from pathlib import Path

import msgspec

from opblame.build.builder import CaptureBuilder
from opblame.model.graph import Graph
from opblame.model.notes import Alarm
from opblame.tools.inductor.compiled import Compilation, called_graphs
from opblame.tools.inductor.executed import ExecutedGraph
from opblame.tools.inductor.findings import Interruptions
from opblame.tools.inductor.generated_code import GeneratedCode
from opblame.tools.inductor.passes import add_passes
from opblame.tools.pytorch.in_place import AddedProgram
from opblame.tools.pytorch.traced import Traced


class CompiledProgram:
    """Making one adds the passes, `graph`, the launches and the code. `folder` is that of the user's code."""

    def __init__(self, builder: CaptureBuilder, traced: Traced, source: Graph, folder: Path) -> None:
        compilation = msgspec.convert(traced.compilation, Compilation)
        graphs = called_graphs(compilation, traced)
        if not compilation.is_watched:
            builder.note(
                Alarm(
                    "THE COMPILED GRAPHS ARE NOT SEEN on this release: only their calls of libraries are "
                    "launches, and the time of their own kernels counts as Python's"
                )
            )
        elif not graphs:
            builder.note(
                Alarm("THE MODEL IS NOT COMPILED: no graph of Inductor's ran, so these are eager times")
            )
        add_passes(builder, traced, graphs)

        self.executed = ExecutedGraph(traced, source, graphs)
        self.executed.add_stages(builder)
        if self.executed.undivided_graphs:
            builder.note("the launches inside a compiled graph are not known, so it is timed as a whole")
        self.generated = GeneratedCode(graphs)
        if self.generated:
            self.generated.add_stage(builder, self.executed.compiled)
        self.libraries = {kernel.library for graph in graphs for kernel in graph.compiled.kernels.values()}
        """The compiled kernels are in these files."""
        self.interruptions = Interruptions(compilation, traced, source, self.executed.steps, folder)


def add_compiled_program(
    builder: CaptureBuilder, traced: Traced, source: Graph, folder: Path
) -> AddedProgram:
    """Adds a call that was traced inside a user's program."""
    program = CompiledProgram(builder, traced, source, folder)
    return AddedProgram(program.executed.steps, program.executed.work(), program.interruptions.findings)
