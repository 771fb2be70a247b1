"""Turns a runtime's graphs into stages and launches, each op tied to its nodes by the matcher."""

from collections import Counter
from collections.abc import Iterable, Sequence

from opblame.build.matching import Match, Matcher, Matching
from opblame.build.matching.hints import hints_of
from opblame.formats.pseudocode import plain, print_graph, read_source
from opblame.model.capture import Sink
from opblame.model.compilation import (
    GRAPH,
    SCHEDULE,
    SOURCE,
    Edit,
    Launch,
    Line,
    Listing,
    Node,
    NodeChange,
    Place,
    Stage,
    launch_title,
)
from opblame.model.def_use import Wiring
from opblame.model.graph import UNKNOWN, Graph

_Shape = tuple[tuple[str, ...], frozenset[int]]
"""A node in one stage: the types of the ops that compute it, and all the nodes of those ops."""


_Ops = Iterable[tuple[str, tuple[int, ...]]]


def _ops(matching: Matching) -> _Ops:
    pairs = zip(matching.wiring.ops, matching.matches, strict=True)
    return ((op.type, match.nodes) for op, match in pairs if not match.inserted)


class GraphStages:
    """The `Tracer` of a recording."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._count = 1
        self._unknown: set[int] = set()
        """The nodes of which the executed graph does not say whether they run."""

    def start(self, source: Graph) -> None:
        self._source = source
        self.start_listing(*read_source(source))
        self._sink.add_graph(SOURCE, source)
        self._matcher: Matcher | None = None

    def start_listing(self, nodes: Sequence[Node], source: Listing) -> None:
        self._nodes = nodes
        self._sink.add_nodes(nodes)
        stage = Stage(SOURCE, SOURCE, "source")
        stage.count_ops(source)
        self._sink.add_stage(stage, source)
        self._last = stage, source
        self._shapes: list[_Shape] = [((node.type,), frozenset((i,))) for i, node in enumerate(nodes)]

    def add_listing(self, title: str, listing: Listing, ops: _Ops, *, always: bool = False) -> None:
        if title == GRAPH:
            self._add(Stage(GRAPH, GRAPH, "phase", SOURCE), listing, ops)
        else:
            self._add_pass(title, SOURCE, listing, ops, always)

    def add_lowered(self, title: str, listing: Listing, ops: _Ops) -> None:
        """After `graph`, which its lines point into: a pass, if it changed anything, or `schedule`."""
        if title == SCHEDULE:
            self._add(Stage(SCHEDULE, SCHEDULE, "phase", GRAPH), listing, ops)
        else:
            self._add_pass(title, GRAPH, listing, ops, False)

    def _add_pass(self, title: str, base: str, listing: Listing, ops: _Ops, always: bool) -> None:
        if always or [line.text for line in listing.lines] != [line.text for line in self._last[1].lines]:
            self._add(Stage(f"{self._count}-{title}", title, "pass", base), listing, ops)
            self._count += 1

    def learn(self, graph: Graph) -> None:
        matching = self._match(graph)
        assert self._matcher
        self._matcher.learn(matching)

    def add_pass(self, title: str, graph: Graph, *, always: bool = False) -> None:
        matching = self._match(graph)
        self.add_listing(title, self._listing(graph, matching), _ops(matching), always=always)

    def finish(self, graph: Graph, order: Sequence[int], *, is_source: bool = False) -> list[Launch]:
        """With `is_source`, the nodes are this graph's own ops."""
        own = [Match((index,), "exact") for index, _ in enumerate(graph.walk())]
        matching = Matching(Wiring(graph), own, {}) if is_source else self._match(graph)
        listing = self._listing(graph, matching)
        computed = {node for _, nodes in _ops(matching) for node in nodes}
        self._unknown = set(range(len(self._nodes))) - computed - matching.fates.keys()
        self.add_listing(GRAPH, listing, _ops(matching))
        self._sink.add_graph(GRAPH, graph)
        self._sink.add_fates(matching.fates)
        launches = [self._launch(matching, index) for index in range(len(matching.matches))]
        self._add_schedule(matching, listing, launches, order)
        return launches

    def _match(self, graph: Graph) -> Matching:
        """Each side may know types that the other lacks: a runtime has seen the real shapes."""
        self._matcher = self._matcher or Matcher(self._source)
        known = self._source.tensors
        for tensor in (*graph.inputs, *(name for op in graph.ops for name in op.outputs)):
            own = graph.tensors.get(tensor, UNKNOWN)
            for name in graph.names_of(tensor):
                if known.get(name, UNKNOWN).sizes is None and own.sizes is not None and not own.layout:
                    known[name] = own._replace(dtype=known.get(name, own).dtype)
                elif own.sizes is None and name in known and graph.known_as is None and not own.layout:
                    graph.tensors[tensor] = known[name]
        return self._matcher.match(graph)

    def _listing(self, graph: Graph, matching: Matching) -> Listing:
        links = []
        for kind, (nodes, basis, inserted) in zip(matching.wiring.kinds, matching.matches, strict=True):
            origins = tuple(self._nodes[node].line for node in nodes)
            links.append(Line("", "", 0, 0 if inserted else kind, origins, basis, nodes))
        return print_graph(graph, links)

    def _add(self, stage: Stage, listing: Listing, ops: _Ops) -> None:
        before, earlier = self._last
        stage.count_ops(listing)
        old, new = (Counter(line.op for line in side.lines if line.op) for side in (earlier, listing))
        stage.removed, stage.added = dict((old - new).most_common()), dict((new - old).most_common())
        stage.origins_lost = max(
            0, (stage.ops - stage.ops_with_origin) - (before.ops - before.ops_with_origin)
        )
        stage.origins_lost *= stage.ops_with_origin > 0  # What a compiler never states is not lost.
        edit = Edit("model", [(1, len(listing))], before.name, [(1, len(earlier))])
        self._sink.add_stage(stage, listing, [edit], self._changes(stage.name, ops))
        self._last = stage, listing

    def _changes(self, stage: str, ops: _Ops) -> dict[int, NodeChange]:
        shapes: list[_Shape] = [((), frozenset())] * len(self._nodes)
        for kind, nodes in ops:
            group = frozenset(nodes)
            for node in group:
                types, others = shapes[node]
                shapes[node] = tuple(sorted((*types, kind))), others | group if others else group
        changes = {}
        for node, (old, new) in enumerate(zip(self._shapes, shapes, strict=True)):
            if node not in self._unknown and (old[0] != new[0] or not new[1] <= old[1]):
                before, after = Counter(old[0]), Counter(new[0])
                fused = sorted(new[1] - old[1] - {node})
                changes[node] = NodeChange(
                    stage, dict(before - after), dict(after - before), len(new[0]), fused
                )
        self._shapes = shapes
        return changes

    def _launch(self, matching: Matching, index: int) -> Launch:
        op, (nodes, basis, inserted) = matching.wiring.ops[index], matching.matches[index]
        name, kind = launch_title([self._nodes[node] for node in nodes], op.type, op.name, inserted)
        if hints_of(op).is_time_guessed and nodes:
            basis = "guessed"
        place, within = Place(GRAPH, op.line), matching.wiring.parents[index]
        return Launch(name, kind, op.details.get("kernel"), nodes, basis, inserted, place, place, within)

    def _add_schedule(
        self, matching: Matching, listing: Listing, launches: list[Launch], order: Sequence[int]
    ) -> None:
        lines: list[Line] = []
        placed: dict[int | None, tuple[int, str]] = {}
        wiring = matching.wiring
        for index in order:
            op, launch = wiring.ops[index], launches[index]
            parent, indent = placed.get(launch.within, (0, ""))
            tensors = zip(op.outputs, wiring.outputs(index), strict=True)
            writes = ", ".join(plain(f"{name}: {t} {t.layout}".rstrip(": ")) for name, t in tensors if name)
            reads = (
                name for name, feed in zip(op.inputs, wiring.feeds[index], strict=True) if feed is not None
            )
            call = f"{plain(launch.kernel or op.type)}({', '.join(map(plain, reads))})"
            text = f"{indent}{call} -> {writes}  # {plain(launch.name)}"
            lines.append(listing[op.line]._replace(text=text, parent=parent, origins=(op.line,)))
            placed[index] = len(lines), f"{indent}  "
        stage = Stage(SCHEDULE, SCHEDULE, "summary", GRAPH)
        stage.count_ops(Listing(lines))
        self._sink.add_stage(stage, Listing(lines))
