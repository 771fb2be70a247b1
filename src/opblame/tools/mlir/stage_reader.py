"""Adds the stages of an import in their order: the model, then MLIR files with the pass log among them."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from opblame.build.mlir.dump_linker import DumpLinker
from opblame.build.precision_check import check_precision
from opblame.formats.mlir.document import Document
from opblame.formats.mlir.dump_splitting import LoggedDump
from opblame.formats.mlir.onnx_dialect import stated_name
from opblame.formats.mlir.pass_grouping import ParsedDump, earliest_dumps
from opblame.formats.mlir.pass_logs import PassLog
from opblame.formats.mlir.units import Part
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
from opblame.tools.mlir.module_files import ModuleFile, files_named_in, read_modules
from opblame.tools.onnx_mlir.reports import Fact, Reports, code_options, module_facts

_HEADER_LINES = 64
"""The module's attributes are looked for in this many lines at the top of a file."""


class _LogStart(NamedTuple):
    """A pass log, and how it begins."""

    log: PassLog
    first_dumps: list[ParsedDump]
    """The earliest IR that the log shows."""
    opening: LoggedDump
    """The log's first dump, which says what pass that IR stands before or after."""


class _BuildOptions(NamedTuple):
    """The options of onnx-mlir that decide what is compiled, and the file that states them."""

    file: str
    options: frozenset[str]


