"""Builds the listing of Python for the page, with the rows that `show RUN python` prints."""

from typing import Any, NamedTuple

from opblame.analysis.page.stages import NodeSets, cut_line, packed_time
from opblame.analysis.python_lines.show import show_python
from opblame.analysis.python_lines.times import BookedTimes, Places
from opblame.analysis.results.python_lines import LinesTime
from opblame.analysis.results.stages import ShowRow
from opblame.model.capture import Capture
from opblame.model.python_lines import FileLine
from opblame.model.sums import summed
from opblame.views.python_lines import fused_remark, group_remark, indent_below


class _Row(NamedTuple):
    """This is a line of Python, or a remark below one."""

    label: str
    text: str
    places: Places = frozenset()
    """It has the time that is booked to just these lines."""
    nodes: tuple[int, ...] = ()
    """These nodes are booked to it."""
    below: tuple[int, ...] = ()
    """These nodes are reached through it."""
    below_ms: float = 0.0


def _places(group: LinesTime) -> Places:
    return frozenset(FileLine(line["file"], line["line"]) for line in group["lines"])


class _RowMaker:
    def __init__(self, booked: BookedTimes) -> None:
        self._booked = booked
        self._own: dict[FileLine, list[int]] = {}
        self._below: dict[FileLine, list[int]] = {}
        node_ms = summed((part.nodes[0], part.time.ms) for part in booked.parts)
        # The page follows the first of the selected nodes, so the slowest comes first.
        for index in sorted(range(len(booked.frames)), key=lambda index: -node_ms.get(index, 0.0)):
            frame = booked.frames[index]
            for place in {each.place for each in booked.capture.nodes[index].frames}:
                is_own = frame is not None and frame.place == place
                (self._own if is_own else self._below).setdefault(place, []).append(index)

    def rows(self, line: ShowRow) -> list[_Row]:
        """A group's time has a row of its own, so that it is no line's alone."""
        place = FileLine(line["file"], line["line"])
        own = tuple(self._own.get(place, ()))
        below = tuple(self._below.get(place, ()))
        text = line["text"] or (line["function"] and f"(in {line['function']})")  # A trace has no text.
        rows = [_Row(str(place.line), text, frozenset([place]), own, below, line["below_ms"])]
        for group in line["groups"]:
            if FileLine(group["file"], group["line"]) == place:
                parts = sorted(self._booked.rows[_places(group)], key=lambda part: -part.time.ms)
                nodes = tuple(dict.fromkeys(node for part in parts for node in part.nodes))
                rows.append(_Row("", indent_below(line) + group_remark(group, line), _places(group), nodes))
        if remark := fused_remark(line):
            rows.append(_Row("", indent_below(line) + remark, nodes=own))
        return rows


def python_listing(capture: Capture) -> dict[str, Any]:
    """Returns a listing like a stage's. Its lines are counted through all files; `labels` has their own."""
    booked = BookedTimes(capture)
    maker = _RowMaker(booked)
    rows: list[_Row] = []
    headings = []
    places: list[str] = []
    previous = FileLine("", 0)
    for line in show_python(capture)["rows"]:
        place = FileLine(line["file"], line["line"])
        if place.file != previous.file:
            headings.append((len(rows) + 1, place.file))
        elif place.line != previous.line + 1:
            headings.append((len(rows) + 1, "⋯"))
        previous = place
        rows += maker.rows(line)
        places += [str(place)] * (len(rows) - len(places))

    node_sets = NodeSets()
    times = [
        packed_time(capture, part.time._replace(line=number, basis=part.basis), node_sets)
        for number, row in enumerate(rows, 1)
        for part in booked.rows.get(row.places, ())
    ]
    return {
        "numbers": None,
        "texts": [cut_line(row.text) for row in rows],
        "tags": None,
        "origins": [],
        "bases": " " * len(rows),
        "nodes": [node_sets.number(row.nodes) for row in rows],
        "python": {
            "labels": [row.label for row in rows],
            "places": places,
            "below": [node_sets.number(row.below) for row in rows],
            "below_ms": [row.below_ms for row in rows],
        },
        "times": times,
        "added": [],
        "removed": [],
        "headings": headings,
        "sets": list(node_sets.numbers),
        "linked": False,
    }
