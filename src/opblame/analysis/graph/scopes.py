"""Folds a large graph into scopes, so that it can be laid out and read."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.def_use import DefUse

_MAX_ITEMS = 64
"""A scope with more items than this has them put into groups."""
_GROUP_SIZE = 32
_MAX_DEPTH = 32
"""Deeper levels of a scope's path are ignored."""


@dataclass(slots=True)
class Scope:
    """Holds the ops of one part of the model, such as `/encoder/layer.0`, or of a range of lines."""

    name: str
    items: list["Scope | int"] = field(default_factory=list)
    """These are the scopes and the ops directly inside it."""
    ops: list[int] = field(default_factory=list)
    """These are all the ops inside it, at any depth."""
    is_group: bool = False
    """A group is a range of lines, and no scope of the model's."""

    def walk(self) -> Iterator["Scope"]:
        """Yields this scope and all the scopes inside it."""
        pending = [self]
        while pending:
            scope = pending.pop()
            yield scope
            pending += [item for item in reversed(scope.items) if isinstance(item, Scope)]


def ops_of(item: Scope | int) -> list[int]:
    """Returns all the ops of a scope, or the one op that the item is."""
    return item.ops if isinstance(item, Scope) else [item]


def _common_scope(paths: Iterable[str]) -> str:
    """Returns the innermost scope that contains all of these."""
    common = []
    for parts in zip(*(path.split("/") for path in paths), strict=False):
        if len(set(parts)) > 1:
            break
        common.append(parts[0])
    return "/".join(common)


def _unscoped_region(start: int, scopes: Mapping[int, str], def_use: DefUse) -> set[int]:
    """Returns the ops without a scope that are connected to `start` through other such ops."""
    region = {start}
    pending = [start]
    while pending:
        op = pending.pop()
        for neighbour in (*def_use.predecessors[op], *def_use.successors[op]):
            if scopes.get(neighbour) == "" and neighbour not in region:
                region.add(neighbour)
                pending.append(neighbour)
    return region


def infer_missing_scopes(scopes: Mapping[int, str], def_use: DefUse) -> dict[int, str]:
    """Returns each op's scope, with one filled in for ops that lack it, such as those an exporter adds.

    A connected region of such ops goes into the scope that contains both its producers and its consumers.
    """

    def scopes_of(ops: Iterable[int]) -> set[str]:
        return {scopes[op] for op in ops if scopes.get(op)}

    completed = dict(scopes)
    visited: set[int] = set()
    for start, path in scopes.items():
        if path or start in visited:
            continue
        region = _unscoped_region(start, scopes, def_use)
        visited |= region
        producer_scopes = scopes_of(producer for op in region for producer in def_use.predecessors[op])
        consumer_scopes = scopes_of(consumer for op in region for consumer in def_use.successors[op])
        if producer_scopes and consumer_scopes:
            completed.update(dict.fromkeys(region, _common_scope(producer_scopes | consumer_scopes)))
    return completed


def _new_group(parent: Scope, items: list[Scope | int], lines: Mapping[int, int]) -> Scope:
    """Returns a scope for some of the parent's items, named after their range of lines."""
    ops = [op for item in items for op in ops_of(item)]
    op_lines = [lines[op] for op in ops]
    prefix = f"{parent.name}/" if parent.name else ""
    return Scope(f"{prefix}lines{min(op_lines)}-{max(op_lines)}", items, ops, is_group=True)


def _group_items(scope: Scope, lines: Mapping[int, int]) -> None:
    """Puts the items of a crowded scope into groups, and those into groups, until few enough remain."""
    if len(scope.items) <= _MAX_ITEMS:
        return
    # The model's own parts say more than any group, so the large ones stay in sight.
    large = [item for item in scope.items if isinstance(item, Scope) and len(item.ops) > _GROUP_SIZE]
    if len(large) > _GROUP_SIZE:
        large = []
    large_ids = {id(item) for item in large}
    others = [item for item in scope.items if id(item) not in large_ids]
    while len(others) + len(large) > _MAX_ITEMS:
        starts = range(0, len(others), _GROUP_SIZE)
        others = [_new_group(scope, others[start : start + _GROUP_SIZE], lines) for start in starts]
    scope.items = sorted([*large, *others], key=lambda item: lines[ops_of(item)[0]])


def _add_scopes(path: str, around: dict[str, list[Scope]]) -> list[Scope]:
    """Makes the scopes of a new path. `around` has those of each known path, from the root inwards."""
    outer_path, _, last_part = path.rpartition("/")
    scopes = around.get(outer_path) or _add_scopes(outer_path, around)
    if last_part:
        scope = Scope(path)
        scopes[-1].items.append(scope)
        scopes = [*scopes, scope]
    around[path] = scopes
    return scopes


def scope_tree(scopes: Mapping[int, str], lines: Mapping[int, int]) -> Scope:
    """Builds the tree of scopes, and returns its root.

    `scopes` has each op's path, in the order in which the ops run. `lines` has each op's line.
    """
    root = Scope("")
    around = {"": [root]}
    for op, path in scopes.items():
        if path.count("/") >= _MAX_DEPTH:
            path = "/".join(path.split("/")[:_MAX_DEPTH])
        enclosing = around.get(path) or _add_scopes(path, around)
        for scope in enclosing:
            scope.ops.append(op)
        enclosing[-1].items.append(op)
    for scope in list(root.walk()):
        _group_items(scope, lines)
    return root


class _Candidate(NamedTuple):
    """Ranks a closed scope in a min-heap: the slowest opens first, then the smallest, then the earliest."""

    negated_ms: float
    op_count: int
    first_op: int
    scope: Scope


def unfold(root: Scope, ms: Mapping[int, float], max_items: int) -> list[Scope | int]:
    """Returns the ops and the closed scopes to draw.

    `root` is always open. The slowest scopes are opened too, as long as that leaves at most `max_items`.
    """
    shown: list[Scope | int] = []
    candidates = [_Candidate(0.0, 0, 0, root)]
    item_count = 1
    while candidates:
        scope = heapq.heappop(candidates).scope
        extra_items = len(scope.items) - 1
        if scope is not root and extra_items > 0 and item_count + extra_items > max_items:
            shown.append(scope)
            continue
        item_count += extra_items
        for item in scope.items:
            if isinstance(item, Scope):
                scope_ms = sum(ms[op] for op in item.ops)
                heapq.heappush(candidates, _Candidate(-scope_ms, len(item.ops), item.ops[0], item))
            else:
                shown.append(item)
    positions = {op: position for position, op in enumerate(root.ops)}
    return sorted(shown, key=lambda item: positions[ops_of(item)[0]])
