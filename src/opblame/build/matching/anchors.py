"""The nodes that a runtime's own words tie to an op: tensor names, op names, and lists of fused names."""

from collections.abc import Iterator, Sequence

from opblame.build.matching.hints import hints_of
from opblame.model.compilation import Basis
from opblame.model.def_use import DefUse
from opblame.model.graph import Graph
from opblame.model.op_kinds import CONTRACTIONS, HELPERS, Kind, is_varying


def name_key(name: str) -> str:
    """Lists of names are cut at commas and padded with spaces, even where a comma is part of a name."""
    return ",".join(part.strip() for part in name.split(",")) if "," in name else name.strip()


class Source:
    """What is worked out once about the model, for all the graphs that are matched against it."""

    def __init__(self, graph: Graph) -> None:
        self.def_use = def_use = DefUse(graph)
        self.constants = def_use.foldable()
        self.shapes = def_use.foldable((Kind.SHAPE,)) - self.constants
        self.names: dict[str, tuple[int, ...]] = {}
        self.writers: dict[str, list[int]] = {}
        self._commas = 0
        for node, op in enumerate(def_use.ops):
            self.add_name(name_key(op.name), (node,))
            for name in (name for out in op.outputs for name in def_use.graphs[node].names_of(out) if name):
                self.writers.setdefault(name, []).append(node)
        self.equals = self._equal_nodes()

    def add_name(self, key: str, nodes: tuple[int, ...]) -> None:
        self.names[key] = nodes
        self._commas = max(self._commas, key.count(","))

    def named(self, parts: Sequence[str]) -> Iterator[int]:
        start = 0
        while start < len(parts):
            for end in range(min(len(parts), start + 1 + self._commas), start, -1):
                if nodes := self.names.get(name_key(",".join(parts[start:end]))):
                    yield from nodes
                    start = end - 1
                    break
            start += 1

    def _equal_nodes(self) -> list[list[int]]:
        """Groups of nodes that compute the same value, of which a runtime keeps one."""
        def_use = self.def_use
        groups: dict[object, list[int]] = {}
        values: dict[tuple[int, str], object] = {}
        for node in def_use.topological_order:
            op, constants = def_use.ops[node], def_use.graphs[node].constants
            inputs = tuple(
                values.get((feed, name)) if isinstance(feed, int) else constants.get(name) or (name,)
                for name, feed in zip(op.inputs, def_use.definitions[node], strict=True)
            )
            # A large tensor in an attribute stands there only as its type.
            unknown = op.bodies or is_varying(op.type) or op.attributes.get("value", "0")[:1] in "fiub"
            key = node if unknown else (op.type, *op.attributes.items(), inputs, id(def_use.graphs[node]))
            group = groups.setdefault(key, [])
            group.append(node)
            values |= {(node, name): (group[0], index) for index, name in enumerate(op.outputs)}
        return [group for group in groups.values() if len(group) > 1]


class Claims:
    """A matching in the making."""

    def __init__(self, source: Source, target: DefUse) -> None:
        self.source, self.target = source, target
        self.members: list[dict[int, Basis]] = [{} for _ in target.ops]
        self.owners: list[list[int]] = [[] for _ in source.def_use.ops]
        self.closed: set[int] = set()
        """Ops that write a tensor of the model, and so compute nothing that comes after it."""
        self.serves: dict[int, list[int]] = {}
        """Ops that compute no node, and are known to work for these."""
        self.twins: dict[int, int] = {}
        """Nodes that were dropped for an equal one."""
        self.hinted: set[int] = set()
        """Ops that got a node by a guess from their name."""

    def claim(self, op: int, node: int, basis: Basis) -> None:
        if node not in self.members[op]:
            self.members[op][node] = basis
            self.owners[node].append(op)

    def release(self, op: int, node: int) -> None:
        del self.members[op][node]
        self.owners[node].remove(op)

    def is_free(self, node: int) -> bool:
        return not self.owners[node] and node not in self.source.constants and node not in self.twins

    def writers(self, op: int, tensor: str) -> list[int]:
        """The two branches of an If, and the bodies of two loops, may use one name."""
        found, def_use, target = self.source.writers.get(tensor, []), self.source.def_use, self.target
        if len(found) < 2:
            return found
        outer, body = target.parents[op], target.body_names[op][:4]
        around = {None} if outer is None else set(self.members[outer])
        return [
            node for node in found if def_use.parents[node] in around and def_use.body_names[node][:4] == body
        ]


