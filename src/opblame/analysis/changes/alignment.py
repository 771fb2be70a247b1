"""Lines up the launches of captures by their nodes, in the smallest groups that all of them cover whole.

A launch that could not be tied says nothing of its nodes. Such launches pair up where both sides have the
very same ops. The others, and those that may be their counterparts, are one group: each side ran its whole
model, so what is left of one stands for what is left of the other.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from opblame.analysis.changes.node_pairs import NodeMatch, match_nodes
from opblame.analysis.coverage import Coverage
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, Basis, Node, group_name, weakest
from opblame.model.op_kinds import is_view

UNTIED = "untied"
"""The type of the group that holds what could not be lined up."""
ONE_SIDED = "it could not be tied to nodes, so the other side may do its work elsewhere"

_SERIAL_NUMBER = re.compile(r"_token_\d+")

_Launches = list[list[int]]
"""For each capture, some of its launches."""


class Group(NamedTuple):
    launches: list[list[int]]
    """In each capture."""
    members: list[tuple[int | None, int | None]]
    """Its nodes, the leading one first, each as the first and the last capture have it."""
    nodes: list[Node]
    """The same, as the last capture that has each names it."""
    name: str
    type: str
    basis: Basis | None
    """How well it is known that the sides' launches stand for the same nodes."""
    is_known: bool = True
    """Whether each launch is known to compute just its nodes, so that causes may rest on them."""

    @property
    def is_unsure(self) -> bool:
        """Whether it is no fact that a side without launches lacks this work."""
        return self.type == UNTIED


class _OwnOp(NamedTuple):
    """What the runtime itself calls a launch, which owes nothing to our ties."""

    type: str
    name: str


def _own_ops(capture: Capture) -> list[_OwnOp]:
    graph = capture.graph(GRAPH)
    ops = {op.line: op for _, op in graph.walk()} if graph else {}
    found = []
    for launch in capture.launches:
        op = ops.get(launch.site.line) if launch.site and launch.site.stage == GRAPH else None
        found.append(
            _OwnOp(op.type, _SERIAL_NUMBER.sub("", op.name)) if op else _OwnOp(launch.type, launch.name)
        )
    return found


