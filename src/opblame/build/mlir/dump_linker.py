"""Links a compiler's MLIR files and pass dumps, by their locations, to the phases that they point into."""

import re
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.history import DumpHistory
from opblame.build.mlir.foreign_locations import (
    foreign_node_names,
    why_functions_do_not_fit,
    why_places_do_not_fit,
)
from opblame.build.mlir.fusions import Fusions
from opblame.build.mlir.linking import keys_of, keys_of_results, link_document
from opblame.build.mlir.source_stage import source_of_document
from opblame.build.program import Program
from opblame.formats.mlir.dataflow import read_dataflow
from opblame.formats.mlir.document import Document, join_documents
from opblame.formats.mlir.locations import FilePlace, Key, LocationIndex
from opblame.formats.mlir.modules import module_labels
from opblame.formats.mlir.onnx_dialect import SourceLines, Timer, stated_name
from opblame.formats.mlir.op_roles import is_function
from opblame.formats.mlir.origins import relinked
from opblame.formats.mlir.pass_grouping import ParsedDump
from opblame.formats.mlir.pass_logs import LogEnd, PassLog
from opblame.model.compilation import (
    ASM,
    GRAPH,
    SCHEDULE,
    SOURCE,
    Basis,
    Line,
    Listing,
    Node,
    Stage,
    StageKind,
    weakest,
)
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph
from opblame.runtime.background import has_spare_core, in_background

_MAX_LABEL_LENGTH = 100
"""A pass's title may hold all its options, and its label becomes the name of a file."""
_MIN_BYTES_FOR_TWO_CORES = 4 << 20
"""A smaller log is read in less time than a second process takes to start, unless it is compressed."""
_ONNX_DIALECTS = ("onnx.", "zhigh.")
"""onnx-mlir's timers and remarks name ops of these dialects."""


class _Linked(NamedTuple):
    """This is a listing, with the phase that its origins point into."""

    base: str
    listing: Listing


def _has_locations(document: Document) -> bool:
    return any(document.locations.values())


