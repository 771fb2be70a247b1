"""Disassembles an ELF file's functions, each instruction with its row of the DWARF line table."""

import mmap
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from opblame.formats.machine_code.disassembly import Region
from opblame.formats.machine_code.dwarf import (
    FunctionExtent,
    SourcePosition,
    read_call_sites,
    read_inlined_calls,
    read_line_table,
    read_subprograms,
)
from opblame.io.files import ELF_MAGIC

_ARCHITECTURES = {"EM_X86_64": "x86-64", "EM_AARCH64": "aarch64"}
_EXECUTABLE_FLAG = 1


class Instruction(NamedTuple):
    """An instruction, and the source position that the line table gives it."""

    address: int
    encoding: bytes
    mnemonic: str
    operands: str
    line: int
    """It is 0 where the table has none."""
    column: int
    file: str = ""
    """The name of the source file, without its folders."""
    inlined: str = ""
    """The name of a function that was inlined here, where that is known."""

    @property
    def text(self) -> str:
        """Returns the mnemonic and the operands."""
        return f"{self.mnemonic} {self.operands}".strip()


class Function(NamedTuple):
    """A disassembled function."""

    name: str
    instructions: list[Instruction]


class Segment(NamedTuple):
    """A range of the file that a loader maps as code."""

    offset: int
    address: int
    size: int


class Binary(NamedTuple):
    """The functions of a binary, and where its `.text` section and its code segments are."""

    architecture: str
    functions: list[Function]
    text_address: int
    text_offset: int
    text_size: int
    segments: Sequence[Segment] = ()
    build_id: str = ""

    def address_at(self, offset: int, in_file: bool = True) -> int | None:
        """Converts an offset to an address, or returns None if it is outside `.text`.

        The offset counts from the start of the file. For code that a loader copied, `in_file` is false, and
        it counts from the page in which the code starts.
        """
        text_start = self.text_offset if in_file else self.text_address % mmap.PAGESIZE
        offset_in_text = offset - text_start
        if 0 <= offset_in_text < self.text_size:
            return self.text_address + offset_in_text
        return None


def _build_id(elf: Any) -> str:
    for section in elf.iter_sections("SHT_NOTE"):
        for note in section.iter_notes():
            if note["n_type"] == "NT_GNU_BUILD_ID":
                return str(note["n_desc"])
    return ""


def _code_segments(elf: Any) -> Iterator[Any]:
    return (segment for segment in elf.iter_segments("PT_LOAD") if segment["p_flags"] & _EXECUTABLE_FLAG)


def _function_extents(elf: Any) -> dict[int, FunctionExtent]:
    """Returns the functions by their addresses. Where symbols were dropped, DWARF may still know them."""
    extents = read_subprograms(elf)
    table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
    if table:
        for symbol in table.iter_symbols():
            if symbol["st_info"]["type"] == "STT_FUNC":
                extents[symbol["st_value"]] = FunctionExtent(symbol.name, symbol["st_size"])
    return extents


def code_segment(path: Path, offset: int) -> tuple[Region, int] | None:
    """Returns the executable segment that contains this offset of the file, and the segment's own offset."""
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            architecture = _ARCHITECTURES.get(elf["e_machine"])
            if architecture is None:
                return None
            for segment in _code_segments(elf):
                start = segment["p_offset"]
                if 0 <= offset - start < segment["p_filesz"]:
                    return Region(architecture, segment["p_vaddr"], segment.data()), start
    except (OSError, ELFError):
        pass
    return None


class _Disassembler:
    """Decodes the functions of a `.text` section, and labels the instructions with their source."""

    def __init__(self, text: Region, rows: dict[int, SourcePosition], inlined: dict[int, str]) -> None:
        self._text = text
        self._rows = rows
        self._row_starts = sorted(rows)
        self._inlined = inlined

    def instructions(self, start: int, end: int) -> list[Instruction]:
        first_row = bisect_left(self._row_starts, start)  # An earlier row belongs to another function.
        instructions = []
        for decoded in self._text.decode(start, end, self._row_starts):
            row = bisect_right(self._row_starts, decoded.address) - 1
            position = self._rows[self._row_starts[row]] if row >= first_row else SourcePosition()
            instructions.append(
                Instruction(
                    address=decoded.address,
                    encoding=self._text.bytes_of(decoded),
                    mnemonic=decoded.mnemonic,
                    operands=decoded.operands,
                    line=position.line,
                    column=position.column,
                    file=position.file,
                    inlined=self._inlined.get(decoded.address, ""),
                )
            )
        return instructions


def _read_functions(elf: Any, text: Region, inlined_prefix: str, shift: int) -> list[Function]:
    rows = {address + shift: position for address, position in read_line_table(elf).items()}
    inlined = {address + shift: name for address, name in read_inlined_calls(elf, inlined_prefix).items()}
    disassembler = _Disassembler(text._replace(address=text.address + shift), rows, inlined)
    functions = []
    for start, extent in sorted(_function_extents(elf).items()):
        if not 0 <= start - text.address < len(text.code):
            continue
        if instructions := disassembler.instructions(start + shift, start + shift + extent.size):
            functions.append(Function(extent.name, instructions))
    return functions


def at_call_sites(
    path: Path, instructions: Sequence[Instruction], file: str, shift: int
) -> list[Instruction]:
    """Moves each instruction that `file` inlined from a header to the line of `file` that called it.

    The instructions are in order, and their addresses are shifted as `read_binary` did.
    """
    with path.open("rb") as stream:
        sites = read_call_sites(ELFFile(stream), file)
    addresses = [instruction.address - shift for instruction in instructions]
    moved = list(instructions)
    for site in sites:
        for index in range(bisect_left(addresses, site.start), bisect_left(addresses, site.end)):
            if instructions[index].file != file:
                moved[index] = instructions[index]._replace(line=site.line, column=0, file=file)
    return moved


def read_binary(path: Path, inlined_prefix: str = "", shift: int = 0) -> Binary | None:
    """Disassembles a file, or returns None if it is not ELF for x86-64 or AArch64.

    Inlined functions are named only if their names start with `inlined_prefix`. `shift` is added to the
    addresses of the instructions and of their branches' targets.
    """
    with path.open("rb") as file:
        if file.read(len(ELF_MAGIC)) != ELF_MAGIC:
            return None
        elf = ELFFile(file)
        section = elf.get_section_by_name(".text")
        architecture = _ARCHITECTURES.get(elf["e_machine"])
        if architecture is None or section is None:
            return None
        text = Region(architecture, section["sh_addr"], section.data())
        segments = [
            Segment(offset=segment["p_offset"], address=segment["p_vaddr"], size=segment["p_filesz"])
            for segment in _code_segments(elf)
        ]
        return Binary(
            architecture=architecture,
            functions=_read_functions(elf, text, inlined_prefix, shift),
            text_address=text.address,
            text_offset=section["sh_offset"],
            text_size=len(text.code),
            segments=segments,
            build_id=_build_id(elf),
        )
