"""Corrects a match of single nodes with the layers of two models, so that their times can be compared."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from opblame.analysis.changes.line_pairs import NodeSet
from opblame.analysis.changes.node_pairs import NodeMatch
from opblame.analysis.results.layers import AlignedLayer
from opblame.analysis.rewrites.anchors import MatchedNode, find_anchors
from opblame.analysis.rewrites.dataflow import Dataflow
from opblame.analysis.rewrites.layers import aligned_layer, find_regions
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE
from opblame.model.op_kinds import CONTRACTIONS, HELPERS, Kind, kind_of_op


def matched_names(a: Capture, b: Capture, match: NodeMatch) -> dict[str, MatchedNode]:
    """Spells a match in the nodes' names."""
    return {
        a.nodes[a_node].name: MatchedNode(b.nodes[b_node].name, match.bases[a_node] != "inferred")
        for a_node, b_node in match.pairs.items()
    }


def may_be_rewritten(a: Capture, b: Capture) -> bool:
    """Says whether two captures are of different model files, and know the edges of both."""
    if a.about.runs_python or b.about.runs_python or a.about.model_sha256 == b.about.model_sha256:
        return False
    graphs = (capture.graph(SOURCE) for capture in (a, b))
    return all(graph and graph.has_edges for graph in graphs)


def only_adds_nodes(a: Capture, b: Capture) -> bool:
    """Says whether B has each of A's nodes under its own name and type, so that names explain all of it."""
    in_b = {(node.name, node.type) for node in b.nodes}
    return all((node.name, node.type) in in_b for node in a.nodes)


class _Side:
    """Says of one model's nodes, by their indexes, what part they play."""

    def __init__(self, capture: Capture) -> None:
        self.nodes = capture.nodes
        self.flow = Dataflow.of_capture(capture)
        self._indexes = {node.name: index for index, node in enumerate(capture.nodes)}
        self.steps = set(self._nodes_of(self.flow.steps))
        self.served: dict[int, int] = {}
        """For each step and each node that sees no data, this has the node that it is there for."""
        self.quantising: set[int] = set()
        """These are the steps, and the nodes that dequantise weights."""
        for op, served_op in self.flow.served_ops().items():
            for served in self._nodes_of([served_op])[:1]:
                self.served.update(dict.fromkeys(self._nodes_of([op]), served))
            if op in self.flow.steps or self.flow.ops[op].type.startswith("Dequantize"):
                self.quantising.update(self._nodes_of([op]))

    def _nodes_of(self, ops: Iterable[int]) -> list[int]:
        return [self._indexes[name] for op in ops for name in self.flow.nodes_by_op[op]]

    def working(self, names: Iterable[str]) -> list[int]:
        """Returns these nodes without the steps."""
        nodes = (self._indexes[name] for name in names if name in self._indexes)
        return [node for node in nodes if node not in self.steps]

    def has_contraction(self, nodes: Iterable[int]) -> bool:
        return any(kind_of_op(self.nodes[node].type) in CONTRACTIONS for node in nodes)

    def computes(self, nodes: Iterable[int]) -> bool:
        """Says whether any of these nodes does more than to rearrange or convert a tensor."""
        return any(kind_of_op(self.nodes[node].type) not in HELPERS for node in nodes)


class _Corrector:
    def __init__(self, a: _Side, b: _Side, match: NodeMatch) -> None:
        self._a = a
        self._b = b
        self._match = match
        self._sets: list[NodeSet] = []
        self._doubtful: set[int] = set()

    def add(self, layer: AlignedLayer) -> None:
        """Makes a set of a layer that was rewritten. Nodes that an edit only added or removed make none."""
        nodes = NodeSet(self._a.working(layer["a_nodes"]), self._b.working(layer["b_nodes"]))
        in_b = set(nodes.b)
        pairs = {node: self._match.pairs[node] for node in nodes.a if self._match.pairs.get(node) in in_b}
        only_a = [node for node in nodes.a if node not in pairs]
        only_b = in_b.difference(pairs.values())
        if not nodes.a or not nodes.b:
            return
        if layer["by_values"]:
            adds_casts = any(kind_of_op(self._b.nodes[node].type) is Kind.CAST for node in only_b)
            if only_a or adds_casts or self._has_other_types(pairs):
                self._sets.append(nodes)
            return

        self._doubtful.update(
            a for a, b in pairs.items() if self._a.has_contraction([a]) != self._b.has_contraction([b])
        )
        signs = [self._a.computes(only_a), self._b.computes(only_b), self._has_other_types(pairs)]
        if signs.count(True) < 2 or self._is_other_op(only_a, only_b):
            return
        if self._a.has_contraction(nodes.a) == self._b.has_contraction(nodes.b):
            self._sets.append(nodes)
        else:
            self._doubtful.update(node for node in nodes.a if self._match.bases.get(node) == "inferred")

    def _is_other_op(self, only_a: Collection[int], only_b: Collection[int]) -> bool:
        """Says whether one op has taken the place of one that it is no form of, as QLinearAdd is of Add."""
        if len(only_a) != 1 or len(only_b) != 1 or self._a.has_contraction(only_a):
            return False
        [a_type] = (self._a.nodes[node].type for node in only_a)
        [b_type] = (self._b.nodes[node].type for node in only_b)
        return a_type not in b_type and b_type not in a_type

    def _has_other_types(self, pairs: Mapping[int, int]) -> bool:
        return any(self._a.nodes[a].type != self._b.nodes[b].type for a, b in pairs.items())

    def corrected(self) -> NodeMatch:
        """Returns the match with the sets. A pair that has a node in a set stays only if it has one name."""
        set_in_a = {node: number for number, nodes in enumerate(self._sets) for node in nodes.a}
        set_in_b = {node: number for number, nodes in enumerate(self._sets) for node in nodes.b}
        pairs = {}
        for a, b in self._match.pairs.items():
            a_set = set_in_a.get(self._a.served.get(a, a))
            b_set = set_in_b.get(self._b.served.get(b, b))
            has_one_name = self._a.nodes[a].name == self._b.nodes[b].name
            if a_set == b_set and (a_set is None or has_one_name):
                pairs[a] = b
        return self._match._replace(
            pairs=pairs,
            bases={node: self._match.bases[node] for node in pairs if node not in set_in_a},
            sets=self._sets,
            served_in_a=self._serving(self._a, pairs.keys(), set_in_a),
            served_in_b=self._serving(self._b, set(pairs.values()), set_in_b),
            doubtful=self._doubtful & pairs.keys(),
        )

    def _serving(self, side: _Side, paired: Collection[int], in_sets: Collection[int]) -> dict[int, int]:
        """Returns the nodes that count for another: quantise steps, and what a rewrite did to the shapes."""
        return {
            node: served
            for node, served in side.served.items()
            if served in in_sets or (node not in paired and (self._sets or node in side.quantising))
        }


def with_rewrites(
    first: Capture, second: Capture, match: NodeMatch, layers: Sequence[AlignedLayer] = ()
) -> NodeMatch:
    """Adds the rewritten parts to a match. Without `layers`, it finds them from names and structure alone."""
    a = _Side(first)
    b = _Side(second)
    if not layers:
        anchors = find_anchors(a.flow, b.flow, matched_names(first, second, match))
        layers = [aligned_layer(a.flow, b.flow, region) for region in find_regions(a.flow, b.flow, anchors)]
    corrector = _Corrector(a, b, match)
    for layer in layers:
        corrector.add(layer)
    return corrector.corrected()