class Alignment:
    """Side A is the first capture's model, and side B the last one's."""

    def __init__(self, captures: Sequence[Capture]) -> None:
        self._captures, self.a, self.b = captures, captures[0], captures[-1]
        matches: dict[str, NodeMatch] = {}
        self._keys: list[list[Hashable]] = []
        """For each capture's nodes: the first capture's node, or else a key of their own."""
        for capture in captures:
            model = capture.about.model_sha256
            self._match = matches[model] = matches.get(model) or match_nodes(self.a, capture)
            back = {second: first for first, second in self._match.pairs.items()}
            self._keys.append([back.get(index, (model, index)) for index in range(len(capture.nodes))])
        self._positions = [{key: index for index, key in enumerate(keys)} for keys in self._keys]
        self._in_b = self._positions[-1]
        self._named = {
            key: node
            for capture, keys in zip(captures, self._keys, strict=True)
            for key, node in zip(keys, capture.nodes, strict=True)
        }
        self._coverages = [Coverage(capture) for capture in captures]
        self._own_ops = [_own_ops(capture) for capture in captures]
        lacking = {coverage.lacks_model for coverage in self._coverages}
        self.nodes_compare = len(lacking) == 1
        """False if one side's nodes are those of a model, and the other's are the ops of a profile."""
        self._by_names = lacking != {True} and any(each.goes_by_names for each in self._coverages)
        self.groups = self._groups()

    @property
    def pairs(self) -> dict[int, int]:
        """B's node for each of A's that has one."""
        return self._match.pairs

    @property
    def removed(self) -> list[str]:
        if not self.nodes_compare:
            return []
        return [node.name for index, node in enumerate(self.a.nodes) if index not in self._in_b]

    @property
    def added(self) -> list[str]:
        if not self.nodes_compare:
            return []
        return [self.b.nodes[index].name for key, index in self._in_b.items() if not isinstance(key, int)]

    @property
    def notes(self) -> list[str]:
        return [*self._model_notes(), *self._tie_notes()]

    def _tie_notes(self) -> Iterator[str]:
        if self._by_names:
            ends = zip("AB", (self._coverages[0], self._coverages[-1]), strict=True)
            sides = " and ".join(side for side, coverage in ends if coverage.goes_by_names) or "some runs"
            yield (
                f"the launches of {sides} are tied to nodes by their names alone, so it is not known what "
                "was fused, added or removed, nor how memory changed"
            )
        if any(group.is_unsure for group in self.groups):
            yield "launches that could not be lined up by their nodes are compared together, in one row"

    def _model_notes(self) -> list[str]:
        if self.a.about.model_sha256 == self.b.about.model_sha256 or not self.nodes_compare:
            return []
        bases = list(self._match.bases.values())
        counts = (
            f"nodes that match by name: {bases.count('guessed'):,}, by structure: {bases.count('inferred'):,}"
        )
        shifted = "; their numbered names have shifted, and are not used" * self._match.renumbered
        return [f"the models differ; {counts}{shifted}"]

    def _keys_of(self, run: int, index: int) -> list[Hashable]:
        """Inserted work goes to the first node that it serves, and does not tie that to the others."""
        launch = self._captures[run].launches[index]
        return [self._keys[run][node] for node in launch.nodes[: 1 if launch.inserted else None]]

    def _groups(self) -> list[Group]:
        groups: list[Group] = []
        rest: _Launches = [[] for _ in self._captures]
        for launches in self._joined():
            if self._is_known(launches):
                groups.append(self._group(launches))
            elif self._are_same_ops(launches):
                groups.append(self._group(launches)._replace(is_known=False))
            else:
                for own, more in zip(rest, launches, strict=True):
                    own += more
        if any(rest):
            group = self._group(rest)
            name = f"not lined up: {group.name}"
            basis: Basis | None = "guessed" if group.nodes else None
            groups.append(group._replace(name=name, type=UNTIED, basis=basis, is_known=False))
        return groups

    def _is_known(self, launches: _Launches) -> bool:
        """Whether each launch has all its nodes for sure, and no side may compute one of them elsewhere."""
        if self._by_names and (all(launches) or not self.nodes_compare):
            return False
        keys = [
            {key for index in ids for key in self._keys_of(run, index)} for run, ids in enumerate(launches)
        ]
        for run, capture in enumerate(self._captures):
            if not all(capture.launches[index].is_matched for index in launches[run]):
                return False
            for key in set().union(*keys) - keys[run]:
                node = self._positions[run].get(key)
                if node is None or (launches[run] and is_view(capture.nodes[node].type)):
                    continue
                if self._coverages[run].may_hide(node):
                    return False
        return True

    def _are_same_ops(self, launches: _Launches) -> bool:
        """Whether each side ran the same ops here. Work that was inserted for a node may differ."""
        sides: list[list[_OwnOp]] = []
        are_tied = True
        for capture, ops, ids in zip(self._captures, self._own_ops, launches, strict=True):
            ran = [
                (capture.launches[index], ops[index]) for index in ids if capture.launch_times[index].calls
            ]
            sides.append(sorted(op for launch, op in ran if not (launch.inserted and launch.is_matched)))
            are_tied &= all(launch.is_matched for launch, _ in ran)
        if are_tied and self._by_names:  # The nodes say that they are the same, whatever each is called.
            sides = [[op._replace(name="") for op in side] for side in sides]
        return bool(sides[0]) and all(side == sides[0] for side in sides)

    def _joined(self) -> Iterator[_Launches]:
        leaders: dict[Hashable, Hashable] = {}

        def leader(key: Hashable) -> Hashable:
            while (above := leaders.setdefault(key, key)) != key:
                leaders[key] = key = leaders[above]
            return key

        placed = [
            (run, index, self._keys_of(run, index) or [launch.type])
            for run, capture in enumerate(self._captures)
            for index, launch in enumerate(capture.launches)
            if capture.launch_times[index].calls or (launch.nodes and not launch.inserted)
        ]
        for _, _, keys in placed:
            for key in keys[1:]:
                leaders[leader(key)] = leader(keys[0])
        groups: dict[Hashable, _Launches] = {}
        for run, index, keys in placed:
            groups.setdefault(leader(keys[0]), [[] for _ in self._captures])[run].append(index)
        times = [capture.launch_times for capture in self._captures]
        return (
            g for g in groups.values() if any(times[run][i].calls for run, ids in enumerate(g) for i in ids)
        )

    def _group(self, launches: _Launches) -> Group:
        ranked = sorted(
            (capture.launches[index].inserted, -capture.launch_times[index].ms, run, index)
            for run, capture in enumerate(self._captures)
            for index in launches[run]
        )
        keys = list(dict.fromkeys(key for *_, run, index in ranked for key in self._keys_of(run, index)))
        lead = self._captures[ranked[0][2]].launches[ranked[0][3]]
        if not keys:
            return Group(launches, [], [], f"{lead.type} of no node", lead.type, None)
        nodes = [self._named[key] for key in keys]
        members = [(key if isinstance(key, int) else None, self._in_b.get(key)) for key in keys]
        bases = [self._captures[run].launches[i].basis for inserted, _, run, i in ranked if not inserted]
        bases += [self._match.bases.get(node) for node, _ in members if node is not None]
        basis = weakest(*filter(None, bases)) if any(bases) else lead.basis
        return Group(launches, members, nodes, group_name(nodes), nodes[0].type, basis)
