"""Turns the IR of each phase, and the pass dumps that lead up to it, into stages of the capture."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.history import Changes
from opblame.build.program import Program
from opblame.formats.mlir.dataflow import read_dataflow
from opblame.formats.mlir.dump_tree import Dump, find_dumps, group_by_pass
from opblame.formats.mlir.inliner import CANONICALIZERS, INLINERS
from opblame.formats.mlir.op_roles import is_function
from opblame.formats.mlir.origins import link, stated_origins
from opblame.formats.mlir.source_nodes import read_source
from opblame.formats.mlir.syntax import Outline, outline
from opblame.formats.mlir.unit_history import Part, UnitHistory
from opblame.model.compilation import SOURCE, Listing, Node, Stage
from opblame.model.graph import Graph
from opblame.runtime.worker import Worker
from opblame.tools.iree import stamps
from opblame.tools.iree.twins import MERGING_PASS, MERGING_PHASE, Twins, find_twins, with_twins

_UNNAMED_MODULE = "builtin_module_no-symbol-name"
_PIPELINE = re.compile(r"iree-(op-pipeline-adaptor|util-fixed-point-iterator|hal-(configure|translate)-.*)")
"""Passes that only run other passes, so that their dumps say nothing new."""


class Printed(NamedTuple):
    """A module that has been printed and stamped, but not read yet."""

    text: Path
    parents: list[int]


class _PhaseHistory:
    """Compares a pass with the dump before it, and a phase with the phase before it."""

    def __init__(self) -> None:
        self.by_pass = UnitHistory()
        self._by_phase = UnitHistory()

    def start(self, stage: Stage, program: Program) -> None:
        if program.parts:  # A model that is no MLIR has no functions to follow.
            for history in (self.by_pass, self._by_phase):
                history.advance(replace(stage), program.parts, program.listing)

    def advance(self, stage: Stage, program: Program) -> Changes:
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
        """The number in the latest stamps."""
        self.base_name = SOURCE
        """The latest phase, which the stamps point into."""
        self.base_lines: Sequence[int] = ()
        """The line of that phase for each op that a stamp counts."""
        self.base_step = 0
        """The number in that phase's stamps."""
        self.resolve = stamps.resolver(self.base_step, self.base_lines)
        self._worker = worker
        self._folder = folder
        self._history = _PhaseHistory()

    @property
    def base(self) -> Listing:
        return self.builder.listings[self.base_name]

    def start_from_listing(self, nodes: list[Node], listing: Listing, graph: Graph) -> None:
        """Starts from a model that is not MLIR. Its importer stamps each op with a line of `listing`."""
        self.builder.add_source(nodes, Program(listing, graph), history=self._history)
        self._rebase(SOURCE, range(len(listing) + 1))

    def start_from_module(self, entry: str) -> None:
        """Starts from the MLIR module that the worker holds."""
        self.step = 0
        source, lines = self._read(self.stamp())
        nodes, listing = read_source(source, entry)
        functions = [number for number, line in listing if is_function(line.op)]
        program = Program(listing, read_dataflow(listing, functions), parts=[Part((), source)])
        self.builder.add_source(nodes, program, history=self._history)
        self._rebase(SOURCE, lines)

    def stamp(self) -> Printed:
        """Quick, so that the next phase can compile while this one is being read."""
        self.step += 1
        text = self._folder / f"step-{self.step}.mlir"
        arguments = {"step": self.step, "text": text, "bytecode": self.bytecode}
        return Printed(text, self._worker.call("IREE's IR printer", "stamp", **arguments))

    def add_phase(self, name: str, printed: Printed, dumps: Path | None = None) -> None:
        result, lines = self._read(printed)
        origins = stated_origins(result, self.resolve)
        twins = find_twins(result, origins, self.base) if name == MERGING_PHASE else {}
        if dumps:
            self.add_passes(dumps, twins)
        listing = link(result, with_twins(result, origins, twins) if twins else origins, self.base)
        self.builder.add_phase(name, Program(listing, parts=[Part((), result)]), self.base_name)
        self._rebase(name, lines)

    def add_passes(self, folder: Path, twins: Twins | None = None) -> None:
        merged = False
        for title, dumps in _passes(folder):
            parts = [part for part in map(_part, dumps) if part and self._history.by_pass.differs(part)]
            merged |= title == MERGING_PASS
            if not parts:
                continue
            joined = Outline([], [], [], [])
            for part in parts:
                joined.extend(part.outline)
            origins = stated_origins(joined, self.resolve)
            listing = link(
                joined, with_twins(joined, origins, twins) if twins and merged else origins, self.base
            )
            self.builder.add_pass(
                title,
                Program(listing, parts=parts),
                self.base_name,
                label=title.partition(":")[0],
                whole=not parts[0].path,
            )
        shutil.rmtree(folder, ignore_errors=True)

    def _rebase(self, name: str, lines: Sequence[int]) -> None:
        self.base_name = name
        self.base_lines = lines
        self.base_step = len(self.builder.listings)
        self.resolve = stamps.resolver(self.base_step, lines)

    @staticmethod
    def _read(printed: Printed) -> tuple[Outline, list[int]]:
        result = outline(printed.text.read_text(encoding="utf-8", errors="replace"))
        printed.text.unlink()
        return result, stamps.unlabelled(result, printed.parents)


def _part(dump: Dump) -> Part | None:
    """None for the dump that the compiler was writing when it died."""
    found = outline(dump.text())
    return Part(dump.folders, found) if found.texts and found.locations[0] is not None else None


def _without_inliners_cleanups(groups: list[list[Dump]]) -> list[list[Dump]]:
    """The inliner runs `canonicalize` on each function that it has changed, before its own dump."""
    kept: list[list[Dump]] = []
    for group in groups:
        if group[0].title in INLINERS:
            depth = len(group[0].folders)
            while kept and kept[-1][0].title in CANONICALIZERS and len(kept[-1][0].folders) > depth:
                kept.pop()
        kept.append(group)
    return kept


def _passes(folder: Path) -> Iterator[tuple[str, list[Dump]]]:
    """Leaves out the module that IREE compiles on the side to evaluate constants: it is not the program.

    Initializers have no names, so their dumps overwrite each other. What passes did to them is taken
    from the next dump of the whole module.
    """
    dumps = [dump for dump in find_dumps(folder) if dump.folders[:1] != (_UNNAMED_MODULE,)]
    on_initializers: dict[str, None] = {}
    for group in _without_inliners_cleanups(list(group_by_pass(dumps))):
        title = group[0].title
        named = [dump for dump in group if not any("_initializer_no-symbol" in f for f in dump.folders)]
        if len(named) < len(group):
            on_initializers[title] = None
        whole = not group[0].folders
        if not _PIPELINE.fullmatch(title):
            yield title, named
        elif whole and on_initializers:
            yield f"initializers: {', '.join(on_initializers)}", named
        if whole:
            on_initializers.clear()
