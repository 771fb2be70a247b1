"""Reads the `.mlir` files of an import, and puts them in the order in which a compiler made them."""

import re
from typing import NamedTuple

from opblame.formats.mlir.document import Document, read_file
from opblame.formats.mlir.pass_grouping import ParsedDump
from opblame.io.streams import InputFile
from opblame.model.errors import ONE_BUILD, OpblameError

_MIN_SHARED_OPS = 0.5
"""A module is taken for a log's input if it shares more than this part of their kinds of op."""


class ModuleFile(NamedTuple):
    """One file that holds an MLIR module."""

    file: InputFile
    name: str
    """The file's name as a location has it, without the suffix of a compression."""
    document: Document
    points_into: set[str]
    """The other files that its locations name."""

    @property
    def stage_name(self) -> str:
        """The name of its stage, such as `input` for `tiny.input.mlir`."""
        last_part = self.name.removesuffix(".mlir").rpartition(".")[2]
        return re.sub(r"[^\w-]+", "-", last_part) or "mlir"

    def is_input_of(self, first_dumps: list[ParsedDump]) -> bool:
        """Says whether a pass log that begins with these dumps started from this module."""
        if self.name in files_named_in(first_dumps):
            return True
        module_ops = set(self.document.outline.ops)
        dumped_ops = {op for dump in first_dumps for op in dump.document.outline.ops}
        return len(module_ops & dumped_ops) > _MIN_SHARED_OPS * len(module_ops | dumped_ops)


def files_named_in(dumps: list[ParsedDump]) -> set[str]:
    """Returns the files that the locations in these dumps point into."""
    return {place.file for dump in dumps for place in dump.document.places()}


def read_modules(files: list[InputFile]) -> list[ModuleFile]:
    """Returns the modules from the model to the lowest level. Their names must differ."""
    modules = _in_compilation_order([_read_module(file) for file in files])
    by_name: dict[str, ModuleFile] = {}
    for module in modules:
        if module.name in by_name:
            both = f"{by_name[module.name].file} and {module.file}"
            raise OpblameError(f"{both} have one name, so a location could mean either", ONE_BUILD)
        by_name[module.name] = module
    return modules


def _read_module(file: InputFile) -> ModuleFile:
    document = read_file(file.short_text())
    if file.damage or document is None:
        why = file.damage[0] if file.damage else "is cut off, or its braces do not match"
        raise OpblameError(f"{file} {why}", "copy it again")
    name = file.shown.name.removesuffix(".gz").removesuffix(".zst")
    points_into = {place.file for place in document.places()} - {name}
    return ModuleFile(file, name, document, points_into)


def _in_compilation_order(modules: list[ModuleFile]) -> list[ModuleFile]:
    """Sorts the modules by their level, but puts one that points into another after that."""
    pending = sorted(modules, key=_level)
    ordered = []
    while pending:
        pending_names = {module.name for module in pending}
        ready = [
            index for index, module in enumerate(pending) if pending_names.isdisjoint(module.points_into)
        ]
        ordered.append(pending.pop(ready[0] if ready else 0))  # In a cycle none is ready.
    return ordered


def _level(module: ModuleFile) -> tuple[bool, ...]:
    """Returns a key that sorts LLVM's dialect last and ONNX's first, and among equals an `.input.` first."""
    ops = set(module.document.outline.ops)
    is_llvm = "llvm.func" in ops
    is_onnx = any(op.startswith("onnx.") for op in ops)
    is_input = ".input." in module.name
    return is_llvm, not is_onnx, not is_input
