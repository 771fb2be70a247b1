"""Splits printed MLIR into ops, their nesting and their locations.

The printer puts one op on a line and indents what it encloses. An op that runs over several lines
has its location at the end of the last one.
Constants of more than 16 elements are left out, since a capture holds no weights.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from sys import intern

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.elided_constants import without_values, without_weights
from opblame.formats.mlir.strings import unescaped

VALUE = re.compile(r"%[\w$.\-]+")
"""Matches the name of an SSA value."""
LINES_CACHED = 1 << 17
"""Work on a line is cached for this many lines, because a pass leaves most lines as they were."""

_OP = re.compile(
    r"""(?:%[^=(]*=\ )?torch\.operator\ "(?P<wrapped>[^"]+)"   # the real op is named in a string
       | %[^=(]*=\ "?(?P<result>[A-Za-z_][\w.$]*)              # an op with results
       | "?(?P<plain>[A-Za-z_]\w*\.[\w.$]+                     # an op without results
           | (?:module|func|return|call|call_indirect|yield|store|br|cond_br)\b)""",
    re.VERBOSE,
)
"""Matches the start of an op. The one group that takes part in the match is the op's name."""
_LOCATION_START = " loc("
_LOCATION_TOKEN = re.compile(rf"{STRING}| loc\(|[()]")
_SYMBOL = re.compile(rf"@({STRING}|[\w$.\-]+)")
_SYMBOL_DEFINITION = re.compile(
    rf"\s*\S+(?: \w+)* @(?P<custom>{STRING}|[\w$.\-]+)|.*\bsym_name = (?P<generic>{STRING})"
)
_FULL_OP_NAMES = {"module": "builtin.module", "func": "func.func"}
_NOT_A_LEAF = -1


@dataclass
class Outline:
    """The structure of a text of MLIR. Each list has one entry for each line, and lines count from 1."""

    texts: list[str]
    """The text of the line, without locations."""
    ops: list[str]
    """The name of the op that starts on the line, or an empty string."""
    parents: list[int]
    """The line of the enclosing op, or 0."""
    locations: list[str | None]
    """What stands inside the `loc(...)` of the op that starts on the line."""

    def extend(self, other: "Outline") -> None:
        """Appends the lines of another outline."""
        shift = len(self.texts)
        self.texts += other.texts
        self.ops += other.ops
        self.parents += [parent + shift if parent else 0 for parent in other.parents]
        self.locations += other.locations


def unquote(literal: str) -> str:
    """Returns the text of a string literal. A bare name is returned as it is."""
    if literal.startswith('"'):
        return unescaped(literal).decode(errors="backslashreplace")
    return literal


def _quote_byte(byte: int) -> str:
    is_printable = ord(" ") <= byte <= ord("~")
    if is_printable and byte not in b'"\\':
        return chr(byte)
    return f"\\{byte:02X}"


def quote(text: str) -> str:
    """Returns the string literal for a text."""
    return '"' + "".join(map(_quote_byte, text.encode())) + '"'


def symbols(text: str) -> list[str]:
    """Returns the names of all the `@symbols` in a text."""
    return [unquote(name) for name in _SYMBOL.findall(text)]


def starts_op(text: str) -> bool:
    """Says whether the text begins with an op."""
    return bool(_OP.match(text))


def defined_symbol(text: str) -> str | None:
    """Returns the name of the function or module that starts on this line, if it has one."""
    match = _SYMBOL_DEFINITION.match(text)
    return unquote(match["custom"] or match["generic"]) if match else None


def comparable(text: str) -> str:
    """Returns a line without what depends on where the printing began: its indent, and a module's prefix."""
    return text.lstrip().removeprefix("builtin.")


def split_locations(line: str) -> tuple[str, str | None]:
    """Returns the line without any location, and the inside of the location that ends it, if one does."""
    start = line.find(_LOCATION_START)
    if start < 0:
        return line, None
    # Nearly every line has a single location, at its end and outside any string. That needs no tokens.
    code = line[:start]
    location = line[start + len(_LOCATION_START) : -1]
    is_single = _LOCATION_START not in location and " -> " not in location and not code.count('"') % 2
    if line[-1] == ")" and is_single and location.count("(") == location.count(")"):
        return code, location
    return _split_locations_by_tokens(line)


def _split_locations_by_tokens(line: str) -> tuple[str, str | None]:
    """Does the work of `split_locations` for any line, such as one whose arguments have locations."""
    code_parts: list[str] = []
    code_start = location_start = depth = 0
    final_location = None
    for token in _LOCATION_TOKEN.finditer(line):
        mark = token[0]
        if not depth:
            if mark == _LOCATION_START:
                code_parts.append(line[code_start : token.start()])
                location_start = token.end()
                depth = 1
        elif mark in ("(", _LOCATION_START):
            depth += 1
        elif mark == ")":
            depth -= 1
            if not depth:
                code_start = token.end()
                if code_start == len(line):
                    final_location = line[location_start : token.start()]
    if not depth:  # Otherwise the line is cut off inside a location.
        code_parts.append(line[code_start:])
    return "".join(code_parts), final_location


@lru_cache(maxsize=LINES_CACHED)
def _read_line(line: str) -> tuple[str, str, str | None, int, int]:
    """Returns a line's text, op, location, indent and leaf indent, in a plain tuple for speed.

    A leaf is an op that has its location on its first line, and so encloses nothing. The leaf indent is the
    indent of a leaf, and `_NOT_A_LEAF` for any other line.
    """
    indent = len(line) - len(line.lstrip(" "))
    text, location = split_locations(without_weights(line))
    text = without_values(text)
    match = _OP.match(text, indent)
    op = match[match.lastgroup or 0] if match else ""
    op = _FULL_OP_NAMES.get(op) or intern(op)
    leaf_indent = indent if op and location else _NOT_A_LEAF
    return text.rstrip(), op, location, indent, leaf_indent


def outline(text: str) -> Outline:
    """Finds the ops of a text and their nesting. Empty lines are dropped.

    A log has millions of lines, so the commonest kind, a leaf inside the current op, takes the fewest steps.
    """
    rows = list(map(_read_line, filter(None, text.split("\n"))))
    if not rows:
        return Outline([], [], [], [])
    texts, ops, locations, indents, leaf_indents = map(list, zip(*rows, strict=True))
    parents: list[int] = []
    add_parent = parents.append
    parent = 0
    parent_indent = -1
    outer_ops: list[tuple[int, int]] = []  # It has the line and the indent of each op around `parent`.
    for leaf_indent in leaf_indents:
        if leaf_indent > parent_indent:
            add_parent(parent)
            continue
        index = len(parents)
        op = ops[index]
        location = locations[index]
        indent = indents[index]
        # An op without a location stays open until the indent says that it has ended.
        if op:
            while parent_indent >= indent:
                parent, parent_indent = outer_ops.pop()
        elif texts[index].startswith(("}", "^"), indent):
            while parent_indent > indent:  # A brace or a label is indented like the op that it belongs to.
                parent, parent_indent = outer_ops.pop()
        add_parent(parent)
        if op and location is None:
            outer_ops.append((parent, parent_indent))
            parent = index + 1
            parent_indent = indent
        elif not op and location is not None:
            # This is the last line of the open op, and the location is that op's.
            locations[index] = None
            if parent:
                locations[parent - 1] = location
                parent, parent_indent = outer_ops.pop()
    return Outline(texts, ops, parents, locations)
