"""Implements the `tf` backend, where each op that runs is one launch."""

from functools import cache

from opblame.build.launches import make_launch
from opblame.build.program import ComputingOp, Program
from opblame.formats.pseudocode import print_graph
from opblame.model.compilation import GRAPH, SCHEDULE, Fate, Launch, Line, Listing, Place
from opblame.model.graph import Op
from opblame.tools.base.session import Job
from opblame.tools.tensorflow.dialect.dataflow import Shapes
from opblame.tools.tensorflow.dialect.module import CONSTANTS, line_in_node_name
from opblame.tools.tensorflow.session import TfSession

_cached_marked_line = cache(line_in_node_name)  # Every inference has the same names in its events.


class OpByOpSession(TfSession):
    """Runs the function on TensorFlow's own kernels, with no optimisation of the graph."""

    jit = False

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._launch_at_source_line: dict[int, int] = {}

    def _add_stages(self, shapes: Shapes, hoisted: set[int]) -> None:
        source = self._source.listing
        graph = self._source.graph(shapes, hoisted)
        links = []
        for index, op in enumerate(graph.ops):
            link = source[op.line]._replace(origins=(op.line,))
            links.append(link)
            self._launch_at_source_line[op.line] = index
            op.name = self._source.nodes[link.nodes[0]].name
            op.details = {"kernel": op.type.removeprefix("tf.")}

        listing = print_graph(graph, links)  # From here on, an op's line is that in this listing.
        ops = [ComputingOp(line.op, line.nodes) for line in listing.lines]
        self.builder.add_phase(GRAPH, Program(listing, graph, ops))
        self.builder.add_launches([self._launch(op, link) for op, link in zip(graph.ops, links, strict=True)])
        self.builder.add_fates(self._constant_fates(links, hoisted))
        schedule = Listing([listing[op.line]._replace(origins=(op.line,)) for op in graph.ops])
        self.builder.add_summary(SCHEDULE, Program(schedule), GRAPH)

    def _launch(self, op: Op, link: Line) -> Launch:
        place = Place(GRAPH, op.line)
        launch = make_launch(
            self._source.nodes,
            link.nodes,
            "exact",
            op_type=op.type,
            kernel=op.details["kernel"],
            site=place,
            lead=place,
        )
        return launch._replace(type=op.type)  # A call's node lacks the dialect.

    def _constant_fates(self, links: list[Line], hoisted: set[int]) -> dict[int, Fate]:
        """Marks the nodes that are constants or were hoisted, and that no launch computes."""
        launched_nodes = {node for link in links for node in link.nodes}
        fates: dict[int, Fate] = {}
        for number, line in self._source.listing:
            if number in hoisted or line.op in CONSTANTS:
                for node in line.nodes:
                    if node not in launched_nodes:
                        fates[node] = "constant"
        return fates

    def _launch_of(self, event: str) -> int | None:
        # The nodes that TensorFlow adds to run a loop or a branch are named after that op.
        return self._launch_at_source_line.get(_cached_marked_line(event))
