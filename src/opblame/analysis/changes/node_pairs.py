"""Matches the nodes of one model with those of another: by name, then by structure.

Each step gives the nodes of both models a key, and matches those whose keys are equal.

Exporters number their nodes, so one inserted node can hand every later name to a neighbour. Names that look
numbered are therefore used only if the models agree no better without them.
"""

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

from opblame.analysis.changes.line_pairs import NodeSet, match_by_lines
from opblame.analysis.changes.normalised_lines import normalise
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Basis
from opblame.model.def_use import DefUse
from opblame.model.graph import Graph
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op

_NUMBERED_NAME = re.compile(r"(?:[_:]|^[a-z]?)\d+$")
"""Matches a name that ends in a serial number, such as `Conv_12` or `add:3`, or is one: `n7`, `42`."""
_MAX_FRONTIER = 8
"""A node's key holds at most this many of the nearest matched nodes."""
_NEAR_DISTANCE = 2
"""A node is near a matched one if at most this many edges lie between them."""


class NodeMatch(NamedTuple):
    """The nodes that two models have in common."""

    pairs: dict[int, int]
    """For each node of the first model that has a match, its node in the second."""
    bases: dict[int, Basis]
    """How each match is known, by the first model's node: `guessed` from names, `inferred` from structure."""
    renumbered: bool = False
    """Whether some nodes are matched against what their numbered names suggest."""
    sets: Sequence[NodeSet] = ()
    """The nodes of each set do the same work in both models."""
    is_by_lines: bool = False
    """Whether the models are two forms of the same lines of Python. If not, each set is a rewritten layer."""
    served_in_a: Mapping[int, int] = {}
    served_in_b: Mapping[int, int] = {}
    """The time of each of these nodes, such as a quantise step, counts for another node of its model."""
    doubtful: Collection[int] = ()
    """These nodes of the first model may not do the work of their matches."""


class _Edge(NamedTuple):
    """An edge of the graph, as seen from one of its ends."""

    node: int
    """The node at the other end."""
    slot: int
    """Which input of the consumer the edge is. Only that tells attention's query from its key."""


def _boundary_node(position: int) -> int:
    """Returns the number that stands for an input or an output of the model: -1, -2, and so on."""
    return -1 - position


def _type_for_matching(op_type: str) -> str:
    """Returns an op's type, or its kind if it is a contraction, so that the variants of one can match."""
    kind = kind_of_op(op_type)
    return kind.name if kind in CONTRACTIONS else op_type


class _Model:
    """A model's nodes and the edges between them. An edge to an input or output ends in a negative number."""

    def __init__(self, capture: Capture) -> None:
        source = capture.listing(SOURCE)
        self.nodes = capture.nodes
        self.types = [_type_for_matching(node.type) for node in self.nodes]
        self.texts = [normalise(source[node.line]) for node in self.nodes]
        self.producers: list[list[_Edge]] = [[] for _ in self.nodes]
        self.consumers: list[list[_Edge]] = [[] for _ in self.nodes]
        self.weights: list[list[str]] = [[] for _ in self.nodes]
        """The names of the constants that each node reads."""

        graph = capture.graph(SOURCE) or Graph()
        def_use = DefUse(graph)
        node_of_op = [next(iter(source[op.line].nodes), None) for op in def_use.ops]
        self._add_edges(graph, def_use, node_of_op)
        ordered_nodes = (node_of_op[index] for index in def_use.topological_order)
        self.topological_order = list(dict.fromkeys(node for node in ordered_nodes if node is not None))

    def _add_edges(self, graph: Graph, def_use: DefUse, node_of_op: list[int | None]) -> None:
        """Fills in each node's producers, consumers and weights. A node may consist of several ops."""
        for op, node, predecessors in zip(def_use.ops, node_of_op, def_use.predecessors, strict=True):
            if node is None:
                continue
            for name in op.inputs:
                if name in graph.inputs:
                    self._add_producer(node, _boundary_node(graph.inputs.index(name)))
                # A name that starts with % is that of an SSA value, which is no identity.
                if name in graph.constants and not name.startswith("%"):
                    self.weights[node].append(name)
            for predecessor in predecessors:
                producer = node_of_op[predecessor]
                if producer is not None and producer != node:
                    self._add_producer(node, producer)
            for name in op.outputs:
                if name in graph.outputs:
                    self.consumers[node].append(_Edge(_boundary_node(graph.outputs.index(name)), slot=0))

    def _add_producer(self, node: int, producer: int) -> None:
        slot = len(self.producers[node])
        self.producers[node].append(_Edge(producer, slot))
        if producer >= 0:
            self.consumers[producer].append(_Edge(node, slot))

    def unmatched(self, matched: dict[int, int], upstream: bool) -> Iterator[tuple[int, list[_Edge]]]:
        """Yields each unmatched node with its edges in one direction, after the nodes that those lead to."""
        if upstream:
            return ((node, self.producers[node]) for node in self.topological_order if node not in matched)
        backwards = reversed(self.topological_order)
        return ((node, self.consumers[node]) for node in backwards if node not in matched)

    def has_numbered_name(self, index: int) -> bool:
        """Says whether a node's name may be one of a series. In `x/Add`, `x/Add_1`, the first is too."""
        node = self.nodes[index]
        return bool(_NUMBERED_NAME.search(node.name)) or node.name.endswith(f"/{node.type}")


