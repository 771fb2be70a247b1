"""Puts the measured time on the lines of any stage.

Samples reach `asm`, the phases and `source` line by line. A pass between two phases is known only to
the line of the phase before, so of the ops that came from one such line, the leading one gets its time.
"""

from collections.abc import Iterable
from typing import NamedTuple

from opblame.model.capture import Capture
from opblame.model.compilation import Basis, Launch, Listing, weakest
from opblame.model.records import maker_of
from opblame.model.timing import LineTime

_new_time = maker_of(LineTime)


class Placed(NamedTuple):
    """Holds the time on a stage's lines."""

    times: list[LineTime]
    elsewhere_ms: float
    """This time is in functions that the stage does not list."""


class _Derivations:
    """Knows which lines of a stage came from each line of its base, which is called their origin."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._lines_by_origin = listing.by_origin()
        self._op_names = {line.op for line in listing.lines if line.op}
        self._leading_by_origin: dict[int, int] = {}

    def first_origin(self, candidates: Iterable[int]) -> int:
        """Returns the first of these lines of the base that anything came from, or 0."""
        for line in candidates:
            if line in self._lines_by_origin:
                return line
        return 0

    def line_for(self, origin: int, launch: Launch) -> int:
        """Returns the line that gets the time that a launch spends on `origin`."""
        lines = self._lines_by_origin[origin]
        if len(lines) == 1:
            return lines[0]
        # A launch that a timer took of one op is that op's, whatever else came from its node.
        kernel = launch.plain_kernel
        if kernel in self._op_names:
            for number in lines:
                if self._listing[number].op == kernel:
                    return number
        if origin not in self._leading_by_origin:
            self._leading_by_origin[origin] = self._listing.leading(lines)
        return self._leading_by_origin[origin]

    def basis_from(self, origin: int) -> Basis:
        """Says how well the line that gets an origin's time is known. A choice among several is inferred."""
        lines = self._lines_by_origin[origin]
        if len(lines) > 1:
            return "inferred"
        return self._listing[lines[0]].basis or "inferred"


def place_times(capture: Capture, name: str, listing: Listing | None = None) -> Placed:
    """Returns the time on each line of a stage.

    `listing` can stand in for the stage's own, with the lines that are not wanted left blank.
    """
    stage = capture.stages[name]
    if stage.kind not in ("pass", "summary") or stage.base is None:
        return Placed(capture.line_times(name), elsewhere_ms=0.0)
    derivations = _Derivations(capture.listing(name) if listing is None else listing)
    landmarks = capture.landmarks(stage.base)
    is_summary = stage.kind == "summary"

    times = []
    elsewhere_ms = 0.0
    for time in capture.line_times(stage.base):
        site, lead = landmarks[time.launch]
        origin = derivations.first_origin((site,) if is_summary else (time.line, lead, site))
        if not origin:
            if not stage.whole:
                elsewhere_ms += time.ms
            continue
        launch = capture.launches[time.launch]
        if is_summary:
            basis = launch.basis or "inferred"
        elif origin == time.line:
            basis = weakest(time.basis, derivations.basis_from(origin))
        else:
            basis = weakest(time.basis, "inferred")
        line = derivations.line_for(origin, launch)
        times.append(_new_time((time.launch, line, time.node, time.ms, time.samples, basis)))
    return Placed(times, elsewhere_ms)
