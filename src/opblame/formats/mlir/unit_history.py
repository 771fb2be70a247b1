"""Follows each function and module from dump to dump, to say what a pass changed.

A nested pass prints only its own function, so "the IR before" is wherever that function was last
printed. A unit is a function, or a module or executable less the units inside it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, compress, groupby
from operator import attrgetter, not_
from typing import TypeVar

from opblame.formats.mlir.op_roles import Role, fuses, holds_code, is_plumbing, is_unit, role
from opblame.formats.mlir.origins import indexes_of, last_lines
from opblame.formats.mlir.syntax import LINES_CACHED, VALUE, Outline, comparable, defined_symbol
from opblame.model.compilation import Edit, Listing, NodeChange, Ranges, Stage

UnitPath = tuple[str, ...]
Item = TypeVar("Item")

_UNNAMED = "no-symbol-name"
_KIND, _NODES, _TEXT = attrgetter("nodes", "op", "basis"), attrgetter("nodes"), attrgetter("text")


class Part:
    """One dump: an op and all that it holds. `path` is its place below the root, as the folders spell it."""

    def __init__(self, path: UnitPath, outline: Outline) -> None:
        self.path, self.outline = path, outline
        self.units = _units(path, outline)
        self.digests = {path: _digest(outline, ranges) for path, ranges in self.units.items()}


@dataclass
class _Unit:
    label: str
    digest: int
    stage: str
    lines: Ranges
    ops: Counter[tuple[tuple[int, ...], str]]
    """By nodes and op name."""
    shapes: dict[tuple[int, ...], int]
    """By nodes: a sum of hashes, which moves when a type or an attribute does."""
    lost: int


@lru_cache(maxsize=LINES_CACHED)
def _shape(text: str) -> int:
    return hash(VALUE.sub("%", comparable(text)))


@cache
def tells_of_node(op: str, shared: bool) -> bool:
    """A barrier or an allocation is located at every node that it serves, and is part of none."""
    return role(op) > Role.CONSTANT and not (shared and is_plumbing(op))


def unit_name(op: str, text: str) -> str:
    return f"{op.replace('.', '_')}_{defined_symbol(text) or _UNNAMED}"


def _units(root: UnitPath, outline: Outline) -> dict[UnitPath, Ranges]:
    """Each unit's own lines. Blank lines and comments are no unit's."""
    texts, ops, parents, last = outline.texts, outline.ops, outline.parents, last_lines(outline)
    first = next(indexes_of(ops), 0)
    # A file may hold functions with no module around them.
    itself = first + 1 if root or (ops and ops[first].endswith("module")) else 0
    openers = [
        number
        for number in sorted(set(parents) - {0, itself})
        if texts[number - 1].endswith("{")
        and (
            is_unit(ops[number - 1])
            or holds_code(
                ops[number - 1],
                texts[number - 1],
                ops[parents[number - 1] - 1] if parents[number - 1] else "",
            )
        )
    ]
    blanks = [index + 1 for index in indexes_of(map(not_, ops)) if texts[index].lstrip()[:2] in ("", "//")]
    units: dict[UnitPath, Ranges] = {}
    around, done = [(root, len(ops))], 0

    def own_up_to(end: int) -> int:
        if end > done:
            units.setdefault(around[-1][0], []).append((done + 1, end))
        return max(done, end)

    for number in (*sorted((*openers, *blanks)), len(ops) + 1):
        while len(around) > 1 and around[-1][1] < number:
            done = own_up_to(around[-1][1])
            around.pop()
        done = own_up_to(number - 1)
        if number <= len(ops) and ops[number - 1]:
            around.append(((*around[-1][0], unit_name(ops[number - 1], texts[number - 1])), last(number)))
        else:
            done = number
    return units


def _within(items: list[Item], ranges: Ranges) -> list[Item]:
    return list(chain.from_iterable(items[first - 1 : last] for first, last in ranges))


def _digest(outline: Outline, ranges: Ranges) -> int:
    first, *rest = _within(outline.texts, ranges)
    return hash((comparable(first), *map(str.lstrip, rest)))


def _summarise(stage: str, listing: Listing, ranges: Ranges, digest: int) -> _Unit:
    lines = _within(listing.lines, ranges)
    kinds = list(map(_KIND, lines))
    ops: Counter[tuple[tuple[int, ...], str]] = Counter()
    lost, telling = 0, set()
    for kind, count in Counter(kinds).items():
        nodes, op, basis = kind
        if op:
            ops[nodes, op] += count
            lost += count * (basis != "exact" and role(op) is not Role.CONSTANT)
            if nodes and tells_of_node(op, len(nodes) > 1):
                telling.add(kind)
    shapes: dict[tuple[int, ...], int] = {}
    for nodes, own in groupby(compress(lines, map(telling.__contains__, kinds)), _NODES):
        shapes[nodes] = shapes.get(nodes, 0) + sum(map(_shape, map(_TEXT, own)))
    first = lines[0]
    label = f"{first.op} @{symbol}" if (symbol := defined_symbol(first.text)) else first.op
    return _Unit(label, digest, stage, ranges, ops, shapes, lost)


def _inside_fused_ops(listing: Listing) -> list[set[int]]:
    outermost = [0]
    groups: dict[int, set[int]] = {}
    for number, line in listing:
        outermost.append(outermost[line.parent] or (number if line.op and fuses(line.op) else 0))
        # A line of several nodes may be shared code, which is no sign of a fusion.
        if outermost[-1] and line.op and len(line.nodes) == 1 and role(line.op) >= Role.COMPUTE:
            groups.setdefault(outermost[-1], set()).add(line.nodes[0])
    return list(groups.values())


class UnitHistory:
    def __init__(self, merges_fuse: bool = False) -> None:
        """With `merges_fuse`, an op that computes and is located at several nodes is their fusion."""
        self._merges_fuse = merges_fuse
        self._units: dict[UnitPath, _Unit] = {}
        self._node_ops: Counter[int] = Counter()
        self._companions: dict[int, set[int]] = {}

    def differs(self, part: Part) -> bool:
        """False for the dump of a pipeline whose nested passes already showed all that it did."""
        known = {path: unit.digest for path, unit in self._under([part.path]).items()}
        # The parser puts a bare module around a file of functions.
        is_implicit = (
            known and () not in known and len(_within(part.outline.ops, part.units.get((), []))) == 2
        )
        return known != {path: digest for path, digest in part.digests.items() if path or not is_implicit}

    def locations_renewed(self) -> None:
        """Every op has been given a location again."""
        for unit in self._units.values():
            unit.lost = 0

    def advance(
        self, stage: Stage, parts: Sequence[Part], listing: Listing
    ) -> tuple[list[Edit], dict[int, NodeChange]]:
        """Takes in a stage, whose `listing` is its `parts` end to end, and fills in its counts."""
        before = self._under([part.path for part in parts])
        after: dict[UnitPath, _Unit] = {}
        shift = 0
        for part in parts:
            for path, ranges in part.units.items():
                shifted = [(first + shift, last + shift) for first, last in ranges]
                after[path] = _summarise(stage.name, listing, shifted, part.digests[path])
            shift += len(part.outline.texts)
        for path in before:
            del self._units[path]
        self._units |= after

        ops: Counter[tuple[tuple[int, ...], str]] = Counter()
        shapes: Counter[tuple[int, ...]] = Counter()
        for unit in after.values():
            ops.update(unit.ops)
            shapes.update(unit.shapes)
        for unit in before.values():
            ops.subtract(unit.ops)
            shapes.subtract(unit.shapes)
        totals: Counter[str] = Counter()
        for (_, op), count in ops.items():
            totals[op] += count
        stage.count_ops(listing)
        stage.added, stage.removed = dict((+totals).most_common()), dict((-totals).most_common())
        lost = sum(unit.lost for unit in after.values()) - sum(unit.lost for unit in before.values())
        stage.origins_lost = max(0, lost)
        kinds = {kind for unit in after.values() for kind in unit.ops}
        return _edits(before, after), self._node_changes(
            stage.name, ops, shapes, self._fusions(listing, kinds)
        )

    def _under(self, roots: list[UnitPath]) -> dict[UnitPath, _Unit]:
        wanted, depths = set(roots), {len(root) for root in roots}
        return {path: unit for path, unit in self._units.items() if any(path[:n] in wanted for n in depths)}

    def _fusions(self, listing: Listing, kinds: set[tuple[tuple[int, ...], str]]) -> dict[int, list[int]]:
        """For each node, the nodes that it shares a fused op with for the first time."""
        groups = _inside_fused_ops(listing) if any(fuses(op) for _, op in kinds) else []
        if self._merges_fuse:
            merged = {nodes for nodes, op in kinds if nodes[1:] and role(op) >= Role.COMPUTE}
            groups += map(set, sorted(merged))
        found: dict[int, list[int]] = {}
        for group in groups:
            for node in group:
                known = self._companions.setdefault(node, {node})
                if new := group - known:
                    found.setdefault(node, []).extend(sorted(new))
                    known |= new
        return found

    def _node_changes(
        self,
        stage: str,
        ops: Counter[tuple[tuple[int, ...], str]],
        shapes: Counter[tuple[int, ...]],
        fusions: dict[int, list[int]],
    ) -> dict[int, NodeChange]:
        counts: dict[int, Counter[str]] = {}
        for (nodes, op), count in ops.items():
            if count and tells_of_node(op, len(nodes) > 1):
                for node in nodes:
                    counts.setdefault(node, Counter())[op] += count
        moved: Counter[int] = Counter()
        for nodes, amount in shapes.items():
            for node in nodes if amount else ():
                moved[node] += amount
        changes = {}
        for node in {node for node, amount in moved.items() if amount} | fusions.keys():
            net = counts.get(node, Counter())
            self._node_ops[node] += net.total()
            removed, added = _weightiest_first(-net), _weightiest_first(+net)
            changes[node] = NodeChange(stage, removed, added, self._node_ops[node], fusions.get(node, []))
        return changes


def _weightiest_first(ops: Counter[str]) -> dict[str, int]:
    return dict(sorted(ops.most_common(), key=lambda item: -role(item[0])))


def _edits(before: dict[UnitPath, _Unit], after: dict[UnitPath, _Unit]) -> list[Edit]:
    gone = {path: unit for path, unit in before.items() if path not in after}
    # A unit that went to another dialect or another parent keeps its symbol.
    by_symbol = {unit.label.partition("@")[2]: path for path, unit in gone.items() if "@" in unit.label}
    edits = []
    for path, unit in after.items():
        old = before.get(path)
        if old is None and (moved := by_symbol.pop(unit.label.partition("@")[2], None)):
            old = gone.pop(moved)
        if old is None:
            edits.append(Edit(unit.label, unit.lines, None, []))
        elif old.digest != unit.digest:
            edits.append(Edit(unit.label, unit.lines, old.stage, old.lines))
    return edits + [Edit(unit.label, [], unit.stage, unit.lines) for unit in gone.values()]