_Keys = dict[int, Hashable]
_KeyFunction = Callable[[_Model, dict[int, int]], _Keys]
"""Gives keys to some of a model's nodes. It is told the matched nodes, each with its number in model A."""


def _name_keys(model: _Model, matched: dict[int, int], use_numbered: bool) -> _Keys:
    """Keys each node by its name. A numbered name counts only along with the node's type."""
    keys: _Keys = {}
    for index, node in enumerate(model.nodes):
        if f"{node.type}#" in node.name:  # A name such as `Add#3` only stands for a position.
            continue
        if not model.has_numbered_name(index):
            keys[index] = (node.name, "")
        elif use_numbered:
            keys[index] = (node.name, model.types[index])
    return keys


def _weight_keys(model: _Model, matched: dict[int, int]) -> _Keys:
    """Keys each unmatched node that has weights by its type and their names."""
    return {
        node: (model.types[node], tuple(model.weights[node]))
        for node in model.topological_order
        if model.weights[node] and node not in matched
    }


def _cone_keys(model: _Model, matched: dict[int, int], upstream: bool, exact: bool) -> _Keys:
    """Keys each unmatched node by a hash of all that lies between it and the matched ones in one direction.

    With `exact`, a node's shapes and attributes count too, and not only its type.
    """
    labels = model.texts if exact else model.types
    hashes: dict[int, int] = {}
    for node, edges in model.unmatched(matched, upstream):
        neighbours = []
        for neighbour, slot in edges:
            if neighbour in hashes:
                neighbours.append((slot, hashes[neighbour]))
            else:
                # The number is hashed as text, since Python gives -1 and -2 the same hash.
                neighbours.append((slot, hash(str(matched.get(neighbour, neighbour)))))
        hashes[node] = hash((labels[node], *sorted(neighbours)))
    return dict(hashes)


def _frontier_keys(
    model: _Model, matched: dict[int, int], upstream: bool, exact: bool, only_near: bool
) -> _Keys:
    """Keys each unmatched node by the nearest matched nodes in one direction.

    What lies between is left out, so that a node that was added or removed there does no harm.
    """
    labels = model.texts if exact else model.types
    frontiers: dict[int, frozenset[tuple[int, int]]] = {}
    distances: dict[int, int] = {}
    keys: _Keys = {}
    for node, edges in model.unmatched(matched, upstream):
        frontier: set[tuple[int, int]] = set()
        for neighbour, slot in edges:
            if neighbour in frontiers:
                frontier.update(frontiers[neighbour])
            else:
                frontier.add((matched.get(neighbour, neighbour), 0 if upstream else slot))
        frontiers[node] = frozenset(sorted(frontier)[-_MAX_FRONTIER:])
        distances[node] = 1 + min((distances.get(edge.node, 0) for edge in edges), default=_NEAR_DISTANCE)
        if frontier and (distances[node] <= _NEAR_DISTANCE or not only_near):
            keys[node] = (labels[node], frontiers[node])
    return keys


class _Step(NamedTuple):
    """One way to match nodes."""

    key_function: _KeyFunction
    allows_twins: bool = False
    """Whether several nodes with one key are matched in order, if the other model has just as many."""


def _structural_steps() -> list[_Step]:
    """Returns the ways to match by structure, the surest first."""
    near: list[Callable[..., _Keys]] = [_cone_keys, partial(_frontier_keys, only_near=True)]
    far: list[Callable[..., _Keys]] = [partial(_frontier_keys, only_near=False)]
    steps = []
    for allows_twins, functions, exact in product((False, True), (near, far), (True, False)):
        for function, upstream in product(functions, (True, False)):
            steps.append(_Step(partial(function, upstream=upstream, exact=exact), allows_twins))
    return steps


_STRUCTURAL_STEPS = _structural_steps()


def _nodes_by_key(keys: _Keys) -> dict[Hashable, list[int]]:
    nodes_by_key: dict[Hashable, list[int]] = {}
    for node in sorted(keys):
        nodes_by_key.setdefault(keys[node], []).append(node)
    return nodes_by_key


