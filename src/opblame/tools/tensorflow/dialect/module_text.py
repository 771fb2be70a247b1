"""Rewrites a module's text on its way into TensorFlow's parser, and out of its printer.

What comes out is the *normal form*, which all else reads: one op to a line, no blank lines, and each location
either a name or a place in the user's text.
"""

import re
from typing import NamedTuple

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.syntax import quote, split_locations, unquote

_OLD_SPELLING = re.compile(
    rf"{STRING}|//.*"  # Strings and comments are matched so that nothing inside them is.
    r"|(?<![\w.%@#!^$-])(?P<op>"
    r"(?:builtin\.)?func(?=\s+(?:\w+\s+)?@)"
    r"|(?:std\.)?constant(?=\s+dense)"
    r"|std\.(?:return|call)\b"
    r")"
    r"|(?P<sigil>[!#])tf(?=\.)"  # Types and attributes have moved to the dialect `tf_type`.
)
_MODERN_OPS = {
    "func": "func.func",
    "constant": "arith.constant",
    "return": "func.return",
    "call": "func.call",
}

LOCATION_ALIAS = re.compile(r"#loc\d*")
_ALIAS_DEFINITION = re.compile(r"(?P<alias>#loc\d*) = loc\((?P<location>.*)\)")
_LOCATION_PART = re.compile(rf"(?P<string>{STRING})(?P<position>:\d+:\d+)?|{LOCATION_ALIAS.pattern}")
_CALL_SCOPES = re.compile(r"^(?:Func/)?(?:(?:Stateful)?PartitionedCall(?:_\d+)?/)+")
_TRAILING_LOCATION = re.compile(r" loc\([^()]*\)$| loc\(" + STRING + r"\)$")
_MAX_LOCATION_LENGTH = 4096
"""Only this much of a line's end is searched, since the line may hold a hundred megabytes of weights."""


class _Edit(NamedTuple):
    """A respelled word ended at this offset of its line, and grew by this many characters."""

    end: int
    growth: int


class ModernisedText:
    """Holds a text with today's spellings in the place of old ones. No line moves, but columns do."""

    def __init__(self, text: str) -> None:
        self._edits_by_line: dict[int, list[_Edit]] = {}
        lines = [self._modernise(number, line) for number, line in enumerate(text.split("\n"), 1)]
        self.text = "\n".join(lines)

    def _modernise(self, number: int, line: str) -> str:
        def respell(match: re.Match[str]) -> str:
            if match["sigil"]:
                modern = f"{match['sigil']}tf_type"
            elif match["op"]:
                modern = _MODERN_OPS[match["op"].rpartition(".")[2]]
            else:
                return match[0]
            self._edits_by_line.setdefault(number, []).append(_Edit(match.end(), len(modern) - len(match[0])))
            return modern

        return _OLD_SPELLING.sub(respell, line)

    def original_column(self, line: int, column: int) -> int:
        """Maps a column of this text to the one in the text that the user gave."""
        for edit in self._edits_by_line.get(line, ()):
            if column > edit.end + edit.growth:
                column -= edit.growth
        return column


def short_node_name(name: str) -> str:
    """Shortens `StatefulPartitionedCall/dense/MatMul`, or `Const@__inference_f_12`."""
    node, _, function = name.partition("@__inference_")
    function = re.sub(r"(_\d+)+$", "", function)  # A function's name may end in serial numbers.
    if function and "/" not in node:  # Only its function tells such a node from another `Const`.
        return f"{function}/{node}"
    return _CALL_SCOPES.sub("", node)


def _simplify_location(location: str, aliases: dict[str, str], source: ModernisedText) -> str | None:
    """Returns the first node name, or place in the user's text, that a location holds.

    TensorFlow's importer gives locations such as `fused["MatMul:", callsite("name"(file) at ...)]`.
    """
    for part in _LOCATION_PART.finditer(location):
        string = part["string"]
        if not string:
            if simplified := _simplify_location(aliases.get(part[0], ""), aliases, source):
                return simplified
        elif part["position"]:
            if string == '"-"':  # The parser gives this name to the text that it was handed.
                _, line, column = part["position"].split(":")
                return f'"-":{int(line)}:{source.original_column(int(line), int(column))}'
        else:
            name = unquote(string)
            is_op_type = name.endswith(":")
            if not is_op_type:
                return quote(short_node_name(name))
    return None


def _normalise_line(line: str, aliases: dict[str, str], source: ModernisedText) -> str:
    text, separator, rest = line.rpartition(" loc(")
    alias = rest[:-1]
    if separator and LOCATION_ALIAS.fullmatch(alias):
        location = f" loc({_simplify_location(alias, aliases, source) or 'unknown'})"
    else:
        text = line
        location = ""
    if line.lstrip().startswith(("func.func", "^")):  # Each argument has a location too.
        text = split_locations(text)[0]
    return text + location


def normal_form(printed: str, source: ModernisedText) -> str:
    """Returns the normal form of what TensorFlow printed after it had parsed `source`."""
    aliases = {}
    lines = []
    for line in printed.split("\n"):
        if definition := _ALIAS_DEFINITION.fullmatch(line):
            aliases[definition["alias"]] = definition["location"]
        elif line:
            lines.append(line)
    return "\n".join(_normalise_line(line, aliases, source) for line in lines)


def with_location(line: str, location: str) -> str:
    """Returns a line of the normal form with another location, if it has one."""
    old_location = _TRAILING_LOCATION.search(line, max(0, len(line) - _MAX_LOCATION_LENGTH))
    if not old_location:
        return line
    return f"{line[: old_location.start()]} loc({location})"
