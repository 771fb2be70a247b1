"""Counts the ops of each unit of a stage by their nodes, which is all that is remembered of a dump."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from opblame.formats.mlir.op_roles import Role, fuses, is_node_work, role
from opblame.formats.mlir.syntax import defined_symbol
from opblame.formats.mlir.units import Part, UnitPath
from opblame.model.columns import ColumnListing, Link, group_rows
from opblame.model.compilation import Ranges

Nodes = tuple[int, ...]
OpCounts = Counter[tuple[Nodes, str]]
"""Counts ops by their nodes and their name."""


@dataclass
class Unit:
    """What is remembered of a unit's latest dump."""

    label: str
    digest: bytes
    stage: str
    lines: Ranges
    ops: dict[tuple[Nodes, str], int] = field(default_factory=dict)
    """Counts its ops by their nodes and their name."""
    fingerprints: dict[Nodes, int] = field(default_factory=dict)
    """The sum of the hashes of the ops of these nodes, which changes when a type or an attribute does."""
    ops_without_origin: int = 0

    @property
    def symbol(self) -> str:
        return self.label.partition("@")[2]


Units = dict[UnitPath, Unit]


def _empty_units(stage: str, parts: Sequence[Part]) -> Units:
    units: Units = {}
    shift = 0
    for part in parts:
        outline = part.outline
        for path, ranges in part.units.items():
            first_line, _ = ranges[0]
            op = outline.ops[first_line - 1]
            symbol = defined_symbol(outline.texts[first_line - 1])
            shifted = [(first + shift, last + shift) for first, last in ranges]
            units[path] = Unit(f"{op} @{symbol}" if symbol else op, part.digests[path], stage, shifted)
        shift += len(outline.texts)
    return units


def summarise(stage: str, parts: Sequence[Part], listing: ColumnListing) -> Units:
    """Returns the units of a stage, whose `listing` is its `parts` end to end."""
    units = _empty_units(stage, parts)
    numbered_units = [None, *units.values()]
    unit_of_line = np.zeros(len(listing), np.intp)
    for number, each in enumerate(units.values(), 1):
        for first, last in each.lines:
            unit_of_line[first - 1 : last] = number

    first_rows, group_of_line = group_rows(unit_of_line, listing.links.ids)
    fingerprints = np.zeros(len(first_rows), np.int64)
    np.add.at(fingerprints, group_of_line, np.concatenate([part.outline.fingerprints for part in parts]))
    for number, (op, _, _, basis, nodes), count, fingerprint in zip(
        unit_of_line[first_rows].tolist(),
        listing.links.at(first_rows),
        np.bincount(group_of_line).tolist(),
        fingerprints.tolist(),
        strict=True,
    ):
        unit = numbered_units[number]
        if unit is None or not op:
            continue
        unit.ops[nodes, op] = unit.ops.get((nodes, op), 0) + count
        if basis != "exact" and role(op) is not Role.CONSTANT:
            unit.ops_without_origin += count
        if nodes and is_node_work(op, len(nodes) > 1):
            unit.fingerprints[nodes] = unit.fingerprints.get(nodes, 0) + fingerprint
    return units


def _computes_one_node(link: Link) -> bool:
    """A line of several nodes may be shared code, which is no sign of a fusion."""
    op, _, _, _, nodes = link
    return len(nodes) == 1 and op != "" and role(op) >= Role.COMPUTE


def nodes_of_fused_ops(listing: ColumnListing) -> list[set[int]]:
    """Returns the nodes that compute inside each outermost fused op."""
    links = listing.links
    if not any(map(fuses, {op for op, _, _, _, _ in links.values})):
        return []
    # These two are by line number, so that line 0 leads to itself.
    is_fused_op = np.concatenate([[False], links.array(lambda link: fuses(link[0]))])
    parents = np.concatenate([[0], listing.parents])
    rows = np.flatnonzero(links.array(_computes_one_node))
    outermost = np.zeros(len(rows), np.intp)
    around = rows + 1
    while around.any():
        outermost = np.where(is_fused_op[around], around, outermost)
        around = parents[around]

    nodes_by_fused_op: dict[int, set[int]] = {}
    is_fused = outermost > 0
    for fused_op, (*_, nodes) in zip(outermost[is_fused].tolist(), links.at(rows[is_fused]), strict=True):
        nodes_by_fused_op.setdefault(fused_op, set()).update(nodes)
    return list(nodes_by_fused_op.values())
