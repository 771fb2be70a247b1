"""Walks a module of IREE's Python bindings. Only the worker may import this."""

from collections.abc import Iterator
from typing import Any

from iree.compiler import ir


def walk(module: Any) -> list[Any]:
    """Returns every op in pre-order: an op comes before those in its regions."""
    ops = []

    def visit(op: Any) -> Any:
        ops.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return ops


def block_arguments(op: Any) -> Iterator[Any]:
    """Yields the arguments of the blocks in the op's own regions."""
    for region in op.regions:
        for block in region.blocks:
            yield from block.arguments
