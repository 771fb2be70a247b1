"""Matches ops to nodes by the runtime's own words: tensor names, op names, and lists of fused names.

Such a match is called an anchor, because the search by structure starts from it.
"""

from opblame.build.matching.claims import Claims, first_predecessor
from opblame.build.matching.hints import hints_of
from opblame.build.matching.source_index import name_key
from opblame.model.op_kinds import CONTRACTIONS, HELPERS, Kind

_BODY_NAME_LENGTH = 4
"""Only this many letters of a body's name are compared, so that `then_branch` equals `then_body`."""
_NAME_SEPARATORS = "/_"


def claim_anchors(claims: Claims) -> None:
    """Makes all the claims that names support, the surest first."""
    forwarding_ops = _claim_stated_nodes(claims)
    _claim_forwarded_results(claims, forwarding_ops)
    _guess_from_tensor_hints(claims)
    _guess_from_parts_of_names(claims)
    _release_idle_nodes(claims)


def _producers_of(claims: Claims, op: int, tensor: str) -> list[int]:
    """Returns the nodes that write a tensor of the model, as its name is understood where the op stands.

    The two branches of an If, and the bodies of two loops, may use one name.
    """
    producers = claims.index.producers.get(tensor, [])
    if len(producers) < 2:
        return producers
    source = claims.source
    parent_op = claims.target.parents[op]
    parent_nodes = {None} if parent_op is None else set(claims.nodes_of[parent_op])
    body = claims.target.body_names[op][:_BODY_NAME_LENGTH]
    return [
        node
        for node in producers
        if source.parents[node] in parent_nodes and source.body_names[node][:_BODY_NAME_LENGTH] == body
    ]


def _result_nodes(claims: Claims, op: int) -> list[int]:
    """Returns the nodes whose results the op writes."""
    target = claims.target
    nodes = []
    for output in target.ops[op].outputs:
        for name in target.graphs[op].names_of(output):
            nodes += _producers_of(claims, op, name)
    return nodes


def _named_nodes(claims: Claims, op: int, result_nodes: list[int]) -> list[int]:
    """Returns the nodes that the op is named after, and those that it lists as fused into it."""
    index = claims.index
    target_op = claims.target.ops[op]
    fused_names = hints_of(target_op).made_from
    if claims.target.kinds[op] is Kind.REORDER and not fused_names:
        return []

    namesakes = index.nodes_by_name.get(name_key(target_op.name), ())
    if result_nodes and namesakes and set(namesakes).isdisjoint(result_nodes):
        # An op may be called after a tensor, and an unrelated node may have that name. So a node of that
        # name counts only if it leads to the op's result.
        def is_passable(node: int) -> bool:
            return node not in index.constant_nodes or node in namesakes

        if not any(node in namesakes for node in claims.source.upstream(result_nodes, is_passable)):
            namesakes = ()
    return [*namesakes, *index.nodes_in_list(fused_names)] if fused_names else list(namesakes)


def _claim_stated_nodes(claims: Claims) -> dict[int, list[int]]:
    """Gives each op the nodes that it names, and those whose results it writes.

    A reorder or a cast that writes the result of another kind of node only forwards it. Such ops claim
    nothing here, and are returned with the nodes whose results they write.
    """
    node_kinds = claims.source.kinds
    forwarding_ops = {}
    for op, op_kind in enumerate(claims.target.kinds):
        result_nodes = _result_nodes(claims, op)
        named_nodes = _named_nodes(claims, op, result_nodes)
        may_forward = op_kind in HELPERS and result_nodes and not named_nodes
        if may_forward and all(node_kinds[node] is not op_kind for node in result_nodes):
            forwarding_ops[op] = result_nodes
            continue
        # An op that is no loop or branch, and has the result of one, comes from a body that was inlined.
        may_be_control = op_kind in (Kind.CONTROL, Kind.OTHER)
        for node in (*named_nodes, *result_nodes):
            if may_be_control or node_kinds[node] is not Kind.CONTROL:
                claims.claim(op, node, "exact")
        if result_nodes:
            claims.closed_ops.add(op)
    return forwarding_ops


def _claim_forwarded_results(claims: Claims, forwarding_ops: dict[int, list[int]]) -> None:
    """Gives a node whose result a reorder or a cast writes to the op before that, which computed it."""
    target = claims.target
    producers = []
    for op, result_nodes in forwarding_ops.items():
        producer = first_predecessor(target, op)
        if producer is None or (producer in claims.closed_ops and target.kinds[op] is not Kind.REORDER):
            computing_op = op  # No earlier op can have computed the nodes.
        else:
            computing_op = producer
            claims.served_nodes[op] = result_nodes
            producers.append(producer)
        for node in result_nodes:
            if claims.source.kinds[node] is not Kind.CONTROL:
                claims.claim(computing_op, node, "inferred")
    claims.closed_ops.update(forwarding_ops, producers)


def _guess(claims: Claims, op: int, node: int) -> None:
    claims.claim(op, node, "guessed")
    claims.ops_guessed_by_name.add(op)


def _guess_from_tensor_hints(claims: Claims) -> None:
    """Gives an op that seems to be named after a tensor of the model the node that writes that tensor."""
    for op, target_op in enumerate(claims.target.ops):
        if tensor := hints_of(target_op).named_after:
            for node in _producers_of(claims, op, tensor):
                _guess(claims, op, node)


def _nodes_named_in(claims: Claims, name: str) -> list[int]:
    """Returns the nodes whose name is the longest known start, or the longest known end, of this name."""
    nodes_by_name = claims.index.nodes_by_name
    cuts = [position for position, character in enumerate(name) if character in _NAME_SEPARATORS]
    nodes = []
    # A fusion appends to a node's name.
    for cut in reversed(cuts):
        if namesakes := nodes_by_name.get(name[:cut]):
            nodes += [node for node in namesakes if claims.is_free(node)]
            break
    # Inlining puts a prefix before the name of a node in a body.
    for cut in cuts:
        if namesakes := nodes_by_name.get(name[cut + 1 :]):
            nodes += [node for node in namesakes if claims.source.parents[node] is not None]
            break
    return nodes


def _guess_from_parts_of_names(claims: Claims) -> None:
    """Gives an op that has no node yet those nodes whose names are a part of its own."""
    target = claims.target
    for op, op_kind in enumerate(target.kinds):
        if claims.nodes_of[op] or op in claims.served_nodes or op_kind in HELPERS:
            continue
        may_contract = op_kind in (*CONTRACTIONS, Kind.OTHER)
        for node in _nodes_named_in(claims, target.ops[op].name):
            if may_contract or claims.source.kinds[node] not in CONTRACTIONS:
                _guess(claims, op, node)


def _release_idle_nodes(claims: Claims) -> None:
    """Takes constant nodes and Identity nodes away from each op that has other nodes too.

    Runtimes list those among the nodes that went into an op, though the op runs none of them.
    """
    constants = claims.index.constant_nodes
    for op, nodes in enumerate(claims.nodes_of):
        if len(nodes) < 2:
            continue
        idle = [node for node in nodes if node in constants or claims.source.kinds[node] is Kind.IDENTITY]
        if len(idle) < len(nodes):
            for node in idle:
                claims.release(op, node)
