"""Gives the nodes that no anchor names to the ops that absorbed them, by the structure of both graphs.

An op's region is the set of its nodes. It grows forwards by an *epilogue*, which the op computes after its
anchors, and backwards by a *prologue*, which it computes before them.
"""

from collections.abc import Collection

from opblame.build.matching.claims import Claims, first_predecessor
from opblame.build.matching.hints import hints_of
from opblame.build.matching.hoisted import claim_hoisted_nodes, hoisted_node
from opblame.model.def_use import Definition
from opblame.model.op_kinds import CONTRACTIONS, ELEMENTWISE, Kind

_MOVES = (Kind.VIEW, Kind.CAST, Kind.SLICE, Kind.EXPAND, Kind.PAD, Kind.CONCAT, Kind.TRANSPOSE)
"""These kinds move or convert data, and do no arithmetic."""
_WITHOUT_PROLOGUE = (*CONTRACTIONS, *_MOVES, Kind.GATHER, Kind.POOL)
"""An op of one of these kinds does no arithmetic on its input before its own work."""
_MAY_CONTRACT = (*CONTRACTIONS, Kind.OTHER, Kind.CONTROL)
"""An op of one of these kinds may have a Conv or a MatMul inside it."""
_SCALING_TYPES = ("Mul", "Div", "Multiply", "Divide")


def grow_regions(claims: Claims) -> None:
    """Makes all the claims that structure supports. Anchors and contractions must have been claimed."""
    _mark_duplicates(claims)
    _claim_epilogues(claims)
    _claim_for_nameless_ops(claims)
    claim_hoisted_nodes(claims)
    _claim_prologues(claims)
    _release_vanished_moves(claims)
    _confirm_guesses(claims)


def _mark_duplicates(claims: Claims) -> None:
    """Takes an unclaimed node that equals a claimed one to be a common subexpression that was eliminated."""
    for group in claims.index.equal_groups:
        kept = [node for node in group if claims.ops_of[node]]
        if not kept:
            continue
        for node in group:
            if not claims.ops_of[node]:
                claims.duplicate_of[node] = kept[0]


# Epilogues.


def _claim_epilogues(claims: Claims) -> None:
    """Gives an elementwise node to the op that computes its operand, if that op shows signs of fusing it.

    This comes before the prologues, which would give the node to the next op.
    """
    source = claims.source
    for node in source.topological_order:
        if not claims.is_free(node) or source.kinds[node] not in ELEMENTWISE:
            continue
        producers = [claims.op_behind_node_input(operand) for operand in claims.operands(node)]
        if None in producers:
            continue
        for op in producers:
            if isinstance(op, int) and _is_epilogue(claims, op, node, producers):
                claims.claim(op, node, "inferred")
                break


def _is_epilogue(claims: Claims, op: int, node: int, producers: list[Definition]) -> bool:
    """Says whether the op computes the node last. `producers`, the op among them, compute its operands."""
    if op in claims.closed_ops:
        return False
    other_producers = [producer for producer in producers if producer != op]
    if other_producers:
        return all(_has_spare_input(claims, op, producer) for producer in other_producers)
    nodes = claims.source.ops
    stated_types = set(hints_of(claims.target.ops[op]).ends_with)
    claimed_types = {nodes[claimed].type for claimed in claims.nodes_of[op]}
    return nodes[node].type in stated_types - claimed_types


def _read_by_op(claims: Claims, op: int) -> list[Definition]:
    """Returns where each of the op's inputs comes from."""
    return [claims.op_behind_op_input(definition) for definition in claims.target.definitions[op]]


def _read_by_nodes(claims: Claims, op: int) -> list[Definition]:
    """Returns where each input of the op's nodes comes from, in the same terms as `_read_by_op`."""
    return [
        claims.op_behind_node_input(definition)
        for node in claims.nodes_of[op]
        for definition in claims.source.definitions[node]
    ]


def _has_spare_input(claims: Claims, op: int, producer: Definition) -> bool:
    """Says whether the op reads more from `producer` than its nodes do, as with a fused residual Add."""
    return _read_by_op(claims, op).count(producer) > _read_by_nodes(claims, op).count(producer)


# Ops without an anchor.


def _claim_for_nameless_ops(claims: Claims) -> None:
    """Gives an op that no name leads to the nearest free node of its kind that feeds its consumers."""
    target = claims.target
    for op in reversed(target.topological_order):
        op_kind = target.kinds[op]
        if claims.nodes_of[op] or op in claims.served_nodes or op_kind in (Kind.REORDER, *CONTRACTIONS):
            continue
        nodes_ahead = claims.nodes_ahead(op)
        if op_kind in (*ELEMENTWISE, Kind.OTHER):
            node = _nearest_free_node(claims, nodes_ahead, ELEMENTWISE)
            if node is None:
                node = hoisted_node(claims, nodes_ahead)
        else:
            node = _nearest_free_node(claims, nodes_ahead, (op_kind,))
        if node is None:
            continue
        claims.claim(op, node, "inferred")
        if op_kind is Kind.SLICE and len(target.ops[op].outputs) > 1:
            _claim_sibling_slices(claims, op, node)


def _nearest_free_node(claims: Claims, starts: list[int], kinds: Collection[Kind]) -> int | None:
    """Returns the first free node of one of these kinds that a search backwards from `starts` meets."""
    for node in claims.source.upstream(starts, claims.is_free):
        if claims.is_free(node) and claims.source.kinds[node] in kinds:
            return node
    return None


