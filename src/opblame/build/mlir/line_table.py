"""Ties a binary's instructions to the lines that its line table names. Line 0 is given to no neighbour."""

from collections.abc import Collection, Mapping

from opblame.build.mlir.dump_linker import DumpLinker
from opblame.build.mlir.source_stage import source_of_names
from opblame.formats.machine_code.elf import Binary, Function, Instruction
from opblame.formats.mlir.locations import FilePlace, Index
from opblame.formats.mlir.onnx_dialect import Found
from opblame.formats.mlir.op_roles import Role, role
from opblame.model.compilation import SOURCE, Basis, Line
from opblame.model.errors import OpblameError
from opblame.model.notes import Alarm

_MARKERS_FILE = "onnx-mlir-instrument.mlir"


def _place(item: Instruction) -> FilePlace:
    return FilePlace(item.file, item.line, item.column)


def _has_line(item: Instruction) -> bool:
    """MLIR 19 puts the prologue of every function on line 1."""
    return bool(item.line) and not (item.line == 1 and not item.column and item.file.endswith(".mlir"))


def places_in(binary: Binary) -> set[FilePlace]:
    items = (item for function in binary.functions for item in function.instructions)
    return {_place(item) for item in items if _has_line(item) and item.file != _MARKERS_FILE}


def start_from_binary(stages: DumpLinker, binary: Binary, title: str) -> None:
    """With no IR, the nodes are the lines that the line table names; or with no table, the functions."""
    places = {FilePlace(place.file, place.line) for place in places_in(binary)}
    wanted = sorted({place for place in places if place.file.endswith(".mlir")} or places)
    types = {f"{place.file}:{place.line}": "line" for place in wanted}
    types = types or dict.fromkeys((function.name for function in binary.functions), "function")
    stages.start(title, *source_of_names(types), keys=zip(wanted, range(1, len(wanted) + 1), strict=True))


class _Lines:
    def __init__(self, index: Index, by_labels: bool, timed: Mapping[int, Found]) -> None:
        self._index, self._by_labels, self._timed = index, by_labels, timed
        self._of_node: dict[tuple[int, ...], int] = {}

    def _stated(self, item: Instruction) -> tuple[int, ...]:
        lines, listing = self._index.lines(_place(item)) if _has_line(item) else (), self._index.listing
        # A label that was left standing is often that of a function or a return, which do no work.
        return () if self._by_labels and any(role(listing[n].op) is Role.STRUCTURE for n in lines) else lines

    def _by_timer(self, nodes: tuple[int, ...]) -> tuple[int, ...]:
        if nodes not in self._of_node:
            listing = self._index.listing
            own = (number for number, line in listing if line.op and not set(nodes).isdisjoint(line.nodes))
            self._of_node[nodes] = listing.leading(own)
        return (self._of_node[nodes],) if self._of_node[nodes] else ()

    def of(self, function: Function) -> list[Line]:
        listing, lines = self._index.listing, []
        whole = tuple(n for n in self._index.lines(function.name) if listing[n].op == "function")
        for item in function.instructions:
            origins = self._stated(item) or whole
            basis: Basis = "guessed" if self._by_labels else "exact"
            nodes, (timed, how) = listing.nodes_of(origins), self._timed.get(item.address, ((), None))
            if timed and (not nodes or self._by_labels):
                origins, nodes, basis = (
                    self._by_timer(timed),
                    timed,
                    "guessed" if how == "guessed" else "inferred",
                )
            found = basis if origins else None
            lines.append(Line(item.text, item.mnemonic, 0, 0, origins, found, nodes if origins else ()))
        return lines


def add_instructions(
    stages: DumpLinker,
    binary: Binary,
    shown: str,
    *,
    sampled: Collection[int | None] = (),
    timed: Mapping[int, Found] | None = None,
    by_labels: bool = False,
) -> int:
    """Lists the functions that have an origin or a sample; if none has, all. Returns how many it left out.

    `timed` has, by address, the nodes whose timer runs there. With `by_labels` there is no line table, and
    each line is only the last one that a listing named.
    """
    places = places_in(binary)
    files = {place.file for place in places}
    if base := stages.base_for(files):
        stages.check_places(base, places, f"the line table of {shown}")
    elif not timed and (wanted := sorted(file for file in files if file.endswith(".mlir"))):
        raise OpblameError(
            f"the line table of {shown} points into {wanted[0]}, which is not among the files",
            "add that file, under that name; or a pass log whose locations point into it",
        )
    base = base or next(reversed(stages.phases), SOURCE)
    maker, hot = _Lines(stages.phases[base], by_labels, timed or {}), set(sampled)
    listed: list[tuple[Function, list[Line]]] = []
    for function in sorted(binary.functions, key=lambda each: each.instructions[0].address):
        # Each section of an object file starts at 0, and an address must name one instruction.
        if not listed or function.instructions[0].address > listed[-1][0].instructions[-1].address:
            listed.append((function, maker.of(function)))
    wanted_functions = [
        (function, lines)
        for function, lines in listed
        if any(line.origins for line in lines) or any(item.address in hot for item in function.instructions)
    ]
    stage = stages.builder.add_functions(base, binary.architecture, wanted_functions or listed)
    notes = stages.builder.about.notes
    if not stage.ops_with_origin + stage.ops_inferred or not (places or timed):
        notes.append(
            f"{shown} has no line table for the IR; onnx-mlir makes one with --enable-debug-info "
            "--preserveMLIR, and mlir-opt with --ensure-debug-info-scope-on-llvm-func"
        )
    elif by_labels:
        notes.append(
            Alarm(
                "THE LINES ARE GUESSED: a listing prints no label at line 0, so such code seems to belong to "
                "the line before it. Add the binary, or the output of objdump --dwarf=decodedline"
            )
        )
    return len(binary.functions) - len(wanted_functions or listed)
