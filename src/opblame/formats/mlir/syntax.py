"""Reads the parts of one line of printed MLIR: its op, its symbols, its strings and its location."""

import re
from sys import intern

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.strings import unescaped

VALUE = re.compile(r"%[A-Za-z0-9_$.\-]+")
"""Matches the name of an SSA value."""
ALIAS_NAME = r"[#!][\w.$-]+"
LOCATION_START = " loc("

_OP = re.compile(
    r"""(?:%[^=(]*=\ )?torch\.operator\ "(?P<wrapped>[^"]+)"   # the real op is named in a string
       | %[^=(]*=\ "?(?P<result>[A-Za-z_][\w.$]*)              # an op with results
       | "?(?P<plain>[A-Za-z_]\w*\.[\w.$]+                     # an op without results
           | (?:module|func|return|call|call_indirect|yield|store|br|cond_br)\b)""",
    re.VERBOSE,
)
"""Matches the start of an op. The one group that takes part in the match is the op's name."""
_LOCATION_TOKEN = re.compile(rf"{STRING}| loc\(|[()]")
_SYMBOL = re.compile(rf"@({STRING}|[\w$.\-]+)")
_SYMBOL_DEFINITION = re.compile(
    rf"\s*\S+(?: \w+)* @(?P<custom>{STRING}|[\w$.\-]+)|.*\bsym_name = (?P<generic>{STRING})"
)
_FULL_OP_NAMES = {"module": "builtin.module", "func": "func.func"}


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


def op_name(text: str) -> str:
    """Returns the name of the op that starts on a line, or an empty string."""
    match = _OP.match(text.lstrip(" "))
    op = match[match.lastgroup or 0] if match else ""
    return _FULL_OP_NAMES.get(op) or intern(op)


def defined_symbol(text: str) -> str | None:
    """Returns the name of the function or module that starts on this line, if it has one."""
    match = _SYMBOL_DEFINITION.match(text)
    return unquote(match["custom"] or match["generic"]) if match else None


def comparable(text: str) -> str:
    """Returns a line without what depends on where the printing began: its indent, and a module's prefix."""
    return text.lstrip().removeprefix("builtin.")


def single_location(rest: str) -> str | None:
    """Takes what follows a line's first ` loc(`, and returns the location if nothing comes after that."""
    is_single = rest.endswith(")") and LOCATION_START not in rest and " -> " not in rest
    return rest[:-1] if is_single and rest.count("(") + 1 == rest.count(")") else None


def split_locations(line: str) -> tuple[str, str | None]:
    """Returns the line without any location, and the inside of the location that ends it, if one does."""
    code, start, rest = line.partition(LOCATION_START)
    if not start:
        return line, None
    # Nearly every line has a single location, at its end and outside any string. That needs no tokens.
    location = single_location(rest)
    if location is not None and not code.count('"') % 2:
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
            if mark == LOCATION_START:
                code_parts.append(line[code_start : token.start()])
                location_start = token.end()
                depth = 1
        elif mark in ("(", LOCATION_START):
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
