"""For the worker only, as it needs IREE's bindings."""

from typing import Any

from iree.compiler import ir


def walk(module: Any) -> list[Any]:
    """Every op, each before those that it holds."""
    ops = []

    def visit(op: Any) -> Any:
        ops.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return ops
