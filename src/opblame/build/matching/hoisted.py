"""Arithmetic gives the same before a view or a transpose as after it, so a runtime may do it earlier than the
model says. By the model's order alone, it would go to the view, or to the op after that."""

import math
from collections import Counter

from opblame.build.matching.anchors import Claims, name_key
from opblame.build.matching.hints import hints_of
from opblame.model.op_kinds import ELEMENTWISE, Kind, kind_of_op

_REARRANGING = (Kind.VIEW, Kind.TRANSPOSE)


def _operands(claims: Claims, node: int) -> set[int | str]:
    feeds = claims.source.def_use.definitions[node]
    return {feed for feed in feeds if feed is not None and feed not in claims.source.constants}


def lifted_node(claims: Claims, ahead: list[int]) -> int | None:
    """For an op that nothing names: the free node that follows `ahead`, if that only rearranges."""
    source = claims.source.def_use
    while len(ahead) == 1 and source.kinds[ahead[0]] in _REARRANGING:
        ahead = [node for node in source.successors[ahead[0]] if source.kinds[node] is not Kind.SHAPE]
    fits = len(ahead) == 1 and source.kinds[ahead[0]] in ELEMENTWISE and len(_operands(claims, ahead[0])) == 1
    return ahead[0] if fits and claims.is_free(ahead[0]) else None


def _room(claims: Claims, op: int) -> float:
    """How many nodes it has made anew, and lists under names like `Relu_4035`. A Gelu may stand for many."""
    found = claims.target.ops[op]
    fresh = (
        name
        for name in hints_of(found).made_from
        if name != found.name and name_key(name) not in claims.source.names
    )
    kinds = [kind_of_op(name.rpartition("_")[0]) for name in fresh]
    return math.inf if Kind.FUNCTION in kinds else kinds.count(Kind.ARITHMETIC)


def add_lifted(claims: Claims) -> None:
    """Those that were fused into the op before the view."""
    source, taken = claims.source.def_use, Counter[int]()
    lifted: dict[int, int] = {}

    def maker(feed: object) -> int | None:
        if not isinstance(feed, int) or source.kinds[feed] not in _REARRANGING:
            return lifted.get(feed) if isinstance(feed, int) else None
        while isinstance(feed, int) and source.kinds[feed] in _REARRANGING:
            feed = next(iter(source.definitions[feed]), None)
        return next(iter(claims.owners[feed]), None) if isinstance(feed, int) else None

    for node in source.topological_order:
        # A view may have taken over the name of the arithmetic that used to follow it.
        views = list(claims.owners[node])
        is_open = (
            all(claims.target.kinds[op] in _REARRANGING for op in views) if views else claims.is_free(node)
        )
        if not is_open or source.kinds[node] not in ELEMENTWISE:
            continue
        makers = set(map(maker, _operands(claims, node)))
        op = makers.pop() if len(makers) == 1 else None
        if op is None or op in claims.closed or taken[op] >= _room(claims, op):
            continue
        claims.claim(op, node, "inferred")
        lifted[node] = op
        taken[op] += 1
        for view in views:
            claims.release(view, node)
            for earlier in filter(claims.is_free, source.predecessors[node]):
                claims.claim(view, earlier, "inferred")
