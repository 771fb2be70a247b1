"""The time on the lines of any stage.

Samples reach `asm`, the phases and `source` line by line. A pass between two phases is known only to
the line of the phase before, so of the ops that came from one such line, the leading one holds its time.
"""

from typing import NamedTuple

from opblame.model.capture import Capture
from opblame.model.compilation import Listing, weakest
from opblame.model.timing import LineTime


class Placed(NamedTuple):
    times: list[LineTime]
    elsewhere_ms: float
    """In functions that the stage does not hold."""


def place_times(capture: Capture, name: str, part: Listing | None = None) -> Placed:
    """`part` stands for the stage's listing, with the lines that are not wanted left blank."""
    stage = capture.stages[name]
    if stage.kind not in ("pass", "summary") or stage.base is None:
        return Placed(capture.line_times(name), 0.0)
    listing, landmarks = capture.listing(name) if part is None else part, capture.landmarks(stage.base)
    derived = listing.by_origin()
    ops = {line.op for line in listing.lines if line.op}
    leading: dict[int, int] = {}
    times, elsewhere = [], 0.0
    for time in capture.line_times(stage.base):
        site, lead = landmarks[time.launch]
        choices = (site,) if stage.kind == "summary" else (time.line, lead, site)
        origin = next((line for line in choices if line in derived), 0)
        if origin:
            number = leading.get(origin) or leading.setdefault(origin, listing.leading(derived[origin]))
            # A launch that a timer took of one op is that op's, whatever else came from its node.
            kernel = capture.launches[time.launch].plain_kernel
            number = (
                next((n for n in derived[origin] if listing[n].op == kernel), number)
                if kernel in ops
                else number
            )
            if stage.kind == "summary":
                basis = capture.launches[time.launch].basis or "inferred"
            else:
                alone = origin == time.line and len(derived[origin]) == 1
                basis = weakest(time.basis, (alone and listing[number].basis) or "inferred")
            times.append(time._replace(line=number, basis=basis))
        elif not stage.whole:
            elsewhere += time.ms
    return Placed(times, elsewhere)
