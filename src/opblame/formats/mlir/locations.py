"""Reads every form of location, and finds the lines of a stage that one names.

A location is flattened to its fused parts. Each part is a chain of names and places, the most telling first:
a name before what it wraps, and a callee before its caller.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.syntax import unquote
from opblame.model.compilation import Listing


class FilePlace(NamedTuple):
    """A file, a line and a column."""

    file: str
    """The file's name without its folders, which differ from tool to tool."""
    line: int
    column: int = 0


Key = str | FilePlace
"""A name or a place, by which a location refers to an op."""
Location = tuple[tuple[Key, ...], ...]
"""A location has one chain of keys for each of its fused parts."""

LOCATION_TOKEN = re.compile(
    # A string is a file if a line follows it, and otherwise a name, which may wrap another location.
    rf"(?P<text>{STRING})(?::(?P<line>\d{{1,12}})(?::(?P<column>\d{{1,12}}))?|(?P<wraps>\())?"
    r"|(?P<alias>#[\w.$-]+)|callsite\(|fused\[|fused<|unknown|[)\]]"
)
_ALIAS = re.compile(r"#[\w.$-]+")
_METADATA_TOKEN = re.compile(rf"{STRING}|->|[<>]")
_MAX_CHAIN_LENGTH = 8
_MAX_FUSED_PARTS = 4096
_MAX_CACHED_LENGTH = 1024


def file_name(path: str) -> str:
    """Returns the last part of a path, whichever kind of slash it has."""
    return path.replace("\\", "/").rpartition("/")[2]


def skip_metadata(text: str, start: int) -> int:
    """Returns the position after the `>[` of a `fused<metadata>[` whose metadata begins at `start`."""
    depth = 1
    for token in _METADATA_TOKEN.finditer(text, start):
        if token[0] == "<":
            depth += 1
        elif token[0] == ">":
            depth -= 1
            if not depth:
                return token.end() + 1
    return len(text)


def _fuse(locations: list[Location]) -> Location:
    if len(locations) == 1:
        return locations[0]
    distinct_chains = dict.fromkeys(chain for location in locations for chain in location)
    return tuple(distinct_chains)[:_MAX_FUSED_PARTS]


def _combine(opener: str, children: list[Location]) -> Location:
    """Returns the location that `"name"(`, `callsite(` or `fused[` makes of those inside it."""
    if opener.startswith('"'):
        name = unquote(opener.removesuffix("("))
        wrapped = _fuse(children) or ((),)
        return tuple((name, *chain)[:_MAX_CHAIN_LENGTH] for chain in wrapped)
    if opener == "callsite(" and len(children) == 2 and all(children):
        callee, caller = children
        return tuple((*chain, *caller[0])[:_MAX_CHAIN_LENGTH] for chain in callee)
    return _fuse(children)


def _parse(text: str, aliases: Mapping[str, Location]) -> Location:
    outermost: list[Location] = []
    stack = [("", outermost)]  # It has the opening token and the children of each unclosed location.
    position = 0
    while token := LOCATION_TOKEN.search(text, position):
        position = token.end()
        word = token[0]
        _, siblings = stack[-1]
        if token["line"]:
            file = file_name(unquote(token["text"]))
            place = FilePlace(file, int(token["line"]), int(token["column"] or 0))
            siblings.append(((place,),))
        elif token["text"] and not token["wraps"]:
            siblings.append(((unquote(word),),))
        elif token["alias"] or word == "unknown":
            siblings.append(aliases.get(word, ()))
        elif word not in ")]":
            if word == "fused<":
                position = skip_metadata(text, position)
            stack.append((word, []))
        elif len(stack) > 1:
            opener, children = stack.pop()
            _, siblings = stack[-1]
            siblings.append(_combine(opener, children))
    return _fuse(outermost)


@lru_cache(maxsize=1 << 14)
def _parse_without_aliases(text: str) -> Location:
    return _parse(text, {})


def parse_location(text: str, aliases: Mapping[str, Location]) -> Location:
    """Parses what stands inside `loc(...)`."""
    if "#" not in text and len(text) < _MAX_CACHED_LENGTH:
        return _parse_without_aliases(text)
    if text in aliases:
        return aliases[text]
    return _parse(text, aliases)


def read_aliases(definitions: Iterable[tuple[str, str]]) -> dict[str, Location]:
    """Parses the aliases of locations, each of which is given as its name and its text.

    The printer defines an alias before any other that uses it. People may not, so those are parsed twice.
    """
    aliases: dict[str, Location] = {}
    with_forward_references = []
    for name, text in definitions:
        aliases[name] = parse_location(text, aliases)
        if "#" in text and not all(map(aliases.__contains__, _ALIAS.findall(text))):
            with_forward_references.append((name, text))
    for name, text in reversed(with_forward_references):
        aliases[name] = parse_location(text, aliases)
    return aliases


class LocationIndex:
    """Looks up the lines of one stage by any name or place that a later location may use for them."""

    def __init__(self, listing: Listing, keys: Iterable[tuple[Key, int]], file: str | None = None) -> None:
        """`keys` has pairs of a key and a line. `file` is the name of the file whose lines these are."""
        self.listing = listing
        self.file = file
        # Of one node's ops under one key, the one with the highest weight stands for all.
        leading_lines: dict[Key, dict[tuple[int, ...], int]] = {}
        for key, number in keys:
            line = listing[number]
            spellings = (key,) if isinstance(key, str) else (key, key._replace(column=0))
            for spelling in spellings:
                by_nodes = leading_lines.setdefault(spelling, {})
                if line.nodes not in by_nodes or line.weight > listing[by_nodes[line.nodes]].weight:
                    by_nodes[line.nodes] = number
        self._lines = {key: tuple(by_nodes.values()) for key, by_nodes in leading_lines.items()}
        self.files = {key.file for key in self._lines if not isinstance(key, str)}
        """The names of all the files that a location can refer to."""
        if file:
            self.files.add(file)

    def lines(self, key: Key) -> tuple[int, ...]:
        """Returns the lines that a key names. A place whose column is not known is matched by its line."""
        if isinstance(key, str):
            return self._lines.get(key, ())
        if key.file == self.file and 0 < key.line <= len(self.listing) and self.listing[key.line].op:
            return (key.line,)
        return self._lines.get(key) or self._lines.get(FilePlace(key.file, key.line), ())

    def resolve(self, location: Location) -> tuple[int, ...]:
        """Returns the lines that a location names. In each chain, the first key that is known decides."""
        numbers: list[int] = []
        for chain in location:
            for key in chain:
                if lines := self.lines(key):
                    numbers += self._at_first_place(lines, chain) if len(lines) > 1 else lines
                    break
        return tuple(dict.fromkeys(numbers))

    def _at_first_place(self, lines: tuple[int, ...], chain: tuple[Key, ...]) -> tuple[int, ...]:
        """Narrows a name's lines down to those at the chain's place. JAX gives one name to many ops."""
        place = next((key for key in chain if not isinstance(key, str)), None)
        at_place = set(self.lines(place)) if place else set()
        return tuple(line for line in lines if line in at_place) or lines
