"""Follows each function and module from dump to dump, to say what a pass changed.

A nested pass prints only its own function, so "the IR before" is wherever that function was last
printed. A unit is a function, or a module or executable less the units inside it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import compress, groupby
from operator import attrgetter

from opblame.formats.mlir.op_roles import Role, fuses, is_plumbing, role
from opblame.formats.mlir.syntax import LINES_CACHED, VALUE, Outline, comparable, defined_symbol
from opblame.formats.mlir.units import UnitPath, select_lines, split_into_units, unit_digest
from opblame.model.compilation import Edit, Listing, NodeChange, Ranges, Stage

_Nodes = tuple[int, ...]
_OpCounts = Counter[tuple[_Nodes, str]]
"""Counts ops by their nodes and their name."""

_NODES_OP_AND_BASIS = attrgetter("nodes", "op", "basis")
_NODES = attrgetter("nodes")
_TEXT = attrgetter("text")
_BARE_MODULE_LINES = 2


class Part:
    """One dump, which is an op with all that is inside it."""

    def __init__(self, path: UnitPath, outline: Outline) -> None:
        self.path = path
        """The op's place below the root module, as the folders of a tree of dumps spell it."""
        self.outline = outline
        self.units = split_into_units(path, outline)
        self.digests = {path: unit_digest(outline, ranges) for path, ranges in self.units.items()}


@dataclass
class _Unit:
    """What is remembered of a unit's latest dump."""

    label: str
    digest: int
    stage: str
    lines: Ranges
    ops: _OpCounts
    fingerprints: dict[_Nodes, int]
    """The sum of the hashes of the ops of these nodes, which changes when a type or an attribute does."""
    ops_without_origin: int

    @property
    def symbol(self) -> str:
        return self.label.partition("@")[2]


_Units = dict[UnitPath, _Unit]


@lru_cache(maxsize=LINES_CACHED)
def _fingerprint(text: str) -> int:
    """Hashes a line without the names of its values, which any pass may renumber."""
    return hash(VALUE.sub("%", comparable(text)))


@cache
def is_node_work(op: str, shared: bool) -> bool:
    """Says whether an op is a part of its nodes' work. `shared` says that it has several nodes.

    A barrier or an allocation is located at every node that it serves, and is a part of none.
    """
    return role(op) > Role.CONSTANT and not (shared and is_plumbing(op))


def _summarise(stage: str, listing: Listing, ranges: Ranges, digest: int) -> _Unit:
    """Counts a unit's ops. Lines are grouped first, so that Python's loops run once for each group."""
    lines = select_lines(listing.lines, ranges)
    line_groups = list(map(_NODES_OP_AND_BASIS, lines))
    ops: _OpCounts = Counter()
    ops_without_origin = 0
    work_groups = set()
    for group, count in Counter(line_groups).items():
        nodes, op, basis = group
        if not op:
            continue
        ops[nodes, op] += count
        if basis != "exact" and role(op) is not Role.CONSTANT:
            ops_without_origin += count
        if nodes and is_node_work(op, len(nodes) > 1):
            work_groups.add(group)

    work_lines = compress(lines, map(work_groups.__contains__, line_groups))
    fingerprints: dict[_Nodes, int] = {}
    for nodes, run in groupby(work_lines, _NODES):
        fingerprints[nodes] = fingerprints.get(nodes, 0) + sum(map(_fingerprint, map(_TEXT, run)))

    symbol = defined_symbol(lines[0].text)
    return _Unit(
        label=f"{lines[0].op} @{symbol}" if symbol else lines[0].op,
        digest=digest,
        stage=stage,
        lines=ranges,
        ops=ops,
        fingerprints=fingerprints,
        ops_without_origin=ops_without_origin,
    )


def _summarise_parts(stage: str, parts: Sequence[Part], listing: Listing) -> _Units:
    units: _Units = {}
    shift = 0
    for part in parts:
        for path, ranges in part.units.items():
            shifted = [(first + shift, last + shift) for first, last in ranges]
            units[path] = _summarise(stage, listing, shifted, part.digests[path])
        shift += len(part.outline.texts)
    return units


def _nodes_of_fused_ops(listing: Listing) -> list[set[int]]:
    """Returns the nodes that compute inside each outermost fused op."""
    fused_op_of_line = [0]
    nodes_by_fused_op: dict[int, set[int]] = {}
    for number, line in listing:
        fused_op = fused_op_of_line[line.parent]
        if not fused_op and line.op and fuses(line.op):
            fused_op = number
        fused_op_of_line.append(fused_op)
        # A line of several nodes may be shared code, which is no sign of a fusion.
        if fused_op and line.op and len(line.nodes) == 1 and role(line.op) >= Role.COMPUTE:
            nodes_by_fused_op.setdefault(fused_op, set()).add(line.nodes[0])
    return list(nodes_by_fused_op.values())


def _net_op_counts(before: _Units, after: _Units) -> _OpCounts:
    """Returns how many more of each op there are afterwards, which is negative for fewer."""
    net: _OpCounts = Counter()
    for unit in after.values():
        net.update(unit.ops)
    for unit in before.values():
        net.subtract(unit.ops)
    return net


def _changed_nodes(before: _Units, after: _Units) -> set[int]:
    """Returns the nodes whose ops differ in more than the names of values, their order or their unit."""
    net: Counter[_Nodes] = Counter()
    for unit in after.values():
        net.update(unit.fingerprints)
    for unit in before.values():
        net.subtract(unit.fingerprints)
    net_by_node: Counter[int] = Counter()
    for nodes, difference in net.items():
        if difference:
            for node in nodes:
                net_by_node[node] += difference
    return {node for node, difference in net_by_node.items() if difference}


