"""Turns an outline into a listing whose ops know their origins and their nodes.

This runs on a million lines, so it works on whole columns with `map` in place of Python's loops.
"""

from collections.abc import Callable, Mapping
from operator import not_

from opblame.formats.mlir.op_roles import Role, generic_weight, plain_weight, role
from opblame.formats.mlir.origin_recovery import (
    DefUse,
    Origins,
    generic_indexes,
    indexes_where,
    recover_origins,
    without_operand_origins,
)
from opblame.formats.mlir.syntax import Outline
from opblame.model.compilation import Basis, Line, Listing, new_line

Resolve = Callable[[str], Origins]
"""Maps a location's text to the lines of the base stage that it names."""


def stated_origins(outline: Outline, resolve: Resolve) -> list[Origins]:
    """Returns the origins that each line's location states."""
    return [resolve(location) if location else () for location in outline.locations]


def _ops_without_origin(ops: list[str], origins: list[Origins]) -> list[int]:
    """Returns their indexes. Constants are left out: they are pooled, and belong to no node in particular."""
    op_names = {op for op in set(ops) if op and role(op) is not Role.CONSTANT}
    return [index for index in indexes_where(map(not_, origins)) if ops[index] in op_names]


def _helper_ops(ops: list[str]) -> list[int]:
    """Returns the indexes of the ops that only make storage for other ops."""
    op_names = {op for op in set(ops) if op and role(op) is Role.HELPER}
    if not op_names:
        return []
    return list(indexes_where(map(op_names.__contains__, ops)))


def _give_helpers_to_consumers(
    ops: list[str], nodes: list[tuple[int, ...]], helpers: list[int], def_use: DefUse
) -> None:
    """Gives each helper the nodes of its consumers, since CSE may have left it another node's location."""
    for index in reversed(helpers):
        consumers = def_use.consumers[index]
        # A splat is never copied to each consumer, so with one consumer its own location is right.
        if len(consumers) <= 1 and ops[index].endswith(".splat"):
            continue
        consumer_nodes = {node for consumer in consumers for node in nodes[consumer]}
        if consumer_nodes:
            nodes[index] = tuple(sorted(consumer_nodes))


def link(
    outline: Outline, stated: list[Origins], base: Listing, unsure: Mapping[int, Basis] | None = None
) -> Listing:
    """Returns the listing of an outline, and infers the origins that are missing from `stated`.

    `unsure` has, by index, the basis of those stated origins that do not come from the compiler.
    """
    origins = without_operand_origins(outline, list(stated), base)
    bases: list[Basis | None] = ["exact" if lines else None for lines in origins]
    if not any(origins):
        return assemble(outline, origins, bases, nodes=[()] * len(origins))
    for index, basis in (unsure or {}).items():
        bases[index] = basis

    lost = _ops_without_origin(outline.ops, origins)
    helpers = _helper_ops(outline.ops)
    def_use = DefUse(outline, lost + helpers)
    if lost:
        recover_origins(outline, origins, lost, def_use)
    for index in lost:
        bases[index] = "inferred" if origins[index] else None

    nodes_by_origins = {lines: base.nodes_of(lines) for lines in set(origins)}
    nodes = list(map(nodes_by_origins.__getitem__, origins))
    _give_helpers_to_consumers(outline.ops, nodes, helpers, def_use)
    return assemble(outline, origins, bases, nodes)


def relinked(outline: Outline, links: list[Line]) -> Listing:
    """Returns a listing in which each line has the origins, the basis and the nodes of one of `links`."""
    return assemble(
        outline,
        origins=[line.origins for line in links],
        bases=[line.basis for line in links],
        nodes=[line.nodes for line in links],
    )


def _weights(outline: Outline) -> list[int]:
    depths = [0]  # They are by line number, so that a top-level op finds its parent at 0.
    for parent in outline.parents:
        depths.append(depths[parent] + 1)
    weights = list(map(plain_weight, outline.ops, depths[1:]))
    for index in generic_indexes(outline.ops):
        weights[index] = generic_weight(outline.texts[index], depths[index + 1])
    return weights


def assemble(
    outline: Outline, origins: list[Origins], bases: list[Basis | None], nodes: list[tuple[int, ...]]
) -> Listing:
    """Makes a listing from its columns. A line that starts no op has no origins, and its parent's nodes."""
    origins = list(origins)
    bases = list(bases)
    nodes = list(nodes)
    parents = outline.parents
    for index in indexes_where(map(not_, outline.ops)):
        origins[index] = ()
        bases[index] = None
        nodes[index] = nodes[parents[index] - 1] if parents[index] else ()
    rows = zip(outline.texts, outline.ops, parents, _weights(outline), origins, bases, nodes, strict=True)
    return Listing(list(map(new_line, rows)))
