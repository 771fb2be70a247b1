"""Gives the nodes that no anchor names to the ops that took them in, by the structure of both graphs."""

from collections import Counter
from collections.abc import Collection

from opblame.build.matching.anchors import Claims
from opblame.build.matching.hints import hints_of
from opblame.build.matching.lifted import add_lifted, lifted_node
from opblame.model.def_use import Definition
from opblame.model.op_kinds import CONTRACTIONS, ELEMENTWISE, Kind

_MOVES = (Kind.VIEW, Kind.CAST, Kind.SLICE, Kind.EXPAND, Kind.PAD, Kind.CONCAT, Kind.TRANSPOSE)


def grow(claims: Claims) -> None:
    find_contractions(claims)
    for group in claims.source.equals:
        if (kept := next((node for node in group if claims.owners[node]), None)) is not None:
            claims.twins |= {node: kept for node in group if not claims.owners[node]}
    _add_epilogues(claims)
    _find_nameless(claims)
    add_lifted(claims)
    _add_prologues(claims)
    _drop_bystanders(claims)
    _confirm_guesses(claims)


def _op_behind(claims: Claims, feed: Definition) -> Definition:
    """Past the ops that compute no node, such as reorders."""
    for _ in range(64):
        if not isinstance(feed, int) or claims.members[feed]:
            break
        feed = next(iter(claims.target.definitions[feed]), None)
    return feed


def _owner_behind(claims: Claims, feed: Definition, *, through_any: bool = False) -> Definition:
    """The op that computes a node's input, past Identity nodes or past all that have no op yet."""
    def_use = claims.source.def_use
    for _ in range(64):
        if not isinstance(feed, int):
            return feed
        feed = claims.twins.get(feed, feed)
        if claims.owners[feed]:
            return claims.owners[feed][0]
        if not through_any and def_use.kinds[feed] is not Kind.IDENTITY:
            break
        feed = next(
            (f for f in def_use.definitions[feed] if f is not None and f not in claims.source.constants), None
        )
    return None


def _nodes_ahead(claims: Claims, op: int) -> list[int]:
    """Those of the nearest ops that use this one's results."""
    users, seen = list(claims.target.successors[op]), {op}
    nodes: list[int] = []
    while users and len(seen) < 32:
        if (user := users.pop(0)) not in seen:
            seen.add(user)
            nodes += claims.members[user]
            users += [] if claims.members[user] else claims.target.successors[user]
    return nodes


def _fit(claims: Claims, op: int, node: int) -> tuple[bool, ...]:
    source, target = claims.source.def_use, claims.target
    fed_by = _op_behind(claims, next(iter(target.definitions[op]), None))
    weights = ([tensor.elements for tensor in side[1:2]] for side in (source.inputs(node), target.inputs(op)))
    return (
        fed_by == _owner_behind(claims, next(iter(source.definitions[node]), None), through_any=True),
        next(weights) == next(weights),
        source.kinds[node] is target.kinds[op],
    )


def find_contractions(claims: Claims) -> None:
    """A Conv or MatMul that has lost its name lies just before the nodes that its op is named after."""
    source, target = claims.source.def_use, claims.target
    heavy = [op for op in reversed(target.topological_order) if target.kinds[op] in CONTRACTIONS]

    def wanted(node: int) -> bool:
        holders = (target.kinds[op] for op in claims.owners[node])
        return source.kinds[node] in CONTRACTIONS and not any(kind in CONTRACTIONS for kind in holders)

    for op in sorted(heavy, key=lambda op: not claims.members[op]):
        if any(source.kinds[node] in (*CONTRACTIONS, Kind.OTHER) for node in claims.members[op]):
            continue
        starts = list(claims.members[op]) or claims.serves.get(op) or _nodes_ahead(claims, op)
        if not starts and not target.successors[op] and target.ops[op].inputs:
            starts = sorted(source.output_producers)
        found = list(filter(wanted, source.upstream(starts, claims.is_free)))
        # The search goes on behind a contraction, but the nearest on each path is the candidate.
        behind = {
            node for near in found for node in source.upstream(source.predecessors[near], claims.is_free)
        }
        found = [node for node in found if node not in behind] or found
        if found:
            fits = [_fit(claims, op, node) for node in found]
            best = max(fits)
            claims.claim(op, found[fits.index(best)], "guessed" if fits.count(best) > 1 else "inferred")

    # The other pieces of a contraction, such as the casts of a MatMulInteger, only prepare or finish it.
    for node, owners in enumerate(claims.owners):
        if source.kinds[node] in CONTRACTIONS and not wanted(node):
            for op in [op for op in owners if target.kinds[op] not in CONTRACTIONS]:
                claims.release(op, node)
                if not claims.members[op]:
                    claims.serves[op] = [node]


