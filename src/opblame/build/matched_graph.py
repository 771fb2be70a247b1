"""Makes the listing, the launches and the schedule of a runtime's graph whose ops have been matched."""

from collections.abc import Sequence

from opblame.build.launches import make_launch
from opblame.build.matching import Match, Matching
from opblame.build.matching.hints import hints_of
from opblame.build.program import ComputingOp, Program
from opblame.formats.pseudocode import print_graph, printable_name
from opblame.model.compilation import GRAPH, Launch, Line, Listing, Node, Place
from opblame.model.def_use import DefUse
from opblame.model.graph import UNKNOWN, Graph


def share_types(source: Graph, graph: Graph) -> None:
    """Gives each graph the tensor types that only the other knows. A runtime has seen the real shapes."""
    results = (name for op in graph.ops for name in op.outputs)
    for tensor in (*graph.inputs, *results):
        runtime_type = graph.tensors.get(tensor, UNKNOWN)
        if runtime_type.layout:  # The shape of a blocked layout is not the model's.
            continue
        for name in graph.names_of(tensor):
            model_type = source.tensors.get(name)
            if runtime_type.sizes is None:
                if model_type is not None and graph.known_as is None:
                    graph.tensors[tensor] = model_type
            elif model_type is None:
                source.tensors[name] = runtime_type
            elif model_type.sizes is None:
                source.tensors[name] = runtime_type._replace(dtype=model_type.dtype)


class MatchedGraph:
    """This is a runtime's graph with the nodes of each op. Ops are counted as `Graph.walk` yields them."""

    def __init__(self, graph: Graph, matching: Matching, nodes: Sequence[Node]) -> None:
        self.graph = graph
        self.matching = matching
        self._nodes = nodes

    @classmethod
    def as_source(cls, graph: Graph, nodes: Sequence[Node]) -> "MatchedGraph":
        """Matches each op to itself, for a graph whose own ops are the nodes because there is no model."""
        matches = [Match((index,), "exact") for index, _ in enumerate(graph.walk())]
        return cls(graph, Matching(DefUse(graph), matches, {}), nodes)

    def program(self) -> Program:
        """Prints the graph, which gives each op its line."""
        def_use = self.matching.def_use
        links = []
        computing_ops = []
        for op, kind, match in zip(def_use.ops, def_use.kinds, self.matching.matches, strict=True):
            origins = tuple(self._nodes[node].line for node in match.nodes)
            weight = 0 if match.inserted else kind
            links.append(Line("", weight=weight, origins=origins, basis=match.basis, nodes=match.nodes))
            if not match.inserted:
                computing_ops.append(ComputingOp(op.type, match.nodes))
        return Program(print_graph(self.graph, links), ops=computing_ops)

    def unplaced_nodes(self) -> set[int]:
        """Returns the nodes of which the graph does not say whether they run."""
        computed = {node for match in self.matching.matches if not match.inserted for node in match.nodes}
        return set(range(len(self._nodes))) - computed - self.matching.fates.keys()

    def launches(self) -> list[Launch]:
        """Returns a launch for each op. The graph must have been printed."""
        def_use = self.matching.def_use
        launches = []
        for op, match, parent in zip(def_use.ops, self.matching.matches, def_use.parents, strict=True):
            is_guessed = hints_of(op).is_time_guessed and bool(match.nodes)
            place = Place(GRAPH, op.line)
            launch = make_launch(
                self._nodes,
                match.nodes,
                "guessed" if is_guessed else match.basis,
                op_type=op.type,
                op_name=op.name,
                kernel=op.details.get("kernel"),
                inserted=match.inserted,
                site=place,
                lead=place,
                within=parent,
            )
            launches.append(launch)
        return launches

    def schedule(self, listing: Listing, launches: Sequence[Launch], order: Sequence[int]) -> Listing:
        """Lists the ops in `order` as calls of their kernels. `listing` is the printed graph."""
        lines: list[Line] = []
        line_of_op: dict[int | None, int] = {}
        body_indent: dict[int | None, str] = {}
        for index in order:
            op = self.matching.def_use.ops[index]
            launch = launches[index]
            indent = body_indent.get(launch.within, "")
            text = f"{indent}{self._call_text(index, launch)}  # {printable_name(launch.name)}"
            parent = line_of_op.get(launch.within, 0)
            lines.append(listing[op.line]._replace(text=text, parent=parent, origins=(op.line,)))
            line_of_op[index] = len(lines)
            body_indent[index] = f"{indent}  "
        return Listing(lines)

    def _call_text(self, index: int, launch: Launch) -> str:
        """Returns an op as `kernel(arguments) -> results`. Weights are left out of the arguments."""
        def_use = self.matching.def_use
        op = def_use.ops[index]
        arguments = [
            printable_name(name)
            for name, definition in zip(op.inputs, def_use.definitions[index], strict=True)
            if definition is not None
        ]
        results = [
            printable_name(f"{name}: {tensor} {tensor.layout}".rstrip(": "))
            for name, tensor in zip(op.outputs, def_use.outputs(index), strict=True)
            if name
        ]
        return f"{printable_name(launch.kernel or op.type)}({', '.join(arguments)}) -> {', '.join(results)}"