def _stated(claims: Claims, op: int, ends: list[int]) -> list[int]:
    source, found = claims.source, claims.target.ops[op]
    named = source.names.get(name_key(found.name), ())
    if ends and named and set(named).isdisjoint(ends):
        # An op may be called after a tensor, and another node may have that name.
        near = source.def_use.upstream(ends, lambda node: node not in source.constants or node in named)
        named = named if any(node in named for node in near) else ()
    return [*named, *source.named(hints_of(found).made_from)]


def _by_part_of_name(claims: Claims, op: int) -> Iterator[int]:
    """A fusion adds to a node's name, and an inlined body puts something before it."""
    source, name = claims.source, claims.target.ops[op].name
    cuts = [index for index, character in enumerate(name) if character in "/_"]
    for cut in reversed(cuts):
        if nodes := source.names.get(name[:cut]):
            yield from filter(claims.is_free, nodes)
            break
    for cut in cuts:
        if nodes := source.names.get(name[cut + 1 :]):
            yield from (node for node in nodes if source.def_use.parents[node] is not None)
            break


def anchor(claims: Claims) -> None:
    source, target, kinds = claims.source, claims.target, claims.source.def_use.kinds
    handed_on: dict[int, list[int]] = {}
    for op, found in enumerate(target.ops):
        names = (name for out in found.outputs for name in target.graphs[op].names_of(out))
        ends = [node for name in names for node in claims.writers(op, name)]
        kind = target.kinds[op]
        stated = [] if kind is Kind.REORDER and not hints_of(found).made_from else _stated(claims, op, ends)
        if kind in HELPERS and ends and not stated and all(kinds[node] is not kind for node in ends):
            handed_on[op] = ends
            continue
        # An op that is no loop or branch, and has the result of one, comes from a body that was inlined.
        for node in (*stated, *ends):
            if kinds[node] is not Kind.CONTROL or kind in (Kind.CONTROL, Kind.OTHER):
                claims.claim(op, node, "exact")
        if ends:
            claims.closed.add(op)

    # A reorder or cast that writes a node's result only hands on what the op before it computed.
    for op, ends in handed_on.items():
        maker = next(iter(target.predecessors[op]), None)
        if maker is None or (maker in claims.closed and target.kinds[op] is not Kind.REORDER):
            maker = op
        else:
            claims.serves[op] = ends
        for node in ends:
            if kinds[node] is not Kind.CONTROL:
                claims.claim(maker, node, "inferred")
    claims.closed.update(
        handed_on, (op for helper in claims.serves for op in target.predecessors[helper][:1])
    )

    for op, found in enumerate(target.ops):
        for node in claims.writers(op, hints_of(found).named_after):
            claims.claim(op, node, "guessed")
            claims.hinted.add(op)
    for op in range(len(target.ops)):
        if not claims.members[op] and op not in claims.serves and target.kinds[op] not in HELPERS:
            for node in list(_by_part_of_name(claims, op)):
                if (kinds[node] in CONTRACTIONS) <= (target.kinds[op] in (*CONTRACTIONS, Kind.OTHER)):
                    claims.claim(op, node, "guessed")
                    claims.hinted.add(op)

    # Runtimes list the constants and the Identity nodes that went into an op, though it runs none of them.
    for op, members in enumerate(claims.members):
        idle = [node for node in members if node in source.constants or kinds[node] is Kind.IDENTITY]
        for node in idle if len(idle) < len(members) else ():
            claims.release(op, node)
