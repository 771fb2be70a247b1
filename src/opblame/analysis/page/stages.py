"""Packs each stage's lines for the page, with their time, nodes, origins and changes.

A page has hundreds of thousands of lines, so they are handled as columns, with `zip` and `map`.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from opblame.analysis.page.selection import Selection
from opblame.analysis.stages.line_diff import diff_opcodes, line_numbers
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import charged_nodes
from opblame.build.attribution import has_origins
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, BASES, Code, Edit, Line, Listing, Ranges, Stage
from opblame.model.timing import LineTime

MAX_LINE_LENGTH = 1000
_VISIBLE_COLUMNS = 28
"""An op that starts further right than this is taken to be out of sight in a pane."""
_SAMPLED_LINES = 200
"""This many lines at the top of a stage decide whether its ops are in sight."""
_CACHED_STAGES = 8
_MS_DIGITS = 7
_BLANK_LINE = Line("")
_BASIS_LETTERS = {None: " ", "exact": "e", "inferred": "i", "guessed": "g"}


class _KeptLines(NamedTuple):
    """Holds the lines of a stage that are in the page, in rising order."""

    numbers: Sequence[int] = ()
    texts: Sequence[str] = ()


class _Removal(NamedTuple):
    """Describes a run of lines that a stage removed. The page reads it as an array."""

    above_line: int
    """The page shows the run above this line of the new stage."""
    stage: str | None
    """The lines were last in this stage. It is None if the page lacks them there."""
    lines: list[int] | list[str]
    """These are their numbers in `stage`, or else their texts."""


class NodeSets:
    """Numbers the distinct sets of nodes in a stage, so that the page stores each set once."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[int, ...], int] = {(): 0}

    def number(self, nodes: tuple[int, ...]) -> int:
        """Returns the set's number."""
        return self.numbers.setdefault(nodes, len(self.numbers))

    def number_all(self, column: Sequence[tuple[int, ...]]) -> list[int]:
        """Returns the number of each line's set."""
        # Lines share their tuples, which can be long, so each tuple is found by identity and hashed once.
        tuples_by_id = dict(zip(map(id, column), column, strict=True))
        numbers_by_id = {key: self.number(nodes) for key, nodes in tuples_by_id.items()}
        return list(map(numbers_by_id.__getitem__, map(id, column)))


def packed_time(capture: Capture, time: LineTime, node_sets: NodeSets) -> tuple[int, float, int, int, int]:
    """Returns a time's line, its ms, its set of nodes, its launch, and the place of its basis in `BASES`."""
    nodes = node_sets.number(charged_nodes(capture, time))
    return time.line, round(time.ms, _MS_DIGITS), nodes, time.launch, BASES.index(time.basis)


def cut_line(text: str) -> str:
    """Returns as much of a line as the page keeps."""
    return text if len(text) <= MAX_LINE_LENGTH else f"{text[:MAX_LINE_LENGTH]}…"


