"""Turns an outline into a listing whose ops know their origins and their nodes."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from opblame.formats.mlir.op_roles import Role, generic_weight, plain_weight, role
from opblame.formats.mlir.origin_recovery import (
    Origins,
    generic_indexes,
    recover_origins,
    without_operand_origins,
)
from opblame.formats.mlir.outline import Outline
from opblame.formats.mlir.value_uses import ValueUses
from opblame.model.columns import Column, ColumnListing, Indexes, as_indexes, group_rows
from opblame.model.compilation import Basis, Line, Listing

_Nodes = tuple[int, ...]
_BASES: list[Basis | None] = [None, "exact", "inferred", "guessed"]

Resolve = Callable[[str], Origins]
"""Maps a location's text to the lines of the base stage that it names."""


def stated_origins(outline: Outline, resolve: Resolve) -> list[Origins]:
    """Returns the origins that each line's location states."""
    return outline.location_column.map(lambda text: resolve(text) if text else ()).tolist()


def _give_helpers_to_consumers(
    ops: list[str], nodes: Column[_Nodes], helpers: list[int], uses: ValueUses
) -> None:
    """Gives each helper the nodes of its consumers, since CSE may have left it another node's location."""
    for index in reversed(helpers):
        consumers = uses.consumers[index]
        # A splat is never copied to each consumer, so with one consumer its own location is right.
        if len(consumers) <= 1 and ops[index].endswith(".splat"):
            continue
        consumer_nodes = {node for consumer in consumers for node in nodes.values[nodes.ids[consumer]]}
        if consumer_nodes:
            nodes.put([index], [tuple(sorted(consumer_nodes))])


def link(
    outline: Outline, stated: list[Origins], base: Listing, unsure: Mapping[int, Basis] | None = None
) -> Listing:
    """Returns the listing of an outline, and infers the origins that are missing from `stated`.

    `unsure` has, by index, the basis of those stated origins that do not come from the compiler.
    """
    origins = without_operand_origins(outline, list(stated), base)
    is_stated = np.fromiter(map(bool, origins), bool, len(origins))
    bases = Column(_BASES, np.where(is_stated, _BASES.index("exact"), _BASES.index(None)))
    if not is_stated.any():
        nothing = Column.of(origins)
        return _assemble_columns(outline, nothing, bases, nothing)
    for index, basis in (unsure or {}).items():
        bases.ids[index] = _BASES.index(basis)

    # Constants are pooled, and belong to no node in particular.
    needs_origin = outline.op_column.array(lambda op: op != "" and role(op) is not Role.CONSTANT)
    lost = np.flatnonzero(needs_origin & ~is_stated).tolist()
    helpers = np.flatnonzero(outline.op_column.array(lambda op: role(op) is Role.HELPER)).tolist()
    uses = ValueUses(outline, lost + helpers)
    recover_origins(outline, origins, lost, uses)
    origin_column = Column.of(origins)
    is_recovered = origin_column.array(bool)[lost]
    bases.ids[lost] = np.where(is_recovered, _BASES.index("inferred"), _BASES.index(None))

    nodes = Column(list(map(base.nodes_of, origin_column.values)), origin_column.ids.copy())
    _give_helpers_to_consumers(outline.ops, nodes, helpers, uses)
    return _assemble_columns(outline, origin_column, bases, nodes)


def relinked(outline: Outline, links: list[Line]) -> Listing:
    """Returns a listing in which each line has the origins, the basis and the nodes of one of `links`."""
    return assemble(
        outline,
        origins=[line.origins for line in links],
        bases=[line.basis for line in links],
        nodes=[line.nodes for line in links],
    )


def _depths(parents: Indexes) -> Indexes:
    """Returns how deep each line is. One at the top has the depth 1."""
    ancestors = np.concatenate([[0], parents])  # They are by line number, so that line 0 leads to itself.
    depths = (np.arange(len(ancestors)) > 0).astype(np.intp)
    while ancestors.any():  # Each round doubles the distance to the ancestor.
        depths += depths[ancestors]
        ancestors = ancestors[ancestors]
    return depths[1:]


def _weights(outline: Outline) -> Indexes:
    ops = outline.op_column
    depths = _depths(outline.parent_array)
    first_rows, group_of_row = group_rows(ops.ids, depths)
    weights = as_indexes(list(map(plain_weight, ops.at(first_rows), depths[first_rows].tolist())))
    weights = weights[group_of_row]
    for index in generic_indexes(outline):
        weights[index] = generic_weight(outline.texts[index], int(depths[index]))
    return weights


def assemble(
    outline: Outline, origins: Sequence[Origins], bases: Sequence[Basis | None], nodes: Sequence[_Nodes]
) -> Listing:
    """Makes a listing from its columns. A line that starts no op has no origins, and its parent's nodes."""
    return _assemble_columns(outline, Column.of(origins), Column.of(bases), Column.of(nodes))


def _assemble_columns(
    outline: Outline, origins: Column[Origins], bases: Column[Basis | None], nodes: Column[_Nodes]
) -> Listing:
    ops = outline.op_column
    parents = outline.parent_array
    starts_op = ops.array(bool)
    origins = Column([*origins.values, ()], np.where(starts_op, origins.ids, len(origins.values)))
    bases = Column([*bases.values, None], np.where(starts_op, bases.ids, len(bases.values)))
    nodes_of_parents = np.where(parents, nodes.ids[parents - 1], len(nodes.values))
    nodes = Column([*nodes.values, ()], np.where(starts_op, nodes.ids, nodes_of_parents))

    weights = _weights(outline)
    rows, ids = group_rows(ops.ids, weights, origins.ids, bases.ids, nodes.ids)
    columns = (ops.at(rows), weights[rows].tolist(), origins.at(rows), bases.at(rows), nodes.at(rows))
    return ColumnListing(outline.texts, parents, Column(list(zip(*columns, strict=True)), ids))
