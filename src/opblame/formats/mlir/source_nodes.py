"""An MLIR module as the user's model: its ops are the nodes."""

import re
from collections import Counter

from opblame.formats.mlir.modules import module_labels
from opblame.formats.mlir.op_roles import Role, holds_code, is_control_flow, role
from opblame.formats.mlir.origins import assemble
from opblame.formats.mlir.syntax import STRING, Outline, defined_symbol, unquote
from opblame.model.compilation import Basis, Listing, Node, scope_of
from opblame.model.dtypes import BF16, BY_MLIR
from opblame.model.tensors import TensorSpec

_FILE_LINE = re.compile(rf"{STRING}:(\d+)")
_NAME = re.compile(rf"(?:callsite\(|fused\[)*({STRING})(?!:)")

_TENSOR = re.compile(r"tensor<((?:(?:\d+|\?|\*)x)*)(complex<\w+>|\w+)")
_TORCH_TENSOR = re.compile(r"!torch\.v?tensor<\[([\d?,]*)\],(complex<\w+>|\w+)")


def read_source(outline: Outline, entry: str) -> tuple[list[Node], Listing]:
    """Ops that share a name location are one node; any other is `<op>#<index>` within its parent.

    A name that an earlier module of the text has too gets its own module's label before it.
    """
    nodes: list[Node] = []
    by_name: dict[str, int] = {}
    owners: list[tuple[int, ...]] = []
    prefixes: dict[int, str] = {}
    counts: Counter[int] = Counter()
    labels, first_modules = module_labels(outline), dict[str, str]()
    for number, (text, op, parent, location) in enumerate(
        zip(outline.texts, outline.ops, outline.parents, outline.locations, strict=True), 1
    ):
        if op and holds_code(op, text, outline.ops[parent - 1] if parent else ""):
            function = defined_symbol(text) or f"{op}#{number}"
            prefixes[number] = "" if function == entry else f"{function}/"
        if parent not in prefixes or not op or role(op) is Role.STRUCTURE:
            inherits = parent and parent not in prefixes
            owners.append(owners[parent - 1] if inherits else ())
            continue
        generated = f"{prefixes[parent]}{op}#{counts[parent]}"
        counts[parent] += 1
        named = _NAME.match(location or "")
        name = (named and unquote(named[1])) or generated
        if labels and first_modules.setdefault(name, labels[number - 1]) != labels[number - 1]:
            name = f"{labels[number - 1]}/{name}"
        place = None if named else _FILE_LINE.match(location or "")
        node = Node(name, op, number, scope_of(name), f"line {place[1]}" if place else "")
        if name not in by_name:
            by_name[name] = len(nodes)
            nodes.append(node)
        elif role(op) > role(nodes[by_name[name]].type):
            nodes[by_name[name]] = node
        owners.append((by_name[name],))
        if is_control_flow(op):
            prefixes[number] = f"{generated}/body/"
    bases: list[Basis | None] = ["exact" if op else None for op in outline.ops]
    return nodes, assemble(outline, [()] * len(owners), bases, owners)


def element_dtype(element: str) -> str | None:
    """Returns numpy's name for an element type. Of the types that numpy lacks, only bfloat16 has one here."""
    dtype = BY_MLIR.get(element)
    if dtype and (dtype.in_numpy or dtype == BF16):
        return dtype.numpy
    return None


def tensor_spec(name: str, type_text: str) -> TensorSpec | None:
    """None for a type that is no tensor or scalar of an element type that numpy can hold."""
    if match := _TORCH_TENSOR.match(type_text):
        sizes, element = match[1].split(","), match[2]
    elif match := _TENSOR.match(type_text):
        sizes, element = match[1].split("x"), match[2]
    else:
        sizes, element = [], type_text
    dtype = element_dtype(element)
    if dtype is None:
        return None
    shape = None if "*" in sizes else tuple(None if size == "?" else int(size) for size in sizes if size)
    return TensorSpec(name, dtype, shape)
