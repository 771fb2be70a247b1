"""Finds the lines of one stage that each op of a later stage came from."""

from collections.abc import Callable, Iterable

from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Listing

Pairing = dict[int, tuple[int, ...]]
"""Maps the line of each op of the later stage to lines of the earlier one."""


def pair_with_source(capture: Capture, later: Listing) -> Pairing:
    """Pairs each op with the lines of its nodes in `source`."""
    return {
        number: tuple(dict.fromkeys(capture.nodes[node].line for node in line.nodes))
        for number, line in later
        if line.op
    }


def _follow(pairing: Pairing, step: Callable[[int], Iterable[int]]) -> Pairing:
    """Replaces each paired line with the lines that `step` gives for it."""
    return {
        number: tuple(dict.fromkeys(reached for line in lines for reached in step(line)))
        for number, lines in pairing.items()
    }


def _follow_origins(pairing: Pairing, listing: Listing) -> Pairing:
    return _follow(pairing, lambda line: listing[line].origins)


def pair_lines(capture: Capture, earlier: str, later: str) -> Pairing:
    """Pairs each op of `later` with its lines in `earlier`, by following origins from base to base.

    A summary is no stage's base. If `earlier` is one, the origins are followed back to the phase that it
    sums up, and from there forward into it.
    """
    listing = capture.listing(later)
    if earlier == SOURCE:
        return pair_with_source(capture, listing)
    pairing: Pairing = {number: (number,) for number, line in listing if line.op}
    meeting_stages = (earlier, capture.stages[earlier].base)
    stage = later
    while stage not in meeting_stages:
        base = capture.stages[stage].base
        if not base:
            return dict.fromkeys(pairing, ())
        pairing = _follow_origins(pairing, capture.listing(stage))
        stage = base
    if stage == earlier:
        return pairing
    derived = capture.listing(earlier).by_origin()
    return _follow(pairing, lambda line: derived.get(line, ()))
