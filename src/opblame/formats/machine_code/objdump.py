"""Reads `objdump -d`, its `--dwarf=decodedline`, and `readelf -l`, from one file or several."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from opblame.formats.machine_code.disassembly import UNKNOWN_MNEMONIC, Region
from opblame.formats.machine_code.elf import Binary, Function, Instruction, Segment
from opblame.formats.machine_code.instructions import ARCHITECTURES
from opblame.formats.mlir.locations import file_name
from opblame.model.errors import ONE_BUILD, OpblameError

_FILE_HEADER = re.compile(r"(?P<file>.+):\s+file format (?P<format>\S+)")
_FUNCTION = re.compile(r"[0-9a-f]{8,16} <(?P<name>.*)>:")
_INSTRUCTION = re.compile(
    r" *(?P<address>[0-9a-f]{1,16}):\s+"
    r"(?P<encoding>(?:[0-9a-f]{2} )*[0-9a-f]{2}|[0-9a-f]{8})"  # It is single bytes, or one 32-bit word.
    r"(?:\s+(?P<text>\S.*))?"
)
_INSTRUCTION_WITHOUT_BYTES = re.compile(r" *[0-9a-f]{1,16}:\s+[a-z]")
_SOURCE_LABEL = re.compile(r"(?:; )?(?P<file>\S.*?):(?P<line>\d{1,9}|\?)(?: \(discriminator \d+\))?")
_INLINED_LABEL = re.compile(r"(?:; )?(?P<name>.*)\(\):")
_TABLE_ROW = re.compile(
    r"(?P<file>\S.*?)(?<! ) ++(?P<line>\d{1,9}|-) +(?P<address>0x[0-9a-f]{1,16}|0)"
    r"(?: +\d+)?(?: +x)?"  # These are the columns View and Stmt.
)
_CODE_SEGMENT = re.compile(
    r" *LOAD +(?P<offset>0x[0-9a-f]+) +(?P<address>0x[0-9a-f]+) +0x[0-9a-f]+"
    r" +(?P<size>0x[0-9a-f]+) +0x[0-9a-f]+ +[R ][W ]E.*"
)
_TABLE_NAME_WIDTH = 35
"""A line table keeps only this much of the end of a file's name."""
_MAX_MISMATCHES_PER_ROW = 0.01
"""A line table that disagrees with the listing more often than this is of another binary."""


class _SourceLine(NamedTuple):
    file: str
    line: int


_NO_SOURCE = _SourceLine("", 0)


def _disagrees_with_label(source: _SourceLine, instruction: Instruction) -> bool:
    """Says whether the line table and the listing both give the instruction a line, and not the same."""
    if not source.line or not instruction.line:
        return False
    return source != (instruction.file, instruction.line)


