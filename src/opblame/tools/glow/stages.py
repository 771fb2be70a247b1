"""Adds Glow's graphs and IR to a capture as stages, with each op linked to the model's nodes."""

from opblame.build.builder import CaptureBuilder
from opblame.build.launches import make_launch
from opblame.build.program import ComputingOp, Program
from opblame.formats.pseudocode import print_graph
from opblame.model.compilation import GRAPH, SCHEDULE, Launch, Line, Listing, Place, weakest
from opblame.model.graph import Graph, Op
from opblame.model.op_kinds import kind_of_op
from opblame.tools.base.import_steps import wrong_model_error
from opblame.tools.glow.dump_order import GraphDump
from opblame.tools.glow.ir import TOUCH, Function, Instruction, read_dataflow
from opblame.tools.glow.kinds import is_compute, matching_kind
from opblame.tools.glow.matching import GraphMatcher, IndexedGraph, Match


def _identity_matches(graph: Graph) -> list[Match]:
    return [Match((index,), "exact") for index in range(len(graph.ops))]


class GlowStages:
    """Adds `source`, then each graph up to the `graph` stage, and then each dump of the IR."""

    def __init__(self, builder: CaptureBuilder, source: Graph, source_title: str, *, has_log: bool) -> None:
        builder.add_source_graph(source)
        self._builder = builder
        self._source_title = source_title
        self._has_log = has_log
        self._nodes = builder.capture().nodes
        self._source = IndexedGraph(source)
        self._graph = Graph()
        """This is the graph that was added last."""
        self._matches: list[Match] = []
        """These give the model's nodes for each op of that graph."""

    def add_graph(self, dump: GraphDump, *, is_source: bool) -> None:
        """Adds the graph after a pass, or the final one. With `is_source`, `source` is a copy of it."""
        graph = dump.graph
        self._matches = _identity_matches(graph) if is_source else self._match_with_source(dump)
        self._graph = graph
        links = []
        ops = []
        for op, match in zip(graph.ops, self._matches, strict=True):
            links.append(self._link(op, match))
            if not match.inserted:
                ops.append(ComputingOp(op.type, match.ops))
        program = Program(print_graph(graph, links), ops=ops)
        if dump.title == GRAPH:
            self._builder.add_phase(GRAPH, program._replace(graph=graph))
        else:
            self._builder.add_pass_if_changed(dump.title, program)

    def add_function(self, title: str, function: Function, *, is_graph: bool = False) -> list[Launch]:
        """Adds one dump of the IR, and returns a launch for each instruction.

        With `is_graph`, the `graph` stage is this function's own dataflow.
        """
        dataflow = read_dataflow(function)
        if is_graph:
            matches = _identity_matches(dataflow.graph)
        else:
            matches = GraphMatcher(IndexedGraph(self._graph), dataflow.graph).matches
        lines = [Line(text) for text in function.lines]
        launches = []
        for instruction in function.instructions:
            match = matches[dataflow.op_at_line[instruction.line]] if instruction.is_work else Match()
            source_match = self._through_graph(match)
            lines[instruction.line - 1] = Line(
                text=function.lines[instruction.line - 1],
                op=instruction.kind,
                weight=0 if instruction.kind == TOUCH else 1,
                origins=tuple(self._graph.ops[op].line for op in match.ops),
                basis=source_match.basis or match.basis,
                nodes=source_match.ops,
            )
            launches.append(self._launch(instruction, match, source_match))

        ops = [ComputingOp(launch.kernel or "", launch.nodes) for launch in launches if not launch.inserted]
        program = Program(Listing(lines), ops=ops)
        if title == SCHEDULE:
            self._builder.add_phase(SCHEDULE, program, GRAPH)
        else:
            self._builder.add_pass_if_changed(title, program, GRAPH)
        return launches

    def _match_with_source(self, dump: GraphDump) -> list[Match]:
        """Matches a graph with the model's nodes, and refuses the graph of another model."""
        previous = {}
        if self._has_log:  # Only the log shows that a node of the same name is the same node.
            for op, match in zip(self._graph.ops, self._matches, strict=True):
                previous[op.name, op.type] = match
        matcher = GraphMatcher(self._source, dump.graph, previous, dump.replaced)

        compute_ops = sum(is_compute(matching_kind(op.type)) for op in dump.graph.ops)
        foreign_ops = matcher.foreign_ops()
        is_mostly_foreign = len(foreign_ops) > compute_ops / 2
        has_match = any(match.ops and not match.inserted for match in matcher.matches)
        if is_mostly_foreign or (compute_ops and not has_match):
            example = (foreign_ops or dump.graph.ops)[0]
            raise wrong_model_error(dump.file, self._source_title, example.name)
        if dump.title == GRAPH:
            self._builder.add_fates(matcher.fates())
        return matcher.matches

    def _link(self, op: Op, match: Match) -> Line:
        """Returns an op's line of the listing, for which `print_graph` writes the text."""
        return Line(
            text="",
            weight=0 if match.inserted else kind_of_op(op.type),
            origins=tuple(self._nodes[node].line for node in match.ops),
            basis=match.basis,
            nodes=match.ops,
        )

    def _through_graph(self, match: Match) -> Match:
        """Turns an instruction's match with ops of the graph into one with the model's nodes."""
        graph_matches = [self._matches[op] for op in match.ops]
        nodes = tuple(dict.fromkeys(node for graph_match in graph_matches for node in graph_match.ops))
        if not nodes:
            return Match()
        bases = [step.basis for step in (match, *graph_matches) if step.basis]
        return Match(nodes, weakest(*bases), inserted=match.inserted or graph_matches[0].inserted)

    def _launch(self, instruction: Instruction, graph_match: Match, source_match: Match) -> Launch:
        op_type = instruction.kind
        if source_match.ops and not graph_match.inserted:
            op_type = self._graph.ops[graph_match.ops[0]].type
        place = Place(SCHEDULE, instruction.line)
        return make_launch(
            self._nodes,
            source_match.ops,
            source_match.basis,
            op_type=op_type,
            op_name=instruction.name,
            kernel=instruction.kind,
            inserted=source_match.inserted,
            site=place,
            lead=place,
        )
