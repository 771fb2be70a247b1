"""Decodes x86-64 and AArch64 machine code, and finds the loops around sampled addresses in it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import capstone

from opblame.formats.machine_code.instructions import jump_target

UNKNOWN_MNEMONIC = "(unknown)"

_MODES = {
    "x86-64": (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
    "aarch64": (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
}
_MAX_INSTRUCTION_BYTES = 15
_ARM_INSTRUCTION_BYTES = 4
_INSTRUCTIONS_PER_BATCH = 48
_MAX_STRAIGHT_LINE_BYTES = 256
"""This much code stands for an address that is in no loop."""
_MAX_LOOP_BYTES = 16 << 10
"""A loop may be this long, since hand-written kernels unroll theirs to a few kilobytes."""


class Decoded(NamedTuple):
    """A decoded instruction."""

    address: int
    size: int
    mnemonic: str
    operands: str

    @property
    def text(self) -> str:
        """Returns the mnemonic and the operands, as the functions of `instructions` take them."""
        return f"{self.mnemonic} {self.operands}"


@cache
def _capstone(architecture: str) -> Any:
    return capstone.Cs(*_MODES[architecture])


def _decode_with_iced(code: bytes, address: int) -> Decoded | None:
    """Decodes what Capstone lacks: much of AVX-512, such as VNNI and BF16, and all of AMX."""
    import iced_x86

    instruction = iced_x86.Decoder(64, code, ip=address).decode()
    if instruction.is_invalid:
        return None
    formatter = iced_x86.Formatter(iced_x86.FormatterSyntax.INTEL)
    formatter.hex_prefix = "0x"
    formatter.hex_suffix = ""
    formatter.uppercase_hex = False
    formatter.space_after_operand_separator = True
    formatter.space_between_memory_add_operators = True
    mnemonic, _, operands = formatter.format(instruction).partition(" ")
    return Decoded(address, instruction.len, mnemonic, operands)


class Region(NamedTuple):
    """Bytes of code, and the address of the first."""

    architecture: str
    address: int
    code: bytes

    def bytes_of(self, instruction: Decoded) -> bytes:
        """Returns the encoding of an instruction of this region."""
        offset = instruction.address - self.address
        return self.code[offset : offset + instruction.size]

    def decode(self, start: int, end: int, known_starts: Sequence[int] = ()) -> Iterator[Decoded]:
        """Yields the instructions that start from `start` up to `end`.

        After bytes that no decoder knows, it goes on at the next of `known_starts`, which are sorted.
        """
        end = min(end, self.address + len(self.code))
        address = start
        while address < end:
            offset = address - self.address
            code = self.code[offset : offset + _INSTRUCTIONS_PER_BATCH * _MAX_INSTRUCTION_BYTES]
            batch = _capstone(self.architecture).disasm_lite(code, address, _INSTRUCTIONS_PER_BATCH)
            batch_start = address
            for instruction in map(Decoded._make, batch):
                if instruction.address >= end:
                    return
                yield instruction
                address += instruction.size
            if address == batch_start:
                instruction = self._decode_without_capstone(code, address, end, known_starts)
                yield instruction
                address += instruction.size

    def _decode_without_capstone(
        self, code: bytes, address: int, end: int, known_starts: Sequence[int]
    ) -> Decoded:
        """Returns the instruction that Capstone could not decode, or a placeholder for the unknown bytes."""
        if self.architecture == "x86-64":
            if instruction := _decode_with_iced(code[:_MAX_INSTRUCTION_BYTES], address):
                return instruction
            index = bisect_right(known_starts, address)
            next_start = known_starts[index] if index < len(known_starts) else end
        else:
            next_start = address + _ARM_INSTRUCTION_BYTES
        return Decoded(address, size=min(next_start, end) - address, mnemonic=UNKNOWN_MNEMONIC, operands="")

    def loop_around(self, address: int) -> tuple[int, int]:
        """Returns the start and the end of the loop that the first jump back over `address` closes.

        It needs no symbols and no unwind tables, which the hottest loops of a stripped library often lack.
        Where a return comes first, the result covers just the next few instructions.
        """
        lowest_target = max(self.address, address - _MAX_LOOP_BYTES)
        end = address
        for instruction in self.decode(address, address + _MAX_LOOP_BYTES):
            end = instruction.address + instruction.size
            target = jump_target(self.architecture, instruction.text)
            if target is not None and lowest_target <= target <= address:
                return target, end
            if instruction.mnemonic in ("ret", "int3", "ud2", UNKNOWN_MNEMONIC):
                break
        return address, min(end, address + _MAX_STRAIGHT_LINE_BYTES)
