"""The stages of an import, from the model to the last MLIR: which file is which, and in what order."""

import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from opblame.build.mlir.dump_linker import DumpLinker
from opblame.build.precision_check import check_precision
from opblame.formats.mlir.document import Document, read_file
from opblame.formats.mlir.dump_splitting import LoggedDump
from opblame.formats.mlir.onnx_dialect import stated_name
from opblame.formats.mlir.pass_grouping import Dumped, earliest
from opblame.formats.mlir.pass_logs import PassLog
from opblame.formats.mlir.unit_history import Part
from opblame.formats.pseudocode import read_source
from opblame.io.streams import InputFile
from opblame.model.capture import About
from opblame.model.compilation import SOURCE, StageKind
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph
from opblame.model.privacy import without_folders
from opblame.tools.base.file_kinds import MLIR_MODULE
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import read_model
from opblame.tools.base.tool import Progress
from opblame.tools.mlir.file_kinds import COMPILER_LOG
from opblame.tools.onnx_mlir.reports import Reports, code_options, module_facts

_ALIKE = 0.5


class _Module(NamedTuple):
    file: InputFile
    name: str
    """As a location calls it."""
    document: Document
    points_into: set[str]


def _module(file: InputFile) -> _Module:
    document = read_file(file.short_text())
    if file.damage or document is None:
        why = file.damage[0] if file.damage else "is cut off, or its braces do not match"
        raise OpblameError(f"{file} {why}", "copy it again")
    name = file.shown.name.removesuffix(".gz").removesuffix(".zst")
    return _Module(file, name, document, {place.file for place in document.places()} - {name})


def _in_order(modules: list[_Module]) -> list[_Module]:
    """One that points into another comes after it. Otherwise LLVM's dialect comes last, and a model first."""

    def level(module: _Module) -> tuple[bool, bool, bool]:
        ops = set(module.document.outline.ops)
        return "llvm.func" in ops, not any(op.startswith("onnx.") for op in ops), ".input." not in module.name

    pending, ordered = sorted(modules, key=level), []
    while pending:
        names = {module.name for module in pending}
        index = next((i for i, module in enumerate(pending) if names.isdisjoint(module.points_into)), 0)
        ordered.append(pending.pop(index))
    return ordered


def _is_input_of(module: _Module, first: list[Dumped]) -> bool:
    if any(place.file == module.name for dump in first for place in dump.document.places()):
        return True
    own, dumped = set(module.document.outline.ops), {op for dump in first for op in dump.document.outline.ops}
    return len(own & dumped) > _ALIKE * len(own | dumped)


def _stage_name(file: str) -> str:
    """`tiny.input.mlir` is `input`."""
    return re.sub(r"[^\w-]+", "-", file.removesuffix(".mlir").rpartition(".")[2]) or "mlir"


