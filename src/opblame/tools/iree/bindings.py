"""The worker that holds IREE's Python bindings. It imports models, and prints and stamps modules.

Modules go from phase to phase as bytecode, which is fast with large constants and loses nothing.
"""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

from iree.compiler import ir

from opblame.model.errors import OpblameError
from opblame.runtime.host.server import serve
from opblame.tools.iree.stamps import MAX_PRINTED_ELEMENTS, label, stamp_file
from opblame.tools.iree.walk import block_arguments, walk

_TYPE_ATTRIBUTE_OF_IMPORT = {
    "hal.tensor.import": "target_encoding",
    "stream.tensor.import": "result_encoding",
}
_LINE_AND_COLUMN = re.compile(r'":([1-9]\d*:\d+)')
_MAX_REASON_LENGTH = 300


def _has_body(function: Any) -> bool:
    return len(function.regions[0].blocks) > 0


def _is_public(function: Any) -> bool:
    attributes = function.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"


def _arguments(function: Any) -> Any:
    return function.regions[0].blocks[0].arguments


def _argument_type(argument: Any, functions: dict[str, Any]) -> str:
    """Returns the type of a function's argument.

    A partly compiled module takes buffer views. Their tensor types stand on the ops that import them, which
    may be in one of the `functions` that it calls.
    """
    declared = str(argument.type)
    if declared != "!hal.buffer_view":
        return declared
    for use in argument.uses:
        consumer = use.owner.operation
        if consumer.name in _TYPE_ATTRIBUTE_OF_IMPORT:
            return str(consumer.attributes[_TYPE_ATTRIBUTE_OF_IMPORT[consumer.name]])
        if not consumer.name.endswith(".call"):
            continue
        callee = functions.get(consumer.attributes["callee"].value)
        if callee is not None and _has_body(callee):
            unvisited = {name: function for name, function in functions.items() if function is not callee}
            return _argument_type(_arguments(callee)[use.operand_number], unvisited)
    return declared


def _parse_error(error: Any, shown: str) -> OpblameError:
    """Words the parser's first diagnostic."""
    where = shown
    diagnostic = next(iter(error.error_diagnostics), None)
    if diagnostic:
        reason = diagnostic.message[:_MAX_REASON_LENGTH]
        if position := _LINE_AND_COLUMN.search(str(diagnostic.location)):
            where = f"{shown}:{position[1]}"
    else:
        reason = error.message
    return OpblameError(
        f"{where}: IREE cannot read this MLIR: {reason}",
        "check that the file is whole, and in dialects that this IREE knows",
    )


class Bindings:
    """Holds one module at a time. The session calls these methods by name."""

    def __init__(self) -> None:
        self._module: Any = None

    def prepare_onnx(self) -> None:
        """Imports onnx. That takes a second, which can pass while the caller reads the model."""
        import_module("opblame.tools.iree.onnx_import")

    def import_onnx(self, **arguments: Any) -> dict[str, Any] | None:
        """Imports an ONNX model. On failure, it returns the `node` that it was at and the `reason`."""
        from opblame.tools.iree.onnx_import import ImportFailure, import_model

        try:
            self._module = import_model(**arguments)
        except ImportFailure as failure:
            return {"node": failure.node, "reason": failure.reason}
        return None

    def load(self, path: str, shown: str) -> None:
        """Parses a file of MLIR text or bytecode. An error calls it `shown`."""
        context = ir.Context()
        context.allow_unregistered_dialects = True
        try:
            self._module = ir.Module.parseFile(path, context)
        except ir.MLIRError as error:
            raise _parse_error(error, shown) from error

    def functions(self) -> dict[str, dict[str, list[str]]]:
        """Returns the public functions by name, with the types of their `inputs` and `results`."""
        functions = {
            op.attributes["sym_name"].value: op.operation
            for op in self._module.body.operations
            if "function_type" in op.attributes and "sym_name" in op.attributes
        }
        signatures = {}
        for name, function in functions.items():
            if _has_body(function) and _is_public(function):
                function_type = ir.TypeAttr(function.attributes["function_type"]).value
                signatures[name] = {
                    "inputs": [_argument_type(argument, functions) for argument in _arguments(function)],
                    "results": [str(result) for result in function_type.results],
                }
        return signatures

    def save(self, path: str) -> None:
        """Writes the module as text, which other releases read too."""
        with Path(path).open("wb") as file:
            self._module.operation.print(file=file, binary=True)

    def describe(self, function: str) -> dict[str, Any]:
        """Returns the dataflow of a function's body."""
        from opblame.tools.iree.function_cutting import describe

        return describe(self._module, function)

    def cut(self, **arguments: Any) -> None:
        """Writes a part of a function as a module of its own. The module must be loaded again after it."""
        from opblame.tools.iree.function_cutting import cut

        cut(self._module, **arguments)

    def stamp(self, step: int, text: str, bytecode: str) -> list[int]:
        """Prints the module to `text`, then writes it to `bytecode` with the stamps of `step`.

        Ops are numbered from 1. Returns the number of each op's parent, which is 0 for the module.
        """
        ops = walk(self._module)
        old_locations = [op.location for op in ops]
        with self._module.context:
            parents = _label_ops(ops, old_locations)
            self._print_with_locations(Path(text))
            _stamp_ops(ops, old_locations, step)
        with Path(bytecode).open("wb") as file:
            self._module.operation.write_bytecode(file)
        return parents

    def _print_with_locations(self, path: Path) -> None:
        with path.open("wb") as file:
            self._module.operation.print(
                file=file,
                binary=True,
                enable_debug_info=True,
                use_local_scope=True,
                large_elements_limit=MAX_PRINTED_ELEMENTS,
            )


def _label_ops(ops: list[Any], old_locations: list[Any]) -> list[int]:
    """Wraps each op's location in a label with its number. Returns the number of each op's parent."""
    number_of_label = {}
    for number, (op, old_location) in enumerate(zip(ops, old_locations, strict=True), 1):
        name = label(number)
        op.location = ir.Location.name(name, old_location)
        number_of_label[name] = number
    return [0, *(number_of_label[op.parent.location.name_str] for op in ops[1:])]


def _stamp_ops(ops: list[Any], old_locations: list[Any], step: int) -> None:
    """Replaces the location of each op, and of its blocks' arguments, with its stamp."""
    for number, (op, old_location) in enumerate(zip(ops, old_locations, strict=True), 1):
        stamp = ir.Location.file(stamp_file(step), number, step)
        # An LLVM function's location holds its debug scope, without which there is no DWARF.
        has_debug_scope = op.name == "llvm.func" and "di_subprogram" in str(old_location)
        op.location = old_location if has_debug_scope else stamp
        for argument in block_arguments(op):
            argument.set_location(stamp)


if __name__ == "__main__":
    serve(Bindings())
