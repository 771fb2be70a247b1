"""Reads the normal form. TensorFlow has verified it, so only an op that we do not know can go wrong."""

import re
import struct
from collections.abc import Callable
from typing import Any, TypeVar

from opblame.formats.mlir.syntax import STRING, VALUE, unescaped, unquote
from opblame.model.errors import UnsupportedOpError
from opblame.tools.tensorflow.dialect.module import (
    Block,
    Dense,
    Function,
    Module,
    Opaque,
    Operation,
    Shape,
    Symbol,
    Type,
    sizes_of,
)

Item = TypeVar("Item")

_TOKEN = re.compile(
    rf"\s*({STRING}|{VALUE.pattern}(?:#\d+|:\d+)?|@{STRING}|->|-?0x[0-9A-Fa-f]+|-?\d+\.?\d*(?:[eE][-+]?\d+)?"
    r"|[@#!^]?[\w$.]+(?:-[\w$.]+)*|\S|$)"
)
_ANGLES = re.compile(rf"{STRING}|->|[<>]")
_LOCATION = re.compile(rf' loc\((?:"-":(\d+):(\d+)|({STRING})|unknown)\)')
_TERMINATORS = ("return", "func.return", "tf.Yield", "tf_device.return")


class _Parser:
    def __init__(self, text: str, module: Module) -> None:
        self._text, self._module = text, module
        self._at = self._counted = 0
        self._lines = 1

    def _next(self) -> re.Match[str]:
        found = _TOKEN.match(self._text, self._at)
        assert found
        return found

    def _peek(self) -> str:
        return self._next()[1]

    def _take(self) -> str:
        found = self._next()
        self._at = found.end()
        if not found[1]:
            raise UnsupportedOpError(
                "the module has syntax that opblame cannot read", "report it, with the module"
            )
        return found[1]

    def _skip(self, token: str) -> bool:
        return self._peek() == token and bool(self._take())

    def _line(self, at: int) -> int:
        self._lines += self._text.count("\n", self._counted, at)
        self._counted = at
        return self._lines

    def _list(self, item: Callable[[], Item], end: str) -> list[Item]:
        """After its opening bracket."""
        items = []
        while not self._skip(end):
            items.append(item())
            self._skip(",")
        return items

    def _angled(self) -> str:
        """What stands in the angle brackets that follow at once, if any do."""
        start, depth = self._at, 0
        for found in _ANGLES.finditer(self._text, start) if self._text.startswith("<", start) else ():
            depth += {"<": 1, ">": -1}.get(found[0][0], 0)
            if not depth:
                self._at = found.end()
                break
        return self._text[start : self._at]

    def _type(self) -> Type:
        return Type(self._take() + self._angled())

    def _types(self) -> list[Type]:
        def typed() -> Type:
            found = self._type()
            self._dictionary()
            return found

        return self._list(typed, ")") if self._skip("(") else [self._type()]

    def _dictionary(self) -> dict[str, Any]:
        def entry() -> tuple[str, Any]:
            return unquote(self._take()), self._attribute() if self._skip("=") else True

        return dict(self._list(entry, "}")) if self._skip("{") else {}

    def _attribute(self) -> Any:
        if self._peek() == "{":
            return self._dictionary()
        token = self._take()
        if token == "[":
            return self._list(self._attribute, "]")
        if token[0] == "@":
            return Symbol(unquote(token[1:]))
        inner = self._angled()
        kind = self._type() if self._skip(":") else Type("")
        if token[0] == '"':
            return unescaped(token)
        if token in ("true", "false", "unit"):
            return token != "false"
        if token[0] in "-0123456789":
            return _number(token, kind)
        if token == "dense":
            return Dense(inner[1:-1], kind)
        if token == "array":
            return [_number(word, kind) for word in re.findall(r"[-+.\w]+", inner.partition(":")[2])]
        if token == "#tf_type.shape":
            return Shape(sizes_of(inner[1:-1]))
        if token == "#tf_type.func":
            return Symbol(unquote(inner[2:].partition(", {")[0]))
        return Opaque(token + inner) if token[0] == "#" or kind.text else Type(token + inner)

    def _arguments(self) -> dict[str, Type]:
        def argument() -> tuple[str, Type]:
            name = self._take() if self._peek()[0] == "%" else ""
            self._skip(":")
            kind = self._type()
            self._dictionary()
            return name, kind

        return dict(self._list(argument, ")")) if self._skip("(") else {}

    def _block(self, arguments: dict[str, Type]) -> Block:
        """After its opening brace."""
        if self._peek()[0] == "^":
            self._take()
            arguments = self._arguments()
            self._skip(":")
        ops = self._list(self._operation, "}")
        return (
            Block(arguments, ops[:-1], ops[-1].operands)
            if ops and ops[-1].kind in _TERMINATORS
            else Block(arguments, ops, [])
        )

    def _region(self) -> Block:
        self._skip("{")
        return self._block({})

    def _values(self) -> list[str]:
        found = []
        while self._peek()[:1] == "%":
            found.append(self._take())
            self._skip(",")
        return found

    def _operation(self) -> Operation:
        line, names = self._line(self._next().start(1)), []
        for name, _, count in (each.partition(":") for each in self._values()):
            names += [f"{name}#{index}" for index in range(int(count))] if count else [name]
        self._skip("=")
        word = self._take()
        op, types = Operation(unquote(word), line), []
        if word == "arith.constant":
            op.attributes = self._dictionary() | {"value": (value := self._attribute())}
            types = [value.type if isinstance(value, Dense) else Type("")]
        elif word[0] == '"' or word in ("call", "func.call"):
            if word[0] != '"':
                op.kind, op.attributes = "func.call", {"f": self._attribute()}
            self._skip("(")
            op.operands = self._list(self._take, ")")
            if self._skip("<"):
                op.attributes |= self._dictionary()
                self._skip(">")
            op.regions = self._list(self._region, ")") if self._skip("(") else []
            op.attributes |= self._dictionary()
            self._skip(":")
            self._types()
            self._skip("->")
            types = self._types()
        else:
            op.operands = self._values()
            found = _LOCATION.search(self._text, self._at)
            self._at = found.start() if found else self._at
        self._locate(op)
        if word[0] != '"' and op.kind not in ("arith.constant", "func.call", *_TERMINATORS):
            raise UnsupportedOpError(
                f"{self._module.where(op)} is no op of TensorFlow's, and cannot be run",
                "give a module of tf ops, with tf.If and tf.While for control flow",
                *op.place or (),
            )
        op.results = dict(zip(names, types, strict=True))
        return op

    def _locate(self, op: Operation) -> None:
        if found := _LOCATION.match(self._text, self._at):
            self._at = found.end()
            op.name, op.place = unquote(found[3] or ""), (int(found[1]), int(found[2])) if found[1] else None
        op.last_line = self._line(self._at)

    def _function(self) -> None:
        marker = Operation("func.func", self._line(self._next().start(1)))
        self._take()
        public = self._peek()[0] == "@" or self._take() == "public"
        name, arguments = unquote(self._take()[1:]), self._arguments()
        if self._skip("->"):
            self._types()
        if self._skip("attributes"):
            self._dictionary()
        body = self._block(arguments) if self._skip("{") else None
        self._locate(marker)
        if body:
            self._module.functions[name] = Function(name, public, marker.line, marker.last_line, body)

    def module(self) -> None:
        while self._peek() not in ("attributes", "{"):
            self._take()
        if self._skip("attributes"):
            self._dictionary()
        self._skip("{")
        self._list(lambda: self._function() if self._peek() == "func.func" else self._operation(), "}")


def _number(token: str, kind: Type) -> int | float:
    """A float that has no short decimal form is printed as its bits."""
    if "0x" in token and (code := {"f16": "e", "f32": "f", "f64": "d"}.get(kind.text)):
        return float(struct.unpack(f">{code}", int(token, 16).to_bytes(struct.calcsize(code), "big"))[0])
    if token in ("true", "false"):
        return token == "true"
    return int(token, 0) if re.fullmatch(r"-?(0x\w+|\d+)", token) else float(token)


def parse(normal_form: str, shown: str = "") -> Module:
    module = Module({}, shown)
    _Parser(normal_form, module).module()
    return module
