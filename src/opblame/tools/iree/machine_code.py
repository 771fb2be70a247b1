"""Makes the `asm` stage: the compiled kernels, with each instruction matched to its line of LLVM dialect."""

from pathlib import Path
from typing import NamedTuple

from opblame.formats.machine_code.elf import Binary, Function, read_binary
from opblame.formats.machine_code.instructions import basic_blocks
from opblame.model.compilation import Basis, Line
from opblame.runtime.sampler import ANONYMOUS
from opblame.tools.iree.phases import Phases

_BINARY_SPACING = 1 << 28
"""Every binary's addresses start near zero, so `asm` places the binaries this far apart."""


class _PlacedBinary(NamedTuple):
    path: Path
    binary: Binary
    offset: int
    """What `asm` adds to the binary's addresses."""


def _stated_origins(function: Function, phases: Phases) -> list[int]:
    """Returns each instruction's line of the last phase, or 0 where the line table has no stamp of that."""
    origins = []
    for instruction in function.instructions:
        # A stamp's line is the op's number, and its column is the step.
        is_stamp = instruction.column == phases.base_step and instruction.line < len(phases.base_lines)
        origins.append(phases.base_lines[instruction.line] if is_stamp else 0)
    return origins


def _instruction_lines(function: Function, architecture: str, phases: Phases) -> list[Line]:
    """Returns the function's lines of `asm`.

    An instruction that LLVM left at line 0 takes a neighbour's line in its basic block, as inferred.
    """
    instructions = function.instructions
    texts = [instruction.text for instruction in instructions]
    addresses = [instruction.address for instruction in instructions]
    stated = _stated_origins(function, phases)
    origins = list(stated)
    for block in basic_blocks(architecture, addresses, texts):
        neighbour = next((stated[index] for index in block.indexes if stated[index]), 0)
        for index in block.indexes:
            neighbour = stated[index] or neighbour
            origins[index] = neighbour

    lines = []
    for index, instruction in enumerate(instructions):
        if origin := origins[index]:
            basis: Basis = "exact" if stated[index] else "inferred"
            nodes = phases.base[origin].nodes
            lines.append(
                Line(texts[index], instruction.mnemonic, origins=(origin,), basis=basis, nodes=nodes)
            )
        else:
            lines.append(Line(texts[index], instruction.mnemonic))
    return lines


def _shifted(function: Function, offset: int) -> Function:
    """Returns the function with `offset` added to its addresses."""
    if not offset:
        return function
    instructions = [
        instruction._replace(address=instruction.address + offset) for instruction in function.instructions
    ]
    return Function(function.name, instructions)


class MachineCode:
    """The binaries that hold a module's kernels. It is false if none of them can be read."""

    def __init__(self, paths: list[Path]) -> None:
        self._binaries: list[_PlacedBinary] = []
        for path in paths:
            if binary := read_binary(path):
                self._binaries.append(_PlacedBinary(path, binary, len(self._binaries) * _BINARY_SPACING))
        self._by_loaded_file: dict[str, _PlacedBinary | None] = {}

    def __bool__(self) -> bool:
        return bool(self._binaries)

    def add_stage(self, phases: Phases) -> None:
        """Adds `asm`, whose origins are lines of the last phase."""
        functions = (
            (_shifted(function, offset), _instruction_lines(function, binary.architecture, phases))
            for _, binary, offset in self._binaries
            for function in binary.functions
        )
        architecture = self._binaries[0].binary.architecture
        stage = phases.builder.add_functions(phases.base_name, architecture, functions)
        if not stage.ops_with_origin:
            phases.builder.about.notes.append(
                "the binary has no line table, so each launch's time stays on its leading line; "
                "leave out the flag that turns off --iree-llvmcpu-debug-symbols"
            )

    def address_of(self, file: str, offset: int) -> int | None:
        """Returns the address in `asm` of an offset in a file that the runtime had mapped."""
        if file == ANONYMOUS:
            # This is the embedded loader's copy. Nothing else in the runtime makes code, but nothing says
            # which binary it is either.
            if len(self._binaries) != 1:
                return None
            return self._binaries[0].binary.address_at(offset, in_file=False)
        if file not in self._by_loaded_file:
            self._by_loaded_file[file] = self._identify(Path(file))
        placed = self._by_loaded_file[file]
        if placed is None:
            return None
        address = placed.binary.address_at(offset)
        return None if address is None else placed.offset + address

    def _identify(self, file: Path) -> _PlacedBinary | None:
        """Returns the binary that `file` is a copy of. The runtime names it at random, so only bytes tell."""
        if file.name.startswith("iree_dylib_") and file.is_file():
            content = file.read_bytes()
            for placed in self._binaries:
                if placed.path.read_bytes() == content:
                    return placed
        return None
