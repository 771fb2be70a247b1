"""Ties each line of an HLO module to the lines of the source that it came from."""

from collections.abc import Callable, Iterator

from opblame.formats.mlir.op_roles import Role, role
from opblame.model.compilation import Basis, Line, Listing
from opblame.tools.xla.hlo import Computation, Hlo, Instruction

PLUMBING = ("parameter", "tuple", "get-tuple-element")
_NO_WORK = (*PLUMBING, "constant")


def is_one_kernel(instruction: Instruction) -> bool:
    """Whether its body is compiled into it. XLA does that to a small loop too."""
    return instruction.opcode == "fusion" or "xla_cpu_small_call" in instruction.attributes


def bodies(instruction: Instruction) -> dict[str, str]:
    """The computations whose instructions run as launches of their own."""
    runs_them = instruction.opcode in ("while", "conditional", "call") and not is_one_kernel(instruction)
    return instruction.called if runs_them else {}


def scheduled(hlo: Hlo, computation: Computation | None = None) -> Iterator[Instruction]:
    """All but those inside a fusion or a reducer."""
    for instruction in (computation or hlo.entry).instructions:
        yield instruction
        for name in bodies(instruction).values():
            yield from scheduled(hlo, hlo.computations[name])


def members(hlo: Hlo, instruction: Instruction) -> Iterator[Instruction]:
    for name in instruction.called.values():
        for member in hlo.computations[name].instructions if name in hlo.computations else ():
            yield member
            yield from members(hlo, member)


def _rank(instruction: Instruction) -> int:
    return Role.STRUCTURE if instruction.opcode in PLUMBING else role(f"hlo.{instruction.opcode}")


def hlo_listing(hlo: Hlo, source: Listing, line_of: Callable[[str], int]) -> Listing:
    """`line_of` reads an op's name. A fusion's own names one member only, so its body is read instead."""
    lines = [Line(text) for text in hlo.texts]
    for computation in hlo.computations.values():
        found: dict[str, tuple[tuple[int, ...], Basis]] = {}
        for each in computation.instructions:
            inner = [m for m in members(hlo, each) if m.opcode not in _NO_WORK] if is_one_kernel(each) else []
            named = [(m, line) for m in inner or [each] if 0 < (line := line_of(m.op_name)) <= len(source)]
            named = named or [(each, line) for line in [line_of(each.op_name)] if 0 < line <= len(source)]
            if named:
                ordered = sorted(named, key=lambda pair: (-_rank(pair[0]), -source[pair[1]].weight))
                found[each.name] = (
                    tuple(dict.fromkeys([ordered[0][1], *sorted(line for _, line in named)])),
                    "exact",
                )
        _infer(computation, found)
        for each in computation.instructions:
            origins, basis = found.get(each.name, ((), None))
            nodes = tuple(dict.fromkeys(node for origin in origins for node in source[origin].nodes))
            rank = max(map(_rank, members(hlo, each)), default=0) if is_one_kernel(each) else _rank(each)
            lines[each.line - 1] = Line(
                hlo.texts[each.line - 1], each.opcode, computation.line, rank * 100, origins, basis, nodes
            )
    return Listing(lines)


def _infer(computation: Computation, found: dict[str, tuple[tuple[int, ...], Basis]]) -> None:
    """An instruction that has no name goes to the first that uses it, or else to its operand."""
    wanted: dict[str, tuple[int, ...]] = {}
    for each in reversed(computation.instructions):
        if each.name not in found and each.name in wanted and each.opcode != "parameter":
            found[each.name] = wanted[each.name], "inferred"
        if each.name in found:
            wanted |= dict.fromkeys(each.operands, found[each.name][0][:1])
    for each in computation.instructions:
        if each.name not in found and (known := next((found[n] for n in each.operands if n in found), None)):
            found[each.name] = known[0][:1], "inferred"
