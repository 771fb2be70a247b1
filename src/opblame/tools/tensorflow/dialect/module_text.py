"""The text on its way into TensorFlow's parser, and out of its printer.

What comes out is the *normal form*, which all else reads: one op to a line, no blank lines, and each location
either a name or a place in the user's text.
"""

import re

from opblame.formats.mlir.syntax import STRING, quote, split_locations, unquote

_OLD = re.compile(
    rf"{STRING}|//.*"
    r"|(?<![\w.%@#!^$-])(?P<word>(?:builtin\.)?func(?=\s+(?:\w+\s+)?@)|(?:std\.)?constant(?=\s+dense)"
    r"|std\.(?:return|call)\b)"
    r"|(?P<sign>[!#])tf(?=\.)"
)
_NEW = {"func": "func.func", "constant": "arith.constant", "return": "func.return", "call": "func.call"}
_ALIAS = re.compile(r"#loc\d*")
_DEFINITION = re.compile(r"(#loc\d*) = loc\((.*)\)")
_PART = re.compile(rf"({STRING})(:\d+:\d+)?|{_ALIAS.pattern}")
_CALLS = re.compile(r"^(?:Func/)?(?:(?:Stateful)?PartitionedCall(?:_\d+)?/)+")
_TRAILING = re.compile(r" loc\([^()]*\)$| loc\(" + STRING + r"\)$")


class Modernised:
    """Old spellings in today's. No line moves."""

    def __init__(self, text: str) -> None:
        self._shifts: dict[int, list[tuple[int, int]]] = {}
        self.text = "\n".join(self._line(*each) for each in enumerate(text.split("\n"), 1))

    def _line(self, number: int, line: str) -> str:
        def replace(found: re.Match[str]) -> str:
            if not found.lastgroup:
                return found[0]
            new = f"{found['sign']}tf_type" if found["sign"] else _NEW[found["word"].rpartition(".")[2]]
            self._shifts.setdefault(number, []).append((found.end(), len(new) - len(found[0])))
            return new

        return _OLD.sub(replace, line)

    def column(self, line: int, column: int) -> int:
        """In the text as it was given."""
        for end, longer in self._shifts.get(line, ()):
            if column > end + longer:
                column -= longer
        return column


def _plain(location: str, aliases: dict[str, str], source: Modernised) -> str | None:
    """TensorFlow's importer gives `fused["MatMul:", callsite("name"(file) at ...)]`."""
    for part in _PART.finditer(location):
        if not part[1]:
            if found := _plain(aliases.get(part[0], ""), aliases, source):
                return found
        elif part[2] and part[1] == '"-"':
            line, column = map(int, part[2][1:].split(":"))
            return f'"-":{line}:{source.column(line, column)}'
        elif not part[2] and not (name := unquote(part[1])).endswith(":"):
            # Only its function tells it from another `Const`; the name of that may end in a serial number.
            own, at, function = name.partition("@__inference_")
            function = re.sub(r"(_\d+)+$", "", function) if "/" not in own and at else ""
            return quote(f"{function}/{own}" if function else _CALLS.sub("", own))
    return None


def normal_form(printed: str, source: Modernised) -> str:
    lines = [line for line in printed.split("\n") if line]
    aliases = {found[1]: found[2] for line in lines if (found := _DEFINITION.fullmatch(line))}
    kept = []
    for line in (line for line in lines if not _DEFINITION.fullmatch(line)):
        text, mark, alias = line.rpartition(" loc(")
        if not mark or not _ALIAS.fullmatch(alias[:-1]):
            text, alias = line, ""
        if line.lstrip().startswith(("func.func", "^")):
            text = split_locations(text)[0]
        kept.append(f"{text} loc({_plain(alias, aliases, source) or 'unknown'})" if alias else text)
    return "\n".join(kept)


def relocated(line: str, location: str) -> str:
    """A line of the normal form with another location, if it has one."""
    start = max(0, len(line) - 4096)  # It may hold a hundred megabytes of weights.
    found = _TRAILING.search(line, start)
    return f"{line[: found.start()]} loc({location})" if found else line
