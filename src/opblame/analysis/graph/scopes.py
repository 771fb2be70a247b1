"""Folds a large graph into scopes, so that it can be laid out and read."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from opblame.model.def_use import DefUse

_CROWDED, _GROUP = 64, 32
"""A scope with more items than the first number has them in groups of the second."""


@dataclass
class Scope:
    name: str
    items: list["Scope | int"] = field(default_factory=list)
    ops: list[int] = field(default_factory=list)
    """All that it holds, at any depth."""

    def walk(self) -> Iterator["Scope"]:
        yield self
        for item in self.items:
            if isinstance(item, Scope):
                yield from item.walk()


def _group(scope: Scope, items: list[Scope | int], lines: Mapping[int, int]) -> Scope:
    ops = [op for item in items for op in (item.ops if isinstance(item, Scope) else [item])]
    first, last = min(lines[op] for op in ops), max(lines[op] for op in ops)
    return Scope(f"{scope.name}{'/' * bool(scope.name)}lines{first}-{last}", items, ops)


def with_strays(scopes: Mapping[int, str], def_use: DefUse) -> dict[int, str]:
    """Ops without a scope, such as an exporter adds, go into the one that holds their feeders and users."""
    found, seen = dict(scopes), {op for op, path in scopes.items() if path}
    for start in (op for op in scopes if op not in seen):
        strays, feeders, users = [start], set[str](), set[str]()
        seen.add(start)
        for op in strays:
            for others, paths in ((def_use.predecessors[op], feeders), (def_use.successors[op], users)):
                for other in (other for other in others if other in scopes):
                    if scopes[other]:
                        paths.add(scopes[other])
                    elif other not in seen:
                        seen.add(other)
                        strays.append(other)
        if feeders and users:
            levels = zip(*(path.split("/") for path in feeders | users), strict=False)
            shared = (level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))
            found |= dict.fromkeys(strays, "/".join(shared))
    return found


def scope_tree(scopes: Mapping[int, str], lines: Mapping[int, int]) -> Scope:
    """`scopes` has each op's path, in the order of running. A group is named after its ops' `lines`."""
    known = {"": Scope("")}
    for op, path in scopes.items():
        holder, parts = known[""], path.split("/")[:32]
        holder.ops.append(op)
        for name in ("/".join(parts[: depth + 1]) for depth, part in enumerate(parts) if part):
            if name not in known:
                known[name] = Scope(name)
                holder.items.append(known[name])
            holder = known[name]
            holder.ops.append(op)
        holder.items.append(op)
    for scope in known.values():
        # The model's own parts say more than any group, so the large ones stay in sight.
        large = [item for item in scope.items if isinstance(item, Scope) and len(item.ops) > _GROUP]
        large = large if len(large) <= _GROUP else []
        kept = set(map(id, large))
        items = [item for item in scope.items if id(item) not in kept]
        if len(items) + len(large) > _CROWDED:
            while len(items) + len(large) > _CROWDED:
                items = [_group(scope, items[at : at + _GROUP], lines) for at in range(0, len(items), _GROUP)]
            scope.items = sorted(
                [*large, *items], key=lambda item: lines[item.ops[0] if isinstance(item, Scope) else item]
            )
    return known[""]


def unfold(root: Scope, ms: Mapping[int, float], most: int) -> list[Scope | int]:
    """What to draw: `root` is open, and so are the slowest scopes while there are at most `most` items."""
    shown: list[Scope | int] = []
    closed = [(0.0, 0, 0, root)]
    count = 1
    while closed:
        scope = heapq.heappop(closed)[3]
        if scope is not root and len(scope.items) > 1 and count + len(scope.items) - 1 > most:
            shown.append(scope)
            continue
        count += len(scope.items) - 1
        for item in scope.items:
            if isinstance(item, Scope):
                heapq.heappush(closed, (-sum(ms[op] for op in item.ops), len(item.ops), item.ops[0], item))
            else:
                shown.append(item)
    place = {op: index for index, op in enumerate(root.ops)}
    return sorted(shown, key=lambda item: place[item.ops[0] if isinstance(item, Scope) else item])
