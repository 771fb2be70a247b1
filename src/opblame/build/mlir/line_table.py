"""Matches a binary's instructions to the lines of IR that its line table names.

An instruction at line 0 has no origin. It is not given the line of a neighbour.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from opblame.build.mlir.dump_linker import DumpLinker
from opblame.build.mlir.source_stage import source_of_names
from opblame.formats.machine_code.elf import Binary, Function, Instruction
from opblame.formats.mlir.locations import FilePlace, LocationIndex
from opblame.formats.mlir.onnx_dialect import SourceLines
from opblame.formats.mlir.op_roles import Role, role
from opblame.model.compilation import SOURCE, Basis, Line
from opblame.model.errors import OpblameError
from opblame.model.notes import Alarm

_MARKERS_FILE = "onnx-mlir-instrument.mlir"
"""onnx-mlir locates the markers of its timers in a file of this name, which is none of the stages."""


class _ListedFunction(NamedTuple):
    """This is a function of the binary, with a line of `asm` for each of its instructions."""

    function: Function
    lines: list[Line]


def _place(instruction: Instruction) -> FilePlace:
    return FilePlace(instruction.file, instruction.line, instruction.column)


def _has_line(instruction: Instruction) -> bool:
    """Says whether the line table has a real line for it. MLIR 19 puts every prologue on line 1."""
    is_prologue = instruction.line == 1 and not instruction.column and instruction.file.endswith(".mlir")
    return bool(instruction.line) and not is_prologue


def places_in(binary: Binary) -> set[FilePlace]:
    """Returns all the places that the binary's line table points to."""
    return {
        _place(instruction)
        for function in binary.functions
        for instruction in function.instructions
        if _has_line(instruction) and instruction.file != _MARKERS_FILE
    }


def start_from_binary(linker: DumpLinker, binary: Binary, title: str) -> None:
    """Makes the `source` stage of an import that has no IR.

    Its nodes are the lines that the line table names, or the functions if there is no line table.
    """
    all_places = {FilePlace(place.file, place.line) for place in places_in(binary)}
    mlir_places = {place for place in all_places if place.file.endswith(".mlir")}
    places = sorted(mlir_places or all_places)
    if places:
        node_types = {f"{place.file}:{place.line}": "line" for place in places}
    else:
        node_types = {function.name: "function" for function in binary.functions}
    nodes, listing = source_of_names(node_types)
    linker.start(title, nodes, listing, keys=[(place, number) for number, place in enumerate(places, 1)])


class _InstructionLinker:
    """Finds the origins of instructions among the lines of one phase."""

    def __init__(self, base: LocationIndex, by_labels: bool, timed: Mapping[int, SourceLines]) -> None:
        self._base = base
        self._by_labels = by_labels
        self._timed = timed
        self._leading_lines: dict[tuple[int, ...], int] = {}

    def lines_of(self, function: Function) -> list[Line]:
        """Returns a line of `asm` for each of the function's instructions."""
        # Where the nodes are the binary's functions, an instruction belongs to its function's node.
        namesakes = self._base.lines(function.name)
        function_lines = tuple(number for number in namesakes if self._base.listing[number].op == "function")
        return [self._line(instruction, function_lines) for instruction in function.instructions]

    def _line(self, instruction: Instruction, function_lines: tuple[int, ...]) -> Line:
        origins = self._stated_origins(instruction) or function_lines
        nodes = self._base.listing.nodes_of(origins)
        basis: Basis = "guessed" if self._by_labels else "exact"
        # A timer is weaker evidence than a line table, and stronger than a label.
        if instruction.address in self._timed and (self._by_labels or not nodes):
            timed_nodes, timer_basis = self._timed[instruction.address]
            if timed_nodes:
                origins = self._origins_of_nodes(timed_nodes)
                nodes = timed_nodes
                basis = "guessed" if timer_basis == "guessed" else "inferred"
        if not origins:
            return Line(instruction.text, instruction.mnemonic)
        return Line(instruction.text, instruction.mnemonic, origins=origins, basis=basis, nodes=nodes)

    def _stated_origins(self, instruction: Instruction) -> tuple[int, ...]:
        if not _has_line(instruction):
            return ()
        origins = self._base.lines(_place(instruction))
        listing = self._base.listing
        # A label that was left standing is often that of a function or a return, which do no work.
        if self._by_labels and any(role(listing[origin].op) is Role.STRUCTURE for origin in origins):
            return ()
        return origins

    def _origins_of_nodes(self, nodes: tuple[int, ...]) -> tuple[int, ...]:
        """Returns the heaviest line that computes any of the nodes, or nothing if no line does."""
        if nodes not in self._leading_lines:
            listing = self._base.listing
            wanted = set(nodes)
            numbers = [number for number, line in listing if line.op and not wanted.isdisjoint(line.nodes)]
            self._leading_lines[nodes] = listing.leading(numbers)
        leading_line = self._leading_lines[nodes]
        return (leading_line,) if leading_line else ()


