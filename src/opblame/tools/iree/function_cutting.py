"""Cuts a function of an MLIR module, inside the worker that holds the bindings. It knows no dialect.

A value is named `arg3` if it is an argument, or `7:1` if it is result 1 of op 7 of the function's body.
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
from opblame.tools.iree.walk import block_arguments

_GUESSED_INTEGER_DEVIATION = 40
_GUESSED_FLOAT_DEVIATION = 0.05
"""These standard deviations stand in for the magnitude of a weight that the bindings cannot read."""


def _nested_ops(op: Any) -> Iterator[Any]:
    """Yields the op, and then all the ops in its regions."""
    yield op
    for region in op.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield from _nested_ops(inner.operation)


def _find_function(module: Any, name: str) -> Any:
    return ir.SymbolTable(module.operation)[name].operation


def _values_by_name(block: Any) -> dict[str, Any]:
    values = {f"arg{index}": value for index, value in enumerate(block.arguments)}
    for number, op in enumerate(block.operations):
        for index, result in enumerate(op.results):
            values[f"{number}:{index}"] = result
    return values


def describe(module: Any, function: str) -> dict[str, Any]:
    """Returns a function's number of `blocks`, and the `ops` and the values' `types` of its first block.

    The last op is the return. An op's inputs include the values that its regions capture.
    """
    blocks = _find_function(module, function).regions[0].blocks
    values = _values_by_name(blocks[0])
    names = {value: name for name, value in values.items()}
    ops = []
    for op in blocks[0].operations:
        operands = [value for inner in _nested_ops(op.operation) for value in inner.operands]
        inputs = [names[value] for value in operands if value in names]
        outputs = [names[value] for value in op.results]
        ops.append({"type": op.operation.name, "inputs": inputs, "outputs": outputs})
    types = {name: str(value.type) for name, value in values.items()}
    return {"blocks": len(blocks), "ops": ops, "types": types}


def cut(
    module: Any,
    function: str,
    ops: dict[str, str],
    inputs: list[str],
    outputs: list[str],
    seed: int | None,
    path: str,
) -> None:
    """Reduces `module` in place to a part of one function, and writes it to `path`.

    `ops` maps the number of each op that stays to its node's name. With a `seed`, weights are made up.
    """
    with module.context, ir.Location.unknown():
        piece = _replace_function(module, function, ops, inputs, outputs)
        _remove_unused_symbols(module, piece)
        _strip_file_locations(module)
        if seed is not None:
            _replace_weights(module, np.random.default_rng(seed))
    with Path(path).open("wb") as file:
        module.operation.print(file=file, binary=True, enable_debug_info=True)


def _replace_function(
    module: Any, function: str, ops: dict[str, str], inputs: list[str], outputs: list[str]
) -> Any:
    """Moves `ops` into a new function of the same name, erases the old one, and returns the new one."""
    old_function = _find_function(module, function)
    old_body = old_function.regions[0].blocks[0]
    old_ops = list(old_body.operations)
    values = _values_by_name(old_body)

    input_types = [values[name].type for name in inputs]
    output_types = [values[name].type for name in outputs]
    signature = ir.FunctionType.get(input_types, output_types)
    attributes = {"sym_name": ir.StringAttr.get(function), "function_type": ir.TypeAttr.get(signature)}
    new_function = ir.Operation.create(
        old_function.name, attributes=attributes, regions=1, ip=ir.InsertionPoint(old_function)
    )
    body = new_function.regions[0].blocks.append(*signature.inputs)

    for name, argument in zip(inputs, body.arguments, strict=True):
        values[name].replace_all_uses_with(argument)
    for number, node_name in ops.items():
        op = old_ops[int(number)]  # JSON has made strings of the keys.
        body.append(op)
        if node_name:
            op.operation.location = ir.Location.name(node_name)
    return_op_name = old_ops[-1].operation.name
    returned = [values[name] for name in outputs]
    ir.Operation.create(return_op_name, operands=returned, ip=ir.InsertionPoint(body))
    old_function.erase()
    return new_function


def _remove_unused_symbols(module: Any, entry: Any) -> None:
    for op in module.body.operations:
        if "sym_name" in op.attributes and op.operation != entry.operation:
            op.attributes["sym_visibility"] = ir.StringAttr.get("private")
    with suppress(ir.MLIRError):  # An op of an unknown dialect may hide a use.
        passmanager.PassManager.parse("builtin.module(symbol-dce)").run(module.operation)


def _strip_file_locations(module: Any) -> None:
    """Keeps only the locations that are names, since the others hold paths of the user's machine."""
    for op in _nested_ops(module.operation):
        if isinstance(op.location, ir.NameLoc):
            op.location = ir.Location.name(op.location.name_str)
        else:
            op.location = ir.Location.unknown()
        for argument in block_arguments(op):
            argument.set_location(ir.Location.unknown())


def _replace_weights(module: Any, random: np.random.Generator) -> None:
    for op in _nested_ops(module.operation):
        names = [op.attributes[index].name for index in range(len(op.attributes))]
        for name in names:
            if _is_weight(name, op.attributes[name]):
                op.attributes[name] = _made_up_weight(op.attributes[name], random)


def _is_weight(name: str, attribute: Any) -> bool:
    is_resource = isinstance(attribute, ir.DenseResourceElementsAttr)
    is_dense = isinstance(attribute, ir.DenseElementsAttr) and not attribute.is_splat
    if not (is_resource or is_dense):
        return False
    is_float = isinstance(ir.ShapedType(attribute.type).element_type, ir.FloatType)
    # Integers under any other name are strides and the like.
    return is_float or name in ("value", "initial_value")


def _made_up_weight(attribute: Any, random: np.random.Generator) -> Any:
    """Returns an attribute of the same type, with random values like the weight's."""
    tensor_type = ir.ShapedType(attribute.type)
    dtype = dtype_named(element_dtype(str(tensor_type.element_type)) or "uint8")
    try:
        template = np.array(attribute)
    except (TypeError, ValueError):
        template = np.zeros(0)
    if template.dtype != dtype:  # The bindings cannot read it, so its magnitude is a guess.
        deviation = _GUESSED_INTEGER_DEVIATION if dtype.kind in "iu" else _GUESSED_FLOAT_DEVIATION
        template = random.normal(0, deviation, tensor_type.shape).astype(dtype)
    values = np.ascontiguousarray(seeded_like(template, random))
    return ir.DenseElementsAttr.get(
        values.view(np.uint8), type=tensor_type.element_type, shape=tensor_type.shape
    )