class ObjdumpReader:
    """Collects the listing, the line table and the segments of one binary."""

    def __init__(self) -> None:
        self.name = ""
        """The binary's file name."""
        self.file_by_part: dict[str, str] = {}
        """The file that had the `listing`, the `line table` and the `segments`."""
        self.notes: list[str] = []
        self._architecture = ""
        self._functions: list[Function] = []
        self._line_table: dict[int, _SourceLine] = {}
        self._segments: list[Segment] = []

    def _note_file_of(self, part: str, shown: str) -> None:
        """Records which file has this part, and raises if another file had it too."""
        if self.file_by_part.setdefault(part, shown) != shown:
            raise OpblameError(f"{self.file_by_part[part]} and {shown} both hold a {part}", ONE_BUILD)

    def read(self, shown: str, lines: Iterable[str]) -> None:
        """Takes in the lines of one file, which may have any of the three parts."""
        source = _NO_SOURCE
        inlined = ""
        in_line_table = False
        instructions_without_bytes = 0
        for line in map(str.rstrip, lines):
            if in_line_table and (match := _TABLE_ROW.fullmatch(line)):
                self._add_table_row(match)
            elif self.file_by_part.get("listing") == shown and (match := _INSTRUCTION.fullmatch(line)):
                self._add_instruction(match, source, inlined)
            elif match := _FUNCTION.fullmatch(line):
                self._note_file_of("listing", shown)
                self._functions.append(Function(match["name"], []))
                source = _NO_SOURCE
                inlined = ""
                in_line_table = False
            elif line.startswith("File name ") and "Line number" in line:
                self._note_file_of("line table", shown)
                in_line_table = True
            elif match := _CODE_SEGMENT.fullmatch(line):
                self._note_file_of("segments", shown)
                self._segments.append(
                    Segment(int(match["offset"], 16), int(match["address"], 16), int(match["size"], 16))
                )
            elif match := _FILE_HEADER.fullmatch(line):
                self.name = file_name(match["file"])
                file_format = match["format"]
                self._architecture = next(
                    (name for name in ARCHITECTURES if name in file_format), file_format
                )
            elif _INSTRUCTION_WITHOUT_BYTES.match(line):
                instructions_without_bytes += 1
            elif match := _INLINED_LABEL.fullmatch(line):
                inlined = match["name"]
            elif match := _SOURCE_LABEL.fullmatch(line):
                number = 0 if match["line"] == "?" else int(match["line"])
                source = _SourceLine(file_name(match["file"]), number)
        if instructions_without_bytes > sum(len(function.instructions) for function in self._functions):
            raise OpblameError(
                f"{shown} lists instructions without their bytes",
                "run objdump -dl without --no-show-raw-insn",
            )

    def _add_table_row(self, row: re.Match[str]) -> None:
        address = int(row["address"], 16)
        if row["line"] == "-":  # A sequence ends here, and the next may begin at the same address.
            self._line_table.setdefault(address, _NO_SOURCE)
        else:
            self._line_table[address] = _SourceLine(file_name(row["file"]), int(row["line"]))

    def _add_instruction(self, match: re.Match[str], source: _SourceLine, inlined: str) -> None:
        instructions = self._functions[-1].instructions
        encoding = bytes.fromhex(match["encoding"])
        if " " not in match["encoding"]:
            encoding = encoding[::-1]  # A word is printed as a number, and stored little-endian.
        if match["text"]:
            mnemonic, _, operands = " ".join(match["text"].split()).partition(" ")
            instructions.append(
                Instruction(
                    address=int(match["address"], 16),
                    encoding=encoding,
                    mnemonic=mnemonic,
                    operands=operands,
                    line=source.line,
                    column=0,
                    file=source.file,
                    inlined=inlined,
                )
            )
        elif instructions:  # A long instruction's bytes go on in the next line.
            instructions[-1] = instructions[-1]._replace(encoding=instructions[-1].encoding + encoding)

    def _guess_architecture(self) -> str:
        """Tells x86 by an instruction of odd length, for a listing without its header."""
        for function in self._functions:
            if any(len(instruction.encoding) % 2 for instruction in function.instructions):
                return "x86-64"
        return "unknown"

    def binary(self) -> Binary | None:
        """Returns what was read, or None if it has no instructions.

        Instructions are decoded again where possible, so they are in one syntax whichever the listing had.
        """
        functions = [function for function in self._functions if function.instructions]
        if not functions:
            return None
        if not self._architecture:
            self._architecture = self._guess_architecture()
        if self._architecture in ARCHITECTURES:
            functions = [
                Function(name, list(map(self._decode_again, instructions)))
                for name, instructions in functions
            ]
        else:
            self.notes.append(f"the instructions of {self._architecture} are listed, but no loop is analysed")
        if self._line_table:
            functions = self._apply_line_table(functions)
        return Binary(
            self._architecture, functions, text_address=0, text_offset=0, text_size=0, segments=self._segments
        )

    def _decode_again(self, instruction: Instruction) -> Instruction:
        region = Region(self._architecture, instruction.address, instruction.encoding)
        decoded = next(region.decode(instruction.address, instruction.address + 1))
        if decoded.size != len(instruction.encoding) or decoded.mnemonic == UNKNOWN_MNEMONIC:
            return instruction
        return instruction._replace(mnemonic=decoded.mnemonic, operands=decoded.operands)

    def _apply_line_table(self, functions: list[Function]) -> list[Function]:
        """Gives each instruction its line from the table, or raises if the table is of another binary.

        The listing's own labels are less exact: none is printed for line 0, so the one before still applies.
        """
        row_starts = sorted(self._line_table)
        relabelled_functions = []
        mismatches = 0
        for name, instructions in functions:
            relabelled = []
            for instruction in instructions:
                next_row = bisect_right(row_starts, instruction.address)
                source = self._line_table[row_starts[next_row - 1]] if next_row else _NO_SOURCE
                if len(source.file) == _TABLE_NAME_WIDTH and instruction.file.endswith(source.file):
                    source = source._replace(file=instruction.file)
                end = instruction.address + len(instruction.encoding)
                row_starts_inside = next_row < len(row_starts) and row_starts[next_row] < end
                if row_starts_inside or _disagrees_with_label(source, instruction):
                    mismatches += 1
                relabelled.append(instruction._replace(file=source.file, line=source.line))
            relabelled_functions.append(Function(name, relabelled))
        if mismatches > _MAX_MISMATCHES_PER_ROW * len(row_starts):
            raise OpblameError(
                f"the line table in {self.file_by_part['line table']} does not match the binary that "
                f"{self.file_by_part['listing']} lists: they disagree at {mismatches:,} instructions",
                "make both from one binary",
            )
        return relabelled_functions
