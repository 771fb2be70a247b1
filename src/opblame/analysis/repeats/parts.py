"""Divides a model into the parts that may repeat: its scopes, and the nodes that have none."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op
from opblame.model.tensors import shape_text
from opblame.model.timing import Work

_MIN_NODES_OF_WHOLE = 16
"""A scope that directly has this many nodes, and most of the model's, says nothing about them."""
_FORMS_CACHED = 4096
_SHAPES_IN_NAME = re.compile(r"(\[[\d,]*\])+")
"""A trace's node has the shapes of its inputs in its name."""
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_HASH = re.compile(r"[0-9a-f-]{8,}")
_SECOND_CALL = "_1"
"""Exporters name the calls of one module, and Keras its layers of one class, `dense`, `dense_1` and so on."""


_Shape = tuple[int | None, ...] | None


class _OpShapes(NamedTuple):
    inputs: tuple[_Shape, ...]
    outputs: tuple[_Shape, ...]


class Part(NamedTuple):
    """A part is the nodes directly in one scope, or one node that has no scope."""

    name: str
    path: str
    """This is its name, with `_0` added wherever the first of a series lacks its index."""
    nodes: list[int]
    is_scope: bool
    type: str
    """Its heaviest node has this type."""
    form: tuple[tuple[str, Hashable], ...]
    """This has the type and the shapes of each product, or else of the heaviest node."""
    is_product: bool

    @property
    def is_serial(self) -> bool:
        """Says whether a tool made its name up, as with `n87`, `MatMul_12` or a hash."""
        if self.is_scope:
            return False
        letters = _NOT_LETTERS.sub("", self.name).lower()
        is_generic = len(letters) <= 1 or letters.startswith("node") or self.type.lower().endswith(letters)
        return (is_generic and letters != self.name.lower()) or bool(_HASH.fullmatch(self.name))

    @property
    def has_shapes(self) -> bool:
        """Says whether its form is more than types."""
        return any(shapes for _, shapes in self.form)

    @property
    def operands(self) -> str | None:
        """Gives the shapes of the first two inputs in its form, if the model states them."""
        shapes = self.form[0][1]
        if not isinstance(shapes, _OpShapes):
            return None
        return "".join(shape_text(shape).replace(" ", "") for shape in shapes.inputs[:2] if shape) or None


def _shape(tensor: Tensor | None) -> _Shape:
    """Leaves out the names of dynamic dimensions, which shape inference makes up anew for each layer."""
    if tensor is None or tensor.shape is None:
        return None
    return tuple(size if isinstance(size, int) else None for size in tensor.shape)


@lru_cache(maxsize=_FORMS_CACHED)
def _shapes_of_tensors(
    read: tuple[Tensor | None, ...], written: tuple[Tensor | None, ...]
) -> _OpShapes | None:
    inputs = tuple(map(_shape, read))
    outputs = tuple(map(_shape, written))
    return _OpShapes(inputs, outputs) if any(shape and any(shape) for shape in inputs + outputs) else None


def _shapes_of_op(graph: Graph, op: Op) -> _OpShapes | None:
    type_of = graph.tensors.get
    return _shapes_of_tensors(tuple(map(type_of, op.inputs)), tuple(map(type_of, op.outputs)))


class _Shapes:
    """Knows a node's shapes from the model, or else from its name, or else from the work of its launch."""

    def __init__(self, capture: Capture) -> None:
        self._nodes = capture.nodes
        graph = capture.graph(SOURCE)
        self._ops = {op.line: (body, op) for body, op in graph.walk()} if graph else {}
        self._capture = capture

    @cached_property
    def _work(self) -> dict[int, Work]:
        capture = self._capture
        return {
            launch.nodes[0]: work
            for launch, work in zip(capture.launches, capture.work, strict=False)
            if launch.nodes and not launch.inserted and any(work)
        }

    def of(self, index: int) -> Hashable:
        node = self._nodes[index]
        if node.line in self._ops and (shapes := _shapes_of_op(*self._ops[node.line])):
            return shapes
        in_name = _SHAPES_IN_NAME.search(node.name.rpartition("/")[2])
        return in_name[0] if in_name else self._work.get(index)


def _first_of_series(names: Iterable[str]) -> set[str]:
    """Returns the start of each path that a second call follows, up to where its index would be."""
    starts = set()
    for name in names:
        if _SECOND_CALL in name:
            steps = name.split("/")
            for depth, step in enumerate(steps, 1):
                if step.endswith(_SECOND_CALL):
                    starts.add("/".join(steps[:depth]).removesuffix(_SECOND_CALL))
    return starts


def _indexed_path(name: str, first_of_series: set[str]) -> str:
    if not first_of_series:
        return name
    steps = name.split("/")
    return "/".join(
        f"{step}_0" if "/".join(steps[:depth]) in first_of_series else step
        for depth, step in enumerate(steps, 1)
    )


def parts_of(capture: Capture) -> list[Part]:
    """Returns the parts in the order of their first nodes. Each node is in one."""
    nodes = capture.nodes
    sizes = Counter(node.scope for node in nodes)
    max_size = max(_MIN_NODES_OF_WHOLE, len(nodes) // 2)
    members: dict[tuple[str, bool], list[int]] = {}
    for index, node in enumerate(nodes):
        is_scope = bool(node.scope) and sizes[node.scope] <= max_size
        members.setdefault((node.scope if is_scope else node.name, is_scope), []).append(index)

    shapes = _Shapes(capture)
    first_of_series = _first_of_series(name for name, _ in members)
    kinds = [kind_of_op(node.type) for node in nodes]
    parts = []
    for (name, is_scope), indexes in members.items():
        heaviest = max(indexes, key=kinds.__getitem__)
        products = [index for index in indexes if kinds[index] in CONTRACTIONS]
        form = tuple([(nodes[index].type, shapes.of(index)) for index in products or [heaviest]])
        path = _indexed_path(name, first_of_series)
        parts.append(Part(name, path, indexes, is_scope, nodes[heaviest].type, form, bool(products)))
    return parts
