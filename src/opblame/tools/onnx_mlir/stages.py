"""The stages and launches of a model on onnx-mlir."""

import shutil
from collections import deque
from collections.abc import Iterable, Iterator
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
from opblame.formats.mlir.pass_grouping import Dumped
from opblame.formats.mlir.pass_logs import PassLog
from opblame.formats.mlir.unit_history import Part
from opblame.io.streams import InputFile
from opblame.model.compilation import GRAPH, SCHEDULE, SOURCE, Fate, Line, Listing, Place
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.tools.base.session import Job
from opblame.tools.onnx_mlir.reports import Reports
from opblame.tools.onnx_mlir.timed_loops import Timed, owners, timed_ops
from opblame.tools.onnx_mlir.timers import node_remarks, timer_launches

LOOPS = "affine"


class Stages(DumpLinker):
    def __init__(self, builder: CaptureBuilder, job: Job) -> None:
        super().__init__(builder)
        self._job = job
        self._timed: list[Timed] = []

    def add_tree(self, folder: Path) -> None:
        for root in filter(is_tree, folder.glob("*")):
            self.add_passes("the passes", PassLog(root).dumps(), folder, self._job.progress)
        shutil.rmtree(folder, ignore_errors=True)

    def add_loops(self, document: Document, file: str, log: Path) -> None:
        """`log` has the compiler's remarks."""
        self.add_module(LOOPS, LOOPS, [Dumped(Part((), document.outline), document)], "phase", file)
        listing, source = self.phases[LOOPS].listing, self.phases[SOURCE].listing
        self._timed = timed_ops(listing)
        found = {each.timer: owners(each, listing, source) for each in self._timed}
        launches, _ = timer_launches(self.builder.nodes, [each.timer for each in self._timed], found)
        for launch, each in zip(launches, self._timed, strict=True):
            own = (n for n in each.lines if launch.nodes[:1] and launch.nodes[0] in listing[n].nodes)
            site, lead = Place(LOOPS, each.line), Place(LOOPS, listing.leading(own) or each.line)
            self.builder.add_launches([launch._replace(site=site, lead=lead, within=each.within)])
        reports = Reports()
        reports.read(InputFile(log).short_text())
        self.builder.add_remarks(
            node_remarks(reports.remarks, {key: ids for key, (ids, _) in found.items()})[0]
        )
        self.builder.add_fates(self._folded())

    def _folded(self) -> dict[int, Fate]:
        """The nodes without a launch that depend on no input's values."""
        running = {node for launch in self.builder.launches for node in launch.nodes}
        known, fates = set(self.graph.constants), dict[int, Fate]()
        for op in self.graph.ops:
            [node] = self.phases[SOURCE].listing[op.line].nodes
            is_fixed = kind_of_op(op.type) is Kind.SHAPE or known.issuperset(filter(None, op.inputs))
            if is_fixed and node not in running and not op.bodies:
                known.update(op.outputs)
                fates[node] = "constant"
        return fates

    def add_summaries(self, optimised: Path) -> None:
        """`optimised` is the module of ONNX ops that the loops were made from."""
        lines: list[Line] = []
        indents = [""]
        for launch, each in zip(self.builder.launches, self._timed, strict=True):
            parent = 0 if each.within is None else each.within + 1
            text = f"{indents[parent]}{' '.join(each.timer)}  # {launch.name}"
            lines.append(Line(text, each.timer[0], parent, 0, (each.line,), launch.basis, launch.nodes))
            indents.append(f"{indents[parent]}  ")
        if document := read_file(InputFile(optimised).short_text()):
            self._add_graph(document, Listing(lines))
        self.builder.add_summary(SCHEDULE, Program(Listing(lines)), LOOPS)

    def _launches_of(self, ops: Iterable[tuple[str, str]]) -> Iterator[int | None]:
        """For each op and its text. The counters in generated names differ from one compilation to the next,
        so ops go by their nodes and their order. One without a timer runs in the launch that has its node."""
        source, waiting = self.phases[SOURCE], dict[tuple[str, tuple[int, ...]], deque[int]]()
        for index, each in enumerate(self._timed):
            waiting.setdefault((each.timer[0], named_lines(source, *each.timer)[0]), deque()).append(index)
        holders = {
            self.builder.nodes[n].line: index
            for index, each in enumerate(self.builder.launches)
            for n in each.nodes
        }
        for op, text in ops:
            lines = () if (name := stated_name(text)) is None else named_lines(source, op, name)[0]
            own = waiting.get((op, lines))
            yield own.popleft() if own else next((holders[line] for line in lines if line in holders), None)

    def _add_graph(self, document: Document, schedule: Listing) -> None:
        found = document.outline
        indexes = self._launches_of(zip(found.ops, found.texts, strict=True))
        links = [Line("") if index is None else schedule.lines[index] for index in indexes]
        listing = relinked(found, links)
        graph = read_dataflow(listing, [number for number, line in listing if is_function(line.op)])
        for op in graph.ops:
            op.type = onnx_type(op.type)
        self.builder.add_summary(GRAPH, Program(listing, graph), LOOPS)