def _count_without_origin(units: _Units) -> int:
    return sum(unit.ops_without_origin for unit in units.values())


class UnitHistory:
    """Remembers the latest dump of each unit, and compares each new stage with those."""

    def __init__(self, merges_fuse: bool = False) -> None:
        """With `merges_fuse`, an op that computes and is located at several nodes is their fusion."""
        self._merges_fuse = merges_fuse
        self._units: _Units = {}
        self._op_count_by_node: Counter[int] = Counter()
        self._fused_with: dict[int, set[int]] = {}
        """The nodes that each node has shared a fused op with so far, and the node itself."""

    def differs(self, part: Part) -> bool:
        """Says whether a dump is new. That of a pipeline is not, if its nested passes showed all it did."""
        known = {path: unit.digest for path, unit in self._units_under([part.path]).items()}
        digests = dict(part.digests)
        # The parser puts a bare module around a file of functions, which is not a change.
        if known and () not in known:
            root_lines = select_lines(part.outline.ops, part.units.get((), []))
            if len(root_lines) == _BARE_MODULE_LINES:
                del digests[()]
        return known != digests

    def locations_renewed(self) -> None:
        """Takes note that every op has been given a location again."""
        for unit in self._units.values():
            unit.ops_without_origin = 0

    def advance(
        self, stage: Stage, parts: Sequence[Part], listing: Listing
    ) -> tuple[list[Edit], dict[int, NodeChange]]:
        """Takes in a stage, whose `listing` is its `parts` end to end, and fills in its counts.

        Returns the units that the stage changed, and what it did to each node.
        """
        before = self._units_under([part.path for part in parts])
        after = _summarise_parts(stage.name, parts, listing)
        for path in before:
            del self._units[path]
        self._units |= after

        net_ops = _net_op_counts(before, after)
        net_by_name: Counter[str] = Counter()
        for (_, op), count in net_ops.items():
            net_by_name[op] += count
        stage.count_ops(listing)
        stage.added = dict((+net_by_name).most_common())
        stage.removed = dict((-net_by_name).most_common())
        stage.origins_lost = max(0, _count_without_origin(after) - _count_without_origin(before))

        fusions = self._new_fusions(listing, after)
        node_changes = self._node_changes(stage.name, net_ops, _changed_nodes(before, after), fusions)
        return _edits(before, after), node_changes

    def _units_under(self, roots: list[UnitPath]) -> _Units:
        """Returns the known units at these paths, and those inside them."""
        root_set = set(roots)
        depths = {len(root) for root in roots}
        return {
            path: unit
            for path, unit in self._units.items()
            if any(path[:depth] in root_set for depth in depths)
        }

    def _new_fusions(self, listing: Listing, units: _Units) -> dict[int, list[int]]:
        """Returns, for each node, the nodes that it shares a fused op with for the first time."""
        ops = {nodes_and_op for unit in units.values() for nodes_and_op in unit.ops}
        groups = _nodes_of_fused_ops(listing) if any(fuses(op) for _, op in ops) else []
        if self._merges_fuse:
            merged = {nodes for nodes, op in ops if len(nodes) > 1 and role(op) >= Role.COMPUTE}
            groups += map(set, sorted(merged))
        fusions: dict[int, list[int]] = {}
        for group in groups:
            for node in group:
                known = self._fused_with.setdefault(node, {node})
                if new := group - known:
                    fusions.setdefault(node, []).extend(sorted(new))
                    known |= new
        return fusions

    def _node_changes(
        self, stage: str, net_ops: _OpCounts, changed_nodes: set[int], fusions: dict[int, list[int]]
    ) -> dict[int, NodeChange]:
        net_by_node: dict[int, Counter[str]] = {}
        for (nodes, op), count in net_ops.items():
            if count and is_node_work(op, len(nodes) > 1):
                for node in nodes:
                    net_by_node.setdefault(node, Counter())[op] += count
        changes = {}
        for node in changed_nodes | fusions.keys():
            net = net_by_node.get(node, Counter())
            self._op_count_by_node[node] += net.total()
            changes[node] = NodeChange(
                stage=stage,
                removed=_highest_role_first(-net),
                added=_highest_role_first(+net),
                ops=self._op_count_by_node[node],
                fused_with=fusions.get(node, []),
            )
        return changes


def _highest_role_first(ops: Counter[str]) -> dict[str, int]:
    """Orders ops by their role, and those of one role by their count."""
    names = [op for op, _ in ops.most_common()]
    return {op: ops[op] for op in sorted(names, key=role, reverse=True)}


def _edits(before: _Units, after: _Units) -> list[Edit]:
    """Returns an edit for each unit that is new, has changed or is gone."""
    gone = {path: unit for path, unit in before.items() if path not in after}
    # A unit that went to another dialect or another parent keeps its symbol.
    gone_by_symbol = {unit.symbol: path for path, unit in gone.items() if unit.symbol}
    edits = []
    for path, unit in after.items():
        old = before.get(path)
        if old is None and (old_path := gone_by_symbol.pop(unit.symbol, None)):
            old = gone.pop(old_path)
        if old is None:
            edits.append(Edit(unit.label, unit.lines, before=None, before_lines=[]))
        elif old.digest != unit.digest:
            edits.append(Edit(unit.label, unit.lines, before=old.stage, before_lines=old.lines))
    for unit in gone.values():
        edits.append(Edit(unit.label, lines=[], before=unit.stage, before_lines=unit.lines))
    return edits
