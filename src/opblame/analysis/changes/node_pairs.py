"""Says which node of one model is which of another: by name, then by structure.

Exporters number their nodes, so one inserted node can hand every later name to a neighbour. Names that look
numbered are therefore kept only if the models agree no better without them.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from opblame.analysis.changes.normalised_lines import gist
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Basis
from opblame.model.def_use import DefUse
from opblame.model.graph import Graph
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op

_NUMBERED = re.compile(r"(?:[_:]|^[a-z]?)\d+$")
_WIDEST_FRONTIER, _NEAR = 8, 2


class NodeMatch(NamedTuple):
    pairs: dict[int, int]
    """A node of the second model for each of the first that has one."""
    bases: dict[int, Basis]
    """By the first model's node: `guessed` from its name, or `inferred` from structure."""
    renumbered: bool = False


class _Model:
    """The nodes are 0, 1, ...; the model's inputs and outputs are -1, -2, ... in `before` and `after`."""

    def __init__(self, capture: Capture) -> None:
        self.nodes, source = capture.nodes, capture.listing(SOURCE)
        kinds = [kind_of_op(node.type) for node in self.nodes]
        self.types = [k.name if k in CONTRACTIONS else n.type for k, n in zip(kinds, self.nodes, strict=True)]
        self.gists = [gist(source[node.line]) for node in self.nodes]
        self.before: list[list[int]] = [[] for _ in self.nodes]
        self.after: list[list[tuple[int, int]]] = [[] for _ in self.nodes]
        """Each user, and which of its inputs this is: only that tells attention's query from its key."""
        self.weights: list[tuple[str, ...]] = [() for _ in self.nodes]
        graph = capture.graph(SOURCE) or Graph()
        def_use = DefUse(graph)
        owners = [next(iter(source[op.line].nodes), None) for op in def_use.ops]
        for index, (op, node) in enumerate(zip(def_use.ops, owners, strict=True)):
            if node is None:
                continue
            fed = [~graph.inputs.index(name) for name in op.inputs if name in graph.inputs]
            earlier = [
                owner for other in def_use.predecessors[index] if (owner := owners[other]) not in (None, node)
            ]
            self.before[node] += [*fed, *(owner for owner in earlier if owner is not None)]
            self.after[node] += [
                (~graph.outputs.index(name), 0) for name in op.outputs if name in graph.outputs
            ]
            self.weights[node] += tuple(n for n in op.inputs if n in graph.constants and n[0] != "%")
        for node, feeds in enumerate(self.before):
            for slot, feed in enumerate(feeds):
                if feed >= 0:
                    self.after[feed].append((node, slot))
        self._up = [[(feed, slot) for slot, feed in enumerate(feeds)] for feeds in self.before]
        self.order = list(
            dict.fromkeys(n for index in def_use.topological_order if (n := owners[index]) is not None)
        )

    def unmatched(
        self, matched: dict[int, int], upstream: bool
    ) -> Iterator[tuple[int, list[tuple[int, int]]]]:
        """Each with its neighbours on that side, which come before it."""
        order, links = (self.order, self._up) if upstream else (self.order[::-1], self.after)
        return ((node, links[node]) for node in order if node not in matched)

    def is_numbered(self, index: int) -> bool:
        node = self.nodes[index]
        return bool(_NUMBERED.search(node.name)) or node.name.endswith(f"/{node.type}")


_Keys = dict[int, Hashable]
_Key = Callable[[_Model, dict[int, int]], _Keys]
"""Given the matched nodes, each with the number of its pair, a key for the others that have one."""


def _names(model: _Model, matched: dict[int, int], numbered: bool) -> _Keys:
    """A name that only stands for a position, `Add#3`, says nothing."""
    return {
        index: (node.name, model.types[index] if model.is_numbered(index) else "")
        for index, node in enumerate(model.nodes)
        if f"{node.type}#" not in node.name and (numbered or not model.is_numbered(index))
    }


def _weights(model: _Model, matched: dict[int, int]) -> _Keys:
    return {
        n: (model.types[n], model.weights[n]) for n in model.order if model.weights[n] and n not in matched
    }


