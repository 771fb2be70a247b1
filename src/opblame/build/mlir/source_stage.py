"""The `source` stage of an import that has no model."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from opblame.formats.mlir.document import Document
from opblame.formats.mlir.locations import FilePlace, Key, Location
from opblame.formats.mlir.onnx_dialect import is_wrapper, stated_name
from opblame.formats.mlir.op_roles import Role, is_function, role
from opblame.formats.mlir.source_nodes import read_source
from opblame.formats.mlir.syntax import defined_symbol, quote
from opblame.model.compilation import Line, Listing, Node, scope_of
from opblame.model.op_kinds import kind_of_op


def _telling(location: Location) -> Iterator[Key]:
    """Of each fused part. The type that onnx-mlir wraps a location in is no node."""
    return (
        next((k for k in chain if not (isinstance(k, str) and is_wrapper(k))), chain[0]) for chain in location
    )


def _spelled(key: Key) -> str:
    return key if isinstance(key, str) else f"{key.file}:{key.line}:{key.column}"


def source_of_document(document: Document) -> tuple[list[Node], Listing]:
    """Ops that share a name or a place were one op of the model, and are one node."""
    found = document.outline
    keys = {text: tuple(dict.fromkeys(_telling(location))) for text, location in document.locations.items()}
    ops = zip(found.ops, found.locations, strict=True)
    uses = Counter(keys[text] for op, text in ops if op and role(op) > Role.CONSTANT)
    names: list[str | None] = []
    for text, op, location in zip(found.texts, found.ops, found.locations, strict=True):
        own, stated = keys[location], stated_name(text)
        is_named = any(isinstance(key, str) for key in own)
        spelled = "+".join(map(_spelled, own[:4])) if is_named or uses[own] > 1 else None
        name = (spelled if is_named and len(own) == 1 else stated or spelled) if op else None
        names.append(quote(name) if name else None)
    functions = [
        defined_symbol(t) or ""
        for t, op in zip(found.texts, found.ops, strict=True)
        if is_function(op) and t.endswith("{")
    ]
    entry = next((name for name in functions if name.startswith("main")), functions[0] if functions else "")
    nodes, listing = read_source(replace(found, locations=names), entry)
    for index, node in enumerate(nodes):
        place = next(
            (key for key in keys[found.locations[node.line - 1]] if isinstance(key, FilePlace)), None
        )
        where = f"{place.file}:{place.line}" if place else ""
        nodes[index] = node._replace(
            where=where, fate="constant" if role(node.type) is Role.CONSTANT else None
        )
    return nodes, listing


def source_of_names(types: Mapping[str, str]) -> tuple[list[Node], Listing]:
    """A line for each node, where nothing is known of one but its name and its type."""
    nodes = [Node(name, kind, line, scope_of(name)) for line, (name, kind) in enumerate(types.items(), 1)]
    lines = [
        Line(f"{node.type} {node.name}", node.type, 0, kind_of_op(node.type), (), "exact", (index,))
        for index, node in enumerate(nodes)
    ]
    return nodes, Listing(lines)
