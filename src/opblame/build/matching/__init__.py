"""Finds the nodes of the model that each op of a runtime's graph computes. It knows no runtime.

In this package a *node* belongs to the model, which is the *source* graph. An *op* belongs to the runtime's
graph, which is the *target*. Both are numbered as in `DefUse`. A *contraction* is a Conv or a MatMul.

No single kind of evidence is enough, so they are used in order of trust:

1. `anchors`: what the runtime states. Tensors and ops that kept their names, and lists of fused names.
2. `regions`: structure. The nodes between anchors go to the op that must have absorbed them.
3. Here: an op that is left without a node, and feeds an op that has one, was inserted for that op's sake.
   Any other stays unknown.
"""

from typing import NamedTuple

from opblame.build.matching.anchors import claim_anchors
from opblame.build.matching.claims import Claims
from opblame.build.matching.contractions import claim_contractions
from opblame.build.matching.regions import grow_regions
from opblame.build.matching.source_index import SourceIndex, name_key
from opblame.model.compilation import Basis, Fate, weakest
from opblame.model.def_use import DefUse
from opblame.model.graph import Graph
from opblame.model.op_kinds import CONTRACTIONS, HELPERS, Kind

_MAX_SERVED_NODES = 8
"""An inserted op lists at most this many of the nodes that it works for."""
_COMPOSITE = (Kind.OTHER, Kind.NORMALISE, Kind.REDUCE, Kind.POOL, Kind.FUNCTION, Kind.QUANTISE, Kind.CONTROL)
"""A runtime may break a node of one of these kinds into several ops."""
_WITHOUT_ARITHMETIC = (*HELPERS, Kind.CONSTANT, Kind.SHAPE)
"""An op of one of these kinds cannot be hiding the work of a node."""


class Match(NamedTuple):
    """A match says which nodes one op computes. An op that could not be matched has the empty one."""

    nodes: tuple[int, ...] = ()
    """The leading node comes first."""
    basis: Basis | None = None
    inserted: bool = False
    """The op computes none of `nodes`. The runtime added it for their sake."""


class Matching(NamedTuple):
    """A matching is all that the matcher found out about one graph."""

    def_use: DefUse
    """This is the index of the runtime's graph."""
    matches: list[Match]
    """There is one for each op."""
    fates: dict[int, Fate]
    """These say what became of the nodes that no op computes, where that is known."""


class Matcher:
    """Matches any number of a runtime's graphs against one model."""

    def __init__(self, source: Graph) -> None:
        self._index = SourceIndex(source)
        self.source = self._index.def_use

    def learn(self, matching: Matching) -> None:
        """Remembers the names of a matched graph's ops, because later graphs refer to nodes by those."""
        for op, match in zip(matching.def_use.ops, matching.matches, strict=True):
            if match.nodes:
                nodes = match.nodes[:1] if match.inserted else match.nodes
                self._index.add_name(name_key(op.name), nodes)

    def match(self, graph: Graph) -> Matching:
        """Returns the nodes of each of the graph's ops, and the fates of the nodes that are left."""
        claims = Claims(self._index, DefUse(graph))
        claim_anchors(claims)
        claim_contractions(claims)
        # Without edges, nothing says where a node went that no name leads to.
        has_edges = graph.has_edges
        if has_edges:
            grow_regions(claims)

        matches = [_match_of_claims(claims, op) for op in range(len(claims.target.ops))]
        _match_by_consumers(claims, matches)
        _match_by_producers(claims.target, matches)
        fates = _fates(claims, matches) if has_edges else {}
        return Matching(claims.target, matches, fates)


def _match_of_claims(claims: Claims, op: int) -> Match:
    """Returns the nodes that the op has claimed, as its match."""
    claimed = claims.nodes_of[op]
    if not claimed:
        return Match()
    if len(claimed) == 1:
        [(node, basis)] = claimed.items()
        return Match((node,), basis)
    source = claims.source
    op_type = claims.target.ops[op].type

    def rank(node: int) -> tuple[Kind, bool, int]:
        """The heaviest kind leads. Among equals it is a node of the op's own type, and then the first."""
        return source.kinds[node], source.ops[node].type == op_type, -node

    lead = max(claimed, key=rank)
    others = sorted(claimed.keys() - {lead})
    return Match((lead, *others), weakest(*claimed.values()))


def _served_nodes(claims: Claims, matches: list[Match], op: int) -> tuple[int, ...]:
    """Returns the nodes that an op without nodes works for."""
    served = list(claims.served_nodes.get(op, ()))
    if not served:
        for consumer in claims.target.successors[op]:
            match = matches[consumer]
            # A consumer that computes nodes needs the op for its leading one, and an inserted one for all.
            served += match.nodes if match.inserted else match.nodes[:1]
    return tuple(dict.fromkeys(served))[:_MAX_SERVED_NODES]


def _match_by_consumers(claims: Claims, matches: list[Match]) -> None:
    """Matches each op that has no node to the nodes of its consumers, as a part of them or as inserted."""
    target = claims.target
    for op in reversed(target.topological_order):
        if matches[op].nodes:
            continue
        nodes = _served_nodes(claims, matches, op)
        if not nodes:
            continue
        op_kind = target.kinds[op]
        node_kind = claims.source.kinds[nodes[0]]
        is_part_of_node = op_kind not in HELPERS and len(nodes) == 1 and node_kind in _COMPOSITE
        if op_kind not in CONTRACTIONS:
            matches[op] = Match(nodes, "inferred", inserted=not is_part_of_node)
        elif is_part_of_node or node_kind in CONTRACTIONS:
            matches[op] = Match(nodes[:1], "inferred")
        else:
            matches[op] = Match(nodes[:1], "guessed")


def _match_by_producers(target: DefUse, matches: list[Match]) -> None:
    """Marks an op that feeds only the model's outputs as inserted for the node that feeds it."""
    for op in target.topological_order:
        if matches[op].nodes:
            continue
        for producer in target.predecessors[op]:
            if matches[producer].nodes:
                matches[op] = Match(matches[producer].nodes[:1], "inferred", inserted=True)
                break


def _is_folded(claims: Claims, node: int, fates: dict[int, Fate]) -> bool:
    """Says whether a node that no op computes became a constant. `fates` has those of its consumers."""
    if node in claims.index.constant_nodes:
        return True
    if node not in claims.index.shape_nodes or node in claims.duplicate_of:
        return False
    # A shape that its consumers get as a weight was folded. One that is worked out another way was removed.
    for consumer in claims.source.successors[node]:
        reads_a_weight = any(None in claims.target.definitions[op] for op in claims.ops_of[consumer])
        if reads_a_weight or fates.get(consumer) == "constant":
            return True
    return False


def _fates(claims: Claims, matches: list[Match]) -> dict[int, Fate]:
    """Returns what became of the nodes that no op computes, as far as that is certain."""
    computed = {node for match in matches if not match.inserted for node in match.nodes}
    # An unmatched op that does arithmetic may compute any of the other nodes, so none counts as removed.
    are_all_matched = all(
        match.nodes or kind in _WITHOUT_ARITHMETIC
        for match, kind in zip(matches, claims.target.kinds, strict=True)
    )
    fates: dict[int, Fate] = {}
    for node in reversed(claims.source.topological_order):
        if node in computed:
            continue
        if _is_folded(claims, node, fates):
            fates[node] = "constant"
        elif are_all_matched:
            fates[node] = "removed"
    return fates
