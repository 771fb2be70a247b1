"""Parses the normal form. TensorFlow has verified it, so only an op that we do not know can go wrong."""

import re
import struct
from collections.abc import Callable
from typing import Any, TypeVar

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.strings import unescaped
from opblame.formats.mlir.syntax import VALUE, unquote
from opblame.model.errors import UnsupportedOpError
from opblame.tools.tensorflow.dialect.module import (
    Block,
    Dense,
    Function,
    Module,
    Opaque,
    Operation,
    Position,
    Shape,
    Symbol,
    Type,
    read_shape,
)

Item = TypeVar("Item")

_TOKEN_PATTERNS = (
    STRING,
    rf"{VALUE.pattern}(?:#\d+|:\d+)?",  # A value, one result of several (`%0#1`), or several (`%0:2`).
    rf"@{STRING}",
    "->",
    r"-?0x[0-9A-Fa-f]+",
    r"-?\d+\.?\d*(?:[eE][-+]?\d+)?",
    r"[@#!^]?[\w$.]+(?:-[\w$.]+)*",  # A keyword, symbol, attribute, type or label.
    r"\S",
    "$",
)
_TOKEN = re.compile(rf"\s*({'|'.join(_TOKEN_PATTERNS)})")
_ANGLE_BRACKET = re.compile(rf"{STRING}|->|[<>]")
"""This matches strings and arrows too, so that a bracket inside one of them is not counted."""
_LOCATION = re.compile(rf' loc\((?:"-":(?P<line>\d+):(?P<column>\d+)|(?P<name>{STRING})|unknown)\)')
_INTEGER = re.compile(r"-?(0x\w+|\d+)")
_TERMINATORS = ("return", "func.return", "tf.Yield", "tf_device.return")
_STRUCT_FORMATS = {"f16": ">e", "f32": ">f", "f64": ">d"}
_NO_TYPE = Type("")


