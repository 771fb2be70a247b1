"""Decides whether a run is better summed up by its layers or by its launches."""

from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.top import Top

FIRST_ROWS = 10
"""A first screen has this many rows."""
_MIN_GAIN = 0.15
"""Layers lead if their first rows show this much more of the time."""


def layers_say_more(by_launch: Top, by_layer: Top) -> bool:
    """Says whether folding the repeats brings much more of the time into the first rows."""
    launches = by_launch["rows"][:FIRST_ROWS]
    layers = [row for row in by_layer["rows"][:FIRST_ROWS] if row["nodes"]]
    gain_ms = sum(row["ms"] for row in layers) - sum(row["ms"] for row in launches)
    repeated_ms = sum(row["ms"] for row in layers if row["repeats"] > 1)
    return min(gain_ms, repeated_ms) >= _MIN_GAIN * work_ms(by_launch) > 0
