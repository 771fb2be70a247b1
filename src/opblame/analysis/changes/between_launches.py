"""Finds a slow-down that lies between the launches, and so in no row."""

from collections.abc import Sequence
from statistics import fmean, median

from opblame.analysis.changes.pairs import STEADY_INFERENCES
from opblame.model.capture import Capture

_MARGIN = 0.5
"""Of an inference. No unchanged row tells how far this time moves for no reason."""
_JITTER_MS = 0.1


def _accounted_ms(runs: Sequence[Capture]) -> float:
    return fmean(sum(time.ms for time in run.launch_times) + run.about.profiler_ms for run in runs)


def outside_growth(a: Sequence[Capture], b: Sequence[Capture]) -> float:
    """How many ms more an inference of B spends outside its launches; 0 if noise can explain it."""
    lengths_a, lengths_b = ([run.inference_lengths() for run in side] for side in (a, b))
    if any(len(lengths) < STEADY_INFERENCES for lengths in (*lengths_a, *lengths_b)):
        return 0.0
    typical_a, fastest_b = max(map(median, lengths_a)), min(map(min, lengths_b))
    accounted_a, accounted_b = _accounted_ms(a), _accounted_ms(b)
    # A busier machine, or more launches, stretch the gaps along with the launches.
    stretch = max(1.0, accounted_b / accounted_a) if accounted_a else 1.0
    growth = fastest_b - accounted_b - stretch * max(0.0, typical_a - accounted_a)
    return growth if growth > _MARGIN * stretch * typical_a + _JITTER_MS else 0.0
