"""Follows one line both ways: back to the model, and on to the instructions made from it."""

from typing import NamedTuple

from opblame.analysis.results.stages import TraceRow
from opblame.analysis.totals import ms_by_line
from opblame.build.attribution import chain, has_origins
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Place
from opblame.model.sums import largest
from opblame.model.timing import LineTime

_LINES_PER_STAGE = 2


class Trace(NamedTuple):
    rows: list[TraceRow]
    """For each stage from `source` on, the related lines that hold most time."""
    instructions: set[int]
    """The lines of `asm` made from the line."""


def _rows(capture: Capture, stage: str, numbers: set[int], times: list[LineTime]) -> list[TraceRow]:
    listing, ms = capture.listing(stage), ms_by_line(times)
    ranked = sorted(numbers, key=lambda number: (-ms.get(number, 0.0), -listing[number].weight, number))
    shown = [number for number in ranked[:_LINES_PER_STAGE] if ms.get(number)] or ranked[:1]
    return [
        {
            "stage": stage,
            "line": n,
            "text": listing[n].text.strip(),
            "ms": ms.get(n, 0.0),
            "basis": listing[n].basis,
        }
        for n in shown
    ]


def follow(capture: Capture, place: Place, held: list[LineTime]) -> Trace:
    """`held` is the time on the line. Where launches share it, the way is that of the one with most."""
    launch = largest((time.launch, time.ms) for time in held)
    held = [time for time in held if time.launch == launch]
    nodes = set() if launch is None else set(capture.launches[launch].nodes)

    def times(stage: str) -> list[LineTime]:
        return [time for time in capture.line_times(stage) if time.launch == launch]

    rows = _rows(capture, place.stage, {place.line}, held)
    earlier = chain(capture, place.stage)
    related = {place.stage: {place.line}}
    for stage, base in zip(earlier[:0:-1], earlier[-2::-1], strict=True):
        listing = capture.listing(stage)
        origins = {origin for number in related[stage] for origin in listing[number].origins}
        # A fill that many nodes share leads back to the first of them, which may have no part in this.
        listing = capture.listing(base)
        related[base] = {n for n in origins if not nodes or not nodes.isdisjoint(listing[n].nodes)}
        if stage == ASM and not has_origins(capture):
            related[base] = {time.line for time in times(base)}
        rows[:0] = _rows(capture, base, related[base], times(base))

    # A pass is tied to the phases only through the one before it, so the way on starts from there.
    whole = chain(capture)
    start = place.stage if place.stage in whole else earlier[-2]
    numbers = related[start]
    for stage in whole[whole.index(start) + 1 :]:
        numbers = {n for n, line in capture.listing(stage) if not numbers.isdisjoint(line.origins)}
        if stage == ASM and not has_origins(capture):
            numbers = {time.line for time in times(ASM)}
        rows += _rows(capture, stage, numbers, times(stage))
    return Trace(rows, numbers if whole[-1] == ASM else set())
