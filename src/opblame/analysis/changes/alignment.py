"""Aligns the launches of captures by their nodes, in the smallest groups that all of them cover whole.

A launch that is not matched to nodes says nothing about what became of any node. Such launches pair up where
both sides ran the very same ops. The others, and those that may be their counterparts, form one group: each
side ran its whole model, so what is left of one stands for what is left of the other.
"""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from opblame.analysis.changes.disjoint_sets import DisjointSets
from opblame.analysis.changes.groups import UNMATCHED_TYPE, Group, Launches, Member
from opblame.analysis.changes.node_pairs import NodeMatch, match_nodes, model_key
from opblame.analysis.changes.twins import twins_of_nodes
from opblame.analysis.coverage import Coverage
from opblame.analysis.python_lines.booking import booked_frames
from opblame.analysis.results.layers import AlignedLayer
from opblame.analysis.rewrites.node_sets import may_be_rewritten, with_rewrites
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, Basis, Launch, Node, group_name, weakest
from opblame.model.op_kinds import Kind, is_view, kind_of_op
from opblame.model.python_lines import Frame
from opblame.model.text import plural

_SERIAL_NUMBER = re.compile(r"_token_\d+")

_NodeKey = Hashable
"""Identifies a node across captures: its index in side A, or else its model's hash and its index there."""


class _RuntimeOp(NamedTuple):
    """What the runtime itself calls a launch, which owes nothing to our matching."""

    type: str
    name: str


def _runtime_ops(capture: Capture) -> list[_RuntimeOp]:
    """Returns the runtime's op for each launch."""
    graph = capture.graph(GRAPH)
    ops_by_line = {op.line: op for _, op in graph.walk()} if graph else {}
    runtime_ops = []
    for launch in capture.launches:
        op = None
        if launch.site and launch.site.stage == GRAPH:
            op = ops_by_line.get(launch.site.line)
        if op:
            runtime_ops.append(_RuntimeOp(op.type, _SERIAL_NUMBER.sub("", op.name)))
        else:
            runtime_ops.append(_RuntimeOp(launch.type, launch.name))
    return runtime_ops


class _Run:
    """One capture, with a key for each of its nodes. `match` is from side A's model to this one's."""

    def __init__(self, capture: Capture, match: NodeMatch, served: Mapping[int, int]) -> None:
        self.capture = capture
        self.match = match
        self.served = served
        """The time of each of these nodes counts for another."""
        self.coverage = Coverage(capture)
        self.runtime_ops = _runtime_ops(capture)
        node_in_a = {node: a_node for a_node, node in match.pairs.items()}
        model = hash(model_key(capture))
        self.node_keys: list[_NodeKey] = [
            node_in_a.get(node, (model, node)) for node in range(len(capture.nodes))
        ]
        self.node_by_key = {key: node for node, key in enumerate(self.node_keys)}

    @cached_property
    def booked_frames(self) -> list[Frame | None]:
        """Gives the line of Python of each node."""
        return booked_frames(self.capture.nodes)

    def keys_of(self, launch: Launch) -> list[_NodeKey]:
        """Returns the keys that decide a launch's group.

        Inserted work goes to the first node that it serves, and does not join that node to the others. Nor
        does a quantise step, which several ops may share.
        """
        nodes = launch.nodes[:1] if launch.inserted else launch.nodes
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


class _KeyedLaunch(NamedTuple):
    """A launch, with one of the keys that decide its group."""

    run: int
    launch: int
    key: Hashable


class _RunLaunch(NamedTuple):
    """A launch of a group, with the run that it is from and its time."""

    run: _Run
    launch: Launch
    ms: float


