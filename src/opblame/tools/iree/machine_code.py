"""The `asm` stage: the compiled kernels, each instruction tied to its line of the LLVM dialect."""

from pathlib import Path

from opblame.formats.machine_code.elf import Binary, Function, read_binary
from opblame.formats.machine_code.instructions import basic_blocks
from opblame.model.compilation import Basis, Line
from opblame.runtime.sampler import ANONYMOUS
from opblame.tools.iree.phases import Phases

_SPACING = 1 << 28
"""Between the addresses of two binaries, which each start near zero."""


def _lines(function: Function, architecture: str, phases: Phases) -> list[Line]:
    """An instruction that LLVM left at line 0 takes a neighbour's line in its basic block, as inferred."""
    texts = [item.text for item in function.instructions]
    stated = [
        phases.base_lines[item.line]
        if item.column == phases.base_step and item.line < len(phases.base_lines)
        else 0
        for item in function.instructions
    ]
    origins = list(stated)
    for block in basic_blocks(architecture, [item.address for item in function.instructions], texts):
        known = next((stated[index] for index in block.indexes if stated[index]), 0)
        for index in block.indexes:
            origins[index] = known = stated[index] or known
    lines = []
    for item, text, given, origin in zip(function.instructions, texts, stated, origins, strict=True):
        line = Line(text, item.mnemonic)
        basis: Basis = "exact" if given else "inferred"
        lines.append(
            line._replace(origins=(origin,), basis=basis, nodes=phases.base[origin].nodes) if origin else line
        )
    return lines


def _moved(function: Function, shift: int) -> Function:
    items = function.instructions
    return Function(function.name, [n._replace(address=n.address + shift) for n in items] if shift else items)


class MachineCode:
    def __init__(self, paths: list[Path]) -> None:
        self._binaries = {path: binary for path in paths if (binary := read_binary(path))}
        self._loaded: dict[str, tuple[int, Binary] | None] = {}

    def __bool__(self) -> bool:
        return bool(self._binaries)

    def add_stage(self, phases: Phases) -> None:
        functions = (
            (_moved(function, index * _SPACING), _lines(function, binary.architecture, phases))
            for index, binary in enumerate(self._binaries.values())
            for function in binary.functions
        )
        architecture = next(iter(self._binaries.values())).architecture
        stage = phases.builder.add_functions(phases.base_name, architecture, functions)
        if not stage.ops_with_origin:
            phases.builder.about.notes.append(
                "the binary has no line table, so each launch's time stays on its leading line; "
                "leave out the flag that turns off --iree-llvmcpu-debug-symbols"
            )

    def address_of(self, file: str, offset: int) -> int | None:
        if file == ANONYMOUS:
            # The embedded loader's copy. Nothing else in the runtime makes code, but nothing names it either.
            binaries = list(self._binaries.values())
            return binaries[0].address_at(offset, in_file=False) if len(binaries) == 1 else None
        if file not in self._loaded:
            self._loaded[file] = self._identify(Path(file))
        if not (found := self._loaded[file]):
            return None
        address = found[1].address_at(offset)
        return None if address is None else found[0] * _SPACING + address

    def _identify(self, file: Path) -> tuple[int, Binary] | None:
        """The runtime loads a copy under a random name, so only the bytes tell which binary it is."""
        if file.name.startswith("iree_dylib_") and file.is_file():
            loaded = file.read_bytes()
            for index, (path, binary) in enumerate(self._binaries.items()):
                if path.read_bytes() == loaded:
                    return index, binary
        return None
