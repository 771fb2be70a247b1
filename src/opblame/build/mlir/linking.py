"""The origins of a document's ops: by their locations, and where onnx-mlir left none, by name and order."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from opblame.build.mlir.fusions import Fusions
from opblame.build.mlir.node_order import place_by_order
from opblame.formats.mlir.document import Document
from opblame.formats.mlir.locations import FilePlace, Index, Key, Location
from opblame.formats.mlir.modules import module_labels
from opblame.formats.mlir.onnx_dialect import is_made_up, is_wrapper, named_lines, stated_name
from opblame.formats.mlir.op_roles import Role, is_function, role
from opblame.formats.mlir.origins import link
from opblame.formats.mlir.syntax import Outline, defined_symbol
from opblame.model.compilation import Basis, Listing, Node
from opblame.model.graph import Graph

_ASTRAY = 0.2


def _bare_type(location: Location) -> str:
    """That of the op without a location that this one was lowered from."""
    key = location[0][0] if len(location) == 1 and len(location[0]) == 1 else ""
    return key if isinstance(key, str) and is_wrapper(key) else ""


def _complete(document: Document, base: Index, origins: list[tuple[int, ...]]) -> dict[int, Basis]:
    found, unsure = document.outline, dict[int, Basis]()
    bare = {text: _bare_type(location) for text, location in document.locations.items()}
    if not any(bare.values()) and not any(op.startswith("onnx.") for op in set(found.ops)):
        return unsure
    # What lowering made of one op lies together. Constants and addresses may have been moved away.
    items: list[tuple[str, tuple[int, ...], int, int]] = []
    for index, (text, op, location) in enumerate(zip(found.texts, found.ops, found.locations, strict=True)):
        if op.startswith("onnx.") and role(op) > Role.CONSTANT:
            if not origins[index] and (name := stated_name(text)) is not None:
                origins[index], basis = named_lines(base, op, name)
                unsure |= {index: basis} if basis else {}
            items.append((op, origins[index], index, index))
        elif op and role(op) >= Role.MOVE and (origins[index] or bare[location]):
            items.append((bare[location], origins[index], -1, index))
    runs = [(key, [item[3] for item in run]) for key, run in groupby(items, key=lambda item: item[:3])]
    if all(lines for (_, lines, _), _ in runs):
        return unsure
    for position, line in place_by_order(base.listing, [key[:2] for key, _ in runs]).items():
        for index in runs[position][1]:
            origins[index], unsure[index] = (line,), "inferred"
    return unsure


def _in_own_modules(found: Outline, origins: list[tuple[int, ...]], base_labels: Sequence[str]) -> None:
    """Where several modules of the base use a name, it means the op of the module with the same label."""
    labels = module_labels(found)
    only = defined_symbol(found.texts[0]) if found.ops[:1] == ["builtin.module"] else None
    for index, lines in enumerate(origins):
        if len({base_labels[line - 1] for line in lines}) > 1:
            label = labels[index] if labels else only
            origins[index] = tuple(line for line in lines if base_labels[line - 1] == label)


def linked(
    document: Document, base: Index, fusions: Fusions | None = None, base_labels: Sequence[str] | None = None
) -> Listing:
    """`base_labels` has the module of each line of a base that holds several."""
    resolved = {text: base.resolve(location) for text, location in document.locations.items()}
    origins = list(map(resolved.__getitem__, document.outline.locations))
    if base_labels:
        _in_own_modules(document.outline, origins, base_labels)
    unsure = _complete(document, base, origins)
    if fusions:
        for index, lines in fusions.in_outline(document.outline, origins).items():
            origins[index], unsure[index] = lines, unsure.get(index, "inferred")
    return link(document.outline, origins, base.listing, unsure)


def keys_of_results(graph: Graph) -> Iterator[tuple[Key, int]]:
    """TPU-MLIR calls an op `<result>_<type>`. A node's own name counts before that."""
    taken = {op.name for _, op in graph.walk()}
    for _, op in graph.walk():
        names = (f"{result}_{op.type}" for result in op.outputs)
        yield from ((name, op.line) for name in names if name not in taken)


def keys_of(listing: Listing, nodes: list[Node], document: Document | None) -> Iterator[tuple[Key, int]]:
    """All that a later location may call each line."""
    for number, line in listing:
        if not line.op:
            continue
        yield from ((nodes[node].name, number) for node in line.nodes)
        if document is None:
            continue
        if (name := stated_name(line.text)) is not None:
            yield name, number
        for chain in document.locations[document.outline.locations[number - 1]]:
            # A caller's place is also that of all else that it calls.
            place = next((key for key in chain if isinstance(key, FilePlace)), None)
            name = next((key for key in chain if isinstance(key, str) and not is_wrapper(key)), None)
            yield from ((key, number) for key in (place, name) if key)


def misplaced(index: Index, places: set[FilePlace]) -> str | None:
    """Why places that name the index's file cannot be in this version of it."""
    own, listing = sorted(place for place in places if place.file == index.file and place.line), index.listing
    off_column = []
    for place in own:
        if place.line > len(listing):
            return f"it has no line {place.line}"
        line = listing[place.line]
        if not line.op and line.text.lstrip()[:1] in ("", "/", "}"):
            return f"its line {place.line} holds no op"
        name = line.text[place.column - 1 :].lstrip('"').partition("(")[0].partition(" ")[0].rstrip('"')
        # What is made for an argument of a region stands at that argument.
        is_plain = line.op and place.column and not line.text.endswith("{") and not name.startswith("%")
        if is_plain and not (name and (line.op.endswith(name) or name.startswith(line.op))):
            off_column.append(place)
    if len(off_column) > max(1.0, _ASTRAY * len(own)):
        return f"no op starts at its line {off_column[0].line}, column {off_column[0].column}"
    return None


def moved_function(document: Document, index: Index) -> str | None:
    """A shift by one line leaves most places on some op, but no function's on its own first line."""
    own = {
        defined_symbol(line.text): number
        for number, line in index.listing
        if is_function(line.op) and line.text.endswith("{")
    }
    found = document.outline
    for text, op, location in zip(found.texts, found.ops, found.locations, strict=True):
        if index.file and is_function(op) and (symbol := defined_symbol(text)) in own:
            places = (
                key for chain in document.locations[location] for key in chain if isinstance(key, FilePlace)
            )
            if (lines := {place.line for place in places if place.file == index.file}) and own[
                symbol
            ] not in lines:
                return f"@{symbol} is at its line {own[symbol]}, and not at {min(lines)}"
    return None


def unknown_names(document: Document, base: Index) -> list[str]:
    """The names of nodes in a document, if most are not the base's."""
    found = document.outline
    stated = ((op, stated_name(text)) for text, op in zip(found.texts, found.ops, strict=True))
    known = {
        name: bool(named_lines(base, op, name)[0]) for op, name in stated if name and not is_made_up(name)
    }
    for text, op in zip(found.locations, found.ops, strict=True):
        for chain in document.locations[text] if op and role(op) > Role.CONSTANT else ():
            if (
                len(chain) > 1
                and isinstance(chain[0], str)
                and is_wrapper(chain[0])
                and isinstance(chain[1], str)
            ):
                known[chain[1]] = bool(base.lines(chain[1]))
    strangers = [name for name, is_known in known.items() if not is_known]
    return strangers if 2 * len(strangers) > len(known) else []