class Alignment:
    """The aligned launches of captures. Side A is the first capture's model, and side B the last one's."""

    def __init__(self, captures: Sequence[Capture], layers: Sequence[AlignedLayer] = ()) -> None:
        """Takes as `layers` what running the first and the last capture's models has shown of them."""
        self.a = captures[0]
        self.b = captures[-1]
        self._runs: list[_Run] = []
        self._nodes: dict[_NodeKey, Node] = {}
        matches_by_model: dict[Hashable, NodeMatch] = {}
        for capture in reversed(captures):
            model = model_key(capture)
            if model not in matches_by_model:
                match = match_nodes(self.a, capture)
                if may_be_rewritten(self.a, capture):
                    match = with_rewrites(self.a, capture, match, layers if capture is self.b else ())
                matches_by_model[model] = match
        served_in_a = matches_by_model[model_key(self.b)].served_in_a
        for capture in captures:
            match = matches_by_model[model_key(capture)]
            run = _Run(
                capture, match, served_in_a if model_key(capture) == model_key(self.a) else match.served_in_b
            )
            self._runs.append(run)
            self._nodes.update(zip(run.node_keys, capture.nodes, strict=True))
        self._run_b = self._runs[-1]

        lacks_model = [run.coverage.lacks_model for run in self._runs]
        self.is_by_lines = self._run_b.match.is_by_lines
        """Whether the sides spell the same lines of Python in other ops. No node is then added or removed."""
        self._are_nodes_comparable = all(lacks_model) or not any(lacks_model)
        """False if one side's nodes are those of a model, and the other's are the ops of a profile."""
        self._is_by_names = not all(lacks_model) and any(
            run.coverage.is_matched_by_name_only for run in self._runs
        )
        """Whether some capture's launches are matched to nodes by their names alone."""
        self._rewritten_with: dict[_NodeKey, list[_NodeKey]] = {}
        """For each node of a rewritten layer, this has all the nodes of that layer."""
        if not self.is_by_lines:
            for keys in _keys_of_sets(self._run_b):
                self._rewritten_with.update(dict.fromkeys(keys, keys))
        self.groups = self._make_groups()

    @property
    def removed_nodes(self) -> list[str]:
        """Returns the names of the nodes that only A has, and for which nothing in B stands."""
        if not self._are_nodes_comparable or self.is_by_lines:
            return []
        run = self._runs[0]
        return [
            node.name
            for index, node in enumerate(self.a.nodes)
            if index not in self._run_b.node_by_key and not self._has_counterpart(run, index)
        ]

    @property
    def added_nodes(self) -> list[str]:
        """Returns the names of the nodes that only B has, and for which nothing in A stands."""
        if not self._are_nodes_comparable or self.is_by_lines:
            return []
        return [
            self.b.nodes[node].name
            for key, node in self._run_b.node_by_key.items()
            if _node_in_a(key) is None and not self._has_counterpart(self._run_b, node)
        ]

    def _has_counterpart(self, run: _Run, node: int) -> bool:
        return node in run.served or run.node_keys[node] in self._rewritten_with

    @property
    def notes(self) -> list[str]:
        """Returns what a reader must know about how the sides were aligned."""
        return [*self._model_notes(), *self._launch_notes()]

    def _model_notes(self) -> Iterator[str]:
        if self.is_by_lines:
            yield "the sides are lined up by module and line of Python"
            return
        match = self._run_b.match
        bases = list(match.bases.values())
        is_same_model = self.a.about.model_sha256 == self.b.about.model_sha256 and set(bases) <= {"exact"}
        if is_same_model or not self._are_nodes_comparable:
            return
        note = (
            f"the models differ; nodes that match by name: {bases.count('guessed'):,}, "
            f"by structure: {bases.count('inferred'):,}"
        )
        if match.sets:
            a_count = sum(len(nodes.a) for nodes in match.sets)
            b_count = sum(len(nodes.b) for nodes in match.sets)
            note += (
                f"; B has rewritten {a_count:,} more as {b_count:,}, in {plural(len(match.sets), 'layer')}"
            )
        elif match.renumbered:
            note += "; their numbered names have shifted, and are not used"
        yield note

    def _launch_notes(self) -> Iterator[str]:
        if self._is_by_names:
            sides = {"A": self._runs[0], "B": self._run_b}
            labels = [label for label, run in sides.items() if run.coverage.is_matched_by_name_only]
            yield (
                f"the launches of {' and '.join(labels) or 'some runs'} are matched to nodes by their names "
                "alone, so it is not known what was fused, added or removed, nor how memory changed"
            )
        if any(group.is_unmatched for group in self.groups):
            yield "launches that could not be lined up by their nodes are compared together, in one row"

    def _no_launches(self) -> Launches:
        return [[] for _ in self._runs]

    def _make_groups(self) -> list[Group]:
        groups: list[Group] = []
        leftovers = self._no_launches()
        for launches in self._connected_launches():
            if self._are_nodes_known(launches):
                groups.append(self._make_group(launches))
            elif self._are_same_ops(launches):
                groups.append(self._make_group(launches)._replace(is_known=False))
            else:
                for run_leftovers, run_launches in zip(leftovers, launches, strict=True):
                    run_leftovers.extend(run_launches)
        if any(leftovers):
            group = self._make_group(leftovers)
            basis: Basis | None = "guessed" if group.nodes else None
            name = f"not lined up: {group.name}"
            group = group._replace(name=name, type=UNMATCHED_TYPE, basis=basis, is_known=False)
            # What is left of one model stands for what is left of the other only if all else is paired.
            is_all_else_paired = all(all(each.launches) for each in groups)
            is_doubtful = group.is_doubtful or bool(self._rewritten_with and not is_all_else_paired)
            groups.append(group._replace(is_doubtful=is_doubtful))
        return groups

    def _connected_launches(self) -> Iterator[Launches]:
        """Yields each set of launches that shared nodes connect, if any launch of it ran."""
        sets = DisjointSets()
        for run in self._runs:
            for keys in _keys_of_sets(run):
                sets.join(keys)
        for keys in (
            *self._kept_twins(self._runs[0], self._run_b),
            *self._kept_twins(self._run_b, self._runs[0]),
        ):
            sets.join(keys)
        keyed_launches: list[_KeyedLaunch] = []
        for run_index, run in enumerate(self._runs):
            for index, launch in enumerate(run.capture.launches):
                computes_nodes = bool(launch.nodes) and not launch.inserted
                if not computes_nodes and not run.has_run(index):
                    continue
                # Launches that have no node are grouped by their type.
                keys = run.keys_of(launch) or [launch.type]
                sets.join(keys)
                keyed_launches.append(_KeyedLaunch(run_index, index, keys[0]))

        launches_by_root: dict[Hashable, Launches] = {}
        roots_that_ran = set()
        for keyed in keyed_launches:
            root = sets.root(keyed.key)
            launches_by_root.setdefault(root, self._no_launches())[keyed.run].append(keyed.launch)
            if self._runs[keyed.run].has_run(keyed.launch):
                roots_that_ran.add(root)
        return (launches for root, launches in launches_by_root.items() if root in roots_that_ran)

    def _kept_twins(self, run: _Run, other: _Run) -> Iterator[list[_NodeKey]]:
        """Yields each node that `run` has dropped and `other` computes, with the twin that `run` has kept."""
        for node in sorted(other.launched):
            key = other.node_keys[node]
            dropped = run.node_by_key.get(key)
            if dropped is None or run.capture.nodes[dropped].fate != "removed":
                continue
            kept = [run.node_keys[twin] for twin in run.twins.get(dropped, ()) if twin in run.launched]
            if kept:
                yield [key, min(kept, key=lambda twin: other.node_by_key.get(twin) in other.launched)]

    def _are_nodes_known(self, launches: Launches) -> bool:
        """Says whether each launch has all its nodes for sure, and no side may compute one elsewhere."""
        is_in_every_run = all(launches)
        if self._is_by_names and (is_in_every_run or not self._are_nodes_comparable):
            return False

        keys_by_run: list[set[_NodeKey]] = []
        for run, indexes in zip(self._runs, launches, strict=True):
            run_launches = [run.capture.launches[index] for index in indexes]
            if not all(launch.is_matched for launch in run_launches):
                return False
            keys_by_run.append({key for launch in run_launches for key in run.keys_of(launch)})

        all_keys = set().union(*keys_by_run)
        for run, indexes, keys in zip(self._runs, launches, keys_by_run, strict=True):
            for missing_key in all_keys - keys:
                node = run.node_by_key.get(missing_key)
                if node is None or (indexes and is_view(run.capture.nodes[node].type)):
                    continue
                if run.coverage.may_have_run_unmatched(node):
                    return False
        return True

    def _are_same_ops(self, launches: Launches) -> bool:
        """Says whether each side ran the same ops here. Work that was inserted for a node may differ."""
        ops_by_run: list[list[_RuntimeOp]] = []
        are_all_matched = True
        for run, indexes in zip(self._runs, launches, strict=True):
            ops = []
            for index in filter(run.has_run, indexes):
                launch = run.capture.launches[index]
                if not launch.is_matched:
                    are_all_matched = False
                if not (launch.inserted and launch.is_matched):
                    ops.append(run.runtime_ops[index])
            ops_by_run.append(sorted(ops))

        if are_all_matched and self._is_by_names:
            # The nodes say that the ops are the same, whatever each is called.
            ops_by_run = [[op._replace(name="") for op in ops] for ops in ops_by_run]
        return bool(ops_by_run[0]) and all(ops == ops_by_run[0] for ops in ops_by_run)

    def _ranked(self, launches: Launches) -> list[_RunLaunch]:
        """Returns the launches of all runs, the slowest first, and inserted work last."""
        ranked = []
        for run, indexes in zip(self._runs, launches, strict=True):
            for index in sorted(indexes):
                ranked.append(
                    _RunLaunch(run, run.capture.launches[index], run.capture.launch_times[index].ms)
                )
        return sorted(ranked, key=lambda entry: (entry.launch.inserted, -entry.ms))

    def _make_group(self, launches: Launches) -> Group:
        ranked = self._ranked(launches)
        leader = ranked[0].launch
        keys = self._keys_in(ranked)
        if not keys:
            name = f"{leader.type} of no node"
            return Group(launches, members=[], nodes=[], name=name, type=leader.type, basis=None)

        nodes = [self._nodes[key] for key in keys]
        members = [Member(_node_in_a(key), self._run_b.node_by_key.get(key)) for key in keys]
        launch_bases = [entry.launch.basis for entry in ranked if not entry.launch.inserted]
        node_bases = [self._run_b.match.bases.get(member.a) for member in members if member.a is not None]
        bases = [basis for basis in (*launch_bases, *node_bases) if basis]
        basis = weakest(*bases) if bases else leader.basis
        if self.is_by_lines:
            return Group(launches, members, nodes, *_name_and_type_by_line(ranked), basis=basis)
        match = self._run_b.match
        is_doubtful = any(member.a in match.doubtful for member in members)
        if not self._rewritten_with.keys().isdisjoint(keys):
            name, op_type = self._name_and_type_of_rewrite(members)
            basis = weakest(basis or "inferred", "inferred")
            return Group(
                launches, members, nodes, name, op_type, basis, is_rewritten=True, is_doubtful=is_doubtful
            )
        name = group_name(nodes)
        # An edit moves lines, and the reader has the newer code open.
        if self.b.about.runs_python and members[0].b is not None:
            name = _place_prefix(self._run_b, members[0].b) + name
        return Group(
            launches, members, nodes, name=name, type=nodes[0].type, basis=basis, is_doubtful=is_doubtful
        )

    def _keys_in(self, ranked: list[_RunLaunch]) -> list[_NodeKey]:
        """Returns the keys of a group's nodes, the leading one first. In a rewritten layer, that is A's."""
        keys = [key for entry in ranked for key in entry.run.keys_of(entry.launch)]
        layers = {id(layer): layer for layer in map(self._rewritten_with.get, keys) if layer}
        rewritten = [key for layer in layers.values() for key in layer]
        if rewritten:
            keys = [*rewritten, *keys]
            keys.insert(0, max(keys, key=lambda key: (_node_in_a(key) is not None, self._kind_of(key))))
        for run, launch, _ in ranked:
            keys += [run.node_keys[node] for node in launch.nodes if not launch.inserted]
        return list(dict.fromkeys(keys))

    def _kind_of(self, key: _NodeKey) -> Kind:
        return kind_of_op(self._nodes[key].type)

    def _name_and_type_of_rewrite(self, members: list[Member]) -> tuple[str, str]:
        """Names a group after A's nodes, which its user knows, and adds what B has made of them."""
        a_nodes = [self.a.nodes[member.a] for member in members if member.a is not None]
        b_types = [self.b.nodes[member.b].type for member in members if member.b is not None]
        b_type = max(b_types, key=kind_of_op)
        name = group_name(a_nodes)
        return name if b_type == a_nodes[0].type else f"{name} => {b_type}", a_nodes[0].type


