"""Prints a graph as pseudo-code with one op on each line, and makes the nodes of a model from its ops."""

import json
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from opblame.model.compilation import Line, Listing, Node, new_line, scope_of
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.op_kinds import kind_of_op

INLINE_VALUES = 8
"""A constant with no more values than this is written out."""

_MAX_LISTED_VALUES = 16


def printable_name(name: str) -> str:
    """Returns the name, in quotes if it has a character that would break the line."""
    return name if name.isprintable() else json.dumps(name, ensure_ascii=not name.isascii())


def values_text(value: object) -> str:
    """Formats a number, or a list of numbers at any depth. Anything else becomes `...`."""
    if isinstance(value, list):
        elements = [values_text(element) for element in value[:_MAX_LISTED_VALUES]]
        if len(value) > _MAX_LISTED_VALUES:
            elements.append("...")
        return f"[{','.join(elements)}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, int | complex):
        return str(value)
    return "..."


class _Scope(NamedTuple):
    """The tensors and constants that a graph can see: its own, and those of the graphs around it."""

    tensors: Mapping[str, Tensor]
    constants: Mapping[str, str]

    def enter(self, body: Graph) -> "_Scope":
        """Returns the scope inside a body."""
        return _Scope(ChainMap(body.tensors, self.tensors), ChainMap(body.constants, self.constants))  # type: ignore[arg-type]

    def declaration(self, name: str) -> str:
        """Returns the name with its type, where that is known."""
        tensor = self.tensors.get(name)
        if tensor and tensor.dtype:
            return f"{printable_name(name)}: {printable_name(str(tensor))}"
        return printable_name(name) or "_"

    def argument(self, name: str) -> str:
        """Returns an operand as its name, a small constant as its values, and a large one with its type."""
        if name in self.constants:
            return self.constants[name] or self.declaration(name)
        return printable_name(name) or "None"

    def statement(self, op: Op) -> str:
        """Returns `results = Type(operands, attributes)`."""
        results = ", ".join(map(self.declaration, op.outputs)) or "_"
        arguments = [self.argument(name) for name in op.inputs]
        arguments += [printable_name(f"{key}={value}") for key, value in op.attributes.items()]
        return f"{results} = {printable_name(op.type)}({', '.join(arguments)})"


class _Printer:
    """Collects the lines of a graph and its bodies."""

    def __init__(self, links: Iterable[Line]) -> None:
        self.lines: list[Line] = []
        self._links = iter(links)

    def add_graph(self, graph: Graph, title: str, parent: int, indent: str, scope: _Scope) -> None:
        parameters = ", ".join(map(scope.declaration, graph.inputs))
        self.lines.append(Line(f"{indent}{printable_name(title)}({parameters}):", parent=parent))
        for op in graph.ops:
            text = f"{indent}  {scope.statement(op)}  # {printable_name(op.name)}"
            _, _, _, weight, origins, basis, nodes = next(self._links)
            self.lines.append(new_line((text, op.type, parent, weight, origins, basis, nodes)))
            op.line = len(self.lines)
            for name, body in op.bodies.items():
                self.add_graph(body, name, op.line, f"{indent}    ", scope.enter(body))
        results = ", ".join(map(printable_name, graph.outputs))
        self.lines.append(Line(f"{indent}  return {results}", parent=parent))


def print_graph(graph: Graph, links: Sequence[Line]) -> Listing:
    """Returns the graph's listing, and sets the `line` of each op.

    `links` has the weight, origins, basis and nodes of each op, in the order of `Graph.walk`.
    """
    printer = _Printer(links)
    printer.add_graph(graph, "model", parent=0, indent="", scope=_Scope(graph.tensors, graph.constants))
    return Listing(printer.lines)


def name_nodes(graph: Graph) -> None:
    """Names each op that has no name, or shares one, `<Type>#<index>`, or in a body `Loop#7/body/Add#2`."""
    name_counts = Counter(op.name for _, op in graph.walk())

    def name_ops(ops: list[Op], prefix: str) -> None:
        for index, op in enumerate(ops):
            if not op.name or name_counts[op.name] > 1:
                op.name = f"{prefix}{op.type}#{index}"
                while name_counts[op.name]:
                    op.name += "'"
            for name, body in op.bodies.items():
                name_ops(body.ops, f"{op.name}/{name}/")

    name_ops(graph.ops, "")


def read_source(graph: Graph) -> tuple[list[Node], Listing]:
    """Returns the nodes in the file's order, each followed by those of its bodies, and their listing."""
    name_nodes(graph)
    ops = [op for _, op in graph.walk()]
    links = [
        Line("", weight=kind_of_op(op.type), basis="exact", nodes=(node,)) for node, op in enumerate(ops)
    ]
    listing = print_graph(graph, links)
    nodes = [
        Node(op.name, op.type, op.line, scope=op.scope or scope_of(op.name), frames=op.frames) for op in ops
    ]
    return nodes, listing
