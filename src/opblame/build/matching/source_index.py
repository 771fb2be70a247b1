"""Holds what the matcher works out once about the model, for all the graphs that are matched against it."""

from collections.abc import Iterator, Sequence

from opblame.model.def_use import DefUse
from opblame.model.graph import Graph, Op
from opblame.model.op_kinds import Kind, is_varying

_DTYPE_INITIALS = "fiub"
"""The names of types start with one of these letters, as `f32`, `i64`, `u8` and `bool` do."""


def name_key(name: str) -> str:
    """Returns the form in which names are compared: without spaces at its ends or around its commas.

    A runtime cuts a list of names at commas and pads it with spaces, even where a comma is part of a name.
    """
    if "," not in name:
        return name.strip()
    return ",".join(part.strip() for part in name.split(","))


class SourceIndex:
    """Finds the model's nodes by name and by result, and knows which of them a runtime need not run."""

    def __init__(self, graph: Graph) -> None:
        self.def_use = DefUse(graph)
        self.constant_nodes = self.def_use.foldable()
        """These nodes depend only on weights."""
        self.shape_nodes = self.def_use.foldable((Kind.SHAPE,)) - self.constant_nodes
        """These nodes depend on the shapes of the inputs, but not on their values."""
        self.equal_groups = _equal_groups(self.def_use)
        """The nodes of each group compute the same value, so a runtime may keep just one of them."""
        self.nodes_by_name: dict[str, tuple[int, ...]] = {}
        """The keys are those of `name_key`. The name of an earlier graph's op may stand for many nodes."""
        self.producers: dict[str, list[int]] = {}
        """These nodes write a tensor of that name. There are several only if bodies reuse the name."""
        self._max_commas_in_name = 0

        for node, op in enumerate(self.def_use.ops):
            self.add_name(name_key(op.name), (node,))
            for output in op.outputs:
                for name in self.def_use.graphs[node].names_of(output):
                    if name:
                        self.producers.setdefault(name, []).append(node)

    def add_name(self, key: str, nodes: tuple[int, ...]) -> None:
        """Lets a name stand for these nodes, in place of any that it stood for."""
        self.nodes_by_name[key] = nodes
        self._max_commas_in_name = max(self._max_commas_in_name, key.count(","))

    def nodes_in_list(self, parts: Sequence[str]) -> Iterator[int]:
        """Yields the nodes that a list of names refers to, which a runtime has cut at every comma.

        A name with commas spans several parts, so the longest run of parts that is a known name wins.
        """
        start = 0
        while start < len(parts):
            next_start = start + 1
            max_end = min(len(parts), start + 1 + self._max_commas_in_name)
            for end in range(max_end, start, -1):
                name = name_key(",".join(parts[start:end]))
                if nodes := self.nodes_by_name.get(name):
                    yield from nodes
                    next_start = end
                    break
            start = next_start


def _has_elided_value(op: Op) -> bool:
    """Says whether the op's `value` is a large tensor, which stands in an attribute only as its type."""
    return "value" in op.attributes and op.attributes["value"][:1] in _DTYPE_INITIALS


def _equal_groups(def_use: DefUse) -> list[list[int]]:
    """Returns the groups of nodes that compute the same value, by value numbering."""
    groups: dict[object, list[int]] = {}
    # A result's value number is the first node of its producer's group, with its position among the results.
    value_numbers: dict[tuple[int, str], tuple[int, int]] = {}
    for node in def_use.topological_order:
        op = def_use.ops[node]
        graph = def_use.graphs[node]
        operands: list[object] = []
        for name, definition in zip(op.inputs, def_use.definitions[node], strict=True):
            if isinstance(definition, int):
                operands.append(value_numbers.get((definition, name)))
            else:
                # A small weight goes by its values. Any other tensor goes by its name, in a tuple.
                operands.append(graph.constants.get(name) or (name,))

        key: object
        if op.bodies or is_varying(op.type) or _has_elided_value(op):
            key = node  # It cannot be shown to equal any other node.
        else:
            key = (op.type, *op.attributes.items(), tuple(operands), id(graph))
        group = groups.setdefault(key, [])
        group.append(node)
        for position, name in enumerate(op.outputs):
            value_numbers[node, name] = (group[0], position)
    return [group for group in groups.values() if len(group) > 1]