class StageOrder:
    def __init__(self, files: ImportFiles, stages: DumpLinker, about: About, progress: Progress) -> None:
        self._files, self._stages, self._about, self._progress = files, stages, about, progress
        self.reports = Reports()
        self.model: Graph | None = None
        self._built: tuple[str, frozenset[str]] | None = None
        """The first file that says with which options onnx-mlir made it, and those."""

    def read(self, lined_files: Collection[str]) -> None:
        """`lined_files` are those that a binary's line table names."""
        files, notes = self._files, self._about.notes
        self.model = read_model(files, self._about)
        if self.model:
            self._stages.start(self._about.model, *read_source(self.model), self.model)
        modules = _in_order([_module(file) for file in files.of(MLIR_MODULE)])
        seen: dict[str, _Module] = {}
        for module in modules:
            if (other := seen.setdefault(module.name, module)) is not module:
                why = "have one name, so a location could mean either"
                raise OpblameError(f"{other.file} and {module.file} {why}", ONE_BUILD)
        log, first, opening = self._pass_log()
        before = max(
            (i + 1 for i, module in enumerate(modules) if not log or _is_input_of(module, first)), default=0
        )
        wanted = {*lined_files, *(place.file for dump in first for place in dump.document.places())}
        wanted.update(*(module.points_into for module in modules))
        for index, module in enumerate(modules[:before]):
            self._add(module, is_phase=not index or module.name in wanted, is_input=not index)
        if log and opening:
            if not before:
                self._check_precision([dump.document for dump in first], log)
                self._stages.add_module("input", log.name, first, "phase")
                if not opening.before:
                    notes.append(
                        f"{log.name} begins with the IR after {opening.title}, which stands for the input"
                    )
            self._add_passes(log)
        for module in modules[before:]:
            self._add(module, is_phase=module.name in wanted, is_input=False)

    def _pass_log(self) -> tuple[PassLog | None, list[Dumped], LoggedDump | None]:
        """The one that has dumps. A log that has none is read for its reports by then."""
        found: list[tuple[PassLog, list[Dumped], LoggedDump]] = []
        sources: list[InputFile | Path] = [*self._files.of(COMPILER_LOG), *self._files.trees]
        for source in sources:
            log = PassLog(source)
            self._progress(f"reading {log.name}")
            first, opening = earliest(log.dumps())
            if opening:
                found.append((log, first, opening))
            elif isinstance(source, InputFile):
                with self._reporting(log) as dumps:
                    deque(dumps, 0)
            else:
                raise OpblameError(
                    f"the folder {source} has no whole dump", "write it with --mlir-print-ir-tree-dir"
                )
        if len(found) > 1:
            raise OpblameError(f"{found[0][0]} and {found[1][0]} are both pass logs", ONE_BUILD)
        return found[0] if found else (None, [], None)

    @contextmanager
    def _reporting(self, log: PassLog) -> Iterator[Iterator[LoggedDump]]:
        """Its dumps, to be read to the end. What stands between them goes to `reports`."""
        facts: dict[tuple[str, str], None] = {}

        def dumps() -> Iterator[LoggedDump]:
            for dump in log.dumps(self.reports.read):
                facts.update(dict.fromkeys(module_facts(dump.body[: dump.body.find("\n")])))
                yield dump

        self.reports.next_file()
        yield dumps()
        self._about.notes += log.notes()
        for key, value in facts | self.reports.facts:
            self._note_fact(str(log), key, value)

    def _note_fact(self, shown: str, key: str, value: str) -> None:
        if key == "compiler_version":
            self._about.versions["onnx-mlir"] = value.removeprefix("onnx-mlir version ")
            return
        options = code_options(value)
        first, known = self._built = self._built or (shown, options)
        self._about.settings["compile_flags"] = " ".join(map(without_folders, sorted(options)))
        if options != known:
            who = f"{shown} holds runs of builds" if first == shown else f"{first} and {shown} are of builds"
            raise OpblameError(f"{who} that differ in {' '.join(sorted(options ^ known))}", ONE_BUILD)

    def _check_precision(self, documents: list[Document], shown: object) -> None:
        """Only ONNX's own dialect is sure to have the model's quantising nodes as ops."""
        ops = [
            (op, stated_name(text) or op)
            for document in documents
            for op, text in zip(document.outline.ops, document.outline.texts, strict=True)
            if op.startswith("onnx.")
        ]
        if self.model:
            check_precision(self.model, ops, shown, self._about.model)

    def _add(self, module: _Module, is_phase: bool, is_input: bool) -> None:
        self._progress(f"reading {module.file.name}")
        for key, value in module_facts("".join(module.document.outline.texts[:64])):
            if key != "compile_options" or not is_input:  # The input is the same, whatever is done with it.
                self._note_fact(str(module.file), key, value)
        if is_input:
            self._check_precision([module.document], module.file)
        dumped = Dumped(Part((), module.document.outline), module.document)
        kind: StageKind = "phase" if is_phase else "pass"
        self._stages.add_module(_stage_name(module.name), module.name, [dumped], kind, module.name)

    def _add_passes(self, log: PassLog) -> None:
        with self._reporting(log) as dumps:
            passes = self._stages.add_passes(log.name, dumps, self._files.folder, self._progress)
        if log.compilation.skipped and any(self._stages.module_labels.values()):
            raise OpblameError(
                f"{log} compiles the modules of {self._stages.title(SOURCE)} one by one",
                "put the module that you want in a file of its own, and log that",
            )
        notes = self._about.notes
        if passes.nameless:
            notes.append(
                f"{passes.nameless:,} dumps are of ops without a name, such as initializers, "
                "whose changes show with the next dump of the module"
            )
        if passes.unfinished:
            notes.append(f"{log.name} has the IR before each pass, so not what {passes.unfinished} did")
        if not self._stages.has_locations:
            notes.append(
                f"{log.name} has no locations, so its ops lead back to no node; add --mlir-print-debuginfo"
            )