class _Scanner:
    """Hands out the tokens of a text, and counts its lines."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._offset = 0
        self._line = 1
        self._line_offset = 0
        """The lines are counted up to this offset."""

    def _match_token(self) -> re.Match[str]:
        token = _TOKEN.match(self._text, self._offset)
        assert token
        return token

    def peek(self) -> str:
        """Returns the next token, which is empty at the end of the text."""
        return self._match_token()[1]

    def take(self) -> str:
        """Consumes the next token and returns it."""
        token = self._match_token()
        self._offset = token.end()
        if not token[1]:
            raise UnsupportedOpError(
                "the module has syntax that opblame cannot read", "report it, with the module"
            )
        return token[1]

    def accept(self, token: str) -> bool:
        """Consumes the next token if it is this one, and says whether it was."""
        if self.peek() != token:
            return False
        self.take()
        return True

    def take_angle_brackets(self) -> str:
        """Consumes the angle brackets that follow at once, if any do, and returns them with their content."""
        start = self._offset
        if not self._text.startswith("<", start):
            return ""
        depth = 0
        for match in _ANGLE_BRACKET.finditer(self._text, start):
            first_character = self._text[match.start()]
            if first_character == "<":
                depth += 1
            elif first_character == ">":
                depth -= 1
            if depth == 0:
                self._offset = match.end()
                break
        return self._text[start : self._offset]

    def take_location(self) -> re.Match[str] | None:
        """Consumes the location that follows at once, if one does."""
        location = _LOCATION.match(self._text, self._offset)
        if location:
            self._offset = location.end()
        return location

    def skip_to_location(self) -> None:
        """Skips all that comes before the next location."""
        if location := _LOCATION.search(self._text, self._offset):
            self._offset = location.start()

    def current_line(self) -> int:
        """Returns the line on which the last token ended."""
        return self._line_at(self._offset)

    def next_token_line(self) -> int:
        """Returns the line on which the next token starts."""
        return self._line_at(self._match_token().start(1))

    def _line_at(self, offset: int) -> int:
        self._line += self._text.count("\n", self._line_offset, offset)
        self._line_offset = offset
        return self._line


class _Parser:
    """Reads a module by recursive descent."""

    def __init__(self, text: str, file_name: str) -> None:
        self._tokens = _Scanner(text)
        self._module = Module({}, file_name)

    def parse_module(self) -> Module:
        tokens = self._tokens
        while tokens.peek() not in ("attributes", "{"):
            tokens.take()
        if tokens.accept("attributes"):
            self._parse_dictionary()
        tokens.accept("{")
        self._parse_list(self._parse_top_level_op, "}")
        return self._module

    def _parse_top_level_op(self) -> None:
        if self._tokens.peek() == "func.func":
            self._parse_function()
        else:
            self._parse_operation()

    def _parse_function(self) -> None:
        """Adds a function to the module, unless it is only declared."""
        tokens = self._tokens
        line = tokens.next_token_line()
        tokens.accept("func.func")
        visibility = "public" if tokens.peek().startswith("@") else tokens.take()
        name = unquote(tokens.take().removeprefix("@"))
        arguments = self._parse_arguments()
        if tokens.accept("->"):
            self._parse_types()
        if tokens.accept("attributes"):
            self._parse_dictionary()
        body = self._parse_block(arguments) if tokens.accept("{") else None
        tokens.take_location()
        if body:
            self._module.functions[name] = Function(
                name, public=visibility == "public", line=line, last_line=tokens.current_line(), body=body
            )

    def _parse_list(self, parse_item: Callable[[], Item], closing_bracket: str) -> list[Item]:
        """Reads items, which commas may separate, from after the opening bracket."""
        items = []
        while not self._tokens.accept(closing_bracket):
            items.append(parse_item())
            self._tokens.accept(",")
        return items

    def _parse_type(self) -> Type:
        return Type(self._tokens.take() + self._tokens.take_angle_brackets())

    def _parse_type_and_skip_attributes(self) -> Type:
        parsed = self._parse_type()
        self._parse_dictionary()
        return parsed

    def _parse_types(self) -> list[Type]:
        """Reads one type, or a list of them in parentheses."""
        if self._tokens.accept("("):
            return self._parse_list(self._parse_type_and_skip_attributes, ")")
        return [self._parse_type()]

    def _parse_dictionary(self) -> dict[str, Any]:
        """Reads the attributes in the braces that follow, if any do."""
        if not self._tokens.accept("{"):
            return {}
        return dict(self._parse_list(self._parse_dictionary_entry, "}"))

    def _parse_dictionary_entry(self) -> tuple[str, Any]:
        key = unquote(self._tokens.take())
        if self._tokens.accept("="):
            return key, self._parse_attribute()
        return key, True  # A bare key is a unit attribute.

    def _parse_attribute(self) -> Any:
        tokens = self._tokens
        if tokens.peek() == "{":
            return self._parse_dictionary()
        token = tokens.take()
        if token == "[":
            return self._parse_list(self._parse_attribute, "]")
        if token.startswith("@"):
            return Symbol(unquote(token[1:]))
        brackets = tokens.take_angle_brackets()
        stated_type = self._parse_type() if tokens.accept(":") else _NO_TYPE
        return _attribute_value(token, brackets, stated_type)

    def _parse_arguments(self) -> dict[str, Type]:
        if not self._tokens.accept("("):
            return {}
        return dict(self._parse_list(self._parse_argument, ")"))

    def _parse_argument(self) -> tuple[str, Type]:
        """Reads one argument. That of a declaration has no name."""
        name = self._tokens.take() if self._tokens.peek().startswith("%") else ""
        self._tokens.accept(":")
        return name, self._parse_type_and_skip_attributes()

    def _parse_block(self, arguments: dict[str, Type]) -> Block:
        """Reads a block from after its opening brace. A label, `^bb0(...)`, brings its own arguments."""
        if self._tokens.peek().startswith("^"):
            self._tokens.take()
            arguments = self._parse_arguments()
            self._tokens.accept(":")
        ops = self._parse_list(self._parse_operation, "}")
        returned = []
        if ops and ops[-1].kind in _TERMINATORS:
            returned = ops.pop().operands
        return Block(arguments, ops, returned)

    def _parse_region(self) -> Block:
        self._tokens.accept("{")
        return self._parse_block({})

    def _parse_values(self) -> list[str]:
        values = []
        while self._tokens.peek().startswith("%"):
            values.append(self._tokens.take())
            self._tokens.accept(",")
        return values

    def _parse_result_names(self) -> list[str]:
        """Reads up to an op's name. `%0:2` defines `%0#0` and `%0#1`."""
        names = []
        for value in self._parse_values():
            name, _, count = value.partition(":")
            if count:
                names += [f"{name}#{index}" for index in range(int(count))]
            else:
                names.append(name)
        self._tokens.accept("=")
        return names

    def _parse_operation(self) -> Operation:
        tokens = self._tokens
        line = tokens.next_token_line()
        result_names = self._parse_result_names()
        word = tokens.take()
        op = Operation(unquote(word), line)
        is_supported = True
        if word.startswith('"'):
            result_types = self._parse_generic_form(op)
        elif word in ("call", "func.call"):
            op.kind = "func.call"
            op.attributes = {"f": self._parse_attribute()}
            result_types = self._parse_generic_form(op)
        elif word == "arith.constant":
            op.attributes = self._parse_dictionary()
            value = op.attributes["value"] = self._parse_attribute()
            result_types = [value.type if isinstance(value, Dense) else _NO_TYPE]
        else:
            is_supported = op.kind in _TERMINATORS
            op.operands = self._parse_values()
            result_types = []
            tokens.skip_to_location()

        self._parse_location(op)
        if not is_supported:
            raise UnsupportedOpError(
                f"{self._module.describe(op)} is not a TensorFlow op, and cannot be run",
                "give a module of tf ops, with tf.If and tf.While for control flow",
                *(op.position or ()),
            )
        op.results = dict(zip(result_names, result_types, strict=True))
        return op

    def _parse_generic_form(self, op: Operation) -> list[Type]:
        """Reads `(operands) <{properties}> (regions) {attributes} : inputs -> results`.

        Returns the types of the results.
        """
        tokens = self._tokens
        tokens.accept("(")
        op.operands = self._parse_list(tokens.take, ")")
        if tokens.accept("<"):
            op.attributes |= self._parse_dictionary()
            tokens.accept(">")
        if tokens.accept("("):
            op.regions = self._parse_list(self._parse_region, ")")
        op.attributes |= self._parse_dictionary()
        tokens.accept(":")
        self._parse_types()
        tokens.accept("->")
        return self._parse_types()

    def _parse_location(self, op: Operation) -> None:
        if location := self._tokens.take_location():
            op.name = unquote(location["name"] or "")
            if location["line"]:
                op.position = Position(int(location["line"]), int(location["column"]))
        op.last_line = self._tokens.current_line()


