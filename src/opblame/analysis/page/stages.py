"""Each stage's lines with their time, nodes, origins and changes."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from opblame.analysis.page.selection import Selection
from opblame.analysis.stages.line_diff import line_numbers, opcodes
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import owners
from opblame.build.attribution import has_origins
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Edit, Line, Listing, Stage

LONGEST_LINE, _IN_SIGHT = 1000, 28
_NOTHING = Line("")
_MARKS = {None: " ", "exact": "e", "inferred": "i", "guessed": "g"}


class StageWriter:
    def __init__(self, capture: Capture, selection: Selection) -> None:
        self._capture, self._selection = capture, selection
        self._texts: dict[str, tuple[Sequence[int], Sequence[str]]] = {}
        self._whole = lru_cache(8)(capture.texts)
        self.cut_lines = 0

    def stages(self) -> Iterator[tuple[Stage, dict[str, Any] | None]]:
        """In their order. None for one of which nothing is kept."""
        for stage in self._capture.stages.values():
            edits = self._selection.edits.get(stage.name)
            yield stage, None if edits == [] else self._stage(stage, edits)

    def _stage(self, stage: Stage, kept: list[Edit] | None) -> dict[str, Any]:
        capture, name = self._capture, stage.name
        numbers: Sequence[int]
        if kept is None:
            listing = capture.listing(name)
            lines, numbers = listing.lines, range(1, len(listing) + 1)
        else:
            numbers = sorted({number for edit in kept for number in line_numbers(edit.lines)})
            lines, listing = capture.lines(name, numbers), Listing([_NOTHING] * max(numbers, default=0))
            for number, line in zip(numbers, lines, strict=True):
                listing.lines[number - 1] = line
        texts, ops, _, _, origins, bases, nodes = zip(*lines, strict=True) if lines else [()] * 7
        self._texts[name] = numbers, texts
        sets: dict[tuple[int, ...], int] = {(): 0}
        # Lines share their tuples, which can be long, so those go by identity first.
        known = {
            key: sets.setdefault(own, len(sets))
            for key, own in dict(zip(map(id, nodes), nodes, strict=True)).items()
        }
        placed = place_times(capture, name, listing).times
        data = {
            "numbers": None if kept is None else numbers,
            "texts": self._shortened(texts),
            "tags": ops if _hide_their_ops(texts, ops) else None,
            "origins": origins,
            "bases": "".join(map(_MARKS.__getitem__, bases)),
            "nodes": list(map(known.__getitem__, map(id, nodes))),
            "times": [
                (time.line, round(time.ms, 7), sets.setdefault(owners(capture, time), len(sets)))
                for time in placed
            ],
            **self._changes(name, capture.edits(name) if kept is None else kept),
        }
        if name == ASM and (code := capture.code):
            width = len(f"{max(code.addresses, default=0):x}")
            data["texts"] = [
                f"{address:{width}x}  {text}" for address, text in zip(code.addresses, texts, strict=True)
            ]
            data["headings"] = [(kernel.first, kernel.name) for kernel in code.kernels]
        return {"headings": [], **data, "sets": list(sets), "linked": name != ASM or has_origins(capture)}

    def _shortened(self, texts: Sequence[str]) -> Sequence[str]:
        if max(map(len, texts), default=0) <= LONGEST_LINE:
            return texts
        self.cut_lines += sum(len(text) > LONGEST_LINE for text in texts)
        return [text if len(text) <= LONGEST_LINE else f"{text[:LONGEST_LINE]}…" for text in texts]

    def _known(self, stage: str, wanted: list[int]) -> list[str] | None:
        numbers, texts = self._texts.get(stage, ((), ()))
        start = bisect_left(numbers, wanted[0]) if wanted else 0
        if list(numbers[start : start + len(wanted)]) == wanted:
            return list(texts[start : start + len(wanted)])
        places = [bisect_left(numbers, number) for number in wanted]
        are_there = all(at < len(numbers) and numbers[at] == n for at, n in zip(places, wanted, strict=True))
        return [texts[at] for at in places] if are_there else None

    def _changes(self, stage: str, edits: list[Edit]) -> dict[str, Any]:
        """A removed line is named by its place in the stage before, unless the page lacks that."""
        added: list[tuple[int, int]] = []
        removed: list[tuple[int, str | None, list[int] | list[str]]] = []
        for edit in edits:
            before, after = line_numbers(edit.before_lines) if edit.before else [], line_numbers(edit.lines)
            known = self._known(edit.before or "", before)
            old = known or [self._whole(edit.before or "")[number - 1] for number in before]
            for tag, old_start, old_end, start, end in opcodes(old, self._known(stage, after) or []):
                if tag != "equal" and end > start:
                    added += _runs(after[start:end])
                if tag != "equal" and old_end > old_start:
                    at = after[start] if start < len(after) else after[-1] + 1 if after else 1
                    part = slice(old_start, old_end)
                    removed.append(
                        (at, None, list(self._shortened(old[part])))
                        if known is None
                        else (at, edit.before, before[part])
                    )
        return {"added": added, "removed": removed}


def _hide_their_ops(texts: Sequence[str], ops: Sequence[str]) -> bool:
    """Whether long names push most lines' ops out of a pane."""
    columns = [text.lstrip().find(f"= {op}(") for text, op in zip(texts[:200], ops, strict=False) if op]
    return 2 * sum(column > _IN_SIGHT for column in columns) > len(columns)


def _runs(numbers: list[int]) -> list[tuple[int, int]]:
    if numbers[-1] - numbers[0] == len(numbers) - 1:
        return [(numbers[0], numbers[-1])]
    return [(number, number) for number in numbers]
