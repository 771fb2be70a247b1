"""Which lines of one stage stand for each line of a later one."""

from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Listing

Pairing = dict[int, tuple[int, ...]]


def by_nodes(capture: Capture, later: Listing) -> Pairing:
    """With `source`."""
    return {
        number: tuple(dict.fromkeys(capture.nodes[node].line for node in line.nodes))
        for number, line in later
        if line.op
    }


def paired(capture: Capture, earlier: str, later: str) -> Pairing:
    """A summary is no stage's base, so there the two meet in the phase that it sums up."""
    listing = capture.listing(later)
    if earlier == SOURCE:
        return by_nodes(capture, listing)
    found: Pairing = {number: (number,) for number, line in listing if line.op}
    stage, meeting = later, (earlier, capture.stages[earlier].base)
    while stage not in meeting and (base := capture.stages[stage].base):
        lines = capture.listing(stage)
        found = {
            number: tuple(dict.fromkeys(origin for each in own for origin in lines[each].origins))
            for number, own in found.items()
        }
        stage = base
    if stage == earlier:
        return found
    derived = capture.listing(earlier).by_origin() if stage in meeting else {}
    return {
        number: tuple(dict.fromkeys(line for each in own for line in derived.get(each, ())))
        for number, own in found.items()
    }
