"""Cuts a function of an MLIR module, inside the worker that holds the bindings. It knows no dialect.

A value is `arg3`, or `7:1` for result 1 of op 7 of the function's body.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from iree.compiler import ir, passmanager

from opblame.formats.mlir.source_nodes import element_dtype
from opblame.formats.seeded_values import seeded_like
from opblame.model.dtypes import dtype_named


def _nested(op: Any) -> Iterator[Any]:
    yield op
    for region in op.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield from _nested(inner.operation)


def _function(module: Any, name: str) -> Any:
    return ir.SymbolTable(module.operation)[name].operation


def _values(block: Any) -> dict[str, Any]:
    values = {f"arg{index}": value for index, value in enumerate(block.arguments)}
    for number, op in enumerate(block.operations):
        values |= {f"{number}:{index}": value for index, value in enumerate(op.results)}
    return values


def describe(module: Any, function: str) -> dict[str, Any]:
    """Each op of the body, the last being the return, with the values that it reads and makes."""
    blocks = _function(module, function).regions[0].blocks
    values = _values(blocks[0])
    names = {value: name for name, value in values.items()}
    ops = [
        [
            op.operation.name,
            [names[value] for inner in _nested(op.operation) for value in inner.operands if value in names],
            [names[value] for value in op.results],
        ]
        for op in blocks[0].operations
    ]
    return {
        "blocks": len(blocks),
        "ops": ops,
        "types": {name: str(value.type) for name, value in values.items()},
    }


def _make_up(module: Any, random: np.random.Generator) -> None:
    for op in _nested(module.operation):
        for name in [op.attributes[index].name for index in range(len(op.attributes))]:
            old = op.attributes[name]
            is_resource = isinstance(old, ir.DenseResourceElementsAttr)
            if not is_resource and not (isinstance(old, ir.DenseElementsAttr) and not old.is_splat):
                continue
            kind = ir.ShapedType(old.type)
            if not isinstance(kind.element_type, ir.FloatType) and name not in ("value", "initial_value"):
                continue  # Strides and the like.
            dtype = dtype_named(element_dtype(str(kind.element_type)) or "uint8")
            try:
                like = np.array(old)
            except (TypeError, ValueError):
                like = np.zeros(0)
            if like.dtype != dtype:  # The bindings cannot read it, so its size is a guess.
                like = random.normal(0, 40 if dtype.kind in "iu" else 0.05, kind.shape).astype(dtype)
            made = np.ascontiguousarray(seeded_like(like, random))
            op.attributes[name] = ir.DenseElementsAttr.get(
                made.view(np.uint8), type=kind.element_type, shape=kind.shape
            )


def cut(
    module: Any,
    function: str,
    ops: dict[str, str],
    inputs: list[str],
    outputs: list[str],
    seed: int | None,
    path: str,
) -> None:
    """Spoils `module`. `ops` has the node's name for each op that stays, by its number."""
    old = _function(module, function)
    body = old.regions[0].blocks[0]
    values, members = _values(body), list(body.operations)
    with module.context, ir.Location.unknown():
        signature = ir.FunctionType.get(*([values[name].type for name in side] for side in (inputs, outputs)))
        attributes = {"sym_name": ir.StringAttr.get(function), "function_type": ir.TypeAttr.get(signature)}
        new = ir.Operation.create(old.name, attributes=attributes, regions=1, ip=ir.InsertionPoint(old))
        block = new.regions[0].blocks.append(*signature.inputs)
        for name, argument in zip(inputs, block.arguments, strict=True):
            values[name].replace_all_uses_with(argument)
        for number, name in ops.items():
            block.append(members[int(number)])
            if name:
                members[int(number)].operation.location = ir.Location.name(name)
        returned = [values[name] for name in outputs]
        ir.Operation.create(members[-1].operation.name, operands=returned, ip=ir.InsertionPoint(block))
        old.erase()
        for op in module.body.operations:
            if "sym_name" in op.attributes and op.operation != new.operation:
                op.attributes["sym_visibility"] = ir.StringAttr.get("private")
        with suppress(ir.MLIRError):  # An op of an unknown dialect may hide a use.
            passmanager.PassManager.parse("builtin.module(symbol-dce)").run(module.operation)
        for op in _nested(module.operation):  # Other locations hold the paths of the user's machine.
            named = isinstance(op.location, ir.NameLoc)
            op.location = ir.Location.name(op.location.name_str) if named else ir.Location.unknown()
            for argument in (a for region in op.regions for each in region.blocks for a in each.arguments):
                argument.set_location(ir.Location.unknown())
        if seed is not None:
            _make_up(module, np.random.default_rng(seed))
    with Path(path).open("wb") as file:
        module.operation.print(file=file, binary=True, enable_debug_info=True)
