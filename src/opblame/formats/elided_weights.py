"""Leaves long lists and blobs out of a compiler's text, since a capture holds no weights."""

import re
from dataclasses import dataclass

MAX_ELEMENTS = 16
"""A list with more elements than this is left out whole."""
ELIDED = "__elided__"
STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
"""The pattern of a string in double quotes, with backslash escapes."""

_TOKEN = re.compile(rf"{STRING}|->|[\[\]{{}}<>(),%^@#=]")
"""Matches punctuation. Strings and arrows are tokens too, so that no bracket is seen inside them."""
_OPENING_BRACKETS = "[{<("
_CLOSING_BRACKETS = "]}>)"
_REFERENCE_SIGILS = "%^@"
"""These begin the name of a value, a block and a symbol."""
_ENCODED_BYTES = re.compile(rf'"(?:0x[0-9A-Fa-f]{{{2 * MAX_ELEMENTS + 1},}}|[A-Za-z0-9+/]{{256,}}=*)"')
"""Matches a long string of hexadecimal digits or of base64."""
_BEFORE_NAME = re.compile(r'(?:[nN]ame"? ?= ?|@|loc\()$')
_LOOK_BACK_CHARACTERS = 16


@dataclass
class _Group:
    """The text between an opening bracket and its closing one."""

    start: int
    is_list: bool
    elements: int = 1
    leaves: int = 1
    """The number of elements, with those of the nested groups."""
    has_references: bool = False
    """It names operands, blocks or symbols, which are not data."""
    has_only_literals: bool = True
    """It contains only numbers, strings and lists of those."""

    def is_long_list(self) -> bool:
        count = self.leaves if self.has_only_literals else self.elements
        return self.is_list and not self.has_references and count > MAX_ELEMENTS

    def add_nested(self, nested: "_Group") -> None:
        self.leaves += nested.leaves - 1
        self.has_references |= nested.has_references
        self.has_only_literals &= nested.has_only_literals


def _long_list_spans(text: str, opening: re.Pattern[str]) -> list[tuple[int, int]]:
    """Returns where the elements of each outermost long list start and end."""
    open_groups: list[_Group] = []
    spans: list[tuple[int, int]] = []

    def close_group(end: int) -> None:
        group = open_groups.pop()
        if group.is_long_list():
            while spans and spans[-1][0] >= group.start:
                spans.pop()
            spans.append((group.start, end))
        if open_groups:
            open_groups[-1].add_nested(group)

    for token in _TOKEN.finditer(text):
        mark = token[0]
        if mark in _OPENING_BRACKETS:
            list_opening = opening.match(text, token.start())
            open_groups.append(_Group(start=(list_opening or token).end(), is_list=bool(list_opening)))
        elif not open_groups:
            continue
        elif mark == ",":
            open_groups[-1].elements += 1
            open_groups[-1].leaves += 1
        elif mark in _CLOSING_BRACKETS:
            close_group(token.start())
        elif mark in _REFERENCE_SIGILS:
            open_groups[-1].has_references = True
        elif mark in ("#", "=", "->"):
            open_groups[-1].has_only_literals = False
    while open_groups:
        close_group(len(text))
    return spans


def without_long_lists(text: str, opening: re.Pattern[str]) -> str:
    """Puts `...` in place of the elements of each long list, even of one that is cut off.

    `opening` matches at each bracket that begins a list in this format. Every line keeps its number.
    """
    if text.count(",") < MAX_ELEMENTS:
        return text
    kept = []
    position = 0
    for start, end in _long_list_spans(text, opening):
        line_feeds = "\n" * text.count("\n", start, end)
        kept += [text[position:start], "...", line_feeds]
        position = end
    return "".join(kept) + text[position:]


def is_name(string: re.Match[str]) -> bool:
    """Says whether a quoted string is a name, which it is after `name =`, `@` or `loc(`."""
    start = string.start()
    before = string.string[max(0, start - _LOOK_BACK_CHARACTERS) : start]
    return bool(_BEFORE_NAME.search(before))


def without_encoded_bytes(text: str) -> str:
    """Leaves out each long string of hexadecimal digits or of base64."""
    return _ENCODED_BYTES.sub(lambda string: string[0] if is_name(string) else f'"{ELIDED}"', text)
