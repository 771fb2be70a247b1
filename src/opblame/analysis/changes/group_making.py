"""Describes a group of aligned launches: its nodes, which of them leads, and its name."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from opblame.analysis.changes.groups import Group, Launches, Member
from opblame.analysis.changes.keyed_runs import KeyedRun, NodeKey, node_in_a
from opblame.model.compilation import Launch, Node, group_name, weakest
from opblame.model.op_kinds import Kind, kind_of_op


class _RunLaunch(NamedTuple):
    """A launch of a group, with the run that it is from and its time."""

    run: KeyedRun
    launch: Launch
    ms: float


class GroupMaker:
    """Makes groups of the launches of some runs. Side A is the first, and side B the last."""

    def __init__(self, runs: Sequence[KeyedRun]) -> None:
        self._runs = runs
        self._run_b = runs[-1]
        self._a = runs[0].capture
        self._b = runs[-1].capture
        self._nodes: dict[NodeKey, Node] = {}
        for run in runs:
            self._nodes.update(zip(run.node_keys, run.capture.nodes, strict=True))
        self.rewritten_with: dict[NodeKey, list[NodeKey]] = {}
        """For each node of a rewritten layer, this has all the nodes of that layer."""
        if not self._run_b.match.is_by_lines:
            for keys in self._run_b.keys_of_sets():
                self.rewritten_with.update(dict.fromkeys(keys, keys))
        match = self._run_b.match
        has_rewrites = match.sets or match.doubtful or any(run.served for run in runs)
        self._is_plain = not (has_rewrites or match.is_by_lines or self._b.about.runs_python)

    def _ranked(self, launches: Launches) -> list[_RunLaunch]:
        """Returns the launches of all runs, the slowest first, and inserted work last."""
        ranked = []
        for run, indexes in zip(self._runs, launches, strict=True):
            for index in sorted(indexes):
                ranked.append(
                    _RunLaunch(run, run.capture.launches[index], run.capture.launch_times[index].ms)
                )
        return sorted(ranked, key=lambda entry: (entry.launch.inserted, -entry.ms))

    def of_equal_launches(self, launches: Launches) -> Group | None:
        """Returns the group if each run has one launch in it, all of the very same nodes, and else None.

        That is so for most groups of a large model. It gives what `group` does, in a third of the time.
        """
        if not self._is_plain:
            return None
        keys = None
        bases = []
        for run, indexes in zip(self._runs, launches, strict=True):
            if len(indexes) != 1:
                return None
            launch = run.capture.launches[indexes[0]]
            own_keys = run.keys_of(launch)
            if launch.inserted or not launch.is_matched or not launch.basis or (keys and own_keys != keys):
                return None
            keys = own_keys
            bases.append(launch.basis)

        nodes = []
        members = []
        for key in keys or ():
            nodes.append(self._nodes[key])
            members.append(member := Member(node_in_a(key), self._run_b.node_by_key.get(key)))
            if member.a in self._run_b.match.bases:
                bases.append(self._run_b.match.bases[member.a])
        return Group(launches, members, nodes, group_name(nodes), nodes[0].type, weakest(*bases))

    def group(self, launches: Launches) -> Group:
        """Returns the group of these launches, with its nodes and its name."""
        ranked = self._ranked(launches)
        leader = ranked[0].launch
        keys = self._keys_in(ranked)
        if not keys:
            name = f"{leader.type} of no node"
            return Group(launches, members=[], nodes=[], name=name, type=leader.type, basis=None)

        nodes = [self._nodes[key] for key in keys]
        members = [Member(node_in_a(key), self._run_b.node_by_key.get(key)) for key in keys]
        launch_bases = [entry.launch.basis for entry in ranked if not entry.launch.inserted]
        node_bases = [self._run_b.match.bases.get(member.a) for member in members if member.a is not None]
        bases = [basis for basis in (*launch_bases, *node_bases) if basis]
        basis = weakest(*bases) if bases else leader.basis
        if self._run_b.match.is_by_lines:
            return Group(launches, members, nodes, *_name_and_type_by_line(ranked), basis=basis)
        match = self._run_b.match
        is_doubtful = any(member.a in match.doubtful for member in members)
        if not self.rewritten_with.keys().isdisjoint(keys):
            name, op_type = self._name_and_type_of_rewrite(members)
            basis = weakest(basis or "inferred", "inferred")
            return Group(
                launches, members, nodes, name, op_type, basis, is_rewritten=True, is_doubtful=is_doubtful
            )
        name = group_name(nodes)
        # An edit moves lines, and the reader has the newer code open.
        if self._b.about.runs_python and members[0].b is not None:
            name = _place_prefix(self._run_b, members[0].b) + name
        return Group(
            launches, members, nodes, name=name, type=nodes[0].type, basis=basis, is_doubtful=is_doubtful
        )

    def _keys_in(self, ranked: list[_RunLaunch]) -> list[NodeKey]:
        """Returns the keys of a group's nodes, the leading one first. In a rewritten layer, that is A's."""
        keys = [key for entry in ranked for key in entry.run.keys_of(entry.launch)]
        layers = {id(layer): layer for layer in map(self.rewritten_with.get, keys) if layer}
        rewritten = [key for layer in layers.values() for key in layer]
        if rewritten:
            keys = [*rewritten, *keys]
            keys.insert(0, max(keys, key=lambda key: (node_in_a(key) is not None, self._kind_of(key))))
        for run, launch, _ in ranked:
            keys += [run.node_keys[node] for node in launch.nodes if not launch.inserted]
        return list(dict.fromkeys(keys))

    def _kind_of(self, key: NodeKey) -> Kind:
        return kind_of_op(self._nodes[key].type)

    def _name_and_type_of_rewrite(self, members: list[Member]) -> tuple[str, str]:
        """Names a group after A's nodes, which its user knows, and adds what B has made of them."""
        a_nodes = [self._a.nodes[member.a] for member in members if member.a is not None]
        b_types = [self._b.nodes[member.b].type for member in members if member.b is not None]
        b_type = max(b_types, key=kind_of_op)
        name = group_name(a_nodes)
        return name if b_type == a_nodes[0].type else f"{name} => {b_type}", a_nodes[0].type


def _place_prefix(run: KeyedRun, node: int) -> str:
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
