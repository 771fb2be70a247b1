"""Gives the nodes of several captures keys, so that one node has one key in all of them."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from opblame.analysis.changes.node_pairs import NodeMatch, match_nodes, model_key
from opblame.analysis.changes.twins import twins_of_nodes
from opblame.analysis.coverage import Coverage
from opblame.analysis.python_lines.booking import booked_frames
from opblame.analysis.results.layers import AlignedLayer
from opblame.analysis.rewrites.node_sets import may_be_rewritten, with_rewrites
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, Launch
from opblame.model.python_lines import Frame

_SERIAL_NUMBER = re.compile(r"_token_\d+")

NodeKey = Hashable
"""Identifies a node across captures: its index in side A, or else its model's hash and its index there."""


class RuntimeOp(NamedTuple):
    """What the runtime itself calls a launch, which owes nothing to our matching."""

    type: str
    name: str


def _runtime_ops(capture: Capture) -> list[RuntimeOp]:
    """Returns the runtime's op for each launch."""
    graph = capture.graph(GRAPH)
    ops_by_line = {op.line: op for _, op in graph.walk()} if graph else {}
    runtime_ops = []
    for launch in capture.launches:
        op = None
        if launch.site and launch.site.stage == GRAPH:
            op = ops_by_line.get(launch.site.line)
        if op:
            runtime_ops.append(RuntimeOp(op.type, _SERIAL_NUMBER.sub("", op.name)))
        else:
            runtime_ops.append(RuntimeOp(launch.type, launch.name))
    return runtime_ops


class KeyedRun:
    """One capture, with a key for each of its nodes. `match` is from side A's model to this one's."""

    def __init__(self, capture: Capture, match: NodeMatch, served: Mapping[int, int]) -> None:
        self.capture = capture
        self.match = match
        self.served = served
        """The time of each of these nodes counts for another."""
        self.coverage = Coverage(capture)
        in_a = {node: a_node for a_node, node in match.pairs.items()}
        model = hash(model_key(capture))
        self.node_keys: list[NodeKey] = [in_a.get(node, (model, node)) for node in range(len(capture.nodes))]
        self.node_by_key = {key: node for node, key in enumerate(self.node_keys)}

    @cached_property
    def runtime_ops(self) -> list[RuntimeOp]:
        """Gives the runtime's op for each launch."""
        return _runtime_ops(self.capture)

    @cached_property
    def booked_frames(self) -> list[Frame | None]:
        """Gives the line of Python of each node."""
        return booked_frames(self.capture.nodes)

    def keys_of(self, launch: Launch) -> list[NodeKey]:
        """Returns the keys that decide a launch's group.

        Inserted work goes to the first node that it serves, and does not join that node to the others. Nor
        does a quantise step, which several ops may share.
        """
        nodes = launch.nodes[:1] if launch.inserted else launch.nodes
        if not self.served:
            return list(map(self.node_keys.__getitem__, nodes))
        own_nodes = [node for node in nodes if node not in self.served]
        return [self.node_keys[node] for node in own_nodes or [self.served[node] for node in nodes[:1]]]

    @cached_property
    def launched(self) -> set[int]:
        """Gives the nodes that some launch computes."""
        return {node for launch in self.capture.launches if not launch.inserted for node in launch.nodes}

    @cached_property
    def twins(self) -> dict[int, list[int]]:
        return twins_of_nodes(self.capture)

    def has_run(self, launch: int) -> bool:
        """Says whether the profile has any call of the launch."""
        return bool(self.capture.launch_times[launch].calls)

    def keys_of_sets(self) -> list[list[NodeKey]]:
        """Returns the keys of each set of nodes that does the same work in side A's model and in this one."""
        return [[*nodes.a, *(self.node_keys[node] for node in nodes.b)] for nodes in self.match.sets]

    def kept_twins(self, other: "KeyedRun") -> Iterator[list[NodeKey]]:
        """Yields each node that it has dropped and `other` computes, with the twin that it has kept."""
        if all(node.fate != "removed" for node in self.capture.nodes):
            return
        for node in sorted(other.launched):
            key = other.node_keys[node]
            dropped = self.node_by_key.get(key)
            if dropped is None or self.capture.nodes[dropped].fate != "removed":
                continue
            kept = [self.node_keys[twin] for twin in self.twins.get(dropped, ()) if twin in self.launched]
            if kept:
                yield [key, min(kept, key=lambda twin: other.node_by_key.get(twin) in other.launched)]


def keyed_runs(captures: Sequence[Capture], layers: Sequence[AlignedLayer]) -> list[KeyedRun]:
    """Matches each capture's model with the first one's. `layers` are those of the first and the last."""
    first = captures[0]
    models = [model_key(capture) for capture in captures]
    matches: dict[Hashable, NodeMatch] = {}
    for capture, model in zip(captures, models, strict=True):
        if model not in matches:
            matches[model] = match_nodes(first, capture)
            if may_be_rewritten(first, capture):
                own_layers = layers if model == models[-1] else ()
                matches[model] = with_rewrites(first, capture, matches[model], own_layers)
    runs = []
    for capture, model in zip(captures, models, strict=True):
        served = matches[models[-1]].served_in_a if model == models[0] else matches[model].served_in_b
        runs.append(KeyedRun(capture, matches[model], served))
    return runs


def node_in_a(key: NodeKey) -> int | None:
    """Returns the index that a node has in side A, or None if A lacks it."""
    return key if isinstance(key, int) else None