class StageReader:
    """Reads the model, the modules and the logs of an import, and hands them to the linker."""

    def __init__(self, files: ImportFiles, stages: DumpLinker, about: About, progress: Progress) -> None:
        self._files = files
        self._stages = stages
        self._about = about
        self._progress = progress
        self.reports = Reports()
        """What onnx-mlir has printed in the logs, between their dumps."""
        self.model: Graph | None = None
        self._first_build: _BuildOptions | None = None

    def read(self, line_table_files: Collection[str]) -> None:
        """Adds all the stages. `line_table_files` are the files that a binary's line table names."""
        self.model = read_model(self._files, self._about)
        if self.model:
            nodes, listing = read_source(self.model)
            self._stages.start(self._about.model, nodes, listing, self.model)
        modules = read_modules(self._files.of(MLIR_MODULE))
        log_start = self._find_pass_log()

        # A module becomes a phase if anything points into it.
        pointed_into = set(line_table_files)
        for module in modules:
            pointed_into |= module.points_into
        count_before_log = len(modules)
        if log_start:
            pointed_into |= files_named_in(log_start.first_dumps)
            count_before_log = _count_up_to_input(modules, log_start.first_dumps)

        for index, module in enumerate(modules[:count_before_log]):
            is_input = index == 0
            self._add_module(module, is_phase=is_input or module.name in pointed_into, is_input=is_input)
        if log_start:
            if not count_before_log:
                self._add_input_from_log(log_start)
            self._add_passes(log_start.log)
        for module in modules[count_before_log:]:
            self._add_module(module, is_phase=module.name in pointed_into, is_input=False)

    def _find_pass_log(self) -> _LogStart | None:
        """Returns the one log or folder that has dumps. On the way, it reads the other logs' reports."""
        pass_logs: list[_LogStart] = []
        sources: list[InputFile | Path] = [*self._files.of(COMPILER_LOG), *self._files.trees]
        for source in sources:
            log = PassLog(source)
            self._progress(f"reading {log.name}")
            first_dumps, opening = earliest_dumps(log.dumps())
            if opening:
                pass_logs.append(_LogStart(log, first_dumps, opening))
            elif isinstance(source, InputFile):
                self._read_reports(log)
            else:
                raise OpblameError(
                    f"the folder {source} has no whole dump", "write it with --mlir-print-ir-tree-dir"
                )
        if len(pass_logs) > 1:
            raise OpblameError(f"{pass_logs[0].log} and {pass_logs[1].log} are both pass logs", ONE_BUILD)
        return pass_logs[0] if pass_logs else None

    def _read_reports(self, log: PassLog) -> None:
        self.reports.next_file()
        first_lines = [dump.body.partition("\n")[0] for dump in log.dumps(self.reports.read)]
        self._end_log(log, log.notes(), first_lines)

    def _end_log(self, log: PassLog, notes: list[str], first_lines: list[str]) -> None:
        """Takes in what a log that has been read says of itself, and of the compiler."""
        self._about.notes += notes
        facts_in_dumps = dict.fromkeys(fact for line in first_lines for fact in module_facts(line))
        for fact in facts_in_dumps | self.reports.facts:
            self._add_fact(str(log), fact)

    def _add_fact(self, file: str, fact: Fact) -> None:
        """Notes the compiler's version or options, and raises if another file has stated other options."""
        if fact.key == "compiler_version":
            self._about.versions["onnx-mlir"] = fact.value.removeprefix("onnx-mlir version ")
            return
        options = code_options(fact.value)
        self._about.settings["compile_flags"] = " ".join(map(without_folders, sorted(options)))
        if self._first_build is None:
            self._first_build = _BuildOptions(file, options)
        if differing := options ^ self._first_build.options:
            if self._first_build.file == file:
                builds = f"{file} holds runs of builds"
            else:
                builds = f"{self._first_build.file} and {file} are of builds"
            raise OpblameError(f"{builds} that differ in {' '.join(sorted(differing))}", ONE_BUILD)

    def _check_precision(self, documents: list[Document], file: InputFile | PassLog) -> None:
        """Raises if the documents and the model are not quantised alike.

        Only ONNX's own dialect is sure to have the model's quantising nodes as ops.
        """
        if not self.model:
            return
        onnx_ops = []
        for document in documents:
            for op, text in zip(document.outline.ops, document.outline.texts, strict=True):
                if op.startswith("onnx."):
                    onnx_ops.append((op, stated_name(text) or op))
        check_precision(self.model, onnx_ops, file, self._about.model)

    def _add_module(self, module: ModuleFile, is_phase: bool, is_input: bool) -> None:
        self._progress(f"reading {module.file.name}")
        document = module.document
        for fact in module_facts("".join(document.outline.texts[:_HEADER_LINES])):
            if is_input and fact.key == "compile_options":
                continue  # The input is the same, whatever is done with it.
            self._add_fact(str(module.file), fact)
        if is_input:
            self._check_precision([document], module.file)
        kind: StageKind = "phase" if is_phase else "pass"
        dumped = ParsedDump(Part((), document.outline), document)
        self._stages.add_module(module.stage_name, module.name, [dumped], kind, module.name)

    def _add_input_from_log(self, log_start: _LogStart) -> None:
        """Adds the log's earliest IR as the phase `input`, since no file is that."""
        log, first_dumps, opening = log_start
        self._check_precision([dump.document for dump in first_dumps], log)
        self._stages.add_module("input", log.name, first_dumps, "phase")
        if not opening.before:
            self._about.notes.append(
                f"{log.name} begins with the IR after {opening.title}, which stands for the input"
            )

    def _add_passes(self, log: PassLog) -> None:
        self.reports.next_file()
        end = self._stages.add_passes(log.name, log, self._files.folder, self._progress, self.reports.read)
        self._end_log(log, end.notes, end.first_lines)
        has_several_modules = any(self._stages.module_labels.values())
        if end.other_compilations and has_several_modules:
            raise OpblameError(
                f"{log} compiles the modules of {self._stages.title(SOURCE)} one by one",
                "put the module that you want in a file of its own, and log that",
            )
        notes = self._about.notes
        if end.nameless:
            notes.append(
                f"{end.nameless:,} dumps are of ops without a name, such as initializers, "
                "whose changes show with the next dump of the module"
            )
        if end.unfinished:
            notes.append(
                f"{log.name} has only the IR before each pass, so it does not show what {end.unfinished} did"
            )
        if not self._stages.has_locations:
            notes.append(
                f"{log.name} has no locations, so its ops lead back to no node; add --mlir-print-debuginfo"
            )


def _count_up_to_input(modules: list[ModuleFile], first_dumps: list[ParsedDump]) -> int:
    """Returns how many modules come before a log: all up to the last that may be its input."""
    for index in reversed(range(len(modules))):
        if modules[index].is_input_of(first_dumps):
            return index + 1
    return 0
