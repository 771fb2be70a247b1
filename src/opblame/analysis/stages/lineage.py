"""Follows one line both ways: back to the model, and on to the instructions made from it."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from opblame.analysis.results.stages import TraceRow
from opblame.analysis.totals import ms_by_line
from opblame.build.attribution import has_origins, stage_chain
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Line, Place
from opblame.model.sums import largest
from opblame.model.timing import LineTime

_MAX_LINES_PER_STAGE = 2

_Lines = dict[int, Line]
"""These are some lines of one stage, by their numbers."""


class Trace(NamedTuple):
    """Holds a line's ancestors and descendants."""

    rows: list[TraceRow]
    """These are the related lines with most time, for each stage from `source` on."""
    instructions: set[int]
    """These lines of `asm` were made from the line."""


def _read_lines(capture: Capture, stage: str, numbers: Iterable[int]) -> _Lines:
    """Reads only these lines. A trace visits every phase, and their whole listings take long to unpack."""
    distinct = sorted(set(numbers))
    return dict(zip(distinct, capture.lines(stage, distinct), strict=True))


def _trace_rows(stage: str, lines: _Lines, times: list[LineTime]) -> list[TraceRow]:
    """Returns the slowest of these lines or, if none has any time, the leading one."""
    ms = ms_by_line(times)
    ranked = sorted(lines, key=lambda number: (-ms.get(number, 0.0), -lines[number].weight, number))
    shown = [number for number in ranked[:_MAX_LINES_PER_STAGE] if ms.get(number)] or ranked[:1]
    return [
        {
            "stage": stage,
            "line": number,
            "text": lines[number].text.strip(),
            "ms": ms.get(number, 0.0),
            "basis": lines[number].basis,
        }
        for number in shown
    ]


def _launch_times(capture: Capture, stage: str, launch: int | None) -> list[LineTime]:
    return [time for time in capture.line_times(stage) if time.launch == launch]


def _ancestors(capture: Capture, start: str, lines: _Lines, launch: int | None) -> dict[str, _Lines]:
    """Returns the lines that these lines of `start` came from in each earlier stage, the nearest first."""
    nodes = set() if launch is None else set(capture.launches[launch].nodes)
    ancestors = {}
    for stage, base in pairwise(reversed(stage_chain(capture, start))):
        if stage == ASM and not has_origins(capture):
            lines = _read_lines(capture, base, (time.line for time in _launch_times(capture, base, launch)))
        else:
            lines = _read_lines(capture, base, (origin for line in lines.values() for origin in line.origins))
            if nodes:
                # A fill that many nodes share leads back to the first of them, which may have no part here.
                lines = {number: line for number, line in lines.items() if not nodes.isdisjoint(line.nodes)}
        ancestors[base] = lines
    return ancestors


def trace_line(capture: Capture, place: Place, times: list[LineTime]) -> Trace:
    """Traces a line that has these times. Where launches share it, the trace is that of the slowest."""
    launch = largest((time.launch, time.ms) for time in times)
    own_line = {place.line: capture.listing(place.stage)[place.line]}
    ancestors = _ancestors(capture, place.stage, own_line, launch)
    rows = []
    for stage, lines in reversed(ancestors.items()):
        rows += _trace_rows(stage, lines, _launch_times(capture, stage, launch))
    rows += _trace_rows(place.stage, own_line, [time for time in times if time.launch == launch])

    main_chain = stage_chain(capture)
    if place.stage in main_chain:
        start = place.stage
        lines = own_line
    else:
        # A pass is linked to the phases only through the one before it, so the way on starts from there.
        start, lines = next(iter(ancestors.items()))
    for stage in main_chain[main_chain.index(start) + 1 :]:
        stage_times = _launch_times(capture, stage, launch)
        if stage == ASM and not has_origins(capture):
            lines = _read_lines(capture, stage, (time.line for time in stage_times))
        else:
            earlier = set(lines)
            listing = capture.listing(stage)
            lines = {number: line for number, line in listing if not earlier.isdisjoint(line.origins)}
        rows += _trace_rows(stage, lines, stage_times)
    return Trace(rows, set(lines) if main_chain[-1] == ASM else set())
