"""Disassembles an ELF file's functions, each instruction with its row of the DWARF line table."""

import mmap
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from opblame.formats.machine_code.disassembly import Region
from opblame.formats.mlir.locations import file_name
from opblame.io.files import ELF_MAGIC

_ARCHITECTURES = {"EM_X86_64": "x86-64", "EM_AARCH64": "aarch64"}
_EXECUTABLE = 1
_LONGEST_CALL = 256


class Instruction(NamedTuple):
    address: int
    encoding: bytes
    mnemonic: str
    operands: str
    line: int
    """0 where the table has none."""
    column: int
    file: str = ""
    """Without its folders."""
    inlined: str = ""
    """The name of a function that was inlined here, where that is known."""

    @property
    def text(self) -> str:
        return f"{self.mnemonic} {self.operands}".strip()


class Function(NamedTuple):
    name: str
    instructions: list[Instruction]


class Segment(NamedTuple):
    """Code that a loader maps."""

    offset: int
    address: int
    size: int


class Binary(NamedTuple):
    architecture: str
    functions: list[Function]
    text_address: int
    text_offset: int
    text_size: int
    segments: Sequence[Segment] = ()
    build_id: str = ""

    def address_at(self, offset: int, in_file: bool = True) -> int | None:
        """From an offset in the file; or from the page where the code starts, if a loader copied it."""
        inside = offset - (self.text_offset if in_file else self.text_address % mmap.PAGESIZE)
        return self.text_address + inside if 0 <= inside < self.text_size else None


def _line_table(elf: Any) -> dict[int, tuple[int, int, str]]:
    """The line, column and file that hold from each address on."""
    rows: dict[int, tuple[int, int, str]] = {}
    if elf.get_section_by_name(".debug_line") is None:
        return rows
    dwarf = elf.get_dwarf_info()
    for program in filter(None, map(dwarf.line_program_for_CU, dwarf.iter_CUs())):
        states = [entry.state for entry in program.get_entries() if entry.state]
        names = (file_name(entry.name.decode(errors="replace")) for entry in program["file_entry"])
        files = dict(enumerate(names, program["version"] < 5))
        for state in states:
            if state.end_sequence:
                rows.setdefault(state.address, (0, 0, ""))
            else:
                rows[state.address] = (state.line, state.column, files.get(state.file, ""))
    return rows


def _ranges(entry: Any) -> Iterator[tuple[int, int]]:
    low, high, several = (entry.attributes.get(f"DW_AT_{key}") for key in ("low_pc", "high_pc", "ranges"))
    if low and high:
        yield low.value, high.value + (0 if high.form == "DW_FORM_addr" else low.value)
    elif several:
        start = entry.cu.get_top_DIE().attributes.get("DW_AT_low_pc")
        base = start.value if start else 0
        for each in entry.dwarfinfo.range_lists().get_range_list_at_offset(several.value, entry.cu):
            if hasattr(each, "base_address"):
                base = each.base_address
            else:
                shift = 0 if each.is_absolute else base
                yield shift + each.begin_offset, shift + each.end_offset


def _inlined(elf: Any, prefix: str) -> dict[int, str]:
    """By the address of each byte, the inlined functions whose names start with `prefix`."""
    strings, found = elf.get_section_by_name(".debug_str"), dict[int, str]()
    if not prefix or strings is None or prefix.encode() not in strings.data():
        return {}
    for entry in (entry for unit in elf.get_dwarf_info().iter_CUs() for entry in unit.iter_DIEs()):
        if entry.tag == "DW_TAG_inlined_subroutine":
            named = entry.get_DIE_from_attribute("DW_AT_abstract_origin").attributes.get("DW_AT_name")
            if named and (name := named.value.decode(errors="replace")).startswith(prefix):
                found |= {
                    at: name for start, end in _ranges(entry) for at in range(start, end)[:_LONGEST_CALL]
                }
    return found


def _build_id(elf: Any) -> str:
    notes = (note for section in elf.iter_sections("SHT_NOTE") for note in section.iter_notes())
    return next((str(note["n_desc"]) for note in notes if note["n_type"] == "NT_GNU_BUILD_ID"), "")


def _code_segments(elf: Any) -> Iterator[Any]:
    return (segment for segment in elf.iter_segments("PT_LOAD") if segment["p_flags"] & _EXECUTABLE)


def _extents(elf: Any) -> dict[int, tuple[str, int]]:
    """The name and size of the function at each address. Where symbols were dropped, DWARF may know."""
    found: dict[int, tuple[str, int]] = {}
    if elf.get_section_by_name(".debug_info") is not None:
        for unit in elf.get_dwarf_info().iter_CUs():
            for entry in unit.get_top_DIE().iter_children():
                name = entry.attributes.get("DW_AT_name") if entry.tag == "DW_TAG_subprogram" else None
                if name:
                    text = name.value.decode(errors="replace")
                    found |= {start: (text, end - start) for start, end in _ranges(entry)}
    table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
    for symbol in table.iter_symbols() if table else ():
        if symbol["st_info"]["type"] == "STT_FUNC":
            found[symbol["st_value"]] = (symbol.name, symbol["st_size"])
    return found


def code_segment(path: Path, offset: int) -> tuple[Region, int] | None:
    """The executable segment that holds this offset of the file, and the offset at which it starts."""
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            for segment in _code_segments(elf) if elf["e_machine"] in _ARCHITECTURES else ():
                start = segment["p_offset"]
                if 0 <= offset - start < segment["p_filesz"]:
                    return Region(_ARCHITECTURES[elf["e_machine"]], segment["p_vaddr"], segment.data()), start
    except (OSError, ELFError):
        pass
    return None


def read_binary(path: Path, inlined_prefix: str = "") -> Binary | None:
    """None for a file that is not ELF, or is for another processor than x86-64 or AArch64.

    Of inlined functions, it names those that start with `inlined_prefix`.
    """
    with path.open("rb") as file:
        if file.read(4) != ELF_MAGIC:
            return None
        elf = ELFFile(file)
        section = elf.get_section_by_name(".text")
        if elf["e_machine"] not in _ARCHITECTURES or section is None:
            return None
        architecture = _ARCHITECTURES[elf["e_machine"]]
        base, code, rows = section["sh_addr"], section.data(), _line_table(elf)
        extents = {start: rest for start, rest in _extents(elf).items() if 0 <= start - base < len(code)}
        inlined, build_id = _inlined(elf, inlined_prefix), _build_id(elf)
        segments = [
            Segment(each["p_offset"], each["p_vaddr"], each["p_filesz"]) for each in _code_segments(elf)
        ]
    region, starts = Region(architecture, base, code), sorted(rows)
    functions = []
    for start, (name, size) in sorted(extents.items()):
        instructions = []
        first_row = bisect_left(starts, start)
        for item in region.decode(start, start + size, starts):
            row = bisect_right(starts, item.address) - 1
            place = rows[starts[row]] if row >= first_row else (0, 0, "")
            inner = inlined.get(item.address, "")
            instructions.append(
                Instruction._make((item.address, region.bytes_of(item), *item[2:], *place, inner))
            )
        if instructions:
            functions.append(Function(name, instructions))
    return Binary(architecture, functions, base, section["sh_offset"], len(code), segments, build_id)
