"""Turns the IR of each phase, and the pass dumps that lead up to it, into stages of the capture."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.history import Changes
from opblame.build.program import Program
from opblame.formats.mlir.dataflow import read_dataflow
from opblame.formats.mlir.op_roles import is_function
from opblame.formats.mlir.origins import link, stated_origins
from opblame.formats.mlir.outline import Outline, join_outlines, outline
from opblame.formats.mlir.source_nodes import read_source
from opblame.formats.mlir.unit_history import UnitHistory
from opblame.formats.mlir.units import Part
from opblame.model.compilation import SOURCE, Listing, Node, Stage
from opblame.model.graph import Graph
from opblame.runtime.worker import Worker
from opblame.tools.iree import stamps
from opblame.tools.iree.merged_kernels import (
    MERGING_PASS,
    MERGING_PHASE,
    Duplicates,
    find_duplicates,
    with_duplicates,
)
from opblame.tools.iree.pass_dumps import dumps_by_pass, read_parts

IMPORT = "import"
"""The phase that a model has first if it was not written in MLIR that IREE reads."""


class PrintedModule(NamedTuple):
    """A module that has been printed and stamped, but not read yet."""

    file: Path
    parents: list[int]
    """The number of each op's parent."""


class _PhaseHistory:
    """Compares a pass with the dump before it, and a phase with the phase before it.

    A `UnitHistory` writes its counts into the stage, so one whose counts are not wanted gets a copy.
    """

    def __init__(self) -> None:
        self.by_pass = UnitHistory()
        self._by_phase = UnitHistory()

    def start(self, stage: Stage, program: Program) -> None:
        """Takes in the source."""
        if program.parts:  # A model that is not MLIR has no functions to follow.
            for history in (self.by_pass, self._by_phase):
                history.advance(replace(stage), program.parts, program.listing)

    def advance(self, stage: Stage, program: Program) -> Changes:
        """Takes in a pass or a phase, and returns what it changed."""
        if stage.kind == "pass":
            return Changes(*self.by_pass.advance(stage, program.parts, program.listing))
        self.by_pass.advance(replace(stage), program.parts, program.listing)
        changes = Changes(*self._by_phase.advance(stage, program.parts, program.listing))
        self.by_pass.locations_renewed()
        self._by_phase.locations_renewed()
        return changes


class Phases:
    """Stamps each op with a location before a phase, and reads the stamps back as origins after it."""

    def __init__(self, builder: CaptureBuilder, worker: Worker, folder: Path) -> None:
        self.builder = builder
        self.bytecode = folder / "stamped.mlirbc"
        """The next phase's input."""
        self.step = 1
        """The number in the latest stamps. It runs ahead of `base_step`, as the compiler does."""
        self.base_name = SOURCE
        """The latest phase that has been read, which the next stages point into."""
        self.base_lines: Sequence[int] = ()
        """The line in that phase of each op, by the op's number in its stamp."""
        self.base_step = 0
        """The number in that phase's stamps."""
        self.resolve = stamps.resolver(self.base_step, self.base_lines)
        """Gives the lines of that phase that a location names."""
        self._worker = worker
        self._folder = folder
        self._history = _PhaseHistory()

    @property
    def base(self) -> Listing:
        """The listing of the latest phase that has been read."""
        return self.builder.listings[self.base_name]

    def start_from_listing(self, nodes: list[Node], listing: Listing, graph: Graph) -> None:
        """Starts from a model that is not MLIR. Its importer stamps each op with a line of `listing`."""
        self.builder.add_source(nodes, Program(listing, graph), history=self._history)
        self._set_base(SOURCE, range(len(listing) + 1))

    def start_from_module(self, entry: str) -> None:
        """Starts from the MLIR module that the worker holds."""
        self.step = 0
        module, op_lines = _read_printed(self.stamp())
        nodes, listing = read_source(module, entry)
        functions = [number for number, line in listing if is_function(line.op)]
        program = Program(listing, read_dataflow(listing, functions), parts=[Part((), module)])
        self.builder.add_source(nodes, program, history=self._history)
        self._set_base(SOURCE, op_lines)

    def stamp(self) -> PrintedModule:
        """Has the worker print its module, and write it to `bytecode` with new stamps.

        It does not read the text, so that the next phase can compile while this one is being read.
        """
        self.step += 1
        file = self._folder / f"step-{self.step}.mlir"
        parents = self._worker.call(
            "IREE's IR printer", "stamp", step=self.step, text=file, bytecode=self.bytecode
        )
        return PrintedModule(file, parents)

    def add_phase(self, name: str, printed: PrintedModule, dump_folder: Path | None = None) -> None:
        """Adds a phase's passes and then its result, which becomes the base."""
        module, op_lines = _read_printed(printed)
        origins = stated_origins(module, self.resolve)
        duplicates = find_duplicates(module, origins, self.base) if name == MERGING_PHASE else {}
        if dump_folder:
            self.add_passes(dump_folder, duplicates)
        if duplicates:
            origins = with_duplicates(module, origins, duplicates)
        listing = link(module, origins, self.base)
        self.builder.add_phase(name, Program(listing, parts=[Part((), module)]), self.base_name)
        self._set_base(name, op_lines)

    def add_passes(self, dump_folder: Path, duplicates: Duplicates | None = None) -> None:
        """Adds a stage for each pass that changed something, and deletes the dumps."""
        kernels_are_merged = False
        for title, dumps in dumps_by_pass(dump_folder):
            if title == MERGING_PASS:
                kernels_are_merged = True
            changed_parts = [part for part in read_parts(dumps) if self._history.by_pass.differs(part)]
            if changed_parts:
                self._add_pass(title, changed_parts, duplicates if kernels_are_merged else None)
        shutil.rmtree(dump_folder, ignore_errors=True)

    def _add_pass(self, title: str, parts: list[Part], duplicates: Duplicates | None) -> None:
        joined = join_outlines([part.outline for part in parts])
        origins = stated_origins(joined, self.resolve)
        if duplicates:
            origins = with_duplicates(joined, origins, duplicates)
        self.builder.add_pass(
            title,
            Program(link(joined, origins, self.base), parts=parts),
            self.base_name,
            label=title.partition(":")[0],
            whole=not parts[0].path,
        )

    def _set_base(self, name: str, op_lines: Sequence[int]) -> None:
        self.base_name = name
        self.base_lines = op_lines
        self.base_step = len(self.builder.listings)
        self.resolve = stamps.resolver(self.base_step, op_lines)


def _read_printed(printed: PrintedModule) -> tuple[Outline, list[int]]:
    """Returns the module's outline and the line of each op by its number, and deletes the file."""
    module = outline(printed.file.read_text(encoding="utf-8", errors="replace"))
    printed.file.unlink()
    return stamps.remove_labels(module, printed.parents)
