"""Makes the nodes and the `source` stage of an import that has no model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from opblame.formats.mlir.document import Document
from opblame.formats.mlir.locations import FilePlace, Key, Location
from opblame.formats.mlir.onnx_dialect import is_wrapper, stated_name
from opblame.formats.mlir.op_roles import Role, is_function, role
from opblame.formats.mlir.outline import Outline
from opblame.formats.mlir.source_nodes import read_source
from opblame.formats.mlir.syntax import defined_symbol, quote
from opblame.model.columns import Column
from opblame.model.compilation import Line, Listing, Node, scope_of
from opblame.model.op_kinds import kind_of_op

_MAX_KEYS_IN_NAME = 4
"""The name of a node with a fused location lists at most this many of its parts."""

_Keys = tuple[Key, ...]


def _best_key(chain: Sequence[Key]) -> Key:
    """Returns the first name or place of a chain that is not just the type that onnx-mlir wraps it in."""
    for key in chain:
        if not isinstance(key, str) or not is_wrapper(key):
            return key
    return chain[0]


def _best_keys(location: Location) -> _Keys:
    """Returns the best key of each fused part of a location, without repeats."""
    return tuple(dict.fromkeys(_best_key(chain) for chain in location))


def _key_text(key: Key) -> str:
    return key if isinstance(key, str) else f"{key.file}:{key.line}:{key.column}"


def _node_name(text: str, keys: _Keys, is_shared: bool) -> str | None:
    """Returns the name of an op's node, if it has one. `is_shared` says that other ops have the same keys."""
    has_name = any(isinstance(key, str) for key in keys)
    if has_name and len(keys) == 1:
        return _key_text(keys[0])
    if name := stated_name(text):
        return name
    if has_name or is_shared:
        return "+".join(_key_text(key) for key in keys[:_MAX_KEYS_IN_NAME])
    return None


def _quoted_node_names(outline: Outline, keys_by_location: Mapping[str | None, _Keys]) -> list[str | None]:
    """Returns the name of each line's node in the form of a location, or None where there is no name."""
    op_counts = Counter(
        keys_by_location[location]
        for op, location in zip(outline.ops, outline.locations, strict=True)
        if op and role(op) > Role.CONSTANT
    )
    names: list[str | None] = []
    for text, op, location in zip(outline.texts, outline.ops, outline.locations, strict=True):
        keys = keys_by_location[location]
        name = _node_name(text, keys, is_shared=op_counts[keys] > 1) if op else None
        names.append(quote(name) if name else None)
    return names


def _entry_function(outline: Outline) -> str:
    """Returns the first function with a body whose name starts with `main`, or else the first of all."""
    functions = [
        defined_symbol(text) or ""
        for text, op in zip(outline.texts, outline.ops, strict=True)
        if is_function(op) and text.endswith("{")
    ]
    for name in functions:
        if name.startswith("main"):
            return name
    return functions[0] if functions else ""


def _file_and_line(keys: _Keys) -> str:
    for key in keys:
        if isinstance(key, FilePlace):
            return f"{key.file}:{key.line}"
    return ""


def source_of_document(document: Document) -> tuple[list[Node], Listing]:
    """Returns the nodes and the listing of a module that stands in for the model.

    Ops that share a name or a place were one op of the model, and are one node.
    """
    outline = document.outline
    keys_by_location = {text: _best_keys(location) for text, location in document.locations.items()}
    named_outline = replace(outline, location_column=Column.of(_quoted_node_names(outline, keys_by_location)))
    stacks = [document.stack_of(location) for location in outline.locations]
    nodes, listing = read_source(named_outline, _entry_function(outline), stacks)
    for index, node in enumerate(nodes):
        keys = keys_by_location[outline.locations[node.line - 1]]
        is_constant = role(node.type) is Role.CONSTANT
        nodes[index] = node._replace(where=_file_and_line(keys), fate="constant" if is_constant else None)
    return nodes, listing


def source_of_names(types: Mapping[str, str]) -> tuple[list[Node], Listing]:
    """Returns nodes and a line for each, where nothing is known of a node but its name and its type."""
    nodes = []
    lines = []
    for index, (name, op_type) in enumerate(types.items()):
        nodes.append(Node(name, op_type, line=index + 1, scope=scope_of(name)))
        text = f"{op_type} {name}"
        lines.append(Line(text, op=op_type, weight=kind_of_op(op_type), basis="exact", nodes=(index,)))
    return nodes, Listing(lines)
