"""Reads `objdump -d`, its `--dwarf=decodedline`, and `readelf -l`, from one file or several."""

import re
from bisect import bisect_right
from collections.abc import Iterable

from opblame.formats.machine_code.disassembly import Region
from opblame.formats.machine_code.elf import Binary, Function, Instruction, Segment
from opblame.formats.machine_code.instructions import ARCHITECTURES
from opblame.formats.mlir.locations import file_name
from opblame.model.errors import ONE_BUILD, OpblameError

_HEADER = re.compile(r"(.+):\s+file format (\S+)")
_FUNCTION = re.compile(r"[0-9a-f]{8,16} <(.*)>:")
_INSTRUCTION = re.compile(r" *([0-9a-f]{1,16}):\s+((?:[0-9a-f]{2} )*[0-9a-f]{2}|[0-9a-f]{8})(?:\s+(\S.*))?")
_ADDRESSED = re.compile(r" *[0-9a-f]{1,16}:\s+[a-z]")
_LABEL = re.compile(r"(?:; )?(\S.*?):(\d{1,9}|\?)(?: \(discriminator \d+\))?")
_INLINED = re.compile(r"(?:; )?(.*)\(\):")
_ROW = re.compile(r"(\S.*?)(?<! ) ++(\d{1,9}|-) +(0x[0-9a-f]{1,16}|0)(?: +\d+)?(?: +x)?")
_SEGMENT = re.compile(
    r" *LOAD +(0x[0-9a-f]+) +(0x[0-9a-f]+) +0x[0-9a-f]+ +(0x[0-9a-f]+) +0x[0-9a-f]+ +[R ][W ]E.*"
)
_NAME_WIDTH = 35
"""A line table keeps only this much of the end of a file's name."""
_ASTRAY = 0.01

Row = tuple[str, int]
"""A file and a line."""


class ObjdumpReader:
    def __init__(self) -> None:
        self.name, self._architecture = "", ""
        self._functions: list[Function] = []
        self._rows: dict[int, Row] = {}
        self._segments: list[Segment] = []
        self.graphs: dict[str, str] = {}
        """The file that had the `listing`, the `line table` and the `segments`."""
        self.notes: list[str] = []

    def _claim(self, what: str, shown: str) -> None:
        if self.graphs.setdefault(what, shown) != shown:
            raise OpblameError(
                f"{self.graphs[what]} and {shown} both hold a {what}",
                ONE_BUILD,
            )

    def read(self, shown: str, lines: Iterable[str]) -> None:
        label: Row = ("", 0)
        inlined, in_table, no_bytes = "", False, 0
        for line in map(str.rstrip, lines):
            if in_table and (found := _ROW.fullmatch(line)):
                self._add_row(int(found[3], 16), file_name(found[1]), found[2])
            elif self.graphs.get("listing") == shown and (found := _INSTRUCTION.fullmatch(line)):
                self._add_instruction(int(found[1], 16), found[2], found[3], label, inlined)
            elif found := _FUNCTION.fullmatch(line):
                self._claim("listing", shown)
                self._functions.append(Function(found[1], []))
                label, inlined, in_table = ("", 0), "", False
            elif line.startswith("File name ") and "Line number" in line:
                self._claim("line table", shown)
                in_table = True
            elif found := _SEGMENT.fullmatch(line):
                self._claim("segments", shown)
                self._segments.append(Segment(*(int(found[group], 16) for group in (1, 2, 3))))
            elif found := _HEADER.fullmatch(line):
                self.name = file_name(found[1])
                known = (name for name in ARCHITECTURES if name in found[2])
                self._architecture = next(known, found[2])
            elif _ADDRESSED.match(line):
                no_bytes += 1
            elif found := _INLINED.fullmatch(line):
                inlined = found[1]
            elif found := _LABEL.fullmatch(line):
                label = file_name(found[1]), int(found[2].replace("?", "0"))
        if no_bytes > sum(len(each.instructions) for each in self._functions):
            raise OpblameError(
                f"{shown} lists instructions without their bytes",
                "run objdump -dl without --no-show-raw-insn",
            )

    def _add_row(self, address: int, file: str, line: str) -> None:
        if line == "-":
            self._rows.setdefault(address, ("", 0))
        else:
            self._rows[address] = file, int(line)

    def _add_instruction(self, address: int, digits: str, text: str | None, label: Row, inlined: str) -> None:
        encoding, items = bytes.fromhex(digits), self._functions[-1].instructions
        encoding = encoding[::-1] if " " not in digits else encoding
        if text:
            mnemonic, _, operands = " ".join(text.split()).partition(" ")
            items.append(Instruction(address, encoding, mnemonic, operands, label[1], 0, label[0], inlined))
        elif items:  # A long instruction's bytes go on in the next line.
            items[-1] = items[-1]._replace(encoding=items[-1].encoding + encoding)

    def binary(self) -> Binary | None:
        """Instructions that we can decode are in our own syntax, whichever the listing had."""
        functions = [each for each in self._functions if each.instructions]
        if not functions:
            return None
        if not self._architecture:
            is_x86 = any(len(item.encoding) % 2 for each in functions for item in each.instructions)
            self._architecture = "x86-64" if is_x86 else "unknown"
        if self._architecture in ARCHITECTURES:
            functions = [Function(name, list(map(self._decoded, items))) for name, items in functions]
        else:
            self.notes.append(f"the instructions of {self._architecture} are listed, but no loop is analysed")
        if self._rows:
            functions = self._by_the_table(functions)
        return Binary(self._architecture, functions, 0, 0, 0, self._segments)

    def _decoded(self, item: Instruction) -> Instruction:
        region = Region(self._architecture, item.address, item.encoding)
        found = next(region.decode(item.address, item.address + 1))
        is_whole = found.size == len(item.encoding) and found.mnemonic != "(unknown)"
        return item._replace(mnemonic=found.mnemonic, operands=found.operands) if is_whole else item

    def _by_the_table(self, functions: list[Function]) -> list[Function]:
        """The listing's own labels say nothing at line 0, and so leave the line before standing."""
        starts, result, astray = sorted(self._rows), [], 0
        for name, items in functions:
            placed = []
            for item in items:
                at = bisect_right(starts, item.address) - 1
                file, line = self._rows[starts[at]] if at >= 0 else ("", 0)
                file = item.file if len(file) == _NAME_WIDTH and item.file.endswith(file) else file
                inside = at + 1 < len(starts) and starts[at + 1] < item.address + len(item.encoding)
                astray += inside or bool(line and item.line and (file, line) != (item.file, item.line))
                placed.append(item._replace(file=file, line=line))
            result.append(Function(name, placed))
        if astray > _ASTRAY * len(starts):
            raise OpblameError(
                f"the line table in {self.graphs['line table']} is not of the binary that "
                f"{self.graphs['listing']} lists: they disagree at {astray:,} instructions",
                "make both from one binary",
            )
        return result
