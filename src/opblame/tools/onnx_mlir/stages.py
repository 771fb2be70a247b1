"""Makes the stages and the launches of a model that is recorded on onnx-mlir."""

import shutil
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.build.mlir.dump_linker import DumpLinker
from opblame.build.program import Program
from opblame.formats.mlir.dataflow import read_dataflow
from opblame.formats.mlir.document import Document, read_file
from opblame.formats.mlir.dump_tree import is_tree
from opblame.formats.mlir.onnx_dialect import named_lines, onnx_type, stated_name
from opblame.formats.mlir.op_roles import is_function
from opblame.formats.mlir.origins import relinked
from opblame.formats.mlir.outline import Outline
from opblame.formats.mlir.pass_grouping import ParsedDump
from opblame.formats.mlir.pass_logs import PassLog
from opblame.formats.mlir.units import Part
from opblame.io.streams import InputFile
from opblame.model.compilation import GRAPH, SCHEDULE, SOURCE, Fate, Launch, Line, Listing, Place
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.tools.base.session import Job
from opblame.tools.onnx_mlir.reports import Reports
from opblame.tools.onnx_mlir.timed_loops import TimedOp, nodes_of_timed_op, timed_ops
from opblame.tools.onnx_mlir.timers import node_remarks, timer_launches

LOOPS = "affine"
"""The phase in which every op has become loops."""


def _placed(launch: Launch, timed_op: TimedOp, loops: Listing) -> Launch:
    """Returns the launch with its lines in the loops. The heaviest op of its leading node leads."""
    leading_node_lines = []
    if launch.nodes:
        leading_node_lines = [number for number in timed_op.body if launch.nodes[0] in loops[number].nodes]
    lead = loops.leading(leading_node_lines) or timed_op.line
    return launch._replace(site=Place(LOOPS, timed_op.line), lead=Place(LOOPS, lead), within=timed_op.within)


class Stages(DumpLinker):
    """Adds the compiler's dumps, the loops with their launches, and the summaries of those."""

    def __init__(self, builder: CaptureBuilder, job: Job) -> None:
        super().__init__(builder)
        self._job = job
        self._timed_ops: list[TimedOp] = []
        """The op of each launch."""

    def add_pass_dumps(self, folder: Path) -> None:
        """Adds the passes that were dumped into `folder`, if any, and deletes it."""
        for tree in filter(is_tree, folder.glob("*")):
            self.add_passes("the passes", PassLog(tree), folder, self._job.progress)
        shutil.rmtree(folder, ignore_errors=True)

    def add_loops(self, document: Document, file_name: str, log: Path) -> None:
        """Adds the phase of loops, a launch for each timer in it, and the compiler's remarks in `log`.

        Later stages point at the phase's lines by `file_name`.
        """
        self.add_module(LOOPS, LOOPS, [ParsedDump(Part((), document.outline), document)], "phase", file_name)
        loops = self.phases[LOOPS].listing
        source = self.phases[SOURCE].listing
        self._timed_ops = timed_ops(loops)
        op_nodes = {op.timer: nodes_of_timed_op(op, loops, source) for op in self._timed_ops}
        launches, _ = timer_launches(self.builder.nodes, [op.timer for op in self._timed_ops], op_nodes)
        self.builder.add_launches(
            _placed(launch, op, loops) for launch, op in zip(launches, self._timed_ops, strict=True)
        )

        reports = Reports()
        reports.read(InputFile(log).short_text())
        remarks, _ = node_remarks(reports.remarks, {timer: nodes.ids for timer, nodes in op_nodes.items()})
        self.builder.add_remarks(remarks)
        self.builder.add_fates(self._folded_nodes())

    def _folded_nodes(self) -> dict[int, Fate]:
        """Returns the fates of the nodes that have no launch, and depend on no input's values."""
        running = {node for launch in self.builder.launches for node in launch.nodes}
        constants = set(self.graph.constants)
        fates: dict[int, Fate] = {}
        for op in self.graph.ops:
            [node] = self.phases[SOURCE].listing[op.line].nodes
            is_constant = kind_of_op(op.type) is Kind.SHAPE or constants.issuperset(filter(None, op.inputs))
            if is_constant and node not in running and not op.bodies:
                constants.update(op.outputs)
                fates[node] = "constant"
        return fates

    def add_summaries(self, optimised: Path) -> None:
        """Adds `graph` and `schedule`. `optimised` has the ONNX ops that the loops were made from."""
        schedule = self._schedule()
        if document := read_file(InputFile(optimised).short_text()):
            self._add_graph(document.outline, schedule)
        self.builder.add_summary(SCHEDULE, Program(schedule), LOOPS)

    def _schedule(self) -> Listing:
        """Returns a line for each launch, indented under the loop or the branch that holds it."""
        lines: list[Line] = []
        depths: list[int] = []
        for launch, timed_op in zip(self.builder.launches, self._timed_ops, strict=True):
            if timed_op.within is None:
                parent = depth = 0
            else:
                parent = timed_op.within + 1  # Lines count from 1, and launches from 0.
                depth = depths[timed_op.within] + 1
            op, name = timed_op.timer
            text = f"{'  ' * depth}{op} {name}  # {launch.name}"
            lines.append(
                Line(text, op, parent, origins=(timed_op.line,), basis=launch.basis, nodes=launch.nodes)
            )
            depths.append(depth)
        return Listing(lines)

    def _add_graph(self, module: Outline, schedule: Listing) -> None:
        """Adds the module of ONNX ops, and gives each op the origins and the nodes of its launch."""
        launch_lines = [
            Line("") if launch is None else schedule.lines[launch] for launch in self._match_launches(module)
        ]
        listing = relinked(module, launch_lines)
        graph = read_dataflow(listing, [number for number, line in listing if is_function(line.op)])
        for op in graph.ops:
            op.type = onnx_type(op.type)
        self.builder.add_summary(GRAPH, Program(listing, graph), LOOPS)

    def _match_launches(self, module: Outline) -> Iterator[int | None]:
        """Yields the launch of each line of a module of ONNX ops, or None.

        The counters in generated names differ from one compilation to the next, so ops are matched by their
        nodes and their order. An op without a timer runs in the launch that has its node.
        """
        source = self.phases[SOURCE]
        unmatched: dict[tuple[str, tuple[int, ...]], deque[int]] = {}
        for index, timed_op in enumerate(self._timed_ops):
            op, timer_name = timed_op.timer
            source_lines, _ = named_lines(source, op, timer_name)
            unmatched.setdefault((op, source_lines), deque()).append(index)
        launch_of_source_line = {}
        for index, launch in enumerate(self.builder.launches):
            for node in launch.nodes:
                launch_of_source_line[self.builder.nodes[node].line] = index

        for op, text in zip(module.ops, module.texts, strict=True):
            source_lines = ()
            name = stated_name(text)
            if name is not None:
                source_lines, _ = named_lines(source, op, name)
            if candidates := unmatched.get((op, source_lines)):
                yield candidates.popleft()
                continue
            launches = [launch_of_source_line[line] for line in source_lines if line in launch_of_source_line]
            yield launches[0] if launches else None
