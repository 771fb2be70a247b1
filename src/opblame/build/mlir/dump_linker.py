"""Links a compiler's MLIR files and pass dumps, by their locations, to the phases that they point into."""

import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.build.history import DumpHistory
from opblame.build.mlir.fusions import Fusions
from opblame.build.mlir.linking import (
    keys_of,
    keys_of_results,
    linked,
    misplaced,
    moved_function,
    unknown_names,
)
from opblame.build.mlir.source_stage import source_of_document
from opblame.build.program import Program
from opblame.formats.mlir.dataflow import read_dataflow
from opblame.formats.mlir.document import Document, joined
from opblame.formats.mlir.dump_splitting import LoggedDump
from opblame.formats.mlir.locations import FilePlace, Index, Key
from opblame.formats.mlir.modules import module_labels
from opblame.formats.mlir.onnx_dialect import Found, Timer, stated_name
from opblame.formats.mlir.op_roles import is_function
from opblame.formats.mlir.origins import relinked
from opblame.formats.mlir.pass_grouping import Dumped, Passes
from opblame.model.compilation import (
    ASM,
    GRAPH,
    SCHEDULE,
    SOURCE,
    Line,
    Listing,
    Node,
    Stage,
    StageKind,
    weakest,
)
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph

_MAX_LABEL_LENGTH = 100
"""A pass's title may hold all its options, and its label becomes the name of a file."""


