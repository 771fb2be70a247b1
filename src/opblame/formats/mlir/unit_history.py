"""Follows each function and module from dump to dump, to say what a pass changed.

A nested pass prints only its own function, so "the IR before" is wherever that function was last
printed. A unit is a function, or a module or executable less the units inside it.
"""

from collections import Counter
from collections.abc import Sequence

from opblame.formats.mlir.op_roles import Role, is_node_work, role
from opblame.formats.mlir.unit_summaries import Nodes, OpCounts, Units, nodes_of_fused_ops, summarise
from opblame.formats.mlir.units import Part, UnitPath, select_lines
from opblame.model.columns import ColumnListing, in_columns
from opblame.model.compilation import Edit, Listing, NodeChange, Stage

_BARE_MODULE_LINES = 2


def _net_op_counts(before: Units, after: Units) -> OpCounts:
    """Returns how many more of each op there are afterwards, which is negative for fewer."""
    net: OpCounts = Counter()
    for unit in after.values():
        net.update(unit.ops)
    for unit in before.values():
        net.subtract(unit.ops)
    return net


def _changed_nodes(before: Units, after: Units) -> set[int]:
    """Returns the nodes whose ops differ in more than the names of values, their order or their unit."""
    net: Counter[Nodes] = Counter()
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


def _count_without_origin(units: Units) -> int:
    return sum(unit.ops_without_origin for unit in units.values())


class UnitHistory:
    """Remembers the latest dump of each unit, and compares each new stage with those."""

    def __init__(self, merges_fuse: bool = False) -> None:
        """With `merges_fuse`, an op that computes and is located at several nodes is their fusion."""
        self._merges_fuse = merges_fuse
        self._units: Units = {}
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
        listing = in_columns(listing)
        after = summarise(stage.name, parts, listing)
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

        fusions = self._new_fusions(listing)
        node_changes = self._node_changes(stage.name, net_ops, _changed_nodes(before, after), fusions)
        return _edits(before, after), node_changes

    def _units_under(self, roots: list[UnitPath]) -> Units:
        """Returns the known units at these paths, and those inside them."""
        root_set = set(roots)
        inside: set[UnitPath] = set()
        for depth in {len(root) for root in roots}:
            inside.update([path for path in self._units if path[:depth] in root_set])
        return {path: self._units[path] for path in filter(inside.__contains__, self._units)}

    def _new_fusions(self, listing: ColumnListing) -> dict[int, list[int]]:
        """Returns, for each node, the nodes that it shares a fused op with for the first time."""
        groups = nodes_of_fused_ops(listing)
        if self._merges_fuse:
            merged = {
                nodes
                for op, _, _, _, nodes in listing.links.values
                if len(nodes) > 1 and op and role(op) >= Role.COMPUTE
            }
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
        self, stage: str, net_ops: OpCounts, changed_nodes: set[int], fusions: dict[int, list[int]]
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


def _edits(before: Units, after: Units) -> list[Edit]:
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
