"""Prints a graph as pseudo-code, one op to a line; and makes nodes of a model's ops."""

import json
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence

from opblame.model.compilation import Line, Listing, Node, scope_of
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.op_kinds import kind_of_op

INLINE_VALUES = 8
"""A constant with no more values than this is written out."""

_MOST_VALUES = 16


def plain(name: str) -> str:
    """The name, quoted if it would break the line."""
    return name if name.isprintable() else json.dumps(name, ensure_ascii=not name.isascii())


def values_text(value: object) -> str:
    """A number, or a list of them at any depth."""
    if isinstance(value, list):
        more = ",..." * (len(value) > _MOST_VALUES)
        return f"[{','.join(map(values_text, value[:_MOST_VALUES]))}{more}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value) if isinstance(value, int | complex) else "..."


class _Printer:
    def __init__(self, links: Iterable[Line]) -> None:
        self.lines: list[Line] = []
        self._links = iter(links)

    def graph(
        self,
        graph: Graph,
        title: str,
        parent: int,
        indent: str,
        tensors: Mapping[str, Tensor],
        constants: Mapping[str, str],
    ) -> None:
        def typed(name: str) -> str:
            tensor = tensors.get(name)
            return f"{plain(name)}: {plain(str(tensor))}" if tensor and tensor.dtype else plain(name) or "_"

        def argument(name: str) -> str:
            return (constants[name] or typed(name)) if name in constants else plain(name) or "None"

        header = f"{indent}{plain(title)}({', '.join(map(typed, graph.inputs))}):"
        self.lines.append(Line(header, parent=parent))
        for op in graph.ops:
            arguments = [*map(argument, op.inputs), *(plain(f"{k}={v}") for k, v in op.attributes.items())]
            call = f"{', '.join(map(typed, op.outputs)) or '_'} = {plain(op.type)}({', '.join(arguments)})"
            link = next(self._links)
            self.lines.append(Line(f"{indent}  {call}  # {plain(op.name)}", op.type, parent, *link[3:]))
            op.line = len(self.lines)
            for name, body in op.bodies.items():
                seen = ChainMap(body.tensors, tensors), ChainMap(body.constants, constants)  # type: ignore[arg-type]
                self.graph(body, name, op.line, f"{indent}    ", *seen)
        self.lines.append(Line(f"{indent}  return {', '.join(map(plain, graph.outputs))}", parent=parent))


def print_graph(graph: Graph, links: Sequence[Line]) -> Listing:
    """Sets each op's `line`. `links` has the weight, origins, basis and nodes of each op, in `walk` order."""
    printer = _Printer(links)
    printer.graph(graph, "model", 0, "", graph.tensors, graph.constants)
    return Listing(printer.lines)


def name_nodes(graph: Graph) -> None:
    """An op with no name, or with another's, becomes `<Type>#<index>`; in a body, `Loop#7/body/Add#2`."""
    uses = Counter(op.name for _, op in graph.walk())

    def visit(ops: list[Op], prefix: str) -> None:
        for index, op in enumerate(ops):
            if not op.name or uses[op.name] > 1:
                op.name = f"{prefix}{op.type}#{index}"
                while uses[op.name]:
                    op.name += "'"
            for name, body in op.bodies.items():
                visit(body.ops, f"{op.name}/{name}/")

    visit(graph.ops, "")


def read_source(graph: Graph) -> tuple[list[Node], Listing]:
    """The nodes in the file's order, each followed by those of its bodies; and the `source` stage."""
    name_nodes(graph)
    ops = [op for _, op in graph.walk()]
    listing = print_graph(
        graph, [Line("", "", 0, kind_of_op(op.type), (), "exact", (i,)) for i, op in enumerate(ops)]
    )
    return [Node(op.name, op.type, op.line, op.scope or scope_of(op.name)) for op in ops], listing
