"""Aligns the launches of captures by their nodes, in the smallest groups that all of them cover whole.

A launch that is not matched to nodes says nothing about what became of any node. Such launches pair up where
both sides ran the very same ops. The others, and those that may be their counterparts, form one group: each
side ran its whole model, so what is left of one stands for what is left of the other.
"""

from collections.abc import Hashable, Iterator, Sequence

from opblame.analysis.changes.disjoint_sets import DisjointSets
from opblame.analysis.changes.group_making import GroupMaker
from opblame.analysis.changes.groups import UNMATCHED_TYPE, Group, Launches
from opblame.analysis.changes.keyed_runs import KeyedRun, NodeKey, RuntimeOp, keyed_runs, node_in_a
from opblame.analysis.results.layers import AlignedLayer
from opblame.model.capture import Capture
from opblame.model.compilation import Basis
from opblame.model.op_kinds import is_view
from opblame.model.text import plural


class Alignment:
    """The aligned launches of captures. Side A is the first capture's model, and side B the last one's."""

    def __init__(self, captures: Sequence[Capture], layers: Sequence[AlignedLayer] = ()) -> None:
        """Takes as `layers` what running the first and the last capture's models has shown of them."""
        self.a = captures[0]
        self.b = captures[-1]
        self._runs = keyed_runs(captures, layers)
        self._run_b = self._runs[-1]
        self._maker = GroupMaker(self._runs)

        lacks_model = [run.coverage.lacks_model for run in self._runs]
        self.is_by_lines = self._run_b.match.is_by_lines
        """Whether the sides spell the same lines of Python in other ops. No node is then added or removed."""
        self._are_nodes_comparable = all(lacks_model) or not any(lacks_model)
        """False if one side's nodes are those of a model, and the other's are the ops of a profile."""
        self._is_by_names = not all(lacks_model) and any(
            run.coverage.is_matched_by_name_only for run in self._runs
        )
        """Whether some capture's launches are matched to nodes by their names alone."""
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
            if node_in_a(key) is None and not self._has_counterpart(self._run_b, node)
        ]

    def _has_counterpart(self, run: KeyedRun, node: int) -> bool:
        return node in run.served or run.node_keys[node] in self._maker.rewritten_with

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
            if not self._is_by_names and (group := self._maker.of_equal_launches(launches)):
                groups.append(group)
            elif self._are_nodes_known(launches):
                groups.append(self._maker.group(launches))
            elif self._are_same_ops(launches):
                groups.append(self._maker.group(launches)._replace(is_known=False))
            else:
                for run_leftovers, run_launches in zip(leftovers, launches, strict=True):
                    run_leftovers.extend(run_launches)
        if any(leftovers):
            group = self._maker.group(leftovers)
            basis: Basis | None = "guessed" if group.nodes else None
            name = f"not lined up: {group.name}"
            group = group._replace(name=name, type=UNMATCHED_TYPE, basis=basis, is_known=False)
            # What is left of one model stands for what is left of the other only if all else is paired.
            is_all_else_paired = all(all(each.launches) for each in groups)
            is_doubtful = group.is_doubtful or bool(self._maker.rewritten_with and not is_all_else_paired)
            groups.append(group._replace(is_doubtful=is_doubtful))
        return groups

    def _connected_launches(self) -> Iterator[Launches]:
        """Yields each set of launches that shared nodes connect, if any launch of it ran."""
        sets = DisjointSets()
        for run in self._runs:
            for keys in run.keys_of_sets():
                sets.join(keys)
        run_a = self._runs[0]
        for keys in (*run_a.kept_twins(self._run_b), *self._run_b.kept_twins(run_a)):
            sets.join(keys)
        first_keys = [self._join_launches(run, sets) for run in self._runs]

        launches_by_root: dict[Hashable, Launches] = {}
        roots_that_ran = set()
        for run_index, (run, key_of_launch) in enumerate(zip(self._runs, first_keys, strict=True)):
            times = run.capture.launch_times
            for index, key in key_of_launch.items():
                root = sets.root(key)
                if root not in launches_by_root:
                    launches_by_root[root] = self._no_launches()
                launches_by_root[root][run_index].append(index)
                if times[index].calls:
                    roots_that_ran.add(root)
        return (launches for root, launches in launches_by_root.items() if root in roots_that_ran)

    def _join_launches(self, run: KeyedRun, sets: DisjointSets) -> dict[int, Hashable]:
        """Joins the keys of each launch that computes nodes or has run, and returns one key of each."""
        first_keys: dict[int, Hashable] = {}
        for index, launch in enumerate(run.capture.launches):
            if (launch.nodes and not launch.inserted) or run.has_run(index):
                # Launches that have no node are grouped by their type.
                keys = run.keys_of(launch) or [launch.type]
                if len(keys) > 1:
                    sets.join(keys)
                first_keys[index] = keys[0]
        return first_keys

    def _are_nodes_known(self, launches: Launches) -> bool:
        """Says whether each launch has all its nodes for sure, and no side may compute one elsewhere."""
        is_in_every_run = all(launches)
        if self._is_by_names and (is_in_every_run or not self._are_nodes_comparable):
            return False

        keys_by_run: list[set[NodeKey]] = []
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
        ops_by_run: list[list[RuntimeOp]] = []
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
