"""Reads the line table, the functions and the inlined calls from the DWARF sections of an ELF file."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from opblame.formats.mlir.locations import file_name

_MAX_INLINED_BYTES = 256
"""Only the start of a longer range of inlined code is labelled."""


class SourcePosition(NamedTuple):
    """A row of the line table. The default stands for code that has no position."""

    line: int = 0
    column: int = 0
    file: str = ""


class FunctionExtent(NamedTuple):
    """The name of a function, and its size in bytes."""

    name: str
    size: int


def _file_names(program: Any) -> dict[int, str]:
    """Returns the files of a line program by their numbers, which start at 0 only since DWARF 5."""
    first_number = 0 if program["version"] >= 5 else 1
    names = [file_name(entry.name.decode(errors="replace")) for entry in program["file_entry"]]
    return dict(enumerate(names, first_number))


def read_line_table(elf: Any) -> dict[int, SourcePosition]:
    """Returns the source position that applies from each address on."""
    rows: dict[int, SourcePosition] = {}
    if elf.get_section_by_name(".debug_line") is None:
        return rows
    dwarf = elf.get_dwarf_info()
    for unit in dwarf.iter_CUs():
        program = dwarf.line_program_for_CU(unit)
        if not program:
            continue
        states = [entry.state for entry in program.get_entries() if entry.state]
        files = _file_names(program)
        for state in states:
            if state.end_sequence:
                rows.setdefault(state.address, SourcePosition())
            else:
                rows[state.address] = SourcePosition(state.line, state.column, files.get(state.file, ""))
    return rows


def _address_ranges(entry: Any) -> Iterator[tuple[int, int]]:
    """Yields the start and the end of each range of code that a DWARF entry covers."""
    low = entry.attributes.get("DW_AT_low_pc")
    high = entry.attributes.get("DW_AT_high_pc")
    range_list = entry.attributes.get("DW_AT_ranges")
    if low and high:
        is_address = high.form == "DW_FORM_addr"  # In any other form, it is a length.
        end = high.value if is_address else low.value + high.value
        yield low.value, end
    elif range_list:
        unit_start = entry.cu.get_top_DIE().attributes.get("DW_AT_low_pc")
        base = unit_start.value if unit_start else 0
        for listed in entry.dwarfinfo.range_lists().get_range_list_at_offset(range_list.value, entry.cu):
            if hasattr(listed, "base_address"):
                base = listed.base_address
            else:
                shift = 0 if listed.is_absolute else base
                yield shift + listed.begin_offset, shift + listed.end_offset


def _name_of(entry: Any) -> str | None:
    name = entry.attributes.get("DW_AT_name")
    return name.value.decode(errors="replace") if name else None


def read_inlined_calls(elf: Any, prefix: str) -> dict[int, str]:
    """Maps the address of each byte of inlined code to the function's name, if that starts with `prefix`."""
    strings = elf.get_section_by_name(".debug_str")
    if not prefix or strings is None or prefix.encode() not in strings.data():
        return {}
    names: dict[int, str] = {}
    for unit in elf.get_dwarf_info().iter_CUs():
        for entry in unit.iter_DIEs():
            if entry.tag != "DW_TAG_inlined_subroutine":
                continue
            name = _name_of(entry.get_DIE_from_attribute("DW_AT_abstract_origin"))
            if name and name.startswith(prefix):
                for start, end in _address_ranges(entry):
                    names |= dict.fromkeys(range(start, min(end, start + _MAX_INLINED_BYTES)), name)
    return names


class CallSite(NamedTuple):
    """A range of inlined code, and the line that called it."""

    start: int
    end: int
    line: int


def read_call_sites(elf: Any, file: str) -> list[CallSite]:
    """Returns the code that lines of the named file have inlined. An inner call follows the outer."""
    sites: list[CallSite] = []
    if elf.get_section_by_name(".debug_info") is None:
        return sites
    dwarf = elf.get_dwarf_info()
    for unit in dwarf.iter_CUs():
        program = dwarf.line_program_for_CU(unit)
        numbers = {number for number, name in _file_names(program).items() if name == file} if program else ()
        for entry in unit.iter_DIEs() if numbers else ():
            caller = entry.attributes.get("DW_AT_call_file")
            if entry.tag == "DW_TAG_inlined_subroutine" and caller and caller.value in numbers:
                line = entry.attributes["DW_AT_call_line"].value
                sites += [CallSite(start, end, line) for start, end in _address_ranges(entry)]
    return sites


def read_subprograms(elf: Any) -> dict[int, FunctionExtent]:
    """Returns the named functions that DWARF lists, by their addresses."""
    functions: dict[int, FunctionExtent] = {}
    if elf.get_section_by_name(".debug_info") is None:
        return functions
    for unit in elf.get_dwarf_info().iter_CUs():
        for entry in unit.get_top_DIE().iter_children():
            if entry.tag != "DW_TAG_subprogram":
                continue
            name = _name_of(entry)
            if name is not None:
                for start, end in _address_ranges(entry):
                    functions[start] = FunctionExtent(name, end - start)
    return functions
