"""Reads an MLIR module as the user's model, whose nodes are its ops."""

import re
from collections import Counter

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.modules import module_labels
from opblame.formats.mlir.op_roles import Role, holds_code, is_control_flow, role
from opblame.formats.mlir.origins import assemble
from opblame.formats.mlir.outline import Outline
from opblame.formats.mlir.python_frames import FrameReader, without_first_callers
from opblame.formats.mlir.syntax import defined_symbol, unquote
from opblame.model.compilation import Basis, Listing, Node, scope_of
from opblame.model.dtypes import BF16, BY_MLIR
from opblame.model.python_lines import Stack, names_by_stack
from opblame.model.tensors import TensorSpec

_FILE_LOCATION = re.compile(rf"{STRING}:(?P<line>\d+)")
_NAME_LOCATION = re.compile(rf"(?:callsite\(|fused\[)*(?P<name>{STRING})(?!:)")
"""Matches a location whose first part is a name, and not a file."""

_TENSOR = re.compile(r"tensor<(?P<sizes>(?:(?:\d+|\?|\*)x)*)(?P<element>complex<\w+>|\w+)")
_TORCH_TENSOR = re.compile(r"!torch\.v?tensor<\[(?P<sizes>[\d?,]*)\],(?P<element>complex<\w+>|\w+)")


def _stated_name(location: str | None) -> str:
    """Returns the name that a location starts with, or an empty string."""
    named = _NAME_LOCATION.match(location or "")
    return unquote(named["name"]) if named else ""


def _is_in_entry(outline: Outline, entry: str) -> list[bool]:
    """Says of each line whether it is in the main function."""
    in_entry: list[bool] = []
    for text, parent in zip(outline.texts, outline.parents, strict=True):
        in_entry.append((parent > 0 and in_entry[parent - 1]) or defined_symbol(text) == entry)
    return in_entry


class _NodeTable:
    """Collects the nodes of a text. Ops that have the same name and the same Python frames are one node."""

    def __init__(self, outline: Outline, stacks: list[Stack]) -> None:
        self.nodes: list[Node] = []
        self._outline = outline
        self._stacks = stacks
        named_stacks = zip(outline.locations, stacks, strict=True)
        self._names_by_stack = names_by_stack(
            (name, stack) for location, stack in named_stacks if stack and (name := _stated_name(location))
        )
        self._index_by_name: dict[str, int] = {}
        self._module_labels = module_labels(outline)
        self._first_module_by_name: dict[str, str] = {}

    def add_op(self, number: int, generated_name: str) -> int:
        """Returns the node of the op on this line, which is new unless an earlier op has the same name."""
        op = self._outline.ops[number - 1]
        location = self._outline.locations[number - 1] or ""
        name = generated_name
        where = ""
        stack = self._stacks[number - 1]
        if stated := _stated_name(location):
            name = self._names_by_stack.get((stated, stack), stated)
        elif not stack and (place := _FILE_LOCATION.match(location)):
            where = f"line {place['line']}"
        name = self._qualify(name, number)
        node = Node(name=name, type=op, line=number, scope=scope_of(name), where=where, frames=stack)
        index = self._index_by_name.setdefault(name, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
        else:
            # The op with the highest role gives the node its type and line.
            earlier = self.nodes[index]
            leading = node if role(op) > role(earlier.type) else earlier
            self.nodes[index] = leading._replace(frames=earlier.frames or stack)
        return index

    def _qualify(self, name: str, number: int) -> str:
        """Puts the module's label before a name that an earlier module has too."""
        if not self._module_labels:
            return name
        module = self._module_labels[number - 1]
        first_module = self._first_module_by_name.setdefault(name, module)
        return name if module == first_module else f"{module}/{name}"


def read_source(
    outline: Outline, entry: str, stacks: list[Stack] | None = None
) -> tuple[list[Node], Listing]:
    """Returns the nodes of a module whose main function is `entry`, and its listing.

    Ops that share a name location are one node. Any other op is named `<op>#<index>` within its parent.
    `stacks` has each line's Python frames, if the outline's own locations do not spell them out.
    """
    if stacks is None:
        stacks = list(map(FrameReader({}).stack_of, outline.locations))
    if any(stacks):
        stacks = without_first_callers(outline, stacks, _is_in_entry(outline, entry))
    table = _NodeTable(outline, stacks)
    nodes_of_line: list[tuple[int, ...]] = []
    name_prefixes: dict[int, str] = {}  # It has the functions and the control flow, whose ops are nodes.
    child_counts: Counter[int] = Counter()
    for number, (text, op, parent) in enumerate(
        zip(outline.texts, outline.ops, outline.parents, strict=True), 1
    ):
        parent_op = outline.ops[parent - 1] if parent else ""
        if op and holds_code(op, text, parent_op):
            function = defined_symbol(text) or f"{op}#{number}"
            name_prefixes[number] = "" if function == entry else f"{function}/"
        if parent not in name_prefixes:
            nodes_of_line.append(nodes_of_line[parent - 1] if parent else ())
        elif not op or role(op) is Role.STRUCTURE:
            nodes_of_line.append(())
        else:
            generated_name = f"{name_prefixes[parent]}{op}#{child_counts[parent]}"
            child_counts[parent] += 1
            nodes_of_line.append((table.add_op(number, generated_name),))
            if is_control_flow(op):
                name_prefixes[number] = f"{generated_name}/body/"
    bases: list[Basis | None] = ["exact" if op else None for op in outline.ops]
    return table.nodes, assemble(outline, origins=[()] * len(bases), bases=bases, nodes=nodes_of_line)


def element_dtype(element: str) -> str | None:
    """Returns numpy's name for an element type. Of the types that numpy lacks, only bfloat16 has one here."""
    dtype = BY_MLIR.get(element)
    if dtype and (dtype.in_numpy or dtype == BF16):
        return dtype.numpy
    return None


def tensor_spec(name: str, type_text: str) -> TensorSpec | None:
    """Describes a tensor or a scalar. Returns None for any other type, and for one that numpy cannot hold."""
    if match := _TORCH_TENSOR.match(type_text):
        sizes = match["sizes"].split(",")
        element = match["element"]
    elif match := _TENSOR.match(type_text):
        sizes = match["sizes"].split("x")
        element = match["element"]
    else:
        sizes = []
        element = type_text
    dtype = element_dtype(element)
    if dtype is None:
        return None
    if "*" in sizes:  # The tensor is unranked.
        return TensorSpec(name, dtype, None)
    shape = tuple(None if size == "?" else int(size) for size in sizes if size)
    return TensorSpec(name, dtype, shape)
