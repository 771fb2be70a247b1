"""Disassembles an ELF file's functions, each instruction with its row of the DWARF line table."""

import mmap
from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from opblame.formats.disassembly import Region

_ARCHITECTURES = {"EM_X86_64": "x86-64", "EM_AARCH64": "aarch64"}
_EXECUTABLE = 1


class Instruction(NamedTuple):
    address: int
    encoding: bytes
    mnemonic: str
    operands: str
    line: int
    """0 where the table has none."""
    column: int


class Function(NamedTuple):
    name: str
    instructions: list[Instruction]


class Binary(NamedTuple):
    architecture: str
    functions: list[Function]
    text_address: int
    text_offset: int
    text_size: int

    def address_at(self, offset: int, in_file: bool = True) -> int | None:
        """From an offset in the file; or from the page where the code starts, if a loader copied it."""
        inside = offset - (self.text_offset if in_file else self.text_address % mmap.PAGESIZE)
        return self.text_address + inside if 0 <= inside < self.text_size else None


def _line_table(elf: Any) -> dict[int, tuple[int, int]]:
    """The line and column that hold from each address on."""
    rows: dict[int, tuple[int, int]] = {}
    if elf.get_section_by_name(".debug_line") is None:
        return rows
    dwarf = elf.get_dwarf_info()
    for unit in dwarf.iter_CUs():
        program = dwarf.line_program_for_CU(unit)
        for state in (entry.state for entry in (program.get_entries() if program else ()) if entry.state):
            if state.end_sequence:
                rows.setdefault(state.address, (0, 0))
            else:
                rows[state.address] = (state.line, state.column)
    return rows


def _extents(elf: Any) -> dict[int, tuple[str, int]]:
    """The name and size of the function at each address. Where symbols were dropped, DWARF may know."""
    found = {}
    if elf.get_section_by_name(".debug_info") is not None:
        for unit in elf.get_dwarf_info().iter_CUs():
            for entry in unit.get_top_DIE().iter_children():
                name, low, high = (
                    entry.attributes.get(f"DW_AT_{key}") for key in ("name", "low_pc", "high_pc")
                )
                if entry.tag == "DW_TAG_subprogram" and name and low and high:
                    size = high.value - (low.value if high.form == "DW_FORM_addr" else 0)
                    found[low.value] = (name.value.decode(errors="replace"), size)
    table = elf.get_section_by_name(".symtab")
    for symbol in table.iter_symbols() if table else ():
        if symbol["st_info"]["type"] == "STT_FUNC":
            found[symbol["st_value"]] = (symbol.name, symbol["st_size"])
    return found


def code_segment(path: Path, offset: int) -> tuple[Region, int] | None:
    """The executable segment that holds this offset of the file, and the offset at which it starts."""
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            for segment in elf.iter_segments("PT_LOAD") if elf["e_machine"] in _ARCHITECTURES else ():
                start = segment["p_offset"]
                if segment["p_flags"] & _EXECUTABLE and 0 <= offset - start < segment["p_filesz"]:
                    return Region(_ARCHITECTURES[elf["e_machine"]], segment["p_vaddr"], segment.data()), start
    except (OSError, ELFError):
        pass
    return None


def read_binary(path: Path) -> Binary | None:
    """None for a file that is not ELF, or is for another processor than x86-64 or AArch64."""
    with path.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return None
        elf = ELFFile(file)
        section = elf.get_section_by_name(".text")
        if elf["e_machine"] not in _ARCHITECTURES or section is None:
            return None
        architecture = _ARCHITECTURES[elf["e_machine"]]
        base, code, rows = section["sh_addr"], section.data(), _line_table(elf)
        extents = {start: rest for start, rest in _extents(elf).items() if 0 <= start - base < len(code)}
    region, starts = Region(architecture, base, code), sorted(rows)
    functions = []
    for start, (name, size) in sorted(extents.items()):
        instructions = []
        first_row = bisect_left(starts, start)
        for item in region.decode(start, start + size, starts):
            row = bisect_right(starts, item.address) - 1
            place = rows[starts[row]] if row >= first_row else (0, 0)
            instructions.append(Instruction(item.address, region.bytes_of(item), *item[2:], *place))
        if instructions:
            functions.append(Function(name, instructions))
    return Binary(architecture, functions, base, section["sh_offset"], len(code))
