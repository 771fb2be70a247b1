"""Finds elementwise nodes that a runtime has hoisted above a view or a transpose.

Such arithmetic gives the same before a view as after it, so a runtime may do it earlier than the model says.
By the model's order alone, the node would go to the view, or to the op after that.
"""

import math
from collections import Counter

from opblame.build.matching.claims import Claims, first_definition
from opblame.build.matching.hints import hints_of
from opblame.build.matching.source_index import name_key
from opblame.model.def_use import Definition
from opblame.model.op_kinds import ELEMENTWISE, Kind, kind_of_op

_REARRANGING = (Kind.VIEW, Kind.TRANSPOSE)


def hoisted_node(claims: Claims, nodes_ahead: list[int]) -> int | None:
    """Returns the free elementwise node that follows `nodes_ahead`, if those only rearrange data.

    `nodes_ahead` are the nodes of the consumers of an elementwise op that no name leads to.
    """
    source = claims.source
    nodes = nodes_ahead
    while len(nodes) == 1 and source.kinds[nodes[0]] in _REARRANGING:
        nodes = [node for node in source.successors[nodes[0]] if source.kinds[node] is not Kind.SHAPE]
    if len(nodes) != 1:
        return None
    [node] = nodes
    has_one_operand = len(set(claims.operands(node))) == 1
    if source.kinds[node] in ELEMENTWISE and has_one_operand and claims.is_free(node):
        return node
    return None


def claim_hoisted_nodes(claims: Claims) -> None:
    """Gives an elementwise node to the op before the view that it reads, if that op shows signs of it."""
    source = claims.source
    hoisted_into: dict[int, int] = {}
    hoisted_counts: Counter[int] = Counter()
    for node in source.topological_order:
        if source.kinds[node] not in ELEMENTWISE or not _may_be_hoisted(claims, node):
            continue
        ops = {_op_before_views(claims, operand, hoisted_into) for operand in claims.operands(node)}
        if len(ops) != 1:
            continue
        [op] = ops
        if op is None or op in claims.closed_ops or hoisted_counts[op] >= _max_hoisted_nodes(claims, op):
            continue

        view_ops = list(claims.ops_of[node])
        claims.claim(op, node, "inferred")
        hoisted_into[node] = op
        hoisted_counts[op] += 1
        # A view that had taken the node's name gets the model's own view in its place.
        for view_op in view_ops:
            claims.release(view_op, node)
            for producer in source.predecessors[node]:
                if claims.is_free(producer):
                    claims.claim(view_op, producer, "inferred")


def _may_be_hoisted(claims: Claims, node: int) -> bool:
    """Says whether the node is free, or only claimed by views.

    A view may have taken over the name of the arithmetic that used to follow it.
    """
    ops = claims.ops_of[node]
    if not ops:
        return claims.is_free(node)
    return all(claims.target.kinds[op] in _REARRANGING for op in ops)


def _op_before_views(claims: Claims, operand: Definition, hoisted_into: dict[int, int]) -> int | None:
    """Returns the op whose result becomes the operand through views, or through a node that was hoisted."""
    source = claims.source
    if not isinstance(operand, int):
        return None
    if source.kinds[operand] not in _REARRANGING:
        return hoisted_into.get(operand)
    while isinstance(operand, int) and source.kinds[operand] in _REARRANGING:
        operand = first_definition(source, operand)
    if isinstance(operand, int) and claims.ops_of[operand]:
        return claims.ops_of[operand][0]
    return None


def _max_hoisted_nodes(claims: Claims, op: int) -> float:
    """Returns how many nodes may have been hoisted into the op.

    A runtime makes a hoisted node anew, so the op lists it under a name like `Relu_4035`, which the model
    does not have. A function such as a Gelu may stand for any number of nodes.
    """
    target_op = claims.target.ops[op]
    new_kinds = []
    for name in hints_of(target_op).made_from:
        if name != target_op.name and name_key(name) not in claims.index.nodes_by_name:
            op_type, _, _ = name.rpartition("_")
            new_kinds.append(kind_of_op(op_type))
    if Kind.FUNCTION in new_kinds:
        return math.inf
    return new_kinds.count(Kind.ARITHMETIC)
