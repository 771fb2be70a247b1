"""Describes a dataflow graph, as a model's file or a runtime gives it: ops, and the tensors between them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from opblame.model.dtypes import element_bits
from opblame.model.python_lines import Stack
from opblame.model.tensors import Dimension, shape_text

_TYPES_CACHED = 4096
"""A model of many thousands of tensors has few distinct types."""


class Tensor(NamedTuple):
    """This is the type of a tensor, as far as it is known. It holds no values."""

    dtype: str = ""
    """Its elements have this type, such as `f32`, `i64` or `bool`. It is empty if that is not known."""
    shape: tuple[Dimension, ...] | None = None
    """The shape is None if not even the rank is known."""
    layout: str = ""
    """A runtime stores it in this layout. It is empty for the plain order of its dimensions."""

    def __str__(self) -> str:
        return _facts_of(self).text

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """Gives its shape if every dimension is a number, and otherwise None."""
        return _facts_of(self).sizes

    @property
    def elements(self) -> int | None:
        """Gives its number of elements, if its shape is known."""
        return _facts_of(self).elements

    @property
    def bytes(self) -> int | None:
        """Gives its size in memory, if its shape and the width of its elements are known."""
        return _facts_of(self).bytes


class _TensorFacts(NamedTuple):
    text: str
    sizes: tuple[int, ...] | None = None
    elements: int | None = None
    bytes: int | None = None


@lru_cache(maxsize=_TYPES_CACHED)
def _facts_of(tensor: Tensor) -> _TensorFacts:
    text = tensor.dtype + shape_text(tensor.shape).replace(" ", "") if tensor.dtype else ""
    sizes = tuple(size for size in tensor.shape or () if isinstance(size, int))
    if tensor.shape is None or len(sizes) < len(tensor.shape):
        return _TensorFacts(text)
    elements = math.prod(sizes)
    if not elements:
        return _TensorFacts(text, sizes, elements=0, bytes=0)
    bits = element_bits(tensor.dtype, default=8)
    return _TensorFacts(text, sizes, elements, None if bits is None else math.ceil(elements * bits / 8))


UNKNOWN = Tensor()
"""This is the type of a tensor of which nothing is known."""


class Shapes(NamedTuple):
    """These are the tensors that a profiler lists for one call. It may leave out weights, or list nothing."""

    inputs: tuple[Tensor, ...] = ()
    """The call read these."""
    outputs: tuple[Tensor, ...] = ()
    """The call wrote these."""

    @property
    def written(self) -> int:
        """Gives the number of elements in the results whose size is known."""
        return sum(tensor.elements or 0 for tensor in self.outputs)


@dataclass(slots=True)
class Op:
    """An op is one vertex of a graph. It refers to its tensors by their names."""

    name: str
    """The graph calls it by this name, which may be empty."""
    type: str
    """This says what it computes, such as `Conv`."""
    inputs: list[str]
    """It reads these tensors. An empty name stands for an optional input that is left out."""
    outputs: list[str]
    """It writes these tensors."""
    attributes: dict[str, str] = field(default_factory=dict)
    """These are its settings, as text."""
    bodies: dict[str, "Graph"] = field(default_factory=dict)
    """A loop or a branch runs these graphs."""
    details: dict[str, str] = field(default_factory=dict)
    """The runtime chose these for it: `kernel`, `layout`, `precision` and the like."""
    scope: str = ""
    """This is the path of the module that it belongs to, if the file states one."""
    frames: Stack = ()
    """These lines of Python led to it, if the file states them."""
    line: int = 0
    """This is its line in its stage's listing, once the graph has been printed."""
    operations: int | None = None
    """The compiler states that it does this many arithmetic operations."""
    calls: dict[Shapes, int] = field(default_factory=dict)
    """It ran this often with each set of shapes, where a profiler states those of each call."""


@dataclass
class Graph:
    """This is a whole model, or the body of a loop or branch. A body may use the tensors around it."""

    inputs: list[str] = field(default_factory=list)
    """The caller supplies these tensors."""
    outputs: list[str] = field(default_factory=list)
    """The caller gets these tensors back."""
    ops: list[Op] = field(default_factory=list)
    """These are in the order of the file, which need not be topological."""
    tensors: dict[str, Tensor] = field(default_factory=dict)
    """These are the types of those tensors whose type is known."""
    constants: dict[str, str] = field(default_factory=dict)
    """These are the weights, each with its values as text if it has only a few."""
    known_as: dict[str, tuple[str, ...]] | None = None
    """These are the model's own names for each tensor. It is None if the tensors go by those names."""

    def names_of(self, tensor: str) -> tuple[str, ...]:
        """Returns the names that the model has for one of this graph's tensors."""
        if self.known_as is None:
            return (tensor,)
        return self.known_as.get(tensor, ())

    @property
    def has_edges(self) -> bool:
        """Says whether it states what its ops read or write. One made of a profile's events does not."""
        return not self.ops or any(op.inputs or op.outputs for op in self.ops)

    def walk(self) -> Iterator[tuple["Graph", Op]]:
        """Yields each op with the graph that it is in, followed by the ops of its bodies."""
        for op in self.ops:
            yield self, op
            if op.bodies:
                for body in op.bodies.values():
                    yield from body.walk()
