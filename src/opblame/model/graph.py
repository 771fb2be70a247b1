"""A dataflow graph, as a model's file or a runtime gives it: ops, and the tensors between them."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.dtypes import element_bits
from opblame.model.tensors import Dimension, shape_text


class Tensor(NamedTuple):
    dtype: str = ""
    """`f32`, `i64`, `u8`, `bool`; empty if it is not known."""
    shape: tuple[Dimension, ...] | None = None
    layout: str = ""
    """Empty for the plain order of its dimensions."""

    def __str__(self) -> str:
        return self.dtype + shape_text(self.shape).replace(" ", "") if self.dtype else ""

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """Its shape, if all of that is known."""
        sizes = tuple(size for size in self.shape or () if isinstance(size, int))
        return sizes if self.shape is not None and len(sizes) == len(self.shape) else None

    @property
    def elements(self) -> int | None:
        return None if (sizes := self.sizes) is None else math.prod(sizes)

    @property
    def bytes(self) -> int | None:
        elements = self.elements
        if not elements:
            return elements
        bits = element_bits(self.dtype, default=8)
        return None if bits is None else math.ceil(elements * bits / 8)


UNKNOWN = Tensor()


class Shapes(NamedTuple):
    """The tensors that a profiler lists for one call. It may leave out weights, or list nothing."""

    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()

    @property
    def written(self) -> int:
        """The number of elements in the results whose size is known."""
        return sum(tensor.elements or 0 for tensor in self.outputs)


@dataclass
class Op:
    name: str
    type: str
    inputs: list[str]
    """An empty name stands for an optional input that is left out."""
    outputs: list[str]
    attributes: dict[str, str] = field(default_factory=dict)
    bodies: dict[str, "Graph"] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)
    """What the runtime chose for it: `kernel`, `layout`, `precision` and the like."""
    scope: str = ""
    line: int = 0
    """In its stage's listing."""
    calls: Counter[Shapes] = field(default_factory=Counter)
    """How often it ran with which shapes, where a profiler states those of each call."""


@dataclass
class Graph:
    """A body may use the tensors of the graphs around it."""

    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    """The weights, each with its values as text if it has only a few."""
    known_as: dict[str, tuple[str, ...]] | None = None
    """The model's own names for a tensor. None where the tensors go by those names."""

    def names_of(self, tensor: str) -> tuple[str, ...]:
        return (tensor,) if self.known_as is None else self.known_as.get(tensor, ())

    @property
    def has_edges(self) -> bool:
        """Whether it says what its ops read or write. One that was made of a profile's events does not."""
        return any(op.inputs or op.outputs for op in self.ops) or not self.ops

    def walk(self) -> Iterator[tuple["Graph", Op]]:
        """Each op with the graph that holds it, followed by the ops of its bodies."""
        for op in self.ops:
            yield self, op
            for body in op.bodies.values():
                yield from body.walk()
