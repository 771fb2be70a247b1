"""Splits printed MLIR into ops, their nesting and their locations.

The printer puts one op on a line and indents what it encloses. An op that runs over several lines
has its location at the end of the last one.
Constants of more than 16 elements are left out, since a capture holds no weights.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from sys import intern

from opblame.formats import elided_weights as weights
from opblame.formats.mlir import elided_constants, strings

STRING = weights.STRING
unescaped = strings.unescaped
without_weights = elided_constants.without_weights
VALUE = re.compile(r"%[\w$.\-]+")
LINES_CACHED = 1 << 17
"""One pass leaves most lines as the pass before left them."""

_OP = re.compile(
    r"""(?:%[^=(]*=\ )?torch\.operator\ "(?P<wrapped>[^"]+)"
       | %[^=(]*=\ "?(?P<result>[A-Za-z_][\w.$]*)
       | "?(?P<plain>[A-Za-z_]\w*\.[\w.$]+
           | (?:module|func|return|call|call_indirect|yield|store|br|cond_br)\b)""",
    re.VERBOSE,
)
_TOKEN = re.compile(rf"{STRING}| loc\(|[()]")
_SYMBOL = re.compile(rf"@({STRING}|[\w$.\-]+)")
_DEFINED = re.compile(rf"\s*\S+(?: \w+)* @({STRING}|[\w$.\-]+)|.*\bsym_name = ({STRING})")
_SHORT = {"module": "builtin.module", "func": "func.func"}


@dataclass
class Outline:
    """One entry per line, in each list. Line numbers start at 1."""

    texts: list[str]
    """Without locations."""
    ops: list[str]
    parents: list[int]
    locations: list[str | None]
    """What stands inside the `loc(...)` of the op that starts on the line."""

    def extend(self, other: "Outline") -> None:
        shift = len(self.texts)
        self.texts += other.texts
        self.ops += other.ops
        self.parents += [parent and parent + shift for parent in other.parents]
        self.locations += other.locations


def unquote(literal: str) -> str:
    """The text of an MLIR string literal, or of a bare name."""
    return unescaped(literal).decode(errors="backslashreplace") if literal.startswith('"') else literal


def quote(text: str) -> str:
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in text.encode()
    )
    return f'"{"".join(plain)}"'


def symbols(text: str) -> list[str]:
    return [unquote(name) for name in _SYMBOL.findall(text)]


def starts_op(text: str) -> bool:
    return bool(_OP.match(text))


def defined_symbol(text: str) -> str | None:
    """The name of the function or module that starts on this line."""
    found = _DEFINED.match(text)
    return unquote(found[1] or found[2]) if found else None


def comparable(text: str) -> str:
    """A line without what depends on where the printing began: its indent, and a module's prefix."""
    return text.lstrip().removeprefix("builtin.")


def split_locations(line: str) -> tuple[str, str | None]:
    """The line without any location, and the one that ends it."""
    start = line.find(" loc(")
    if start < 0:
        return line, None
    before, inside = line[:start], line[start + 5 : -1]
    is_alone = " loc(" not in inside and " -> " not in inside and not before.count('"') % 2
    if line[-1] == ")" and is_alone and inside.count("(") == inside.count(")"):
        return before, inside
    kept: list[str] = []
    resume = depth = 0
    last = None
    for token in _TOKEN.finditer(line):
        if token[0] == " loc(" and not depth:
            kept.append(line[resume : token.start()])
            start, depth = token.end(), 1
        elif depth and token[0] in ("(", " loc("):
            depth += 1
        elif depth and token[0] == ")":
            depth -= 1
            if not depth:
                resume = token.end()
                last = line[start : token.start()] if resume == len(line) else None
    return "".join(kept) + ("" if depth else line[resume:]), last


@lru_cache(maxsize=LINES_CACHED)
def _read_line(line: str) -> tuple[str, str, str | None, int, int]:
    """Its text, op, location and indent; and that again if it is a whole op with a location, or else -1."""
    stripped = line.lstrip(" ")
    indent = len(line) - len(stripped)
    text, location = split_locations(without_weights(line))
    text = elided_constants.without_values(text)
    match = _OP.match(text, indent)
    op = match[match.lastgroup or 0] if match else ""
    return text.rstrip(), _SHORT.get(op) or intern(op), location, indent, indent if op and location else -1


def outline(text: str) -> Outline:
    """A log has millions of lines, so the commonest kind takes the fewest steps."""
    rows = list(map(_read_line, filter(None, text.split("\n"))))
    if not rows:
        return Outline([], [], [], [])
    texts, ops, locations, indents, whole = map(list, zip(*rows, strict=True))
    parents: list[int] = []
    around: list[tuple[int, int]] = []
    parent, parent_indent, add = 0, -1, parents.append
    for whole_at in whole:
        if whole_at > parent_indent:
            add(parent)
            continue
        index = len(parents)
        op, location, indent = ops[index], locations[index], indents[index]
        # An op without a location stays open until the indent says that it has ended.
        if op or texts[index].startswith(("}", "^"), indent):
            while parent_indent >= indent + (not op):
                parent, parent_indent = around.pop()
        add(parent)
        if op and location is None:
            around.append((parent, parent_indent))
            parent, parent_indent = index + 1, indent
        elif not op and location is not None:
            locations[index] = None
            if parent:
                locations[parent - 1] = location
                parent, parent_indent = around.pop()
    return Outline(texts, ops, parents, locations)
