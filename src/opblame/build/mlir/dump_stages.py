"""Makes stages of a compiler's MLIR files and pass dumps, each tied to the phase that it points into."""

import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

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
from opblame.formats.mlir.dataflow import read_dataflow
from opblame.formats.mlir.document import Document, joined
from opblame.formats.mlir.history import History, Part
from opblame.formats.mlir.locations import FilePlace, Index, Key
from opblame.formats.mlir.log import LoggedDump
from opblame.formats.mlir.modules import module_labels
from opblame.formats.mlir.onnx_dialect import Found, Timer, stated_name
from opblame.formats.mlir.ops import is_function
from opblame.formats.mlir.origins import relinked
from opblame.formats.mlir.passes import Dumped, Passes
from opblame.model.capture import Sink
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


class DumpStages:
    def __init__(self, sink: Sink) -> None:
        self._sink, self._history = sink, History(merges_fuse=True)
        self.nodes: list[Node] = []
        self.graph = Graph()
        self.phases: dict[str, Index] = {}
        """`source` comes first."""
        self.stated: dict[Timer, Found] = {}
        """The lines of `source` behind each op that onnx-mlir has named."""
        self.has_locations = False
        """Whether any op of a pass had one."""
        self.module_labels: dict[str, list[str] | None] = {}
        """By phase: each line's module, where it has several."""
        self._titles: dict[str, str] = {}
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
        self._start(title, nodes, listing, graph or Graph())
        own = [*keys_of(listing, nodes, None), *keys_of_results(self.graph)]
        self.phases[SOURCE] = Index(listing, [*own, *keys])

    def _start(self, title: str, nodes: list[Node], listing: Listing, graph: Graph) -> None:
        self.nodes, self.graph, self._titles[SOURCE] = nodes, graph, title
        self._fusions[SOURCE] = Fusions(listing, graph)
        stage = Stage(SOURCE, title, "source")
        stage.count_ops(listing)
        self._sink.add_nodes(nodes)
        self._sink.add_stage(stage, listing)
        if graph.ops:
            self._sink.add_graph(SOURCE, graph)

    def title(self, stage: str) -> str:
        return self._titles[stage]

    def base_for(self, files: set[str]) -> str | None:
        """The phase that is one of these files, or else whose own ops are located in one."""
        latest = list(reversed(self.phases.items()))
        own = (name for name, index in latest if index.file in files)
        return next(own, None) or next((name for name, index in latest if index.files & files), None)

    def check_places(self, base: str, places: set[FilePlace], shown: str, why: str | None = None) -> None:
        if why := why or misplaced(self.phases[base], places):
            raise OpblameError(
                f"{shown} points into another version of {self._titles[base]}: {why}", ONE_BUILD
            )

    def stranger(self, shown: str, name: str) -> OpblameError:
        why = f"that has no node '{name}', nor most of the others"
        return OpblameError(f"{shown} is not of {self._titles[SOURCE]}: {why}", ONE_BUILD)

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
            self._start(title, nodes, listing, read_dataflow(listing, functions))
            self._history.advance(Stage(SOURCE, title, "source"), parts, listing)
            self.phases[SOURCE] = Index(listing, keys_of(listing, nodes, document), file)
            self.module_labels[SOURCE] = module_labels(document.outline)
            return
        base = self._base_of(document)
        self._check(base, document, title)
        base, listing = self._as_last_dump(document) or (base, self._linked(document, base))
        if any(document.locations.values()) and not any(line.nodes for line in listing.lines):
            self._sink.about.notes.append(
                f"no location in {title} is the name or the place of a node of {self._titles[SOURCE]}, "
                "so its ops lead back to none"
            )
        while name in self._titles or name in (GRAPH, SCHEDULE, ASM) or name.isdecimal():
            name += "-mlir"
        self._add(Stage(name, title, kind, base), parts, listing)
        if kind == "phase":
            self.phases[name] = Index(listing, keys_of(listing, self.nodes, document), file)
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
        name = f"{len(self._titles)}-{re.sub(r'[^A-Za-z0-9_.]+', '-', title)[:100]}"
        self._add(Stage(name, title, "pass", base, whole), [dump.part for dump in dumps], listing)
        self._last_whole = (base, listing) if whole else None

    def _add(self, stage: Stage, parts: list[Part], listing: Listing) -> None:
        self._titles[stage.name] = stage.title
        changes = self._history.advance(stage, parts, listing)
        stage.origins_lost *= stage.ops_with_origin > 0  # Locations that were not printed are not lost.
        self._sink.add_stage(stage, listing, *changes)
        if any(op.startswith(("onnx.", "zhigh.")) for part in parts for op in set(part.outline.ops)):
            for line in listing.lines:
                if line.nodes and line.basis and (name := stated_name(line.text)) is not None:
                    base = self.phases[stage.base or SOURCE].listing
                    basis = weakest(
                        line.basis, *(base[origin].basis or "inferred" for origin in line.origins)
                    )
                    self.stated[line.op, name] = tuple(self.nodes[node].line for node in line.nodes), basis
