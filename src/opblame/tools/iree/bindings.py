"""The worker that holds IREE's Python bindings: it imports models, and prints and stamps modules.

Modules go from phase to phase as bytecode, which is fast with large constants and loses nothing.
"""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

from iree.compiler import ir

from opblame.model.errors import OpblameError
from opblame.runtime.host.server import serve
from opblame.tools.iree.stamps import ELIDE_ABOVE, label, stamp_file
from opblame.tools.iree.walk import walk


def _tensor_type(argument: Any, functions: dict[str, Any]) -> str:
    """A module that is compiled in part takes buffer views. Their types stand where they are imported."""
    for use in argument.uses if str(argument.type) == "!hal.buffer_view" else ():
        op = use.owner.operation
        if op.name in ("hal.tensor.import", "stream.tensor.import"):
            return str(op.attributes["target_encoding" if op.name.startswith("hal") else "result_encoding"])
        callee = functions.get(op.attributes["callee"].value) if op.name.endswith(".call") else None
        if callee is not None and len(callee.regions[0].blocks):
            others = {name: other for name, other in functions.items() if other is not callee}
            return _tensor_type(callee.regions[0].blocks[0].arguments[use.operand_number], others)
    return str(argument.type)


class Bindings:
    def __init__(self) -> None:
        self._module: Any = None

    def prepare_onnx(self) -> None:
        """Importing onnx takes a second, which can pass while the caller reads the model."""
        import_module("opblame.tools.iree.onnx_import")

    def import_onnx(self, **arguments: Any) -> list[Any] | None:
        """On failure, the node that was being imported and the reason."""
        from opblame.tools.iree.onnx_import import ImportFailure, import_model

        try:
            self._module = import_model(**arguments)
        except ImportFailure as failure:
            return list(failure.args)
        return None

    def load(self, path: str, shown: str) -> None:
        context = ir.Context()
        context.allow_unregistered_dialects = True
        try:
            self._module = ir.Module.parseFile(path, context)
        except ir.MLIRError as error:
            first = next(iter(error.error_diagnostics), None)
            place = re.search(r'":([1-9]\d*:\d+)', str(first.location)) if first else None
            where = f"{shown}:{place[1]}" if place else shown
            raise OpblameError(
                f"{where}: IREE cannot read this MLIR: {first.message[:300] if first else error.message}",
                "check that the file is whole, and in dialects that this IREE knows",
            ) from error

    def functions(self) -> dict[str, dict[str, list[str]]]:
        """The public functions, with the types of their arguments and results."""
        functions = {
            view.attributes["sym_name"].value: view.operation
            for view in self._module.body.operations
            if "function_type" in view.attributes and "sym_name" in view.attributes
        }
        return {
            name: {
                "inputs": [_tensor_type(value, functions) for value in op.regions[0].blocks[0].arguments],
                "results": list(map(str, ir.TypeAttr(op.attributes["function_type"]).value.results)),
            }
            for name, op in functions.items()
            if len(op.regions[0].blocks)
            and ("sym_visibility" not in op.attributes or op.attributes["sym_visibility"].value == "public")
        }

    def save(self, path: str) -> None:
        """As text, which other releases read too."""
        with Path(path).open("wb") as file:
            self._module.operation.print(file=file, binary=True)

    def describe(self, function: str) -> dict[str, Any]:
        from opblame.tools.iree.function_cutting import describe

        return describe(self._module, function)

    def cut(self, **arguments: Any) -> None:
        from opblame.tools.iree.function_cutting import cut

        cut(self._module, **arguments)

    def stamp(self, step: int, text: str, bytecode: str) -> list[int]:
        """Prints the module, then writes it with new locations. Gives the number of each op's parent."""
        ops = walk(self._module)
        originals = [op.location for op in ops]
        with self._module.context:
            for number, (op, original) in enumerate(zip(ops, originals, strict=True), 1):
                op.location = ir.Location.name(label(number), original)
            numbers = {label(number): number for number in range(1, len(ops) + 1)}
            parents = [0, *(numbers[op.parent.location.name_str] for op in ops[1:])]
            with Path(text).open("wb") as file:
                self._module.operation.print(
                    file=file,
                    binary=True,
                    enable_debug_info=True,
                    use_local_scope=True,
                    large_elements_limit=ELIDE_ABOVE,
                )
            for number, (op, original) in enumerate(zip(ops, originals, strict=True), 1):
                # An LLVM function's location holds its debug scope, without which there is no DWARF.
                keep = op.name == "llvm.func" and "di_subprogram" in str(original)
                location = ir.Location.file(stamp_file(step), number, step)
                op.location = original if keep else location
                for region in op.regions:
                    for block in region.blocks:
                        for argument in block.arguments:
                            argument.set_location(location)
        with Path(bytecode).open("wb") as file:
            self._module.operation.write_bytecode(file)
        return parents


if __name__ == "__main__":
    serve(Bindings())
