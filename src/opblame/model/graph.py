"""Describes a dataflow graph, as a model's file or a runtime gives it: ops, and the tensors between them."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.dtypes import element_bits
from opblame.model.python_lines import Stack
from opblame.model.tensors import Dimension, shape_text


class Tensor(NamedTuple):
    """This is the type of a tensor, as far as it is known. It holds no values."""

    dtype: str = ""
    """Its elements have this type, such as `f32`, `i64` or `bool`. It is empty if that is not known."""
    shape: tuple[Dimension, ...] | None = None
    """The shape is None if not even the rank is known."""
    layout: str = ""
    """A runtime stores it in this layout. It is empty for the plain order of its dimensions."""

    def __str__(self) -> str:
        if not self.dtype:
            return ""
        return self.dtype + shape_text(self.shape).replace(" ", "")

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """Gives its shape if every dimension is a number, and otherwise None."""
        if self.shape is None:
            return None
        sizes = tuple(size for size in self.shape if isinstance(size, int))
        return sizes if len(sizes) == len(self.shape) else None

    @property
    def elements(self) -> int | None:
        """Gives its number of elements, if its shape is known."""
        sizes = self.sizes
        return None if sizes is None else math.prod(sizes)

    @property
    def bytes(self) -> int | None:
        """Gives its size in memory, if its shape and the width of its elements are known."""
        elements = self.elements
        if not elements:
            return elements
        bits = element_bits(self.dtype, default=8)
        return None if bits is None else math.ceil(elements * bits / 8)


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


@dataclass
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
    calls: Counter[Shapes] = field(default_factory=Counter)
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
            for body in op.bodies.values():
                yield from body.walk()
