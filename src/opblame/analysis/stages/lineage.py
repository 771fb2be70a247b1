"""Follows one line both ways: back to the model, and on to the instructions made from it."""

from itertools import pairwise
from typing import NamedTuple

from opblame.analysis.results.stages import TraceRow
from opblame.analysis.totals import ms_by_line
from opblame.build.attribution import has_origins, stage_chain
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Place
from opblame.model.sums import largest
from opblame.model.timing import LineTime

_MAX_LINES_PER_STAGE = 2


class Trace(NamedTuple):
    """Holds a line's ancestors and descendants."""

    rows: list[TraceRow]
    """These are the related lines with most time, for each stage from `source` on."""
    instructions: set[int]
    """These lines of `asm` were made from the line."""


def _trace_rows(capture: Capture, stage: str, numbers: set[int], times: list[LineTime]) -> list[TraceRow]:
    """Returns the slowest of these lines or, if none has any time, the leading one."""
    listing = capture.listing(stage)
    ms = ms_by_line(times)
    ranked = sorted(numbers, key=lambda number: (-ms.get(number, 0.0), -listing[number].weight, number))
    shown = [number for number in ranked[:_MAX_LINES_PER_STAGE] if ms.get(number)] or ranked[:1]
    return [
        {
            "stage": stage,
            "line": number,
            "text": listing[number].text.strip(),
            "ms": ms.get(number, 0.0),
            "basis": listing[number].basis,
        }
        for number in shown
    ]


def _launch_times(capture: Capture, stage: str, launch: int | None) -> list[LineTime]:
    return [time for time in capture.line_times(stage) if time.launch == launch]


def _ancestors(capture: Capture, place: Place, launch: int | None) -> dict[str, set[int]]:
    """Returns the lines that the place came from in each earlier stage, the nearest stage first."""
    nodes = set() if launch is None else set(capture.launches[launch].nodes)
    ancestors = {}
    lines = {place.line}
    for stage, base in pairwise(reversed(stage_chain(capture, place.stage))):
        if stage == ASM and not has_origins(capture):
            lines = {time.line for time in _launch_times(capture, base, launch)}
        else:
            listing = capture.listing(stage)
            lines = {origin for number in lines for origin in listing[number].origins}
            if nodes:
                # A fill that many nodes share leads back to the first of them, which may have no part here.
                base_listing = capture.listing(base)
                lines = {number for number in lines if not nodes.isdisjoint(base_listing[number].nodes)}
        ancestors[base] = lines
    return ancestors


def trace_line(capture: Capture, place: Place, times: list[LineTime]) -> Trace:
    """Traces a line that has these times. Where launches share it, the trace is that of the slowest."""
    launch = largest((time.launch, time.ms) for time in times)
    ancestors = _ancestors(capture, place, launch)
    rows = []
    for stage, lines in reversed(ancestors.items()):
        rows += _trace_rows(capture, stage, lines, _launch_times(capture, stage, launch))
    rows += _trace_rows(capture, place.stage, {place.line}, [time for time in times if time.launch == launch])

    main_chain = stage_chain(capture)
    if place.stage in main_chain:
        start = place.stage
        lines = {place.line}
    else:
        # A pass is linked to the phases only through the one before it, so the way on starts from there.
        start, lines = next(iter(ancestors.items()))
    for stage in main_chain[main_chain.index(start) + 1 :]:
        stage_times = _launch_times(capture, stage, launch)
        if stage == ASM and not has_origins(capture):
            lines = {time.line for time in stage_times}
        else:
            lines = {number for number, line in capture.listing(stage) if not lines.isdisjoint(line.origins)}
        rows += _trace_rows(capture, stage, lines, stage_times)
    return Trace(rows, lines if main_chain[-1] == ASM else set())
