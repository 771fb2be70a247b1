"""Tells whether the first inference of a profile paid for a start that the later ones did not."""

from collections.abc import Sequence
from statistics import median

COLD_RATIO = 2
"""A first inference is cold if it takes more than this many typical later ones. Noise seldom does that."""


def is_cold(lengths: Sequence[float]) -> bool:
    """`lengths` are the times of the inferences, in their order and in any one unit."""
    if len(lengths) < 2:
        return False
    first, *later = lengths
    return first > COLD_RATIO * median(later) > 0


def cold_note(first_ms: float, later_ms: float, file: str = "") -> str:
    which = f"the first inference of {file}" if file else "the first inference"
    return (
        f"{which} was cold, and does not count: it took {first_ms:,.3f} ms, "
        f"and a later one {later_ms:,.3f} ms"
    )
