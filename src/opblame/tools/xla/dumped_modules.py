"""Groups the files of a dump folder by the module that they describe."""

import re
from typing import NamedTuple

from opblame.formats.timeline.events import XlaModule
from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.xla.dump import OPTIMISED_SUFFIX
from opblame.tools.xla.file_kinds import HLO_DUMP
from opblame.tools.xla.hlo import HloModule
from opblame.tools.xla.hlo_reader import read_hlo

_FILE_PREFIX = re.compile(r"(?:\d+\.)?module_(?P<number>\d+)\.[^.]*")
"""Matches the start that the names of a module's files share, such as `module_0001.jit_f`."""
_MODULE_HEADER = re.compile(r"^HloModule (?P<name>[^\s,]+)", re.MULTILINE)


class DumpedModule(NamedTuple):
    """The files of one module."""

    prefix: str
    """The start of its files' names. It is empty for files that are not named as XLA names them."""
    files: dict[str, InputFile]
    """They are keyed by their names, without the suffix of a compression."""
    identity: XlaModule
    """What a trace's events call the module."""

    @property
    def first_file_name(self) -> str:
        """The name that stands for the module if it has no prefix."""
        return next(iter(self.files))

    def final_file(self) -> InputFile:
        """Returns the file with the optimised module, or else the last one that has any module."""
        for name, file in self.files.items():
            if name.endswith(OPTIMISED_SUFFIX):
                return file
        for file in reversed(self.files.values()):
            if b"ENTRY " in file.start or b"HloModule" in file.start:
                return file
        raise OpblameError(
            f"{self.files[self.first_file_name]} has a buffer assignment, but no HLO module",
            f"add its *{OPTIMISED_SUFFIX}",
        )

    def has_optimised_file(self) -> bool:
        """Says whether `final_file` is the optimised module, and not a stand-in."""
        return any(name.endswith(OPTIMISED_SUFFIX) for name in self.files)

    def read_final(self) -> HloModule:
        """Reads `final_file`, and raises if that is damaged."""
        file = self.final_file()
        hlo = read_hlo(file.text())
        if not hlo.is_whole:
            raise OpblameError(
                f"{file} starts like an HLO module, but is cut off or damaged", "copy it again"
            )
        return hlo

    def timeable_instructions(self) -> set[str]:
        """Returns the names of the instructions that can have an event. An unreadable module has none."""
        try:
            hlo = self.read_final()
        except OpblameError:
            return set()
        return {
            instruction.name
            for instruction in hlo.scheduled()
            if instruction.opcode not in ("parameter", "constant")
        }


def find_modules(files: ImportFiles) -> list[DumpedModule]:
    """Returns the modules, the largest first.

    A program compiles small modules too, for its constants and conversions.
    """
    files_by_prefix: dict[str, dict[str, InputFile]] = {}
    for file in files.of(HLO_DUMP):
        match = _FILE_PREFIX.match(file.name)
        prefix = match[0] if match else ""
        name = file.name.removesuffix(".gz").removesuffix(".zst")
        files_by_prefix.setdefault(prefix, {})[name] = file
    modules = [
        DumpedModule(prefix, module_files, XlaModule(_stated_name(module_files), _program_id(prefix)))
        for prefix, module_files in files_by_prefix.items()
    ]
    return sorted(modules, key=_largest_file_size, reverse=True)


def _stated_name(files: dict[str, InputFile]) -> str:
    for file in files.values():
        if header := _MODULE_HEADER.search(file.start.decode(errors="replace")):
            return header["name"]
    return ""


def _program_id(prefix: str) -> str:
    """Returns the module's number as a trace writes it, without leading zeros."""
    match = _FILE_PREFIX.match(prefix)
    return str(int(match["number"])) if match else ""


def _largest_file_size(module: DumpedModule) -> int:
    return max(file.path.stat().st_size for file in module.files.values())