def _keys_of_sets(run: _Run) -> list[list[_NodeKey]]:
    return [[*nodes.a, *(run.node_keys[node] for node in nodes.b)] for nodes in run.match.sets]


def _place_prefix(run: _Run, node: int) -> str:
    frame = run.booked_frames[node]
    return f"{PurePosixPath(frame.file).name}:{frame.line} " if frame else ""


def _name_and_type_by_line(ranked: list[_RunLaunch]) -> tuple[str, str]:
    """Names a group after one side's nodes, since the other has the same work under other names.

    That is the side of the slowest launch that has only one node, which tells the line most surely.
    """
    with_nodes = [entry for entry in ranked if entry.launch.nodes]
    leader = min(with_nodes, key=lambda entry: (entry.launch.inserted, len(entry.launch.nodes) > 1))
    own = [entry for entry in with_nodes if entry.run is leader.run]
    indexes = list(dict.fromkeys(node for entry in (leader, *own) for node in entry.launch.nodes))
    nodes = [leader.run.capture.nodes[index] for index in indexes]
    return _place_prefix(leader.run, indexes[0]) + group_name(nodes), nodes[0].type


def _node_in_a(key: _NodeKey) -> int | None:
    """Returns the index that a node has in side A, or None if A lacks it."""
    return key if isinstance(key, int) else None