def _has_spare_input(claims: Claims, op: int, other: Definition) -> bool:
    """Whether the op reads more from `other` than its nodes account for, as with a fused residual Add."""
    def_use = claims.source.def_use
    reads = Counter(_op_behind(claims, feed) for feed in claims.target.definitions[op])
    needs = Counter(
        _owner_behind(claims, feed) for node in claims.members[op] for feed in def_use.definitions[node]
    )
    return reads[other] > needs[other]


def _add_epilogues(claims: Claims) -> None:
    """What an op computes after its anchors. A plain walk back would give that to the next op."""
    def_use, constants = claims.source.def_use, claims.source.constants
    for node in def_use.topological_order:
        if not claims.is_free(node) or def_use.kinds[node] not in ELEMENTWISE:
            continue
        feeds = [
            _owner_behind(claims, f)
            for f in def_use.definitions[node]
            if f is not None and f not in constants
        ]
        if None in feeds:
            continue
        for index, op in enumerate(feeds):
            if not isinstance(op, int) or op in claims.closed:
                continue
            others = [other for other in feeds[:index] + feeds[index + 1 :] if other != op]
            if others:
                fused = all(_has_spare_input(claims, op, other) for other in others)
            else:
                done = {def_use.ops[member].type for member in claims.members[op]}
                fused = def_use.ops[node].type in set(hints_of(claims.target.ops[op]).ends_with) - done
            if fused:
                claims.claim(op, node, "inferred")
                break


def _find_nameless(claims: Claims) -> None:
    """An op that nothing names takes the nearest free node of its kind that leads to its users."""
    source, target = claims.source.def_use, claims.target
    for op in reversed(target.topological_order):
        kind = target.kinds[op]
        if claims.members[op] or op in claims.serves or kind in (Kind.REORDER, *CONTRACTIONS):
            continue
        kinds = ELEMENTWISE if kind in (*ELEMENTWISE, Kind.OTHER) else (kind,)
        near = source.upstream(ahead := _nodes_ahead(claims, op), claims.is_free)
        found = next((node for node in near if claims.is_free(node) and source.kinds[node] in kinds), None)
        if found is None and kinds is ELEMENTWISE:
            found = lifted_node(claims, ahead)
        if found is None:
            continue
        claims.claim(op, found, "inferred")
        if kind is Kind.SLICE and len(target.ops[op].outputs) > 1:  # One Split stands for several Slices.
            siblings = (
                node for earlier in source.predecessors[found][:1] for node in source.successors[earlier]
            )
            for node in [node for node in siblings if claims.is_free(node) and source.kinds[node] is kind]:
                claims.claim(op, node, "inferred")


def _may_precede(claims: Claims, node: int, op: int, free: Collection[int]) -> bool:
    """A contraction or a move does no arithmetic on its input, but for a factor put into the weights."""
    def_use, kind = claims.source.def_use, claims.target.kinds[op]
    if def_use.kinds[node] not in ELEMENTWISE or kind not in (*CONTRACTIONS, *_MOVES, Kind.GATHER, Kind.POOL):
        return True
    operands = [other for other in def_use.predecessors[node] if other not in claims.source.constants]
    return (
        def_use.ops[node].type in ("Mul", "Div", "Multiply", "Divide")
        and len(operands) == 1
        and operands[0] not in free
        and any(def_use.kinds[user] in CONTRACTIONS for user in def_use.successors[node])
    )


