"""Makes a capture, from a recording or from another tool's files.

A tool calls the builder in this order:

1. `add_source`, or `add_source_graph`, with the user's model.
2. `add_pass` and `add_phase`, or `add_graph_pass`, for what the compiler made of it. Each stage is written
   at once, so that a compiler's crash loses none.
3. `add_launches`, or `add_executed_graph`, with what ran; and `add_summary` and `add_asm`.

Then whoever started the tool calls `finish` with the times.

A tool must know where each op came from. For a graph, the builder asks `matching`. For MLIR, locations say:
see `build/mlir`.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from opblame.build.attribution import MIN_SAMPLES, attribute
from opblame.build.history import GraphHistory, History
from opblame.build.matched_graph import MatchedGraph, share_types
from opblame.build.matching import Matcher
from opblame.build.program import Program
from opblame.build.python_lines.stacks import with_kept_frames
from opblame.formats.pseudocode import read_source
from opblame.model.capture import About, Capture, Sink
from opblame.model.compilation import (
    ASM,
    GRAPH,
    SCHEDULE,
    SOURCE,
    Code,
    Fate,
    Kernel,
    Launch,
    Line,
    Listing,
    Node,
    Remark,
    Stage,
)
from opblame.model.graph import Graph
from opblame.model.machine_limits import LaunchLimit
from opblame.model.memory import Plan
from opblame.model.profile import Profile
from opblame.model.timing import Finding, Work

if TYPE_CHECKING:  # An import without machine code does not wait for the disassemblers.
    from opblame.formats.machine_code.elf import Function


class CaptureBuilder:
    """Turns a tool's programs into numbered stages, and its profile into times on their lines."""

    def __init__(self, sink: Sink) -> None:
        self.nodes: list[Node] = []
        self.launches: list[Launch] = []
        """A span refers to its launch by the position in this list."""
        self.stages: dict[str, Stage] = {}
        self.listings: dict[str, Listing] = {}
        """These are `source` and the phases, which later stages point into. Passes are not kept in memory."""
        self._sink = sink
        self._history: History = GraphHistory([])
        self._last_listing = Listing([])
        self._source_graph = Graph()
        self._matcher: Matcher | None = None
        self._last_graph_pass = Graph(), Program(Listing([]))

    @property
    def about(self) -> About:
        """Gives the description of the run, which a tool may add to."""
        return self._sink.about

    def note(self, text: str) -> None:
        """Adds a note or an alarm to the capture, unless it has that one."""
        if text not in self.about.notes:
            self.about.notes.append(text)

    def capture(self) -> Capture:
        """Returns what has been written so far, to be read back."""
        return self._sink.so_far()

    # Stages whose origins the tool knows.

    def add_source(
        self,
        nodes: Sequence[Node],
        program: Program,
        *,
        title: str = SOURCE,
        history: History | None = None,
        python_root: Path | None = None,
    ) -> None:
        """Adds the model's nodes and the `source` stage. `history` follows them; by default as a graph's.

        The nodes' frames have paths as the tool found them. `python_root` says that those files just ran on
        this machine: their text is read, and the user's are named from that folder.
        """
        self.nodes = list(nodes)
        self._sink.add_nodes(nodes)
        if any(node.frames for node in nodes):
            self.nodes, python_source = with_kept_frames(nodes, python_root)
            self._sink.add_python(self.nodes, python_source)
        stage = Stage(SOURCE, title, "source")
        self._add_unchanged(stage, program)
        self._history = history or GraphHistory([node.type for node in nodes])
        self._history.start(stage, program)
        self._last_listing = program.listing
        self.listings[SOURCE] = program.listing

    def add_pass(
        self, title: str, program: Program, base: str = SOURCE, *, label: str = "", whole: bool = True
    ) -> None:
        """Adds the program after one pass, as `<number>-<label or title>`. Its origins are lines of `base`.

        `whole` is false if it holds only the functions that the pass changed.
        """
        number = sum(name not in (GRAPH, SCHEDULE) for name in self.stages)
        self.add_stage(Stage(f"{number}-{label or title}", title, "pass", base, whole), program)

    def add_phase(self, name: str, program: Program, base: str = SOURCE) -> None:
        """Adds a stage that later ones point into, and that time is carried back through."""
        self.add_stage(Stage(name, name, "phase", base), program)

    def add_stage(self, stage: Stage, program: Program) -> None:
        """Adds a pass or a phase that has a name of its own, with what it changed."""
        changes = self._history.advance(stage, program)
        self._sink.add_stage(stage, program.listing, changes.edits, changes.by_node)
        self._register(stage, program)
        self._last_listing = program.listing
        if stage.kind == "phase":
            self.listings[stage.name] = program.listing

    def add_pass_if_changed(self, title: str, program: Program, base: str = SOURCE) -> None:
        """Adds a pass unless its text is that of the last stage. Some compilers print after every pass."""
        old_texts = [line.text for line in self._last_listing.lines]
        new_texts = [line.text for line in program.listing.lines]
        if new_texts != old_texts:
            self.add_pass(title, program, base)

    def add_summary(self, name: str, program: Program, base: str) -> None:
        """Adds another view of `base`, such as `schedule`. No compiler made it, so it changes nothing."""
        self._add_unchanged(Stage(name, name, "summary", base), program)

    def add_asm(self, base: str, code: Code, listing: Listing) -> Stage:
        """Adds the machine code. Its origins, where it has any, are lines of `base`."""
        stage = Stage(ASM, ASM, "asm", base)
        self._add_unchanged(stage, Program(listing))
        self._sink.add_code(code)
        return stage

    def add_functions(
        self, base: str, architecture: str, functions: Iterable[tuple["Function", list[Line]]]
    ) -> Stage:
        """Adds a binary's functions as `asm`. They come by address, with a line for each instruction."""
        lines: list[Line] = []
        code = Code(architecture, addresses=[], encodings=[], kernels=[])
        for function, function_lines in functions:
            code.kernels.append(Kernel(function.name, len(lines) + 1, len(lines) + len(function_lines)))
            code.addresses.extend(instruction.address for instruction in function.instructions)
            code.encodings.extend(instruction.encoding.hex() for instruction in function.instructions)
            lines += function_lines
        return self.add_asm(base, code, Listing(lines))

    def _add_unchanged(self, stage: Stage, program: Program) -> None:
        stage.count_ops(program.listing)
        self._sink.add_stage(stage, program.listing)
        self._register(stage, program)

    def _register(self, stage: Stage, program: Program) -> None:
        self.stages[stage.name] = stage
        if program.graph is not None:
            self._sink.add_graph(stage.name, program.graph)

    # Stages of a runtime that does not say, or not fully, where the ops of its graphs came from.

    def add_source_graph(self, graph: Graph, *, python_root: Path | None = None) -> None:
        """Adds a model whose ops are the nodes. An op that has no name of its own is given one."""
        nodes, listing = read_source(graph)
        self._source_graph = graph
        self.add_source(nodes, Program(listing, graph), python_root=python_root)

    def learn_names(self, graph: Graph) -> None:
        """Takes in the model as the runtime read it, if later graphs name these ops and not the model's."""
        matched = self._match(graph)
        assert self._matcher
        self._matcher.learn(matched.matching)

    def add_graph_pass(self, title: str, graph: Graph, *, always: bool = False) -> None:
        """Adds the graph after one pass; unless `always`, only if it differs from the one before."""
        last_graph, program = self._last_graph_pass
        if graph is not last_graph:
            program = self._match(graph).program()
            self._last_graph_pass = graph, program
        if always:
            self.add_pass(title, program)
        else:
            self.add_pass_if_changed(title, program)

    def add_executed_graph(self, graph: Graph, order: Sequence[int], *, is_source: bool = False) -> None:
        """Adds `graph`, a launch for each of its ops, and the `schedule` of those that ran in `order`.

        Ops are counted as `Graph.walk` yields them. With `is_source`, they are the nodes themselves.
        """
        matched = MatchedGraph.as_source(graph, self.nodes) if is_source else self._match(graph)
        program = matched.program()._replace(graph=graph, unplaced_nodes=matched.unplaced_nodes())
        self.add_phase(GRAPH, program)
        self.add_fates(matched.matching.fates)
        self.add_launches(matched.launches())
        self.add_summary(SCHEDULE, Program(matched.schedule(program.listing, self.launches, order)), GRAPH)

    def _match(self, graph: Graph) -> MatchedGraph:
        if self._matcher is None:
            self._matcher = Matcher(self._source_graph)
        share_types(self._source_graph, graph)
        return MatchedGraph(graph, self._matcher.match(graph), self.nodes)

    # What else a tool may know.

    def add_graph(self, stage: str, graph: Graph) -> None:
        """Adds the dataflow behind a stage's lines, in place of any that it had."""
        self._sink.add_graph(stage, graph)

    def add_fates(self, fates: Mapping[int, Fate]) -> None:
        """Says of some nodes why they are in no launch."""
        self._sink.add_fates(fates)

    def add_remarks(self, remarks: Sequence[Remark]) -> None:
        """Adds what the compiler said about the nodes."""
        self._sink.add_remarks(remarks)

    def add_plan(self, plan: Plan) -> None:
        """Adds the compiler's own plan of its buffers."""
        self._sink.add_plan(plan)

    def add_launches(self, launches: Iterable[Launch]) -> None:
        """Adds launches after those that there are. `finish` writes them."""
        self.launches.extend(launches)

    # The times.

    def finish(self, profile: Profile) -> None:
        """Writes the launches with their times, and carries those back through every phase to the nodes."""
        self.about.total_ms = profile.total_ms
        self._sink.add_profile(self.launches, profile)
        min_samples = 1 if profile.totals_are_samples else MIN_SAMPLES
        for stage_times in attribute(self.capture(), profile.samples, profile.timeline, min_samples):
            self._sink.add_times(*stage_times)

    def add_efficiency(
        self, work: Sequence[Work], findings: Sequence[Finding], limits: Sequence[LaunchLimit]
    ) -> None:
        """Adds, after `finish`, what analysis worked out from the shapes, which a capture does not keep."""
        self._sink.add_efficiency(work, findings, limits)