def _claim_sibling_slices(claims: Claims, split_op: int, slice_node: int) -> None:
    """Gives a Split the other free Slice nodes of the same producer, since it stands for several."""
    source = claims.source
    producer = first_predecessor(source, slice_node)
    if producer is None:
        return
    for sibling in source.successors[producer]:
        if claims.is_free(sibling) and source.kinds[sibling] is Kind.SLICE:
            claims.claim(split_op, sibling, "inferred")


# Prologues.


def _claim_prologues(claims: Claims) -> None:
    """Gives each free node to the ops of its consumers, unless it must have been computed before those.

    A fused op is named after the last node that it replaced, so the nodes before that one are left free.
    """
    consumer_ops = _consumer_ops_of_free_nodes(claims)
    for node in claims.source.topological_order:
        if node not in consumer_ops:
            continue
        ops = consumer_ops[node]
        if _is_computed_earlier(claims, node, ops, consumer_ops.keys()):
            producer = claims.op_behind_node_input(first_predecessor(claims.source, node))
            if isinstance(producer, int) and producer not in claims.closed_ops:
                ops = [producer]

        if claims.source.kinds[node] not in CONTRACTIONS:
            for op in ops:
                claims.claim(op, node, "inferred")
        elif ops:
            # No runtime computes a contraction twice, so only one op gets it.
            is_plausible = len(ops) == 1 and claims.target.kinds[ops[0]] in _MAY_CONTRACT
            claims.claim(ops[0], node, "inferred" if is_plausible else "guessed")


def _consumer_ops_of_free_nodes(claims: Claims) -> dict[int, list[int]]:
    """Returns, for each free node that is no shape computation, the nearest ops that use its results."""
    source = claims.source
    target = claims.target
    consumer_ops: dict[int, list[int]] = {}
    for node in reversed(source.topological_order):
        if not claims.is_free(node) or node in claims.index.shape_nodes:
            continue
        ops = []
        for consumer in source.successors[node]:
            for op in claims.ops_of[consumer] or consumer_ops.get(consumer, []):
                # A loop or a branch counts as a consumer of its body's results. But its op computes the
                # nodes of the body only if it runs the body as a whole.
                runs_whole_body = target.kinds[op] is Kind.CONTROL and not target.ops[op].bodies
                if consumer == source.parents[node] and not runs_whole_body:
                    continue
                if target.kinds[op] is not Kind.SHAPE:
                    ops.append(op)
        consumer_ops[node] = list(dict.fromkeys(ops))
    return consumer_ops


def _is_computed_earlier(claims: Claims, node: int, ops: list[int], free_nodes: Collection[int]) -> bool:
    """Says whether the node must have been computed before `ops`, which use its result."""
    source = claims.source
    # A value that several ops read, or that leaves the model, was computed before any of them.
    leaves_model = node in source.output_producers and source.kinds[node] is not Kind.IDENTITY
    if len(ops) > 1 or leaves_model:
        return True
    if not ops or source.kinds[node] not in ELEMENTWISE:
        return False
    if claims.target.kinds[ops[0]] not in _WITHOUT_PROLOGUE:
        return False
    return not _may_be_folded_into_weights(claims, node, free_nodes)


def _may_be_folded_into_weights(claims: Claims, node: int, free_nodes: Collection[int]) -> bool:
    """Says whether the node only scales the input of a contraction, whose weights can take the factor."""
    source = claims.source
    if source.ops[node].type not in _SCALING_TYPES:
        return False
    producers = [other for other in source.predecessors[node] if other not in claims.index.constant_nodes]
    if len(producers) != 1 or producers[0] in free_nodes:
        return False
    return any(source.kinds[consumer] in CONTRACTIONS for consumer in source.successors[node])


# Corrections.


def _can_do_move(op_kind: Kind, move_kind: Kind, is_inside: bool) -> bool:
    """Says whether an op can do such a move: on its input or, with `is_inside`, after one of its nodes."""
    if op_kind in (move_kind, Kind.CONTROL):
        return True
    if move_kind is Kind.IDENTITY:
        return False
    is_view_or_cast = move_kind in (Kind.VIEW, Kind.CAST)
    if op_kind is Kind.OTHER:
        return is_inside or not is_view_or_cast
    if op_kind is Kind.MATMUL:
        return is_inside or move_kind is Kind.TRANSPOSE
    if move_kind is Kind.PAD:
        return op_kind in (Kind.CONV, Kind.POOL)
    return is_inside and is_view_or_cast


def _release_vanished_moves(claims: Claims) -> None:
    """Takes a move away from an op that cannot do it. It changed nothing, like Transposes that cancel."""
    source = claims.source
    for node in source.topological_order:
        move_kind = source.kinds[node]
        if move_kind not in (Kind.IDENTITY, *_MOVES):
            continue
        for op in list(claims.ops_of[node]):
            region = claims.nodes_of[op]
            if region[node] == "exact" or len(region) == 1:
                continue
            is_inside = any(producer in region for producer in source.predecessors[node])
            if not _can_do_move(claims.target.kinds[op], move_kind, is_inside):
                claims.release(op, node)


def _confirm_guesses(claims: Claims) -> None:
    """Makes a guess from a name `inferred` if the op reads just what its nodes read, and is of their kind."""
    for op, region in enumerate(claims.nodes_of):
        guesses = [node for node, basis in region.items() if basis == "guessed"]
        if not guesses or op not in claims.ops_guessed_by_name:
            continue
        read_by_op = set(_read_by_op(claims, op)) - {None}
        read_by_nodes = set(_read_by_nodes(claims, op)) - {None, op}
        has_same_kind = any(claims.source.kinds[node] is claims.target.kinds[op] for node in region)
        if read_by_op == read_by_nodes and has_same_kind:
            for node in guesses:
                region[node] = "inferred"
