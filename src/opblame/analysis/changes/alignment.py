"""Lines up the launches of captures by their nodes, in the smallest groups that all of them cover whole."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from opblame.analysis.changes.nodes import NodeMatch, match_nodes
from opblame.model.capture import Capture
from opblame.model.program import Basis, Node, group_name, weakest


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
        self._in_b = {key: index for index, key in enumerate(self._keys[-1])}
        self._named = {
            key: node
            for capture, keys in zip(captures, self._keys, strict=True)
            for key, node in zip(keys, capture.nodes, strict=True)
        }
        self.groups = [self._group(launches) for launches in self._joined()]

    @property
    def pairs(self) -> dict[int, int]:
        """B's node for each of A's that has one."""
        return self._match.pairs

    @property
    def removed(self) -> list[str]:
        return [node.name for index, node in enumerate(self.a.nodes) if index not in self._in_b]

    @property
    def added(self) -> list[str]:
        return [self.b.nodes[index].name for key, index in self._in_b.items() if not isinstance(key, int)]

    @property
    def notes(self) -> list[str]:
        if self.a.about.model_sha256 == self.b.about.model_sha256:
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

    def _joined(self) -> Iterator[list[list[int]]]:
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
        groups: dict[Hashable, list[list[int]]] = {}
        for run, index, keys in placed:
            groups.setdefault(leader(keys[0]), [[] for _ in self._captures])[run].append(index)
        times = [capture.launch_times for capture in self._captures]
        return (
            g for g in groups.values() if any(times[run][i].calls for run, ids in enumerate(g) for i in ids)
        )

    def _group(self, launches: list[list[int]]) -> Group:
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
