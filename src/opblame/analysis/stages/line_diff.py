"""What a stage changed, line by line, against the last time that each of its functions was printed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from opblame.formats.mlir.syntax import VALUE, comparable
from opblame.model.capture import Capture
from opblame.model.compilation import Edit, Line, Ranges

CONTEXT = 2


class Hunk(NamedTuple):
    """Lines that were removed, added, or are unchanged and near a change."""

    edit: Edit
    change: str
    """`-`, `+` or a space."""
    lines: list[tuple[int, Line]]


def line_numbers(ranges: Ranges) -> list[int]:
    return [number for first, last in ranges for number in range(first, last + 1)]


def opcodes(old: Sequence[str], new: Sequence[str]) -> list[tuple[str, int, int, int, int]]:
    """Value names are left out, since one new op renumbers all that follow, unless nothing else differs."""
    named = ["\n".join(map(comparable, side)) for side in (old, new)]
    unnamed = [VALUE.sub("%", text) for text in named]
    known: dict[str, int] = {}
    old_keys, new_keys = (
        [known.setdefault(line, len(known)) for line in text.split("\n")] if text else []
        for text in (named if unnamed[0] == unnamed[1] else unnamed)
    )
    return Indel.opcodes(old_keys, new_keys).as_list()


def _hunks(edit: Edit, old: list[tuple[int, Line]], new: list[tuple[int, Line]]) -> Iterator[Hunk]:
    codes = opcodes([line.text for _, line in old], [line.text for _, line in new])
    old_done = done = 0
    for tag, old_start, old_end, start, end in [*codes, ("equal", len(old), len(old), len(new), len(new))]:
        if tag == "equal":
            yield Hunk(edit, "-", old[old_done:old_start])
            yield Hunk(edit, "+", new[done:start])
            after = min(end, start + CONTEXT) if old_start or start else start
            before = max(after, end - CONTEXT) if old_end < len(old) or end < len(new) else end
            yield Hunk(edit, " ", new[start:after] + new[before:end])
            old_done, done = old_end, end


def hunks(capture: Capture, stage: str, nodes: set[int]) -> Iterator[Hunk]:
    """With `nodes`, only of the functions that hold one of them, before or after."""
    listing, edits = capture.listing(stage), capture.edits(stage)
    wanted: dict[str, list[int]] = {}
    for edit in edits:
        if edit.before:
            wanted.setdefault(edit.before, []).extend(line_numbers(edit.before_lines))
    earlier = {name: iter(capture.lines(name, numbers)) for name, numbers in wanted.items()}
    for edit in edits:
        old = list(zip(line_numbers(edit.before_lines), earlier.get(edit.before or "", ()), strict=False))
        new = [(number, listing.lines[number - 1]) for number in line_numbers(edit.lines)]
        if not nodes or any(not nodes.isdisjoint(line.nodes) for _, line in (*new, *old)):
            yield from _hunks(edit, old, new)
