"""The `asm` stage of a compiler's own binary."""

from collections.abc import Iterable

from opblame.formats.machine_code.elf import Function
from opblame.model.capture import Sink
from opblame.model.compilation import ASM, Code, Kernel, Line, Listing, Stage


def add_asm(
    sink: Sink, base: str, architecture: str, functions: Iterable[tuple[Function, list[Line]]]
) -> Stage:
    """The functions are in the order of their addresses, and each has a line for each instruction."""
    lines: list[Line] = []
    code = Code(architecture, [], [], [])
    for function, own in functions:
        code.kernels.append(Kernel(function.name, len(lines) + 1, len(lines) + len(own)))
        code.addresses.extend(item.address for item in function.instructions)
        code.encodings.extend(item.encoding.hex() for item in function.instructions)
        lines += own
    stage, listing = Stage(ASM, ASM, "asm", base), Listing(lines)
    stage.count_ops(listing)
    sink.add_stage(stage, listing)
    sink.add_code(code)
    return stage
