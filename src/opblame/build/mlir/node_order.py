"""Finds the nodes of ops that have no usable name, by their order: onnx-mlir keeps that of the model.

Each op is given the first node that can be its own, and then, from the other end, the last. Only where both
are the same does it get that node.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import groupby

from opblame.formats.mlir.onnx_dialect import onnx_type
from opblame.model.compilation import Listing
from opblame.model.op_kinds import CONTRACTIONS, HELPERS, kind_of_op

_PARTS = {
    "Conv": {"Im2Col": 0, "Conv": 1, "Gemm": 1, "MatMul": 1},
    "MatMul": {"MatMul": 0, "Gemm": 0},
    "BatchNormalization": {"BatchNormalization": 0, "Mul": 0, "Add": 1},
    "Sum": {"Sum": 0, "Add": 0},
    "GlobalAveragePool": {"GlobalAveragePool": 0, "ReduceMean": 0},
    "GlobalMaxPool": {"GlobalMaxPool": 0, "ReduceMax": 0},
}
"""The ops that a type of node may become, each with its place among them."""

Slot = tuple[int, int]
"""A node's line, and a place among its ops."""


def _round(kind: str) -> int:
    """Heavy ops go first, since no pass adds one. They then fence in the others."""
    found = kind_of_op(kind)
    return 0 if found in CONTRACTIONS or kind == "Im2Col" else 2 if found in HELPERS else 1


def _earliest(kinds: Sequence[str], slots: dict[str, list[Slot]], after: Slot, before: Slot) -> list[int]:
    lines = []
    for kind in kinds:
        own = slots.get(kind, [])
        at = bisect_right(own, after)
        fits = at < len(own) and own[at] < before
        after = own[at] if fits else after
        lines.append(abs(after[0]) if fits else 0)
    return lines


def place_by_order(listing: Listing, ops: Sequence[tuple[str, tuple[int, ...]]]) -> dict[int, int]:
    """`ops` has each op's type and its lines, if they are known. Returns a line for others, by position."""
    kinds, known = [onnx_type(op) for op, _ in ops], [lines for _, lines in ops]
    found: dict[int, int] = {}
    for number in range(3):
        taken = {node for lines in known for line in lines for node in listing[line].nodes}
        slots: dict[str, list[Slot]] = {}
        for line, each in listing:
            if each.op and each.nodes and not taken.issuperset(each.nodes):
                for kind, place in _PARTS.get(onnx_type(each.op), {onnx_type(each.op): 0}).items():
                    slots.setdefault(kind, []).append((line, place))
        mirrored = {kind: [(-line, -place) for line, place in reversed(own)] for kind, own in slots.items()}
        for is_known, run in groupby(range(len(ops)), key=lambda index: bool(known[index])):
            indexes = list(run)
            wanted = [] if is_known else [index for index in indexes if _round(kinds[index]) == number]
            if not wanted:
                continue
            low = min(known[indexes[0] - 1]) if indexes[0] else 0
            high = max(known[indexes[-1] + 1]) if indexes[-1] + 1 < len(ops) else len(listing) + 1
            own_kinds = [kinds[index] for index in wanted]
            first = _earliest(own_kinds, slots, (low, 0), (high, 0))
            last = _earliest(own_kinds[::-1], mirrored, (-high, 0), (-low, 0))[::-1]
            found |= {index: a for index, a, b in zip(wanted, first, last, strict=True) if a and a == b}
        for index, line in found.items():
            known[index] = (line,)
    for index in range(1, len(ops) - 1):
        if not known[index] and _round(kinds[index]) == 2 and known[index - 1] == known[index + 1] != ():
            found[index] = listing.leading(known[index - 1])
    return found
