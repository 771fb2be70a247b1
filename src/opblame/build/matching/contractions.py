"""Finds the node of each Conv or MatMul op that no name leads to.

A fused op is named after the last node that it replaced, such as a Relu. Its contraction lies just before
that node in the model.
"""

from typing import NamedTuple

from opblame.build.matching.claims import Claims, first_definition
from opblame.model.def_use import DefUse
from opblame.model.op_kinds import CONTRACTIONS, Kind


class _Fit(NamedTuple):
    """A fit says how well a node suits an op. Fits are compared field by field, so the first counts most."""

    has_same_producer: bool
    has_same_weight_count: bool
    has_same_kind: bool


def claim_contractions(claims: Claims) -> None:
    """Gives each contraction op a contraction node, and takes that node away from any other kind of op."""
    target = claims.target
    ops = [op for op in reversed(target.topological_order) if target.kinds[op] in CONTRACTIONS]
    anchored = [op for op in ops if claims.nodes_of[op]]
    unanchored = [op for op in ops if not claims.nodes_of[op]]
    for op in (*anchored, *unanchored):
        _claim_best_candidate(claims, op)
    _release_from_other_kinds(claims)


def _claim_best_candidate(claims: Claims, op: int) -> None:
    node_kinds = claims.source.kinds
    if any(node_kinds[node] in (*CONTRACTIONS, Kind.OTHER) for node in claims.nodes_of[op]):
        return
    candidates = _candidates(claims, op)
    if not candidates:
        return
    fits = [_fit(claims, op, node) for node in candidates]
    best_fit = max(fits)
    is_ambiguous = fits.count(best_fit) > 1
    claims.claim(op, candidates[fits.index(best_fit)], "guessed" if is_ambiguous else "inferred")


def _has_contraction_op(claims: Claims, node: int) -> bool:
    return any(claims.target.kinds[op] in CONTRACTIONS for op in claims.ops_of[node])


def _search_starts(claims: Claims, op: int) -> list[int]:
    """Returns the nodes that are known to come at or after the op's contraction."""
    starts = list(claims.nodes_of[op]) or claims.served_nodes.get(op) or claims.nodes_ahead(op)
    is_last_op = not claims.target.successors[op] and claims.target.ops[op].inputs
    if not starts and is_last_op:
        return sorted(claims.source.output_producers)
    return starts


def _candidates(claims: Claims, op: int) -> list[int]:
    """Returns, for each path that leads to the op's place in the model, the nearest unmatched contraction."""
    source = claims.source
    contractions = [
        node
        for node in source.upstream(_search_starts(claims, op), claims.is_free)
        if source.kinds[node] in CONTRACTIONS and not _has_contraction_op(claims, node)
    ]
    # The search goes on past a contraction, so it also finds those that lie behind another.
    behind_another: set[int] = set()
    for node in contractions:
        behind_another.update(source.upstream(source.predecessors[node], claims.is_free))
    nearest = [node for node in contractions if node not in behind_another]
    return nearest or contractions


def _weight_count(def_use: DefUse, index: int) -> list[int | None]:
    """Returns the number of elements of the second input, in a list that is empty if there is none."""
    return [weights.elements for weights in def_use.inputs(index)[1:2]]


def _fit(claims: Claims, op: int, node: int) -> _Fit:
    source = claims.source
    target = claims.target
    op_producer = claims.op_behind_op_input(first_definition(target, op))
    node_producer = claims.op_behind_node_input(first_definition(source, node), past_unclaimed=True)
    return _Fit(
        has_same_producer=op_producer == node_producer,
        has_same_weight_count=_weight_count(source, node) == _weight_count(target, op),
        has_same_kind=source.kinds[node] is target.kinds[op],
    )


def _release_from_other_kinds(claims: Claims) -> None:
    """Leaves a contraction node to its contraction op alone.

    Its other ops, such as the casts of a MatMulInteger, only prepare or finish it.
    """
    for node, node_kind in enumerate(claims.source.kinds):
        if node_kind not in CONTRACTIONS or not _has_contraction_op(claims, node):
            continue
        other_ops = [op for op in claims.ops_of[node] if claims.target.kinds[op] not in CONTRACTIONS]
        for op in other_ops:
            claims.release(op, node)
            if not claims.nodes_of[op]:
                claims.served_nodes[op] = [node]
