"""Leaves long lists and blobs out of a compiler's text, since a capture holds no weights."""

import re
from dataclasses import dataclass

MOST_ELEMENTS = 16
"""A longer list is left out whole."""
ELIDED = "__elided__"
STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'

_TOKEN = re.compile(rf"{STRING}|->|[\[\]{{}}<>(),%^@#=]")
_OPENERS, _CLOSERS = "[{<(", "]}>)"
_ENCODED = re.compile(rf'"(?:0x[0-9A-Fa-f]{{{2 * MOST_ELEMENTS + 1},}}|[A-Za-z0-9+/]{{256,}}=*)"')
_NAME_BEFORE = re.compile(r'(?:[nN]ame"? ?= ?|@|loc\()$')
_LOOK_BACK = 16


@dataclass
class _Group:
    """What stands between a bracket and its partner."""

    start: int
    is_list: bool
    elements: int = 1
    leaves: int = 1
    """The elements of the groups inside it count too."""
    names_values: bool = False
    """Whether it holds operands, blocks or symbols, which are no data."""
    is_plain: bool = True
    """Whether it holds only numbers, strings and lists of those."""

    def is_long(self) -> bool:
        count = self.leaves if self.is_plain else self.elements
        return self.is_list and not self.names_values and count > MOST_ELEMENTS


def without_long_lists(text: str, opening: re.Pattern[str]) -> str:
    """Puts `...` in place of the elements of each long list, even of one that is cut off.

    `opening` matches at each bracket that begins a list in this format. Every line keeps its number.
    """
    if text.count(",") < MOST_ELEMENTS:
        return text
    around: list[_Group] = []
    cuts: list[tuple[int, int]] = []

    def close(end: int) -> None:
        group = around.pop()
        if group.is_long():
            while cuts and cuts[-1][0] >= group.start:
                cuts.pop()
            cuts.append((group.start, end))
        if around:
            around[-1].leaves += group.leaves - 1
            around[-1].names_values |= group.names_values
            around[-1].is_plain &= group.is_plain

    for token in _TOKEN.finditer(text):
        mark = token[0]
        if mark in _OPENERS:
            opened = opening.match(text, token.start())
            around.append(_Group((opened or token).end(), bool(opened)))
        elif not around:
            continue
        elif mark == ",":
            around[-1].elements += 1
            around[-1].leaves += 1
        elif mark in _CLOSERS:
            close(token.start())
        elif mark in "%^@":
            around[-1].names_values = True
        elif mark in ("#", "=", "->"):
            around[-1].is_plain = False
    while around:
        close(len(text))

    kept, done = [], 0
    for start, end in cuts:
        kept += [text[done:start], "...", "\n" * text.count("\n", start, end)]
        done = end
    return "".join(kept) + text[done:]


def is_name(string: re.Match[str]) -> bool:
    """Whether a quoted string is a name, by what stands before it."""
    start = string.start()
    return bool(_NAME_BEFORE.search(string.string[max(0, start - _LOOK_BACK) : start]))


def without_encoded_bytes(text: str) -> str:
    """Leaves out each long string of hexadecimal digits or of base64."""
    return _ENCODED.sub(lambda found: found[0] if is_name(found) else f'"{ELIDED}"', text)