class DumpLinker:
    """Finds the origins of each document's ops, and hands it to the builder as a stage."""

    def __init__(self, builder: CaptureBuilder) -> None:
        self.builder = builder
        self.graph = Graph()
        """This is the dataflow of `source`."""
        self.phases: dict[str, LocationIndex] = {}
        """Later locations may point into these stages. `source` comes first."""
        self.lines_by_timer: dict[Timer, SourceLines] = {}
        """These lines of `source` are behind each op that onnx-mlir has named."""
        self.has_locations = False
        """This says whether any op of a pass had a location."""
        self.module_labels: dict[str, list[str] | None] = {}
        """For each phase that has several modules, this gives the module of each line."""
        self._history = DumpHistory()
        self._fusions: dict[str, Fusions] = {}
        self._last_whole_dump: _Linked | None = None
        """This is the latest pass, if it printed the whole module."""

    def title(self, stage: str) -> str:
        """Returns the name that messages use for a stage, which is usually that of its file."""
        return self.builder.stages[stage].title

    # The source.

    def start(
        self,
        title: str,
        nodes: list[Node],
        listing: Listing,
        graph: Graph | None = None,
        keys: Iterable[tuple[Key, int]] = (),
    ) -> None:
        """Adds a source that is no MLIR. `keys` are further names and places that refer to its lines."""
        self._add_source(title, nodes, Program(listing), graph or Graph())
        all_keys = [*keys_of(listing, nodes, None), *keys_of_results(self.graph), *keys]
        self.phases[SOURCE] = LocationIndex(listing, all_keys)

    def _start_from_module(
        self, title: str, document: Document, dumps: list[ParsedDump], file: str | None
    ) -> None:
        nodes, listing = source_of_document(document)
        functions = [number for number, line in listing if is_function(line.op)]
        program = Program(listing, parts=[dump.part for dump in dumps])
        self._add_source(title, nodes, program, read_dataflow(listing, functions))
        self.phases[SOURCE] = LocationIndex(listing, keys_of(listing, nodes, document), file)
        self.module_labels[SOURCE] = module_labels(document.outline)

    def _add_source(self, title: str, nodes: list[Node], program: Program, graph: Graph) -> None:
        self.graph = graph
        self._fusions[SOURCE] = Fusions(program.listing, graph)
        if graph.ops:
            program = program._replace(graph=graph)
        self.builder.add_source(nodes, program, title=title, history=self._history)

    # The phase that a file points into.

    def base_for(self, files: set[str]) -> str | None:
        """Returns the latest phase that is one of these files, or else whose own ops are located in one."""
        latest_first = list(reversed(self.phases.items()))
        for name, phase in latest_first:
            if phase.file in files:
                return name
        for name, phase in latest_first:
            if phase.files & files:
                return name
        return None

    def _base_of(self, document: Document) -> str:
        """Returns the phase that the document's locations point into, or else the latest phase."""
        files = {place.file for place in document.places()}
        return self.base_for(files) or next(reversed(self.phases))

    def check_places(self, base: str, places: set[FilePlace], shown: str) -> None:
        """Refuses places that cannot be in this version of the phase. `shown` says where they come from."""
        if reason := why_places_do_not_fit(self.phases[base], places):
            raise self._version_error(base, shown, reason)

    def _check_document(self, base: str, document: Document, shown: str) -> None:
        """Refuses a document that was made from another version of the phase, or from another model."""
        if reason := why_functions_do_not_fit(self.phases[base], document):
            raise self._version_error(base, shown, reason)
        self.check_places(base, set(document.places()), shown)
        if names := foreign_node_names(self.phases[base], document):
            raise self.wrong_model_error(shown, names[0])

    def _version_error(self, base: str, shown: str, reason: str) -> OpblameError:
        return OpblameError(f"{shown} points into another version of {self.title(base)}: {reason}", ONE_BUILD)

    def wrong_model_error(self, shown: str, name: str) -> OpblameError:
        """Returns the error for a file that names nodes which the model lacks, such as `name`."""
        reason = f"most of the nodes that it names are not in the model, such as '{name}'"
        return OpblameError(f"{shown} does not match {self.title(SOURCE)}: {reason}", ONE_BUILD)

    def _link(self, document: Document, base: str) -> Listing:
        return link_document(document, self.phases[base], self._fusions[base], self.module_labels.get(base))

    # Whole modules.

    def add_module(
        self, name: str, title: str, dumps: list[ParsedDump], kind: StageKind, file: str | None = None
    ) -> None:
        """Adds a module as a stage, or as the source if there is none yet.

        `file` is the name by which a location may point at its lines.
        """
        document = join_documents([dump.document for dump in dumps])
        if not self.phases:
            self._start_from_module(title, document, dumps, file)
            return
        base = self._base_of(document)
        self._check_document(base, document, title)
        if repeated := self._link_like_last_dump(document):
            base, listing = repeated
        else:
            listing = self._link(document, base)
        if _has_locations(document) and not any(line.nodes for line in listing.lines):
            self.builder.note(
                f"no location in {title} names or points to a node of {self.title(SOURCE)}, "
                "so its ops cannot be traced back to the model"
            )

        name = self._unused_stage_name(name)
        program = Program(listing, parts=[dump.part for dump in dumps])
        self.builder.add_stage(Stage(name, title, kind, base), program)
        self._remember_onnx_ops(program, base)
        if kind == "phase":
            self.phases[name] = LocationIndex(listing, keys_of(listing, self.builder.nodes, document), file)
            self._fusions[name] = Fusions(listing)
            self.module_labels[name] = module_labels(document.outline)

    def _unused_stage_name(self, name: str) -> str:
        """Returns a name that no other stage has or will get, and that is not the number of a pass."""
        while name in self.builder.stages or name in (GRAPH, SCHEDULE, ASM) or name.isdecimal():
            name += "-mlir"
        return name

    def _link_like_last_dump(self, document: Document) -> _Linked | None:
        """Gives a file without locations the origins of the last dump, if it repeats that."""
        if self._last_whole_dump is None or _has_locations(document):
            return None
        base, dump_listing = self._last_whole_dump
        dump_lines = [line for line in dump_listing.lines if line.op]
        if [line.op for line in dump_lines] != [op for op in document.outline.ops if op]:
            return None
        remaining = iter(dump_lines)
        links = [next(remaining) if op else Line("") for op in document.outline.ops]
        return _Linked(base, relinked(document.outline, links))

    # Passes.

    def add_passes(
        self,
        shown: str,
        log: PassLog,
        folder: Path,
        progress: Callable[[str], None],
        other_text: Callable[[str], None] = lambda text: None,
    ) -> LogEnd:
        """Adds a stage for each pass of a log that changed anything. `folder` takes temporary files.

        `other_text` is given the lines between the dumps.
        """
        read = partial(log.passes, folder)
        is_large = log.size() >= _MIN_BYTES_FOR_TWO_CORES and has_spare_core()
        is_first = True
        with closing(in_background(f"reading {shown}", read) if is_large else read()) as items:
            while not isinstance(item := next(items), LogEnd):
                if isinstance(item, str):
                    other_text(item)
                    continue
                if is_first:
                    first = item.dumps[0].document
                    self._check_document(self._base_of(first), first, shown)
                    is_first = False
                if any(_has_locations(dump.document) for dump in item.dumps):
                    self.has_locations = True
                if changed := [dump for dump in item.dumps if self._history.differs(dump.part)]:
                    progress(f"reading dump {item.dumps_read:,} of {shown}")
                    self._add_pass(item.title, changed)
        return item

    def _add_pass(self, title: str, dumps: list[ParsedDump]) -> None:
        document = join_documents([dump.document for dump in dumps])
        base = self._base_of(document)
        listing = self._link(document, base)
        program = Program(listing, parts=[dump.part for dump in dumps])
        label = re.sub(r"[^A-Za-z0-9_.]+", "-", title)[:_MAX_LABEL_LENGTH]
        is_whole_module = not dumps[0].part.path
        self.builder.add_pass(title, program, base, label=label, whole=is_whole_module)
        self._remember_onnx_ops(program, base)
        self._last_whole_dump = _Linked(base, listing) if is_whole_module else None

    def _remember_onnx_ops(self, program: Program, base: str) -> None:
        """Notes the nodes of each op of the ONNX dialect, since timers and remarks name those ops."""
        op_names = {op for part in program.parts for op in part.outline.op_column.values}
        if not any(op.startswith(_ONNX_DIALECTS) for op in op_names):
            return
        base_listing = self.phases[base].listing
        for line in program.listing.lines:
            if not line.nodes or not line.basis:
                continue
            name = stated_name(line.text)
            if name is None:
                continue
            source_lines = tuple(self.builder.nodes[node].line for node in line.nodes)
            origin_bases: list[Basis] = [base_listing[origin].basis or "inferred" for origin in line.origins]
            self.lines_by_timer[line.op, name] = (source_lines, weakest(line.basis, *origin_bases))
