"""Matches the nodes of two forms of one PyTorch model by their module and their lines of Python.

Eager mode, Dynamo and the ONNX exporter each spell a line in other ops, so names and structure do not agree.
The nodes that one line gave in one module do the same work, and so are matched as a set. Within a set, ops
of the same type are paired in their order.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import NamedTuple

from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Node
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.model.python_lines import Frame

_ONLY_REARRANGES = (
    Kind.IDENTITY,
    Kind.SHAPE,
    Kind.VIEW,
    Kind.REORDER,
    Kind.SLICE,
    Kind.EXPAND,
    Kind.TRANSPOSE,
)
_CONVERSIONS = ("aten::to", "aten::type_as")


class NodeSet(NamedTuple):
    """Nodes of the two models that must be compared together."""

    a: list[int]
    b: list[int]


class LineMatch(NamedTuple):
    """What the lines say about two models."""

    pairs: dict[int, int]
    sets: list[NodeSet]


def _module_paths(nodes: Sequence[Node]) -> list[str]:
    return [node.scope.strip("/").replace("/", ".") for node in nodes]


def _without_wrapper(paths: list[str], others: list[str]) -> list[str]:
    """Takes away the name of a module that wraps the model on one side only, as one for an export does."""
    known = set(others) - {""}
    prefixes: Counter[str] = Counter()
    for path in set(paths):
        parts = path.split(".")
        prefixes.update(
            ".".join(parts[:depth]) for depth in range(len(parts)) if ".".join(parts[depth:]) in known
        )
    prefix = max(prefixes, key=lambda prefix: (prefixes[prefix], -len(prefix)), default="")
    if not prefix:
        return paths
    return ["" if path == prefix else path.removeprefix(f"{prefix}.") for path in paths]


def _has_others_lines(node: Node) -> bool:
    return any(frame.is_guess for frame in node.frames)


def _by_number(frame: Frame) -> Hashable:
    """The two sides may name a file from different folders."""
    return PurePosixPath(frame.file).name, frame.line, frame.text


def _by_text(frame: Frame) -> Hashable:
    """An export may be older than an edit that has moved the line, and has only a statement's first line."""
    return PurePosixPath(frame.file).name, frame.text or frame.line


class _Matcher:
    def __init__(self, a: Capture, b: Capture) -> None:
        self._nodes = (a.nodes, b.nodes)
        paths_a = _module_paths(a.nodes)
        paths_b = _without_wrapper(_module_paths(b.nodes), paths_a)
        self._paths = (_without_wrapper(paths_a, paths_b), paths_b)
        self.match = LineMatch({}, [])
        self.matched: tuple[set[int], set[int]] = (set(), set())

    def match_by(self, identity: Callable[[Frame], Hashable]) -> None:
        """Matches the nodes that are left by their module, and by those of their frames that both sides have.

        The exporter drops the frames of helper functions, and a wrapper adds its own.
        """
        lines_a, lines_b = (
            {identity(frame) for node in nodes for frame in node.frames} for nodes in self._nodes
        )
        common = lines_a & lines_b
        sets: dict[Hashable, NodeSet] = {}
        for side, nodes in enumerate(self._nodes):
            for index, node in enumerate(nodes):
                lines = tuple(line for line in map(identity, node.frames) if line in common)
                if index not in self.matched[side] and lines and not _has_others_lines(node):
                    sets.setdefault((self._paths[side][index], lines), NodeSet([], []))[side].append(index)
        for nodes_of_line in sets.values():
            if nodes_of_line.a and nodes_of_line.b:
                self._add(nodes_of_line)

    def match_by_module(self) -> None:
        """Matches what is left of each module, where both sides have work left there."""
        sets: dict[str, NodeSet] = {}
        for side, nodes in enumerate(self._nodes):
            for index, node in enumerate(nodes):
                if index not in self.matched[side] and node.frames and not _only_rearranges(node):
                    sets.setdefault(self._paths[side][index], NodeSet([], []))[side].append(index)
        for path, rest in sets.items():
            if path and rest.a and rest.b:
                self._add(rest)

    def _add(self, nodes: NodeSet) -> None:
        types_a = [self._nodes[0][node].type for node in nodes.a]
        types_b = [self._nodes[1][node].type for node in nodes.b]
        self.matched[0].update(nodes.a)
        self.matched[1].update(nodes.b)
        if types_a == types_b:
            self.match.pairs.update(zip(nodes.a, nodes.b, strict=True))
            return
        for block in SequenceMatcher(None, types_a, types_b, autojunk=False).get_matching_blocks():
            self.match.pairs.update(
                (nodes.a[block.a + step], nodes.b[block.b + step]) for step in range(block.size)
            )
        self.match.sets.append(nodes)


def _only_rearranges(node: Node) -> bool:
    return kind_of_op(node.type) in _ONLY_REARRANGES or node.type in _CONVERSIONS or node.type == "getitem"


def _with_neighbour(capture: Capture, nodes: Iterable[int]) -> list[list[int]]:
    """Returns each node with the producer of its operand, or else with the first reader of its result."""
    def_use = capture.def_use(SOURCE)
    node_at_line = {node.line: index for index, node in enumerate(capture.nodes)}
    op_at_line = {op.line: index for index, op in enumerate(def_use.ops)}
    couples = []
    for node in nodes:
        op = op_at_line.get(capture.nodes[node].line)
        neighbours = [] if op is None else [*def_use.predecessors[op], *def_use.successors[op]]
        if neighbours and def_use.ops[neighbours[0]].line in node_at_line:
            couples.append([node, node_at_line[def_use.ops[neighbours[0]].line]])
    return couples


def _merged_away(own: Capture, export: Capture, matched: set[int]) -> list[int]:
    """Returns the nodes that the exporter has merged into their producers, as a BatchNorm into its Conv.

    The merged op has the producer's module, by which it is matched, and the other node's lines.
    """
    lines = {_by_text(node.frames[-1]) for node in export.nodes if _has_others_lines(node)}
    return [
        index
        for index, node in enumerate(own.nodes)
        if index not in matched and node.frames and _by_text(node.frames[-1]) in lines
    ]


def match_by_lines(a: Capture, b: Capture) -> LineMatch:
    """Matches the nodes of two captures that both have lines of Python."""
    matcher = _Matcher(a, b)
    matcher.match_by(_by_number)
    matcher.match_by(_by_text)
    matcher.match_by_module()
    pairs, sets = matcher.match

    sets += [NodeSet(couple, []) for couple in _with_neighbour(a, _merged_away(a, b, matcher.matched[0]))]
    sets += [NodeSet([], couple) for couple in _with_neighbour(b, _merged_away(b, a, matcher.matched[1]))]

    # A view or a copy that only one side runs is a part of the cost of its neighbour there.
    working = [each for each in sets if not all(_only_rearranges(a.nodes[node]) for node in each.a)]
    in_sets = ({node for each in working for node in each.a}, {node for each in working for node in each.b})
    counterparts = (pairs, {node_b: node_a for node_a, node_b in pairs.items()})
    for side, (own, other) in enumerate([(a, b), (b, a)]):
        one_sided = []
        for index, node in enumerate(own.nodes):
            counterpart = counterparts[side].get(index)
            runs_on_other_side = counterpart is not None and not other.nodes[counterpart].fate
            if _only_rearranges(node) and not (node.fate or runs_on_other_side or index in in_sets[side]):
                one_sided.append(index)
        for couple in _with_neighbour(own, one_sided):
            sets.append(NodeSet([], couple) if side else NodeSet(couple, []))
    return LineMatch(pairs, sets)