def _attribute_value(token: str, brackets: str, stated_type: Type) -> Any:
    """Returns the value of an attribute of the form `token<brackets> : type`, whose last two may be empty."""
    if token.startswith('"'):
        return unescaped(token)
    if token in ("true", "false", "unit"):
        return token != "false"
    if token[0] in "-0123456789":
        return _read_number(token, stated_type)
    content = brackets[1:-1]
    if token == "dense":
        return Dense(content, stated_type)
    if token == "array":  # An example is `array<i32: 1, 2>`.
        words = re.findall(r"[-+.\w]+", content.partition(":")[2])
        return [_read_number(word, stated_type) for word in words]
    if token == "#tf_type.shape":
        return Shape(read_shape(content))
    if token == "#tf_type.func":  # An example is `#tf_type.func<@name, {}>`.
        return Symbol(unquote(content.removeprefix("@").partition(", {")[0]))
    if token.startswith("#") or stated_type.text:
        return Opaque(token + brackets)
    return Type(token + brackets)


def _read_number(token: str, stated_type: Type) -> int | float:
    struct_format = _STRUCT_FORMATS.get(stated_type.text)
    if struct_format and "0x" in token:  # A float that has no short decimal form is printed as its bits.
        bits = int(token, 16).to_bytes(struct.calcsize(struct_format), "big")
        return float(struct.unpack(struct_format, bits)[0])
    if token in ("true", "false"):
        return token == "true"
    return int(token, 0) if _INTEGER.fullmatch(token) else float(token)


def parse(normal_form: str, file_name: str = "") -> Module:
    """Returns the module that a normal form describes. `file_name` is for messages."""
    return _Parser(normal_form, file_name).parse_module()