def _add_prologues(claims: Claims) -> None:
    """A fused op is named after the last node that it replaced, so a free node goes with its users."""
    def_use, target = claims.source.def_use, claims.target
    chosen: dict[int, list[int]] = {}
    for node in reversed(def_use.topological_order):
        if claims.is_free(node) and node not in claims.source.shapes:
            users = (
                op
                for user in def_use.successors[node]
                for op in claims.owners[user] or chosen.get(user, [])
                # Only an op that runs a body as a whole holds the nodes in it.
                if user != def_use.parents[node]
                or (target.kinds[op] is Kind.CONTROL and not target.ops[op].bodies)
                if target.kinds[op] is not Kind.SHAPE
            )
            chosen[node] = list(dict.fromkeys(users))
    for node in def_use.topological_order:
        if node not in chosen:
            continue
        ops, maker = chosen[node], _owner_behind(claims, next(iter(def_use.predecessors[node]), None))
        # A value that several ops read, or that leaves the model, was computed before any of them.
        shared = len(ops) > 1 or (
            node in def_use.output_producers and def_use.kinds[node] is not Kind.IDENTITY
        )
        earlier = shared or (ops and not _may_precede(claims, node, ops[0], chosen))
        if earlier and isinstance(maker, int) and maker not in claims.closed:
            ops = [maker]
        heavy = def_use.kinds[node] in CONTRACTIONS
        for op in ops[:1] if heavy else ops:
            able = not heavy or (len(ops) == 1 and target.kinds[op] >= Kind.OTHER)
            claims.claim(op, node, "inferred" if able else "guessed")


def _can_hold(op: Kind, node: Kind, inside: bool) -> bool:
    """Whether an op of this kind can do such a move: on its input, or `inside`, between two of its nodes."""
    if op in (node, Kind.CONTROL):
        return True
    if node is Kind.IDENTITY:
        return False
    if op is Kind.OTHER or op is Kind.MATMUL:
        return inside or node is Kind.TRANSPOSE or (op is Kind.OTHER and node not in (Kind.VIEW, Kind.CAST))
    return (node is Kind.PAD and op in (Kind.CONV, Kind.POOL)) or (inside and node in (Kind.VIEW, Kind.CAST))


def _drop_bystanders(claims: Claims) -> None:
    """A move that vanished beside an op that cannot do it changed nothing, like Transposes that cancel."""
    def_use = claims.source.def_use
    for node in def_use.topological_order:
        for op in list(claims.owners[node]) if def_use.kinds[node] in (Kind.IDENTITY, *_MOVES) else ():
            members = claims.members[op]
            inside = any(earlier in members for earlier in def_use.predecessors[node])
            able = _can_hold(claims.target.kinds[op], def_use.kinds[node], inside)
            if not able and members[node] != "exact" and len(members) > 1:
                claims.release(op, node)


def _confirm_guesses(claims: Claims) -> None:
    """A guess from a name is borne out if the op reads just what its nodes read, and is of their kind."""
    def_use, target = claims.source.def_use, claims.target
    for op, members in enumerate(claims.members):
        guesses = [node for node, basis in members.items() if basis == "guessed"]
        if not guesses or op not in claims.hinted:
            continue
        reads = {_op_behind(claims, feed) for feed in target.definitions[op]} - {None}
        needs = {_owner_behind(claims, feed) for node in members for feed in def_use.definitions[node]} - {
            None,
            op,
        }
        if reads == needs and any(def_use.kinds[node] is target.kinds[op] for node in members):
            members.update(dict.fromkeys(guesses, "inferred"))
