"""Infers the origins that a pass dropped, and removes those that it added by mistake.

Lists here are by the index of a line, which starts at 0. A parent and an origin are line numbers, which start
at 1.
"""

from collections.abc import Iterable

import numpy as np

from opblame.formats.mlir.op_roles import GENERIC, Role, fuses, role
from opblame.formats.mlir.outline import Outline
from opblame.formats.mlir.value_uses import Neighbours, ValueUses
from opblame.model.compilation import Listing

Origins = tuple[int, ...]
"""The lines of the base stage that an op came from."""


def generic_indexes(outline: Outline) -> list[int]:
    """Returns the index of each `linalg.generic`."""
    indexes: list[int] = np.flatnonzero(outline.op_column.array(GENERIC.__eq__)).tolist()
    return indexes


def _inherit_from_fused_ops(outline: Outline, origins: list[Origins], lost: list[int]) -> None:
    fused_ops = {op for op in outline.op_column.values if fuses(op) and role(op) >= Role.HELPER}
    if not fused_ops:
        return
    for index in lost:
        parent = outline.parents[index]
        if parent and outline.ops[parent - 1] in fused_ops:
            origins[index] = origins[parent - 1]


def _inherit_from_neighbours(
    origins: list[Origins],
    lost: Iterable[int],
    neighbours: Neighbours,
    roles: list[int],
    blocks: list[int] | None,
) -> None:
    """Gives each op the origins of the neighbour with the highest role, which must be above a constant's.

    With `blocks`, only the neighbours in the op's own block count.
    """
    constant = int(Role.CONSTANT)
    for index in lost:
        best_role = constant
        for neighbour in neighbours[index]:
            if roles[neighbour] <= best_role or not origins[neighbour]:
                continue
            if blocks is None or blocks[neighbour] == blocks[index]:
                best_role = roles[neighbour]
                origins[index] = origins[neighbour]


def recover_origins(outline: Outline, origins: list[Origins], lost: list[int], uses: ValueUses) -> None:
    """Gives each lost op the origins of a related op, and tries the surest relations first.

    Those are the fused op around it, its neighbours in the same block, its other neighbours, and its parent.
    Producers come before consumers, because the consumer of a loop's multiply-add is often the next node's.
    """
    _inherit_from_fused_ops(outline, origins, lost)
    roles: list[int] = outline.op_column.array(role, np.int8).tolist()
    for blocks in (uses.blocks, None):
        lost = [index for index in lost if not origins[index]]
        _inherit_from_neighbours(origins, lost, uses.producers, roles, blocks)
        lost = [index for index in lost if not origins[index]]
        _inherit_from_neighbours(origins, reversed(lost), uses.consumers, roles, blocks)
    parents = outline.parents
    for index in lost:
        if not origins[index] and parents[index]:
            origins[index] = origins[parents[index] - 1]


def without_operand_origins(outline: Outline, origins: list[Origins], base: Listing) -> list[Origins]:
    """Removes from each `linalg.generic` the origins that only produce its operands.

    MLIR folds a uniform operand into a generic, and then locates the generic at its other operands too. The
    ops in its body stay where they were. So an origin is a mere producer if none of them stems from it, while
    its work is found in another op. Whatever was made from the generic has the same wrong location.
    """
    generics = generic_indexes(outline)
    if all(len(origins[index]) < 2 for index in generics):
        return origins

    body_origins: dict[int, set[int]] = {index: set() for index in generics}
    computed: set[int] = set()  # These are the lines of the base whose work some op does.
    for op, parent, op_origins in zip(outline.ops, outline.parents, origins, strict=True):
        if parent - 1 in body_origins:
            body_origins[parent - 1].update(op_origins, (base[line].parent for line in op_origins))
        elif len(op_origins) == 1 and role(op) >= Role.REDUCE:
            computed.update(op_origins)
    computed.update(*body_origins.values())

    confirmed: dict[Origins, set[int]] = {}
    for index, in_body in body_origins.items():
        if not in_body.isdisjoint(origins[index]):
            confirmed.setdefault(origins[index], set()).update(in_body)
    corrected = {
        stated: tuple(line for line in stated if line in in_body or line not in computed)
        for stated, in_body in confirmed.items()
    }
    return [corrected.get(stated, stated) for stated in origins]