def _cones(model: _Model, matched: dict[int, int], upstream: bool, exact: bool) -> _Keys:
    """All that lies between a node and the matched ones on one side of it."""
    labels = model.gists if exact else model.types
    keys: dict[int, int] = {}
    for node, links in model.unmatched(matched, upstream):
        near = sorted(
            (slot, keys.get(other) or hash(str(matched.get(other, other)))) for other, slot in links
        )
        keys[node] = hash((labels[node], *near))
    return dict(keys)


def _frontiers(
    model: _Model, matched: dict[int, int], upstream: bool, exact: bool, near: bool = True
) -> _Keys:
    """Only the nearest matched nodes, so that one that was added or removed is passed over."""
    labels = model.gists if exact else model.types
    reached: dict[int, frozenset[tuple[int, int]]] = {}
    steps: dict[int, int] = {}
    for node, links in model.unmatched(matched, upstream):
        ends = (
            reached.get(other, [(matched.get(other, other), 0 if upstream else slot)])
            for other, slot in links
        )
        reached[node] = frozenset(sorted(frozenset().union(*ends))[-_WIDEST_FRONTIER:])
        steps[node] = 1 + min((steps.get(other, 0) for other, _ in links), default=_NEAR)
    return {n: (labels[n], ends) for n, ends in reached.items() if ends and (steps[n] <= _NEAR or not near)}


_BY_REACH: list[list[Callable[..., _Keys]]] = [[_cones, _frontiers], [partial(_frontiers, near=False)]]
_STRUCTURE: list[tuple[_Key, bool]] = [
    (partial(key, upstream=upstream, exact=exact), twins)
    for twins in (False, True)
    for keys in _BY_REACH
    for exact in (True, False)
    for key in keys
    for upstream in (True, False)
]
"""Surest first. With `twins`, as many alike on one side as on the other are paired in order."""


def _grouped(keys: _Keys) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for node in sorted(keys):
        groups.setdefault(keys[node], []).append(node)
    return groups


def _pair(a: _Model, b: _Model, pairs: dict[int, int], key: _Key, twins: bool = False) -> bool:
    """Adds to `pairs`, and says whether there was any to add."""
    count = len(pairs)
    others = _grouped(key(b, {second: first for first, second in pairs.items()}))
    for found, nodes in _grouped(key(a, {first: first for first in pairs})).items():
        if len(nodes) == len(others.get(found, ())) and (twins or len(nodes) == 1):
            pairs |= zip(nodes, others[found], strict=True)
    return len(pairs) > count


def _match(a: _Model, b: _Model, numbered: bool, hints: Sequence[_Key]) -> NodeMatch:
    pairs: dict[int, int] = {}
    _pair(a, b, pairs, partial(_names, numbered=numbered))
    named = set(pairs)
    for key in hints:
        _pair(a, b, pairs, key)
    while len(pairs) < min(len(a.nodes), len(b.nodes)) and any(
        _pair(a, b, pairs, *each) for each in _STRUCTURE
    ):
        pass
    return NodeMatch(pairs, {node: "guessed" if node in named else "inferred" for node in pairs})


def _agreement(a: _Model, b: _Model, pairs: dict[int, int]) -> int:
    def kept(feeds: Iterable[int], others: list[int]) -> int:
        return sum((feed if feed < 0 else pairs.get(feed)) in others for feed in feeds)

    return sum((a.gists[x] == b.gists[y]) + kept(a.before[x], b.before[y]) for x, y in pairs.items())


def match_nodes(first: Capture, second: Capture) -> NodeMatch:
    if first.about.model_sha256 == second.about.model_sha256:
        others = {node.name: index for index, node in enumerate(second.nodes)}
        pairs = {index: others[node.name] for index, node in enumerate(first.nodes) if node.name in others}
        return NodeMatch(pairs, dict.fromkeys(pairs, "exact"))
    a, b = _Model(first), _Model(second)
    choices = [_match(a, b, True, [_weights]), _match(a, b, False, [_weights]), _match(a, b, False, [])]
    best = max(choices, key=lambda choice: _agreement(a, b, choice.pairs))
    named = (node for node, basis in choices[0].bases.items() if basis == "guessed")
    return best._replace(renumbered=any(best.pairs.get(node) != choices[0].pairs[node] for node in named))
