"""Finds the nodes of ops that have no usable name, by their order: onnx-mlir keeps that of the model.

Each op is given the first node that can be its own, and then, from the other end, the last. Only where both
are the same does it get that node.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import groupby
from typing import NamedTuple

from opblame.formats.mlir.onnx_dialect import onnx_type
from opblame.model.compilation import Listing
from opblame.model.op_kinds import CONTRACTIONS, HELPERS, kind_of_op

_DECOMPOSITIONS = {
    "Conv": {"Im2Col": 0, "Conv": 1, "Gemm": 1, "MatMul": 1},
    "MatMul": {"MatMul": 0, "Gemm": 0},
    "BatchNormalization": {"BatchNormalization": 0, "Mul": 0, "Add": 1},
    "Sum": {"Sum": 0, "Add": 0},
    "GlobalAveragePool": {"GlobalAveragePool": 0, "ReduceMean": 0},
    "GlobalMaxPool": {"GlobalMaxPool": 0, "ReduceMax": 0},
}
"""A node of each type may become ops of these types. The number is the op's position among them."""


class _Round(Enum):
    """Ops are placed in these rounds. Heavy ops go first, since no pass adds one, and fence in the others."""

    HEAVY = 0
    ORDINARY = 1
    HELPER = 2


class _Slot(NamedTuple):
    """A slot is a place in the model's order that one op can take."""

    line: int
    """This is the line of a node."""
    position: int = 0
    """This is the position among the ops that the node may become."""

    def mirrored(self) -> "_Slot":
        """Returns the slot with its order turned round, so that a search for the first finds the last."""
        return _Slot(-self.line, -self.position)


_SlotsByType = dict[str, list[_Slot]]
"""An op of each type can take one of these slots, which are sorted."""


class _Gap(NamedTuple):
    """A gap is a run of ops without lines, between two ops that have some."""

    ops: list[int]
    lower_bound: _Slot
    upper_bound: _Slot


def _round_of(op_type: str) -> _Round:
    kind = kind_of_op(op_type)
    if kind in CONTRACTIONS or op_type == "Im2Col":
        return _Round.HEAVY
    if kind in HELPERS:
        return _Round.HELPER
    return _Round.ORDINARY


def _free_slots(listing: Listing, lines_by_op: list[tuple[int, ...]]) -> _SlotsByType:
    """Returns the slots of the nodes that no op has yet."""
    taken_nodes = {node for lines in lines_by_op for number in lines for node in listing[number].nodes}
    slots: _SlotsByType = {}
    for number, line in listing:
        if line.op and line.nodes and not taken_nodes.issuperset(line.nodes):
            node_type = onnx_type(line.op)
            for op_type, position in _DECOMPOSITIONS.get(node_type, {node_type: 0}).items():
                slots.setdefault(op_type, []).append(_Slot(number, position))
    return slots


def _gaps(lines_by_op: list[tuple[int, ...]], line_count: int) -> Iterator[_Gap]:
    for has_lines, run in groupby(range(len(lines_by_op)), key=lambda op: bool(lines_by_op[op])):
        if has_lines:
            continue
        ops = list(run)
        op_before = ops[0] - 1
        op_after = ops[-1] + 1
        lowest_line = min(lines_by_op[op_before]) if op_before >= 0 else 0
        highest_line = max(lines_by_op[op_after]) if op_after < len(lines_by_op) else line_count + 1
        yield _Gap(ops, _Slot(lowest_line), _Slot(highest_line))


def _earliest_lines(op_types: Sequence[str], slots: _SlotsByType, after: _Slot, before: _Slot) -> list[int]:
    """Gives each op in turn its first slot after that of the op before. Returns each line, or 0."""
    lines = []
    for op_type in op_types:
        candidates = slots.get(op_type, [])
        position = bisect_right(candidates, after)
        if position < len(candidates) and candidates[position] < before:
            after = candidates[position]
            lines.append(abs(after.line))  # The line of a mirrored slot is negative.
        else:
            lines.append(0)
    return lines


def _place_round(
    listing: Listing, op_types: list[str], lines_by_op: list[tuple[int, ...]], current: _Round
) -> dict[int, int]:
    """Returns a line for each op of this round whose first and last possible nodes are the same."""
    slots = _free_slots(listing, lines_by_op)
    mirrored_slots = {
        op_type: [slot.mirrored() for slot in reversed(type_slots)] for op_type, type_slots in slots.items()
    }
    placed = {}
    for gap in _gaps(lines_by_op, len(listing)):
        ops = [op for op in gap.ops if _round_of(op_types[op]) is current]
        types = [op_types[op] for op in ops]
        earliest = _earliest_lines(types, slots, gap.lower_bound, gap.upper_bound)
        latest = _earliest_lines(
            types[::-1], mirrored_slots, gap.upper_bound.mirrored(), gap.lower_bound.mirrored()
        )
        for op, first, last in zip(ops, earliest, reversed(latest), strict=True):
            if first and first == last:
                placed[op] = first
    return placed


def place_by_order(listing: Listing, ops: Sequence[tuple[str, tuple[int, ...]]]) -> dict[int, int]:
    """Returns a line of the listing for those ops that have none and can be placed, by their position.

    `ops` has each op's type and its lines, which are empty if they are not known.
    """
    op_types = [onnx_type(op) for op, _ in ops]
    lines_by_op = [lines for _, lines in ops]
    placed: dict[int, int] = {}
    for current in _Round:
        for op, line in _place_round(listing, op_types, lines_by_op, current).items():
            placed[op] = line
            lines_by_op[op] = (line,)

    # A helper between two ops of the same lines was added for their sake.
    for op in range(1, len(ops) - 1):
        if lines_by_op[op] or _round_of(op_types[op]) is not _Round.HELPER:
            continue
        neighbour_lines = lines_by_op[op - 1]
        if neighbour_lines and neighbour_lines == lines_by_op[op + 1]:
            placed[op] = listing.leading(neighbour_lines)
    return placed
