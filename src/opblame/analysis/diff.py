"""What a stage changed, line by line, against the last time that each of its functions was printed."""

from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.distance import Indel

from opblame.formats.mlir.syntax import VALUE, comparable
from opblame.model.capture import Capture
from opblame.model.program import Line, Listing, Ranges

CONTEXT = 2


class DiffLine(NamedTuple):
    change: str
    """`+`, `-`, or a space for an unchanged line near a change."""
    unit: str
    stage: str
    number: int
    line: Line


def _numbers(ranges: Ranges) -> list[int]:
    return [number for first, last in ranges for number in range(first, last + 1)]


def _keys(listing: Listing, numbers: list[int], known: dict[str, int]) -> list[int]:
    """Value names are left out: one new op renumbers all that follow it."""
    text = VALUE.sub("%", "\n".join(comparable(listing[number].text) for number in numbers))
    return [known.setdefault(line, len(known)) for line in text.split("\n")] if numbers else []


def changed_lines(capture: Capture, stage: str) -> Iterator[DiffLine]:
    listing = capture.listing(stage)
    edits = capture.edits(stage)
    earlier = {name: capture.listing(name) for name in {edit.before for edit in edits} if name}
    for edit in edits:
        before = earlier.get(edit.before or "", Listing([]))
        old, new = _numbers(edit.before_lines), _numbers(edit.lines)
        known: dict[str, int] = {}
        old_keys, new_keys = _keys(before, old, known), _keys(listing, new, known)
        if old_keys == new_keys:
            # Only the operands differ, so here the names are the change.
            old_keys = [known.setdefault(comparable(before[n].text), len(known)) for n in old]
            new_keys = [known.setdefault(comparable(listing[n].text), len(known)) for n in new]
        codes = Indel.opcodes(old_keys, new_keys).as_list()
        removed: list[int] = []
        added: list[int] = []
        for index, (tag, old_start, old_end, start, end) in enumerate([*codes, ("equal", 0, 0, 0, 0)]):
            if tag != "equal":
                removed += old[old_start:old_end]
                added += new[start:end]
                continue
            yield from (DiffLine("-", edit.unit, edit.before or "", n, before[n]) for n in removed)
            yield from (DiffLine("+", edit.unit, stage, n, listing[n]) for n in added)
            removed, added = [], []
            same = new[start:end]
            near = {*(same[:CONTEXT] if index else ()), *(same[-CONTEXT:] if index < len(codes) - 1 else ())}
            yield from (DiffLine(" ", edit.unit, stage, n, listing[n]) for n in sorted(near))
