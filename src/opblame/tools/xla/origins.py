"""Matches each line of an HLO module to the lines of the source that it came from."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from opblame.formats.mlir.op_roles import Role, role
from opblame.model.compilation import Basis, Line, Listing
from opblame.tools.xla.hlo import FORWARDING_OPCODES, NO_WORK_OPCODES, Computation, HloModule, Instruction

SourceLineOf = Callable[[Instruction], int]
"""Gives the line of the source that an instruction's metadata names, or 0 if it names none."""

_WEIGHT_PER_RANK = 100


class _Origins(NamedTuple):
    lines: tuple[int, ...]
    """The lines of the source, with the leading one first."""
    basis: Basis | None


class _NamedInstruction(NamedTuple):
    """An instruction whose metadata names a line of the source."""

    instruction: Instruction
    source_line: int


_NO_ORIGINS = _Origins((), None)


def hlo_listing(hlo: HloModule, source: Listing, source_line_of: SourceLineOf) -> Listing:
    """Returns the module's lines, each instruction with its origins in `source`."""
    lines = [Line(text) for text in hlo.texts]
    for computation in hlo.computations.values():
        origins_by_name: dict[str, _Origins] = {}
        for instruction in computation.instructions:
            if stated := _stated_origins(hlo, instruction, source, source_line_of):
                origins_by_name[instruction.name] = _Origins(stated, "exact")
        _infer_from_consumers(computation, origins_by_name)
        _infer_from_operands(computation, origins_by_name)

        for instruction in computation.instructions:
            origins = origins_by_name.get(instruction.name, _NO_ORIGINS)
            nodes = [node for origin in origins.lines for node in source[origin].nodes]
            lines[instruction.line - 1] = Line(
                text=hlo.texts[instruction.line - 1],
                op=instruction.opcode,
                parent=computation.line,
                weight=_weight(hlo, instruction),
                origins=origins.lines,
                basis=origins.basis,
                nodes=tuple(dict.fromkeys(nodes)),
            )
    return Listing(lines)


def _rank(instruction: Instruction) -> int:
    """Returns how heavy the instruction's kind of work is."""
    if instruction.opcode in FORWARDING_OPCODES:
        return Role.STRUCTURE
    return role(f"hlo.{instruction.opcode}")


def _weight(hlo: HloModule, instruction: Instruction) -> int:
    """Returns the weight of the instruction's line. A fusion weighs as much as its heaviest member."""
    if instruction.is_one_kernel:
        return _WEIGHT_PER_RANK * max(map(_rank, hlo.members(instruction)), default=0)
    return _WEIGHT_PER_RANK * _rank(instruction)


def _stated_origins(
    hlo: HloModule, instruction: Instruction, source: Listing, source_line_of: SourceLineOf
) -> tuple[int, ...]:
    """Returns the lines that the metadata names, with that of the heaviest work first.

    A fusion's own metadata names only one of its members, so its body is read instead.
    """
    named: list[_NamedInstruction] = []
    if instruction.is_one_kernel:
        working = [member for member in hlo.members(instruction) if member.opcode not in NO_WORK_OPCODES]
        named = _with_source_lines(working, source, source_line_of)
    if not named:
        named = _with_source_lines([instruction], source, source_line_of)
    if not named:
        return ()
    heaviest = max(named, key=lambda part: (_rank(part.instruction), source[part.source_line].weight))
    source_lines = sorted(part.source_line for part in named)
    return tuple(dict.fromkeys([heaviest.source_line, *source_lines]))


def _with_source_lines(
    instructions: Iterable[Instruction], source: Listing, source_line_of: SourceLineOf
) -> list[_NamedInstruction]:
    named = []
    for instruction in instructions:
        line = source_line_of(instruction)
        if 0 < line <= len(source):
            named.append(_NamedInstruction(instruction, line))
    return named


def _infer_from_consumers(computation: Computation, origins: dict[str, _Origins]) -> None:
    """Gives an instruction without origins the leading one of its first consumer that has any."""
    consumer_lines: dict[str, int] = {}
    for instruction in reversed(computation.instructions):
        name = instruction.name
        if name not in origins and name in consumer_lines and instruction.opcode != "parameter":
            origins[name] = _Origins((consumer_lines[name],), "inferred")
        if name in origins:
            for operand in instruction.operands:
                consumer_lines[operand] = origins[name].lines[0]


def _infer_from_operands(computation: Computation, origins: dict[str, _Origins]) -> None:
    """Gives an instruction without origins the leading one of its first operand that has any."""
    for instruction in computation.instructions:
        if instruction.name in origins:
            continue
        for operand in instruction.operands:
            if operand in origins:
                origins[instruction.name] = _Origins(origins[operand].lines[:1], "inferred")
                break
