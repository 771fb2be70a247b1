"""Finds the origins of a document's ops: by location or, where onnx-mlir left none, by name and order.

An *index* here is a position in the lists of an `Outline`, and so one less than the number of its line.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opblame.build.mlir.fusions import Fusions
from opblame.build.mlir.node_order import place_by_order
from opblame.formats.mlir.document import Document
from opblame.formats.mlir.locations import FilePlace, Key, Location, LocationIndex
from opblame.formats.mlir.modules import module_labels
from opblame.formats.mlir.onnx_dialect import is_wrapper, named_lines, stated_name
from opblame.formats.mlir.op_roles import Role, role
from opblame.formats.mlir.origins import link
from opblame.formats.mlir.outline import Outline
from opblame.formats.mlir.syntax import defined_symbol
from opblame.model.compilation import Basis, Listing, Node
from opblame.model.graph import Graph

_Origins = list[tuple[int, ...]]
"""Each line of a document came from these lines of its base."""


class _OnnxOp(NamedTuple):
    """This is an op of the ONNX dialect, or the run of ops that lowering made of one."""

    type: str
    """It is empty for a lowered op that has origins, and no location that names just a type."""
    origins: tuple[int, ...]
    indexes: list[int]
    is_lowered: bool


def link_document(
    document: Document, base: LocationIndex, fusions: Fusions, base_labels: Sequence[str] | None
) -> Listing:
    """Returns the document's listing, in which each op has its origins in `base`, and its nodes.

    `base_labels` has the module of each line of a base that holds several.
    """
    outline = document.outline
    # A dump has far fewer distinct locations than lines, so each is resolved once.
    resolved = {location: base.resolve(location) for location in set(document.locations.values())}
    origins = outline.location_column.map(lambda text: resolved[document.locations[text]]).tolist()
    if base_labels:
        _keep_origins_in_same_module(outline, origins, base_labels)

    recovered_bases = _recover_onnx_origins(document, base, origins)
    for index, lines in fusions.in_outline(outline, origins).items():
        origins[index] = lines
        recovered_bases.setdefault(index, "inferred")
    return link(outline, origins, base.listing, recovered_bases)


def _keep_origins_in_same_module(outline: Outline, origins: _Origins, base_labels: Sequence[str]) -> None:
    """Where several modules of the base use a name, keeps the origins in the module with the op's label."""
    labels = module_labels(outline)
    single_label = defined_symbol(outline.texts[0]) if outline.ops[:1] == ["builtin.module"] else None
    for index, lines in enumerate(origins):
        if len({base_labels[line - 1] for line in lines}) > 1:
            label = labels[index] if labels else single_label
            origins[index] = tuple(line for line in lines if base_labels[line - 1] == label)


def _lowered_from(location: Location) -> str:
    """Returns the type of the ONNX op that an op was lowered from, if its location says that and no more.

    onnx-mlir makes such a location when the ONNX op had none.
    """
    if len(location) != 1 or len(location[0]) != 1:
        return ""
    [[key]] = location
    return key if isinstance(key, str) and is_wrapper(key) else ""


def _recover_onnx_origins(document: Document, base: LocationIndex, origins: _Origins) -> dict[int, Basis]:
    """Fills in the origins that onnx-mlir lost, and returns the basis of each by its index."""
    outline = document.outline
    lowered_from = {text: _lowered_from(location) for text, location in document.locations.items()}
    has_onnx_ops = any(op.startswith("onnx.") for op in outline.op_column.values)
    if not has_onnx_ops and not any(lowered_from.values()):
        return {}
    bases = _recover_by_name(outline, base, origins) if has_onnx_ops else {}

    onnx_ops = _onnx_ops(outline, origins, lowered_from)
    if all(op.origins for op in onnx_ops):
        return bases
    placed = place_by_order(base.listing, [(op.type, op.origins) for op in onnx_ops])
    for position, line in placed.items():
        for index in onnx_ops[position].indexes:
            origins[index] = (line,)
            bases[index] = "inferred"
    return bases


def _is_working_onnx_op(op: str) -> bool:
    return op.startswith("onnx.") and role(op) > Role.CONSTANT


def _recover_by_name(outline: Outline, base: LocationIndex, origins: _Origins) -> dict[int, Basis]:
    """Fills in the origins of the ONNX ops that state the name of their node. Returns the basis of each."""
    bases = {}
    for index, op in enumerate(outline.ops):
        if origins[index] or not _is_working_onnx_op(op):
            continue
        name = stated_name(outline.texts[index])
        if name is not None:
            origins[index], basis = named_lines(base, op, name)
            if basis:
                bases[index] = basis
    return bases


def _onnx_ops(outline: Outline, origins: _Origins, lowered_from: dict[str | None, str]) -> list[_OnnxOp]:
    """Returns the ONNX ops that a document shows, lowered or not, in their order.

    What lowering made of one op lies together. Constants and addresses may have been moved away, so they are
    passed over.
    """
    onnx_ops: list[_OnnxOp] = []
    for index, (op, location, lines) in enumerate(zip(outline.ops, outline.locations, origins, strict=True)):
        if _is_working_onnx_op(op):
            onnx_ops.append(_OnnxOp(op, lines, [index], is_lowered=False))
            continue
        op_type = lowered_from[location]
        if not op or role(op) < Role.MOVE or not (lines or op_type):
            continue
        last = onnx_ops[-1] if onnx_ops else None
        if last and last.is_lowered and last.type == op_type and last.origins == lines:
            last.indexes.append(index)
        else:
            onnx_ops.append(_OnnxOp(op_type, lines, [index], is_lowered=True))
    return onnx_ops


def keys_of_results(graph: Graph) -> Iterator[tuple[Key, int]]:
    """Yields the names that TPU-MLIR gives to ops, `<result>_<type>`, each with its line.

    A name that some node has as its own is left to that node.
    """
    node_names = {op.name for _, op in graph.walk()}
    for _, op in graph.walk():
        for result in op.outputs:
            name = f"{result}_{op.type}"
            if name not in node_names:
                yield name, op.line


def keys_of(listing: Listing, nodes: list[Node], document: Document | None) -> Iterator[tuple[Key, int]]:
    """Yields each name and place by which a later location may refer to a line, with that line."""
    for number, line in listing:
        if not line.op:
            continue
        for node in line.nodes:
            yield nodes[node].name, number
        if document is None:
            continue
        name = stated_name(line.text)
        if name is not None:
            yield name, number
        location = document.locations[document.outline.locations[number - 1]]
        for chain in location:
            # Only the first place and name count: a caller's place is also that of all else that it calls.
            first_place = next((key for key in chain if isinstance(key, FilePlace)), None)
            first_name = next((key for key in chain if isinstance(key, str) and not is_wrapper(key)), None)
            if first_place:
                yield first_place, number
            if first_name:
                yield first_name, number
