"""MLIR as any compiler or person wrote it, with its aliases resolved."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opblame.formats.mlir.elided_constants import without_values, without_wrapped_values
from opblame.formats.mlir.locations import FilePlace, Location, parse_location, read_aliases
from opblame.formats.mlir.modules import ALIAS_USE, with_own_aliases
from opblame.formats.mlir.syntax import STRING, Outline, outline

ALIAS_NAME = r"[#!][\w.$-]+"

_DEFINITION = re.compile(rf"^[ \t]*({ALIAS_NAME}) *= *(?:loc\((.*)\)|(.*[^\s\[{{(])) *$", re.MULTILINE)
_LONGEST_INLINED = 20_000
_NOT_CODE = re.compile(rf"{STRING}|(//.*)")
_RESOURCES = re.compile(r"^[ \t]*\{-#.*?(?:#-\}|\Z)", re.MULTILINE | re.DOTALL)
_FOLDERS = re.compile(r'(?<=[ "=])/[^\s"\\]*/')
_OPTIONS = re.compile(r"compile_options.*")


class Document(NamedTuple):
    outline: Outline
    locations: dict[str | None, Location]
    """For each text in the outline's `locations`."""

    def places(self) -> Iterator[FilePlace]:
        """The first of each chain."""
        chains = (chain for location in self.locations.values() for chain in location)
        firsts = (next((key for key in chain if not isinstance(key, str)), None) for chain in chains)
        return filter(None, firsts)


def read_document(body: str, aliases: str) -> Document:
    """Aliases of attributes and types are inlined, as a dump of one function has them."""
    locations: list[tuple[str, str]] = []
    others: dict[str, str] = {}

    def inlined(text: str) -> str:
        return ALIAS_USE.sub(lambda use: others.get(use[0], use[0]), text)

    for name, location, value in _DEFINITION.findall(aliases):
        if location:
            locations.append((name, location))
        elif not name.startswith("#di_") and len(value := inlined(value)) <= _LONGEST_INLINED:
            others[name] = value
    if others:
        names = "|".join(sorted({re.escape(name.rstrip("0123456789")) for name in others}))
        body = re.sub(rf"(?:{names})\d*(?![\w.$<-])", lambda use: others.get(use[0], use[0]), body)
    # A compiler's own command line may stand in the module, and a capture holds no absolute path.
    found = outline(_OPTIONS.sub(lambda options: _FOLDERS.sub(".../", options[0]), body))
    table = read_aliases(locations)
    return Document(
        found, {text: parse_location(text, table) if text else () for text in set(found.locations)}
    )


def _without_values_in(comments: list[str]) -> list[str]:
    """A comment may quote a constant, as a test's `CHECK` does."""
    bodies = without_wrapped_values([comment.removeprefix("//") for comment in comments])
    return [
        f"//{without_values(body)}" if body or comment == "//" else ""
        for comment, body in zip(comments, bodies, strict=True)
    ]


def read_file(text: str) -> Document | None:
    """Each line keeps its number and its indent, which need not follow the nesting. None if it is cut off."""
    lines = _RESOURCES.sub(lambda found: "\n" * found[0].count("\n"), text).split("\n")
    uncommented, comments = [], []
    for line in lines:
        comment = (
            next((found[1] for found in _NOT_CODE.finditer(line) if found[1]), "") if "//" in line else ""
        )
        uncommented.append(line.removesuffix(comment).strip())
        comments.append(comment.rstrip())
    nested, aliases, ends, depth = [], dict[int, str](), list[int](), 0
    for index, code in enumerate(without_wrapped_values(uncommented)):
        if not depth and _DEFINITION.match(code):
            aliases[index], code = code, ""
        bare = _NOT_CODE.sub("", code) if "{" in code or "}" in code else ""
        nested.append(" " * (1 + max(0, depth - code.startswith(("}", "^")))) + code)
        depth = max(0, depth + bare.count("{") - bare.count("}"))
        if code and not depth:
            ends.append(index)
    if depth or not any(map(str.strip, nested)):
        return None
    with_own_aliases(nested, aliases, ends)
    comments = _without_values_in(comments)
    while not nested[-1].strip():
        nested.pop()
    document = read_document("\n".join(nested), "\n".join(aliases.values()))
    texts = document.outline.texts
    for index, (code, line, comment) in enumerate(zip(texts, lines, comments, strict=False)):
        code, indent = code.strip(), line[: len(line) - len(line.lstrip())]
        # After an op, a comment would hide the brace that opens its body.
        kept = f"{code}  {comment}".strip() if not code or code.startswith("^") else code
        texts[index] = indent + kept if kept else ""
    return document


def joined(documents: Sequence[Document]) -> Document:
    if len(documents) == 1:
        return documents[0]
    whole = Document(Outline([], [], [], []), {None: ()})
    for number, (part, locations) in enumerate(documents):
        renamed = {text: f"{number}:{text}" if text else None for text in locations}
        whole.outline.extend(
            Outline(part.texts, part.ops, part.parents, [renamed[n] for n in part.locations])
        )
        whole.locations.update((renamed[text], location) for text, location in locations.items())
    return whole