def _base_phase(linker: DumpLinker, places: set[FilePlace], shown: str, has_timers: bool) -> str:
    """Returns the phase that the line table points into, or else the last phase."""
    files = {place.file for place in places}
    if base := linker.base_for(files):
        linker.check_places(base, places, f"the line table of {shown}")
        return base
    missing_files = sorted(file for file in files if file.endswith(".mlir"))
    if missing_files and not has_timers:
        raise OpblameError(
            f"the line table of {shown} points into {missing_files[0]}, which is not among the files",
            "add that file, under that name; or a pass log whose locations point into it",
        )
    return next(reversed(linker.phases), SOURCE)


def _functions_by_address(binary: Binary) -> list[Function]:
    """Returns the functions in order of address, without any that overlaps an earlier one.

    Each section of an object file starts at 0, and an address must name one instruction.
    """
    functions: list[Function] = []
    for function in sorted(binary.functions, key=lambda function: function.instructions[0].address):
        if not functions or function.instructions[0].address > functions[-1].instructions[-1].address:
            functions.append(function)
    return functions


def _is_of_interest(listed: _ListedFunction, sampled_addresses: set[int | None]) -> bool:
    if any(line.origins for line in listed.lines):
        return True
    return any(instruction.address in sampled_addresses for instruction in listed.function.instructions)


def add_instructions(
    linker: DumpLinker,
    binary: Binary,
    shown: str,
    *,
    sampled: Collection[int | None] = (),
    timed: Mapping[int, SourceLines] | None = None,
    by_labels: bool = False,
) -> int:
    """Adds the `asm` stage, and returns how many of the binary's functions it left out.

    The stage lists the functions that have an origin or a sample, or all of them if none has. `shown` is the
    binary's name in messages. `sampled` has the addresses of the samples. `timed` has, by address, the nodes
    whose timer runs there. With `by_labels` there is no line table, and each instruction's line is only the
    last one that a disassembly named.
    """
    places = places_in(binary)
    base = _base_phase(linker, places, shown, has_timers=bool(timed))
    instruction_linker = _InstructionLinker(linker.phases[base], by_labels, timed or {})
    functions = [
        _ListedFunction(function, instruction_linker.lines_of(function))
        for function in _functions_by_address(binary)
    ]
    sampled_addresses = set(sampled)
    of_interest = [listed for listed in functions if _is_of_interest(listed, sampled_addresses)]
    kept = of_interest or functions
    stage = linker.builder.add_functions(base, binary.architecture, kept)

    notes = linker.builder.about.notes
    has_origins = stage.ops_with_origin + stage.ops_inferred > 0
    if not has_origins or (not places and not timed):
        notes.append(
            f"{shown} has no line table for the IR; onnx-mlir makes one with --enable-debug-info "
            "--preserveMLIR, and mlir-opt with --ensure-debug-info-scope-on-llvm-func"
        )
    elif by_labels:
        notes.append(
            Alarm(
                "THE LINES ARE GUESSED: a listing prints no label at line 0, so such code seems to belong to "
                "the line before it. Add the binary, or the output of objdump --dwarf=decodedline"
            )
        )
    return len(binary.functions) - len(kept)
