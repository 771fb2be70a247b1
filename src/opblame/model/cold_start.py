"""Tells whether the first inference of a profile paid for a start that the later ones did not."""

from collections.abc import Sequence
from statistics import median

COLD_RATIO = 2
"""A first inference is cold if it takes more than this many typical later ones. Noise seldom does that."""


def is_cold(lengths: Sequence[float]) -> bool:
    """Says whether the first inference was cold. `lengths` are all their times, in any one unit."""
    if len(lengths) < 2:
        return False
    first, *later = lengths
    typical = median(later)
    return typical > 0 and first > COLD_RATIO * typical


def cold_note(first_ms: float, later_ms: float, file: str = "") -> str:
    """Returns the note which says that a cold first inference was left out."""
    which = f"the first inference of {file}" if file else "the first inference"
    return (
        f"{which} was cold, and does not count: it took {first_ms:,.3f} ms, "
        f"and a later one {later_ms:,.3f} ms"
    )