def _apply_step(a: _Model, b: _Model, pairs: dict[int, int], step: _Step) -> bool:
    """Adds the matches that a step finds to `pairs`, and says whether it found any."""
    old_count = len(pairs)
    a_keys = step.key_function(a, {a_node: a_node for a_node in pairs})
    b_keys = step.key_function(b, {b_node: a_node for a_node, b_node in pairs.items()})
    b_nodes_by_key = _nodes_by_key(b_keys)
    for key, a_nodes in _nodes_by_key(a_keys).items():
        b_nodes = b_nodes_by_key.get(key, [])
        if len(a_nodes) == len(b_nodes) and (step.allows_twins or len(a_nodes) == 1):
            pairs.update(zip(a_nodes, b_nodes, strict=True))
    return len(pairs) > old_count


def _match(a: _Model, b: _Model, use_numbered_names: bool, use_weights: bool) -> NodeMatch:
    """Matches by the nodes' names, then by their weights' names, and then by structure."""
    pairs: dict[int, int] = {}
    _apply_step(a, b, pairs, _Step(partial(_name_keys, use_numbered=use_numbered_names)))
    matched_by_name = set(pairs)
    if use_weights:
        _apply_step(a, b, pairs, _Step(_weight_keys))
    while len(pairs) < min(len(a.nodes), len(b.nodes)):
        # `any` stops at the first step that finds a match, so that the surest steps get to use it first.
        if not any(_apply_step(a, b, pairs, step) for step in _STRUCTURAL_STEPS):
            break
    return NodeMatch(pairs, {node: "guessed" if node in matched_by_name else "inferred" for node in pairs})


def _agreement(a: _Model, b: _Model, pairs: dict[int, int]) -> int:
    """Scores a matching: a point for each pair of equal nodes, and for each edge that both models have."""
    score = 0
    for a_node, b_node in pairs.items():
        if a.texts[a_node] == b.texts[b_node]:
            score += 1
        b_producers = [edge.node for edge in b.producers[b_node]]
        for edge in a.producers[a_node]:
            is_model_input = edge.node < 0
            counterpart = edge.node if is_model_input else pairs.get(edge.node)
            if counterpart in b_producers:
                score += 1
    return score


def _match_same_model(first: Capture, second: Capture) -> NodeMatch:
    index_in_second = {node.name: index for index, node in enumerate(second.nodes)}
    pairs = {
        index: index_in_second[node.name]
        for index, node in enumerate(first.nodes)
        if node.name in index_in_second
    }
    return NodeMatch(pairs, dict.fromkeys(pairs, "exact"))


def model_key(capture: Capture) -> Hashable:
    """Returns what captures share if they have the very same nodes.

    The digest of a PyTorch model says too little: its file may import the code that has changed.
    """
    about = capture.about
    if about.runs_python:
        return about.model_sha256, about.backend, tuple(line.text for _, line in capture.listing(SOURCE))
    return about.model_sha256


def _have_same_names(first: Capture, second: Capture) -> bool:
    return [node.name for node in first.nodes] == [node.name for node in second.nodes]


def _are_forms_of_same_lines(first: Capture, second: Capture) -> bool:
    """Says whether the sides spell PyTorch's code in two ways: eager, compiled or exported."""
    a = first.about
    b = second.about
    if not (a.runs_python or b.runs_python):
        return False
    if not all(any(node.frames for node in capture.nodes) for capture in (first, second)):
        return False
    if a.backend != b.backend:
        return True
    # An option such as `dynamic` changes the nodes that Dynamo makes of one model.
    return a.model_sha256 == b.model_sha256 and a.setup != b.setup and not _have_same_names(first, second)


def match_nodes(first: Capture, second: Capture) -> NodeMatch:
    """Matches the nodes of two captures' models, in whichever way makes the models agree best."""
    if _are_forms_of_same_lines(first, second):
        pairs, sets = match_by_lines(first, second)
        return NodeMatch(pairs, dict.fromkeys(pairs, "exact"), sets=sets, is_by_lines=True)
    is_other_code = first.about.runs_python and not _have_same_names(first, second)
    if first.about.model_sha256 == second.about.model_sha256 and not is_other_code:
        return _match_same_model(first, second)
    a = _Model(first)
    b = _Model(second)
    by_all_names = _match(a, b, use_numbered_names=True, use_weights=True)
    candidates = [
        by_all_names,
        _match(a, b, use_numbered_names=False, use_weights=True),
        _match(a, b, use_numbered_names=False, use_weights=False),
    ]
    best = max(candidates, key=lambda match: _agreement(a, b, match.pairs))
    named_nodes = [node for node, basis in by_all_names.bases.items() if basis == "guessed"]
    renumbered = any(best.pairs.get(node) != by_all_names.pairs[node] for node in named_nodes)
    return best._replace(renumbered=renumbered)
