"""Reads MLIR as any compiler or person wrote it, and resolves its aliases."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.elided_constants import without_values, without_wrapped_values
from opblame.formats.mlir.locations import FilePlace, Location, parse_location, read_aliases
from opblame.formats.mlir.modules import rename_clashing_aliases, replace_aliases
from opblame.formats.mlir.outline import Outline, join_outlines, outline
from opblame.formats.mlir.python_frames import FrameReader
from opblame.formats.mlir.syntax import ALIAS_NAME
from opblame.model.python_lines import Stack

_ALIAS_DEFINITION = re.compile(
    rf"^[ \t]*(?P<name>{ALIAS_NAME}) *= *"
    r"(?:loc\((?P<location>.*)\)|(?P<value>.*[^\s\[{(])) *$",  # A value must end on its line.
    re.MULTILINE,
)
_MAX_INLINED_LENGTH = 20_000
_DEBUG_INFO_PREFIX = "#di_"
_STRING_OR_COMMENT = re.compile(rf"{STRING}|(?P<comment>//.*)")
_RESOURCE_SECTION = re.compile(r"^[ \t]*\{-#.*?(?:#-\}|\Z)", re.MULTILINE | re.DOTALL)
_ABSOLUTE_FOLDER = re.compile(r'(?<=[ "=])/[^\s"\\]*/')
_COMPILE_OPTIONS = re.compile(r"compile_options.*")


class Document(NamedTuple):
    """An outline, with its locations parsed."""

    outline: Outline
    locations: dict[str | None, Location]
    """The parsed form of each text in the outline's `locations`."""
    stack_of: Callable[[str | None], Stack]
    """Gives the Python frames of each of those texts. They are read only for the model's own module."""

    def places(self) -> Iterator[FilePlace]:
        """Yields the first place of each chain of each location."""
        for location in self.locations.values():
            for chain in location:
                for key in chain:
                    if not isinstance(key, str):
                        yield key
                        break


def _inline_aliases(body: str, values: dict[str, str]) -> str:
    """Replaces aliases by their values.

    The pattern has only the stems of these names, so the far more numerous `#loc` aliases are not visited.
    """
    if not values:
        return body
    stems = "|".join(sorted({re.escape(name.rstrip("0123456789")) for name in values}))
    return re.sub(rf"(?:{stems})\d*(?![\w.$<-])", lambda use: values.get(use[0], use[0]), body)


def _without_absolute_paths(body: str) -> str:
    """Shortens the paths in a compiler's own command line, since a capture holds no absolute path."""
    return _COMPILE_OPTIONS.sub(lambda options: _ABSOLUTE_FOLDER.sub(".../", options[0]), body)


def read_document(body: str, aliases: str) -> Document:
    """Reads printed ops, given the text that defines their aliases.

    Aliases of attributes and types are inlined, which is how a dump of one function has them.
    """
    location_definitions: list[tuple[str, str]] = []
    values: dict[str, str] = {}
    for name, location, value in _ALIAS_DEFINITION.findall(aliases):
        if location:
            location_definitions.append((name, location))
        elif not name.startswith(_DEBUG_INFO_PREFIX):
            expanded = replace_aliases(value, values)
            if len(expanded) <= _MAX_INLINED_LENGTH:
                values[name] = expanded
    structure = outline(_without_absolute_paths(_inline_aliases(body, values)))
    location_aliases = read_aliases(location_definitions)
    locations = {
        text: parse_location(text, location_aliases) if text else ()
        for text in structure.location_column.values
    }
    names_python = '.py"' in aliases
    frame_reader = FrameReader(dict(location_definitions) if names_python else {})
    return Document(structure, locations, frame_reader.stack_of)


def _comment_in(line: str) -> str:
    """Returns the comment that ends a line, or an empty string."""
    if "//" in line:
        for token in _STRING_OR_COMMENT.finditer(line):
            if token["comment"]:
                return token["comment"]
    return ""


def _comments_without_values(comments: list[str]) -> list[str]:
    """Leaves out the large constants that comments may quote, as a test's `CHECK` does."""
    bodies = without_wrapped_values([comment.removeprefix("//") for comment in comments])
    return [
        f"//{without_values(body)}" if body or comment == "//" else ""
        for comment, body in zip(comments, bodies, strict=True)
    ]


class _Reindented(NamedTuple):
    """A file's code, indented by its nesting as the printer would do it."""

    lines: list[str]
    """The line of an alias is blank here. No line is empty, so `outline` drops none."""
    aliases: dict[int, str]
    """The definitions of aliases, by the index of their line."""
    top_level_ends: list[int]
    """The indexes of the lines on which a top-level op ends."""


def _reindent(codes: list[str]) -> _Reindented | None:
    """Indents lines by the braces around them. Returns None if a brace stays open, or there is no code."""
    result = _Reindented(lines=[], aliases={}, top_level_ends=[])
    depth = 0
    for index, code in enumerate(codes):
        if not depth and _ALIAS_DEFINITION.match(code):
            result.aliases[index] = code
            code = ""
        level = depth - 1 if depth and code.startswith(("}", "^")) else depth
        result.lines.append(" " * (1 + level) + code)
        if "{" in code or "}" in code:
            without_strings = _STRING_OR_COMMENT.sub("", code)
            depth = max(0, depth + without_strings.count("{") - without_strings.count("}"))
        if code and not depth:
            result.top_level_ends.append(index)
    if depth or not any(map(str.strip, result.lines)):
        return None
    return result


def _with_original_layout(text: str, original_line: str, comment: str) -> str:
    """Gives a line back its indent, and its comment unless that would hide the brace that opens a body."""
    code = text.strip()
    if not code or code.startswith("^"):
        code = f"{code}  {comment}".strip()
    if not code:
        return ""
    indent = original_line.removesuffix(original_line.lstrip())
    return indent + code


def read_file(text: str) -> Document | None:
    """Reads a whole file, or returns None if it is cut off.

    Each line keeps its number and its indent, which need not follow the nesting.
    """
    lines = _RESOURCE_SECTION.sub(lambda section: "\n" * section[0].count("\n"), text).split("\n")
    codes = []
    comments = []
    for line in lines:
        comment = _comment_in(line)
        codes.append(line.removesuffix(comment).strip())
        comments.append(comment.rstrip())
    reindented = _reindent(without_wrapped_values(codes))
    if reindented is None:
        return None
    rename_clashing_aliases(reindented.lines, reindented.aliases, reindented.top_level_ends)
    while not reindented.lines[-1].strip():
        reindented.lines.pop()
    document = read_document("\n".join(reindented.lines), "\n".join(reindented.aliases.values()))
    texts = map(_with_original_layout, document.outline.texts, lines, _comments_without_values(comments))
    return document._replace(outline=document.outline.with_texts(list(texts)))


def join_documents(documents: Sequence[Document]) -> Document:
    """Joins documents end to end. Location texts get a prefix, since an alias means another thing in each."""
    if len(documents) == 1:
        return documents[0]

    def stack_of(prefixed_text: str | None) -> Stack:
        number, _, text = (prefixed_text or "0:").partition(":")
        return documents[int(number)].stack_of(text)

    outlines = []
    parsed: dict[str | None, Location] = {None: ()}
    for number, (part, locations, _) in enumerate(documents):
        prefixed = {text: f"{number}:{text}" if text else None for text in locations}
        outlines.append(replace(part, location_column=part.location_column.map(prefixed.__getitem__)))
        parsed.update(zip(prefixed.values(), locations.values(), strict=True))
    return Document(join_outlines(outlines), parsed, stack_of)
