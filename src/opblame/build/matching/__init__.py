"""Finds the nodes of the model that each op of a runtime's graph computes. It knows no runtime.

No single kind of evidence is enough, so they are used in order of trust:

1. `anchors`: what the runtime states. Tensors and ops that kept their names, and lists of fused names.
2. `regions`: structure. The nodes between anchors go to the op that must have taken them in.
3. Here: an op that is left without a node, and feeds one, was inserted for it. Any other stays unknown.
"""

from typing import NamedTuple

from opblame.build.matching.anchors import Claims, Source, anchor, name_key
from opblame.build.matching.regions import find_contractions, grow
from opblame.model.compilation import Basis, Fate, weakest
from opblame.model.def_use import DefUse
from opblame.model.graph import Graph
from opblame.model.op_kinds import CONTRACTIONS, HELPERS, Kind

_MOST_SERVED = 8
_COMPOSITE = (Kind.OTHER, Kind.NORMALISE, Kind.REDUCE, Kind.POOL, Kind.FUNCTION, Kind.QUANTISE, Kind.CONTROL)
"""Nodes that a runtime may break into several ops."""


class Match(NamedTuple):
    nodes: tuple[int, ...] = ()
    """The leading node comes first."""
    basis: Basis | None = None
    inserted: bool = False


class Matching(NamedTuple):
    def_use: DefUse
    matches: list[Match]
    """By op."""
    fates: dict[int, Fate]
    """Of the nodes that no op computes, where that is known."""


class Matcher:
    def __init__(self, source: Graph) -> None:
        self._source = Source(source)
        self.source = self._source.def_use

    def learn(self, matching: Matching) -> None:
        """Later graphs use the names of this one's ops."""
        for op, match in zip(matching.def_use.ops, matching.matches, strict=True):
            if match.nodes:
                self._source.add_name(name_key(op.name), match.nodes[:1] if match.inserted else match.nodes)

    def match(self, graph: Graph) -> Matching:
        claims = Claims(self._source, DefUse(graph))
        anchor(claims)
        # Without edges, nothing says where a node went that no name leads to.
        if graph.has_edges:
            grow(claims)
        else:
            find_contractions(claims)
        matches = [self._computed(claims, op) for op in range(len(claims.members))]
        self._add_inserted(claims, matches)
        return Matching(claims.target, matches, self._fates(claims, matches) if graph.has_edges else {})

    def _computed(self, claims: Claims, op: int) -> Match:
        members, source = claims.members[op], self.source
        if not members:
            return Match()
        own_type = claims.target.ops[op].type
        lead = max(members, key=lambda n: (source.kinds[n], source.ops[n].type == own_type, -n))
        return Match((lead, *sorted(members.keys() - {lead})), weakest(*members.values()))

    def _add_inserted(self, claims: Claims, matches: list[Match]) -> None:
        target, kinds = claims.target, self.source.kinds
        for op in reversed(target.topological_order):
            if matches[op].nodes:
                continue
            # A user that computes nodes needs it for its leading one; an inserted user, for all of its own.
            users = (matches[user] for user in target.successors[op])
            served = claims.serves.get(op) or [
                node for user in users for node in (user.nodes if user.inserted else user.nodes[:1])
            ]
            if not (nodes := tuple(dict.fromkeys(served))[:_MOST_SERVED]):
                continue
            kind, lead = target.kinds[op], kinds[nodes[0]]
            is_part = kind not in HELPERS and len(nodes) == 1 and lead in _COMPOSITE
            if kind in CONTRACTIONS:
                matches[op] = Match(nodes[:1], "inferred" if is_part or lead in CONTRACTIONS else "guessed")
            else:
                matches[op] = Match(nodes, "inferred", not is_part)
        for op in target.topological_order:
            if not matches[op].nodes:  # It feeds only the model's outputs.
                fed_by = next(
                    (matches[other].nodes for other in target.predecessors[op] if matches[other].nodes), ()
                )
                matches[op] = Match(fed_by[:1], "inferred", True) if fed_by else Match()

    def _fates(self, claims: Claims, matches: list[Match]) -> dict[int, Fate]:
        source, target = self._source, claims.target
        computed = {node for match in matches if not match.inserted for node in match.nodes}
        # An op that has no node, and is no mere move, may compute any of the others.
        is_all_tied = all(
            match.nodes or kind in (*HELPERS, Kind.CONSTANT, Kind.SHAPE)
            for match, kind in zip(matches, target.kinds, strict=True)
        )
        fates: dict[int, Fate] = {}
        for node in reversed(self.source.topological_order):
            if node in computed:
                continue
            # A shape that is worked out another way was removed; one that its users get as a weight, folded.
            folded = node in source.constants or (
                node in source.shapes
                and node not in claims.twins
                and any(
                    fates.get(user) == "constant"
                    or any(None in target.definitions[op] for op in claims.owners[user])
                    for user in self.source.successors[node]
                )
            )
            if folded:
                fates[node] = "constant"
            elif is_all_tied:
                fates[node] = "removed"
        return fates
