"""A module of TensorFlow's dialect as plain data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opblame.model.dtypes import BF16, BY_MLIR, BY_NUMPY, F8E4M3FN, F8E5M2, I4, U4
from opblame.model.tensors import Dimension

CONSTANTS = ("tf.Const", "arith.constant")

_TENSOR = re.compile(r"tensor<((?:(?:\d+|\?|\*)x)*)(.*)>")
_NARROW = (BF16, F8E4M3FN, F8E5M2, I4, U4)
"""The executor takes these of the types that numpy lacks."""
_MARK = re.compile(r"(?:^|/)L(\d+)(?=(?:_\d+)?(?:/|$))")


class Type(NamedTuple):
    text: str

    @property
    def dtype(self) -> str:
        """As TensorFlow names it, for a tensor type or an element type."""
        element = found[2] if (found := _TENSOR.fullmatch(self.text)) else self.text
        dtype = BY_MLIR.get(element)
        # TensorFlow has no `index`, which the table reads as int64.
        if dtype and element != "index" and (dtype.in_numpy or dtype in _NARROW):
            return dtype.numpy
        return element.removeprefix("!tf_type.").partition("<")[0]

    @property
    def shape(self) -> tuple[Dimension, ...] | None:
        found = _TENSOR.fullmatch(self.text)
        return sizes_of(found[1]) if found else ()

    @property
    def is_handle(self) -> bool:
        """numpy cannot hold it."""
        return self.dtype in ("resource", "variant")

    def with_shape(self, shape: tuple[int, ...]) -> str:
        element = found[2] if (found := _TENSOR.fullmatch(self.text)) else self.text
        return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def element_type(name: str) -> str:
    """Returns the dialect's spelling of the type that TensorFlow calls `name`."""
    dtype = BY_NUMPY.get(name)
    if dtype and dtype.mlir:
        return dtype.mlir
    return f"!tf_type.{name}"


def sizes_of(text: str) -> tuple[Dimension, ...] | None:
    return (
        None if "*" in text else tuple(None if size == "?" else int(size) for size in text.split("x") if size)
    )


class Dense(NamedTuple):
    """The values stay text until they are needed."""

    values: str
    type: Type


class Symbol(NamedTuple):
    name: str


class Shape(NamedTuple):
    sizes: tuple[Dimension, ...] | None


class Opaque(NamedTuple):
    text: str


@dataclass
class Block:
    arguments: dict[str, Type]
    ops: list["Operation"]
    returned: list[str]

    def walk(self) -> Iterator["Operation"]:
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


@dataclass
class Operation:
    kind: str
    line: int
    """In the normal form, which is also its line in the `source` stage."""
    last_line: int = 0
    operands: list[str] = field(default_factory=list)
    results: dict[str, Type] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    regions: list[Block] = field(default_factory=list)
    name: str = ""
    place: tuple[int, int] | None = None
    """Line and column in the user's text. An op with a location of its own has none."""

    @property
    def callees(self) -> list[str]:
        values = (each for v in self.attributes.values() for each in (v if type(v) is list else [v]))
        return [value.name for value in values if isinstance(value, Symbol)]

    @property
    def mark(self) -> str:
        """Its name in a TensorFlow graph, which profiles, errors and XLA's metadata repeat."""
        return f"L{self.line}"

    def reads(self) -> list[str]:
        """Its operands, and what its regions use from around them."""
        read = list(self.operands)
        for region in self.regions:
            own = {*region.arguments, *(name for op in region.ops for name in op.results)}
            used = [*(name for op in region.ops for name in op.reads()), *region.returned]
            read += [name for name in used if name not in own]
        return read


def marked_line(name: str) -> int:
    """The line of the innermost op that a graph node's name mentions, or 0."""
    return int((_MARK.findall(name) or [0])[-1])


@dataclass
class Function:
    name: str
    public: bool
    line: int
    last_line: int
    body: Block


@dataclass
class Module:
    functions: dict[str, Function]
    shown: str = ""
    """The user's file, for messages."""

    def reached(self, ops: list[Operation]) -> list[Function]:
        """The functions that these ops call, directly or not."""
        found: dict[str, Function] = {}
        pending = list(Block({}, ops, []).walk())
        while pending:
            for name in pending.pop().callees:
                if name in self.functions and name not in found:
                    found[name] = self.functions[name]
                    pending += found[name].body.walk()
        return list(found.values())

    def within(self, ops: list[Operation]) -> list[Operation]:
        """These ops, and all that they can run."""
        blocks = [Block({}, ops, []), *(function.body for function in self.reached(ops))]
        return [op for block in blocks for op in block.walk()]

    def where(self, op: Operation) -> str:
        if op.place:
            line, column = op.place
            return f"{op.kind} at " + (
                f"{self.shown}:{line}:{column}" if self.shown else f"line {line}, column {column}"
            )
        owner = next((f.name for f in self.functions.values() if f.line <= op.line <= f.last_line), "")
        return (
            f"{op.kind} "
            + f"'{op.name}' " * bool(op.name)
            + f"in @{owner}"
            + f" of {self.shown}" * bool(self.shown)
        )
