"""Represents a module of TensorFlow's dialect as plain data."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opblame.model.dtypes import BF16, BY_MLIR, BY_NUMPY, F8E4M3FN, F8E5M2, I4, U4
from opblame.model.tensors import Dimension

CONSTANTS = ("tf.Const", "arith.constant")

_TENSOR_TYPE = re.compile(r"tensor<(?P<dimensions>(?:(?:\d+|\?|\*)x)*)(?P<element>.*)>")
_NARROW_DTYPES = (BF16, F8E4M3FN, F8E5M2, I4, U4)
"""Of the types that numpy lacks, the executor takes these."""
_LINE_IN_NODE_NAME = re.compile(r"(?:^|/)L(\d+)(?=(?:_\d+)?(?:/|$))")
"""This matches an `Operation.node_name` in a path of scopes. TensorFlow may add a serial number to it."""


class Type(NamedTuple):
    """A tensor type or an element type, as MLIR spells it."""

    text: str

    @property
    def element(self) -> str:
        """Returns the element type, as MLIR spells it."""
        tensor = _TENSOR_TYPE.fullmatch(self.text)
        return tensor["element"] if tensor else self.text

    @property
    def dtype(self) -> str:
        """Returns the element type, as TensorFlow names it."""
        element = self.element
        dtype = BY_MLIR.get(element)
        # TensorFlow has no `index`, which the table reads as int64.
        if dtype and element != "index" and (dtype.in_numpy or dtype in _NARROW_DTYPES):
            return dtype.numpy
        return element.removeprefix("!tf_type.").partition("<")[0]

    @property
    def shape(self) -> tuple[Dimension, ...] | None:
        """Returns the shape, or None if the rank is unknown."""
        tensor = _TENSOR_TYPE.fullmatch(self.text)
        return read_shape(tensor["dimensions"]) if tensor else ()

    @property
    def is_handle(self) -> bool:
        """Says whether a value is a resource or a variant, which numpy cannot hold."""
        return self.dtype in ("resource", "variant")

    def with_shape(self, shape: tuple[int, ...]) -> str:
        """Returns the text of a tensor type with this element type and the given shape."""
        dimensions = "".join(f"{size}x" for size in shape)
        return f"tensor<{dimensions}{self.element}>"


def element_type(name: str) -> str:
    """Returns the dialect's spelling of the type that TensorFlow calls `name`."""
    dtype = BY_NUMPY.get(name)
    if dtype and dtype.mlir:
        return dtype.mlir
    return f"!tf_type.{name}"


def read_shape(text: str) -> tuple[Dimension, ...] | None:
    """Reads dimensions such as `2x?x3`. Returns None for `*`, which stands for an unknown rank."""
    if "*" in text:
        return None
    return tuple(None if size == "?" else int(size) for size in text.split("x") if size)


class Dense(NamedTuple):
    """A `dense<...>` attribute. Its values stay text until they are needed."""

    values: str
    type: Type


class Symbol(NamedTuple):
    """An attribute that names a function."""

    name: str


class Shape(NamedTuple):
    """A `#tf_type.shape` attribute."""

    sizes: tuple[Dimension, ...] | None


class Opaque(NamedTuple):
    """An attribute that the parser leaves as text."""

    text: str


class Position(NamedTuple):
    """A place in the text that the user gave."""

    line: int
    column: int

    def describe(self, file_name: str) -> str:
        """Returns this place for a message. The text may have no file."""
        if file_name:
            return f"{file_name}:{self.line}:{self.column}"
        return f"line {self.line}, column {self.column}"


def as_list(value: Any) -> list[Any]:
    """Returns a list as it is, and anything else as a list of one."""
    return value if type(value) is list else [value]


@dataclass
class Operation:
    """One op, with the names of the values that it uses and defines."""

    kind: str
    line: int
    """The op starts on this line of the normal form, which is also its line in the `source` stage."""
    last_line: int = 0
    operands: list[str] = field(default_factory=list)
    results: dict[str, Type] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    regions: list["Block"] = field(default_factory=list)
    name: str = ""
    """The op's location gives it this name."""
    position: Position | None = None
    """This is None for an op that has a location of its own in the user's text."""

    @property
    def callees(self) -> list[str]:
        """Returns the names of the functions that its attributes refer to."""
        names = []
        for attribute in self.attributes.values():
            names += [value.name for value in as_list(attribute) if isinstance(value, Symbol)]
        return names

    @property
    def node_name(self) -> str:
        """Returns its name in a TensorFlow graph, which profiles, errors and XLA's metadata repeat."""
        return f"L{self.line}"

    def used_values(self) -> list[str]:
        """Returns its operands, and the values that its regions capture from around them."""
        used = list(self.operands)
        for region in self.regions:
            used += region.captured_values()
        return used


@dataclass
class Block:
    """The body of a function or of a region, without its terminator."""

    arguments: dict[str, Type]
    ops: list[Operation]
    returned: list[str]

    def walk(self) -> Iterator[Operation]:
        """Yields its ops, each followed by those of its regions."""
        return _walk(self.ops)

    def captured_values(self) -> list[str]:
        """Returns the values that it uses and does not define."""
        defined = set(self.arguments)
        used = []
        for op in self.ops:
            defined.update(op.results)
            used += op.used_values()
        used += self.returned
        return [name for name in used if name not in defined]


def _walk(ops: Iterable[Operation]) -> Iterator[Operation]:
    for op in ops:
        yield op
        for region in op.regions:
            yield from _walk(region.ops)


def line_in_node_name(name: str) -> int:
    """Returns the line of the innermost op that a graph node's name mentions, or 0 if it mentions none."""
    lines = _LINE_IN_NODE_NAME.findall(name)
    return int(lines[-1]) if lines else 0


@dataclass
class Function:
    """A function that has a body. Its lines are those of the normal form."""

    name: str
    public: bool
    line: int
    last_line: int
    body: Block


@dataclass
class Module:
    """The functions of one module, by name."""

    functions: dict[str, Function]
    file_name: str = ""
    """Messages call the user's file by this name. It is empty for text that came from no file."""

    def called_functions(self, ops: list[Operation]) -> list[Function]:
        """Returns the functions that these ops call, directly or not."""
        called: dict[str, Function] = {}
        pending = list(_walk(ops))
        while pending:
            for name in pending.pop().callees:
                if name in self.functions and name not in called:
                    called[name] = self.functions[name]
                    pending += called[name].body.walk()
        return list(called.values())

    def reachable_ops(self, ops: list[Operation]) -> list[Operation]:
        """Returns these ops, those of their regions, and those of the functions that they call."""
        reachable = list(_walk(ops))
        for function in self.called_functions(ops):
            reachable += function.body.walk()
        return reachable

    def describe(self, op: Operation) -> str:
        """Names an op for a message: by its place in the user's text, or else by its name and function."""
        if op.position:
            return f"{op.kind} at {op.position.describe(self.file_name)}"
        words = [op.kind]
        if op.name:
            words.append(f"'{op.name}'")
        words.append(f"in @{self._function_name_at(op.line)}")
        if self.file_name:
            words.append(f"of {self.file_name}")
        return " ".join(words)

    def _function_name_at(self, line: int) -> str:
        for function in self.functions.values():
            if function.line <= line <= function.last_line:
                return function.name
        return ""
