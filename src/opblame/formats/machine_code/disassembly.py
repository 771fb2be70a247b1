"""Decodes x86-64 and AArch64 machine code, and finds the loops around sampled addresses in it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import capstone

from opblame.formats.machine_code.instructions import jump_target

_MODES = {
    "x86-64": (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
    "aarch64": (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
}
_LONGEST_INSTRUCTION, _BATCH, _STRAIGHT = 15, 48, 256
_LONGEST_LOOP = 16 << 10
"""Bytes. Hand-written kernels unroll their loops to a few kilobytes."""


class Decoded(NamedTuple):
    address: int
    size: int
    mnemonic: str
    operands: str


@cache
def _capstone(architecture: str) -> Any:
    return capstone.Cs(*_MODES[architecture])


def _newer_x86(code: bytes, address: int) -> Decoded | None:
    """Capstone lacks much of AVX-512, such as VNNI and BF16, and all of AMX."""
    import iced_x86

    instruction = iced_x86.Decoder(64, code, ip=address).decode()
    if instruction.is_invalid:
        return None
    formatter = iced_x86.Formatter(iced_x86.FormatterSyntax.INTEL)
    formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
    formatter.space_after_operand_separator = formatter.space_between_memory_add_operators = True
    mnemonic, _, operands = formatter.format(instruction).partition(" ")
    return Decoded(address, instruction.len, mnemonic, operands)


class Region(NamedTuple):
    """Bytes of code, and the address of the first."""

    architecture: str
    address: int
    code: bytes

    def bytes_of(self, item: Decoded) -> bytes:
        return self.code[item.address - self.address : item.address - self.address + item.size]

    def decode(self, start: int, end: int, known_starts: Sequence[int] = ()) -> Iterator[Decoded]:
        """Past bytes that no decoder knows, it goes on at the next of `known_starts`, which are sorted."""
        end = min(end, self.address + len(self.code))
        while start < end:
            offset, before = start - self.address, start
            batch = self.code[offset : offset + _BATCH * _LONGEST_INSTRUCTION]
            for item in map(Decoded._make, _capstone(self.architecture).disasm_lite(batch, start, _BATCH)):
                if item.address >= end:
                    return
                yield item
                start += item.size
            if start == before:
                index = bisect_right(known_starts, start)
                resume = min([end, *known_starts[index : index + 1]])
                if self.architecture == "x86-64":
                    other = _newer_x86(batch[:_LONGEST_INSTRUCTION], start)
                else:
                    other, resume = None, min(end, start + 4)
                other = other or Decoded(start, resume - start, "(unknown)", "")
                yield other
                start += other.size

    def loop_around(self, address: int) -> tuple[int, int]:
        """From the target of the first jump back over the instruction at `address`, to the end of that jump.

        It needs no symbols and no unwind tables, which the hottest loops of a stripped library often lack.
        Where a return comes first, it is the next few instructions.
        """
        end = address
        for item in self.decode(address, address + _LONGEST_LOOP):
            end = item.address + item.size
            target = jump_target(self.architecture, f"{item.mnemonic} {item.operands}")
            if target is not None and max(self.address, address - _LONGEST_LOOP) <= target <= address:
                return target, end
            if item.mnemonic in ("ret", "int3", "ud2", "(unknown)"):
                break
        return address, min(end, address + _STRAIGHT)