class StageWriter:
    """Packs the stages in order, so that each can refer to lines of the earlier ones."""

    def __init__(self, capture: Capture, selection: Selection) -> None:
        self._capture = capture
        self._selection = selection
        self._kept_lines: dict[str, _KeptLines] = {}
        self._all_texts = lru_cache(_CACHED_STAGES)(capture.texts)
        self.cut_lines = 0
        """This many lines were longer than `MAX_LINE_LENGTH`."""

    def stages(self) -> Iterator[tuple[Stage, dict[str, Any] | None]]:
        """Yields each stage with its data, or with None if nothing of it is kept."""
        last: tuple[Stage, dict[str, Any]] | None = None
        for stage in self._capture.stages.values():
            kept_edits = self._selection.edits.get(stage.name)
            if kept_edits == []:
                yield stage, None
                continue
            if last and kept_edits is None and self._repeats(stage, last[0]):
                self._kept_lines[stage.name] = self._kept_lines[last[0].name]
                self._cut_long_lines(self._kept_lines[stage.name].texts)
                data = {**last[1], **self._changes(stage.name, self._capture.edits(stage.name))}
            else:
                data = self._pack(stage.name, kept_edits)
            last = stage, data
            yield stage, data

    def _repeats(self, stage: Stage, earlier: Stage) -> bool:
        """Says whether a pass left the one before as it was, as a runtime's levels often do."""
        are_passes = stage.kind == earlier.kind == "pass" and stage.base == earlier.base
        return are_passes and self._capture.has_same_lines(stage.name, earlier.name)

    def _pack(self, stage: str, kept_edits: list[Edit] | None) -> dict[str, Any]:
        """Returns the data of a stage. `kept_edits` is None if the whole stage is kept."""
        capture = self._capture
        numbers: Sequence[int]
        if kept_edits is None:
            lines = capture.lines(stage, None)
            listing = Listing(lines)
            numbers = range(1, len(listing) + 1)
            edits = capture.edits(stage)
        else:
            numbers = sorted({number for edit in kept_edits for number in line_numbers(edit.lines)})
            lines = capture.lines(stage, numbers)
            listing = _sparse_listing(numbers, lines)
            edits = kept_edits
        columns = zip(*lines, strict=True) if lines else [()] * len(Line._fields)
        texts, ops, _parents, _weights, origins, bases, nodes = columns
        self._kept_lines[stage] = _KeptLines(numbers, texts)

        node_sets = NodeSets()
        data = {
            "headings": [],
            "numbers": None if kept_edits is None else numbers,
            "texts": self._cut_long_lines(texts),
            "tags": ops if _are_ops_out_of_sight(texts, ops) else None,
            "origins": origins,
            "bases": "".join(map(_BASIS_LETTERS.__getitem__, bases)),
            "nodes": node_sets.number_all(nodes),
            "times": [
                packed_time(capture, time, node_sets) for time in place_times(capture, stage, listing).times
            ],
            **self._changes(stage, edits),
            "sets": list(node_sets.numbers),
            "linked": stage != ASM or has_origins(capture),
        }
        if stage == ASM and capture.code:
            data["texts"] = _with_addresses(capture.code, texts)
            data["headings"] = [(kernel.first, kernel.name) for kernel in capture.code.kernels]
        return data

    def _cut_long_lines(self, texts: Sequence[str]) -> Sequence[str]:
        if max(map(len, texts), default=0) <= MAX_LINE_LENGTH:
            return texts
        self.cut_lines += sum(len(text) > MAX_LINE_LENGTH for text in texts)
        return [cut_line(text) for text in texts]

    def _kept_texts(self, stage: str, wanted: list[int]) -> list[str] | None:
        """Returns the texts of these lines, or None if the page lacks any of them."""
        numbers, texts = self._kept_lines.get(stage, _KeptLines())
        # If the lines lie together, one slice has them all.
        start = bisect_left(numbers, wanted[0]) if wanted else 0
        if list(numbers[start : start + len(wanted)]) == wanted:
            return list(texts[start : start + len(wanted)])
        wanted_texts = []
        for number in wanted:
            position = bisect_left(numbers, number)
            if position == len(numbers) or numbers[position] != number:
                return None
            wanted_texts.append(texts[position])
        return wanted_texts

    def _changes(self, stage: str, edits: list[Edit]) -> dict[str, Any]:
        """Returns the ranges of lines that the stage added, and the runs of lines that it removed."""
        added: Ranges = []
        removed: list[_Removal] = []
        for edit in edits:
            old_stage = edit.before or ""
            old_numbers = line_numbers(edit.before_lines) if edit.before else []
            new_numbers = line_numbers(edit.lines)
            old_texts = self._kept_texts(old_stage, old_numbers)
            is_old_in_page = old_texts is not None
            if old_texts is None:
                all_texts = self._all_texts(old_stage)
                old_texts = [all_texts[number - 1] for number in old_numbers]
            new_texts = self._kept_texts(stage, new_numbers) or []

            for tag, old_start, old_end, new_start, new_end in diff_opcodes(old_texts, new_texts):
                if tag == "equal":
                    continue
                if new_end > new_start:
                    added += as_ranges(new_numbers[new_start:new_end])
                if old_end > old_start:
                    above_line = _line_at(new_numbers, new_start)
                    if is_old_in_page:
                        removed.append(_Removal(above_line, edit.before, old_numbers[old_start:old_end]))
                    else:
                        texts = self._cut_long_lines(old_texts[old_start:old_end])
                        removed.append(_Removal(above_line, None, list(texts)))
        return {"added": added, "removed": removed}


def _sparse_listing(numbers: Sequence[int], lines: list[Line]) -> Listing:
    """Returns a listing with these lines at their numbers, and blank lines between."""
    all_lines = [_BLANK_LINE] * max(numbers, default=0)
    for number, line in zip(numbers, lines, strict=True):
        all_lines[number - 1] = line
    return Listing(all_lines)


def _with_addresses(code: Code, texts: Sequence[str]) -> list[str]:
    width = len(f"{max(code.addresses, default=0):x}")
    return [f"{address:{width}x}  {text}" for address, text in zip(code.addresses, texts, strict=True)]


def _are_ops_out_of_sight(texts: Sequence[str], ops: Sequence[str]) -> bool:
    """Says whether long names of results push the ops of most lines out of a pane."""
    sample = zip(texts[:_SAMPLED_LINES], ops, strict=False)
    columns = [text.lstrip().find(f"= {op}(") for text, op in sample if op]
    out_of_sight = sum(column > _VISIBLE_COLUMNS for column in columns)
    return out_of_sight > len(columns) / 2


def _line_at(numbers: list[int], position: int) -> int:
    """Returns the line at a position in `numbers`. Past their end, that is the line after the last."""
    if position < len(numbers):
        return numbers[position]
    return numbers[-1] + 1 if numbers else 1


def as_ranges(numbers: list[int]) -> Ranges:
    """Returns rising numbers as runs of consecutive ones."""
    if numbers[-1] - numbers[0] == len(numbers) - 1:
        return [(numbers[0], numbers[-1])]
    ranges: Ranges = []
    for number in numbers:
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1] = ranges[-1][0], number
        else:
            ranges.append((number, number))
    return ranges
