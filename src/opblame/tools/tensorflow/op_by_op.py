"""The `tf` backend, where each op that runs is one launch."""

from functools import cache

from opblame.build.launches import make_launch
from opblame.build.program import ComputingOp, Program
from opblame.formats.pseudocode import print_graph
from opblame.model.compilation import GRAPH, SCHEDULE, Fate, Listing, Place
from opblame.tools.tensorflow.dialect.dataflow import Shapes
from opblame.tools.tensorflow.dialect.module import CONSTANTS, marked_line
from opblame.tools.tensorflow.session import TfSession

_marked_line = cache(marked_line)


class OpByOpSession(TfSession):
    jit = False

    def _add_stages(self, shapes: Shapes, hoisted: set[int]) -> None:
        source, nodes, builder = self._source.listing, self._source.nodes, self.builder
        graph = self._source.graph(shapes, hoisted)
        links = [source[op.line]._replace(origins=(op.line,)) for op in graph.ops]
        self._by_line = {op.line: index for index, op in enumerate(graph.ops)}
        for op, link in zip(graph.ops, links, strict=True):
            op.name, op.details = nodes[link.nodes[0]].name, {"kernel": op.type.removeprefix("tf.")}
        listing = print_graph(graph, links)
        ops = [ComputingOp(line.op, line.nodes) for line in listing.lines]
        builder.add_phase(GRAPH, Program(listing, graph, ops))
        for op, link in zip(graph.ops, links, strict=True):
            place = Place(GRAPH, op.line)
            launch = make_launch(
                nodes,
                link.nodes,
                "exact",
                op_type=op.type,
                kernel=op.details["kernel"],
                site=place,
                lead=place,
            )
            builder.add_launches([launch._replace(type=op.type)])  # A call's node lacks the dialect.

        running = {node for link in links for node in link.nodes}
        folded = (line for number, line in source if number in hoisted or line.op in CONSTANTS)
        fates: dict[int, Fate] = {
            node: "constant" for line in folded for node in line.nodes if node not in running
        }
        builder.add_fates(fates)
        schedule = Listing([listing[op.line]._replace(origins=(op.line,)) for op in graph.ops])
        builder.add_summary(SCHEDULE, Program(schedule), GRAPH)

    def _launch_of(self, event: str) -> int | None:
        """What TensorFlow adds to run a loop or a branch is named after that op."""
        return self._by_line.get(_marked_line(event))
