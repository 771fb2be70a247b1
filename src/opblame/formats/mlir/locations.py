"""Reads every form of location, and finds the lines of a stage that one names.

A location is flattened to its fused parts. Each part is a chain of names and places, the most telling first:
a name before what it wraps, and a callee before its caller.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from opblame.formats.mlir.syntax import STRING, unquote
from opblame.model.compilation import Listing


class FilePlace(NamedTuple):
    file: str
    """Without its folders, which differ from tool to tool."""
    line: int
    column: int = 0


Key = str | FilePlace
Location = tuple[tuple[Key, ...], ...]

_TOKEN = re.compile(
    rf"(?P<text>{STRING})(?::(?P<line>\d{{1,12}})(?::(?P<column>\d{{1,12}}))?|(?P<wraps>\())?"
    r"|(?P<alias>#[\w.$-]+)|callsite\(|fused\[|fused<|unknown|[)\]]"
)
_ALIAS = re.compile(r"#[\w.$-]+")
_ANGLE = re.compile(rf"{STRING}|->|[<>]")
_LONGEST_CHAIN, _MOST_PARTS = 8, 4096


def file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _after_metadata(text: str, start: int) -> int:
    depth = 1
    for token in _ANGLE.finditer(text, start):
        if not (depth := depth + (token[0] == "<") - (token[0] == ">")):
            return token.end() + 1
    return len(text)


def _closed(opener: str, inside: list[Location]) -> Location:
    if opener.startswith('"'):
        name = unquote(opener[:-1])
        return tuple((name, *chain)[:_LONGEST_CHAIN] for chain in _closed("", inside) or [()])
    if opener == "callsite(" and len(inside) == 2 and all(inside):
        return tuple((*chain, *inside[1][0])[:_LONGEST_CHAIN] for chain in inside[0])
    if len(inside) == 1:
        return inside[0]
    return tuple(dict.fromkeys(chain for location in inside for chain in location))[:_MOST_PARTS]


def _parse(text: str, aliases: Mapping[str, Location]) -> Location:
    stack: list[tuple[str, list[Location]]] = [("", [])]
    position = 0
    while token := _TOKEN.search(text, position):
        position, word, inside = token.end(), token[0], stack[-1][1]
        if token["line"]:
            place = FilePlace(
                file_name(unquote(token["text"])), int(token["line"]), int(token["column"] or 0)
            )
            inside.append(((place,),))
        elif token["text"] and not token["wraps"]:
            inside.append(((unquote(word),),))
        elif token["alias"] or word == "unknown":
            inside.append(aliases.get(word, ()))
        elif word not in ")]":
            position = _after_metadata(text, position) if word == "fused<" else position
            stack.append((word, []))
        elif len(stack) > 1:
            closed = _closed(*stack.pop())
            stack[-1][1].append(closed)
    return _closed("", stack[0][1])


@lru_cache(maxsize=1 << 14)
def _parse_plain(text: str) -> Location:
    return _parse(text, {})


def parse_location(text: str, aliases: Mapping[str, Location]) -> Location:
    """`text` is what stands inside `loc(...)`."""
    if "#" not in text and len(text) < 1024:
        return _parse_plain(text)
    return aliases[text] if text in aliases else _parse(text, aliases)


def read_aliases(definitions: Iterable[tuple[str, str]]) -> dict[str, Location]:
    """The printer defines an alias before any other that uses it. People may not, so those are read again."""
    aliases: dict[str, Location] = {}
    early = []
    for name, text in definitions:
        aliases[name] = parse_location(text, aliases)
        if "#" in text and not all(map(aliases.__contains__, _ALIAS.findall(text))):
            early.append((name, text))
    for name, text in reversed(early):
        aliases[name] = parse_location(text, aliases)
    return aliases


class Index:
    """The lines of one stage, by all that a later location may call them."""

    def __init__(self, listing: Listing, keys: Iterable[tuple[Key, int]], file: str | None = None) -> None:
        """`file` is the name of the file whose lines these are."""
        self.listing, self.file = listing, file
        # Of one node's ops under one key, the leading one stands for all.
        found: dict[Key, dict[tuple[int, ...], int]] = {}
        for key, number in keys:
            line = listing[number]
            for each in (key,) if isinstance(key, str) else (key, key._replace(column=0)):
                held = found.setdefault(each, {})
                if line.nodes not in held or line.weight > listing[held[line.nodes]].weight:
                    held[line.nodes] = number
        self._lines = {key: tuple(held.values()) for key, held in found.items()}
        self.files = {key.file for key in self._lines if not isinstance(key, str)} | (
            {file} if file else set()
        )

    def lines(self, key: Key) -> tuple[int, ...]:
        if isinstance(key, str):
            return self._lines.get(key, ())
        if key.file == self.file and 0 < key.line <= len(self.listing) and self.listing[key.line].op:
            return (key.line,)
        return self._lines.get(key) or self._lines.get(FilePlace(key.file, key.line), ())

    def resolve(self, location: Location) -> tuple[int, ...]:
        found = (next(filter(None, map(self.lines, chain)), ()) for chain in location)
        return tuple(dict.fromkeys(number for numbers in found for number in numbers))