class DumpLinker:
    """Finds the origins of each document's ops, and hands it to the builder as a stage."""

    def __init__(self, builder: CaptureBuilder) -> None:
        self.builder = builder
        self._history = DumpHistory()
        self.graph = Graph()
        self.phases: dict[str, Index] = {}
        """`source` comes first."""
        self.stated: dict[Timer, Found] = {}
        """The lines of `source` behind each op that onnx-mlir has named."""
        self.has_locations = False
        """Whether any op of a pass had one."""
        self.module_labels: dict[str, list[str] | None] = {}
        """By phase: each line's module, where it has several."""
        self._fusions: dict[str, Fusions] = {}
        self._last_whole: tuple[str, Listing] | None = None

    def start(
        self,
        title: str,
        nodes: list[Node],
        listing: Listing,
        graph: Graph | None = None,
        keys: Iterable[tuple[Key, int]] = (),
    ) -> None:
        """With a source that is no MLIR. `keys` are what else a location may call its lines."""
        self._start(title, nodes, Program(listing), graph or Graph())
        own = [*keys_of(listing, nodes, None), *keys_of_results(self.graph)]
        self.phases[SOURCE] = Index(listing, [*own, *keys])

    def _start(self, title: str, nodes: list[Node], program: Program, graph: Graph) -> None:
        self.graph = graph
        self._fusions[SOURCE] = Fusions(program.listing, graph)
        if graph.ops:
            program = program._replace(graph=graph)
        self.builder.add_source(nodes, program, title=title, history=self._history)

    def title(self, stage: str) -> str:
        return self.builder.stages[stage].title

    def base_for(self, files: set[str]) -> str | None:
        """The phase that is one of these files, or else whose own ops are located in one."""
        latest = list(reversed(self.phases.items()))
        own = (name for name, index in latest if index.file in files)
        return next(own, None) or next((name for name, index in latest if index.files & files), None)

    def check_places(self, base: str, places: set[FilePlace], shown: str, why: str | None = None) -> None:
        if why := why or misplaced(self.phases[base], places):
            raise OpblameError(f"{shown} points into another version of {self.title(base)}: {why}", ONE_BUILD)

    def stranger(self, shown: str, name: str) -> OpblameError:
        why = f"that has no node '{name}', nor most of the others"
        return OpblameError(f"{shown} is not of {self.title(SOURCE)}: {why}", ONE_BUILD)

    def _base_of(self, document: Document) -> str:
        return self.base_for({place.file for place in document.places()}) or next(reversed(self.phases))

    def _check(self, base: str, document: Document, shown: str) -> None:
        self.check_places(base, set(document.places()), shown, moved_function(document, self.phases[base]))
        if names := unknown_names(document, self.phases[base]):
            raise self.stranger(shown, names[0])

    def add_module(
        self, name: str, title: str, dumps: list[Dumped], kind: StageKind, file: str | None = None
    ) -> None:
        """The first one is the source. `file` is the name by which a location may point at its lines."""
        document, parts = joined([dump.document for dump in dumps]), [dump.part for dump in dumps]
        if not self.phases:
            nodes, listing = source_of_document(document)
            functions = [number for number, line in listing if is_function(line.op)]
            self._start(title, nodes, Program(listing, parts=parts), read_dataflow(listing, functions))
            self.phases[SOURCE] = Index(listing, keys_of(listing, nodes, document), file)
            self.module_labels[SOURCE] = module_labels(document.outline)
            return
        base = self._base_of(document)
        self._check(base, document, title)
        base, listing = self._as_last_dump(document) or (base, self._linked(document, base))
        if any(document.locations.values()) and not any(line.nodes for line in listing.lines):
            self.builder.note(
                f"no location in {title} is the name or the place of a node of {self.title(SOURCE)}, "
                "so its ops lead back to none"
            )
        while name in self.builder.stages or name in (GRAPH, SCHEDULE, ASM) or name.isdecimal():
            name += "-mlir"
        program = Program(listing, parts=parts)
        self.builder.add_stage(Stage(name, title, kind, base), program)
        self._remember_onnx_ops(program, base)
        if kind == "phase":
            self.phases[name] = Index(listing, keys_of(listing, self.builder.nodes, document), file)
            self._fusions[name] = Fusions(listing)
            self.module_labels[name] = module_labels(document.outline)

    def _linked(self, document: Document, base: str) -> Listing:
        return linked(document, self.phases[base], self._fusions[base], self.module_labels.get(base))

    def _as_last_dump(self, document: Document) -> tuple[str, Listing] | None:
        """A file that was written without locations takes those of the dump that it repeats."""
        if not self._last_whole or any(document.locations.values()):
            return None
        base, dumped = self._last_whole
        ops = [line for line in dumped.lines if line.op]
        if [line.op for line in ops] != list(filter(None, document.outline.ops)):
            return None
        rest = iter(ops)
        return base, relinked(
            document.outline, [next(rest) if op else Line("") for op in document.outline.ops]
        )

    def add_passes(
        self, shown: str, dumps: Iterable[LoggedDump], folder: Path, progress: Callable[[str], None]
    ) -> Passes:
        with tempfile.TemporaryFile(dir=folder) as spool:
            passes, is_checked = Passes(spool), False
            for title, found in passes.of(dumps):
                if not is_checked:
                    self._check(self._base_of(found[0].document), found[0].document, shown)
                    is_checked = True
                self.has_locations |= any(any(dump.document.locations.values()) for dump in found)
                if changed := [dump for dump in found if self._history.differs(dump.part)]:
                    progress(f"reading dump {passes.count:,} of {shown}")
                    self._add_pass(title, changed)
        return passes

    def _add_pass(self, title: str, dumps: list[Dumped]) -> None:
        document = joined([dump.document for dump in dumps])
        base, whole = self._base_of(document), not dumps[0].part.path
        listing = self._linked(document, base)
        program = Program(listing, parts=[dump.part for dump in dumps])
        label = re.sub(r"[^A-Za-z0-9_.]+", "-", title)[:_MAX_LABEL_LENGTH]
        self.builder.add_pass(title, program, base, label=label, whole=whole)
        self._remember_onnx_ops(program, base)
        self._last_whole = (base, listing) if whole else None

    def _remember_onnx_ops(self, program: Program, base: str) -> None:
        """Notes the nodes of each op of the ONNX dialect, since timers and remarks name those ops."""
        op_names = {op for part in program.parts for op in set(part.outline.ops)}
        if not any(op.startswith(("onnx.", "zhigh.")) for op in op_names):
            return
        base_listing = self.phases[base].listing
        for line in program.listing.lines:
            if line.nodes and line.basis and (name := stated_name(line.text)) is not None:
                basis = weakest(
                    line.basis, *(base_listing[origin].basis or "inferred" for origin in line.origins)
                )
                self.stated[line.op, name] = (
                    tuple(self.builder.nodes[node].line for node in line.nodes),
                    basis,
                )
