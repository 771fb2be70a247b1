"""Finds a slow-down that lies between the launches, and so in no row."""

from collections.abc import Sequence
from statistics import fmean, median

from opblame.analysis.changes.pairs import MIN_STEADY_INFERENCES
from opblame.model.capture import Capture
from opblame.model.text import milliseconds

_MIN_GROWTH_SHARE = 0.5
"""The growth must exceed this share of an inference. No unchanged row tells how far noise moves this time."""
_JITTER_MS = 0.1
"""The growth must exceed that share by this much."""


def _accounted_ms(runs: Sequence[Capture]) -> float:
    """Returns the mean time of an inference that the launches and the profiler account for."""
    return fmean(sum(time.ms for time in run.launch_times) + run.about.profiler_ms for run in runs)


def waiting_notes(a: Sequence[Capture], b: Sequence[Capture]) -> list[str]:
    """Says how much of the time outside the launches the host waited for a device, if it did."""
    a_ms, b_ms = (fmean(run.about.waiting_ms for run in runs) for runs in (a, b))
    if not a_ms and not b_ms:
        return []
    times = f"{milliseconds(a_ms)} ms in A, {milliseconds(b_ms)} ms in B"
    return [f"the host waits for the device, in no row: {times}"]


def outside_growth(a: Sequence[Capture], b: Sequence[Capture]) -> float:
    """Returns how many ms more an inference of B spends outside its launches; 0 if noise can explain it."""
    a_lengths = [run.inference_lengths() for run in a]
    b_lengths = [run.inference_lengths() for run in b]
    if any(len(lengths) < MIN_STEADY_INFERENCES for lengths in (*a_lengths, *b_lengths)):
        return 0.0

    a_typical_ms = max(median(lengths) for lengths in a_lengths)
    b_fastest_ms = min(min(lengths) for lengths in b_lengths)
    a_accounted_ms = _accounted_ms(a)
    b_accounted_ms = _accounted_ms(b)
    a_outside_ms = max(0.0, a_typical_ms - a_accounted_ms)
    b_outside_ms = b_fastest_ms - b_accounted_ms

    # A busier machine, or more launches, stretch the gaps along with the launches.
    stretch = max(1.0, b_accounted_ms / a_accounted_ms) if a_accounted_ms else 1.0
    growth_ms = b_outside_ms - stretch * a_outside_ms
    noise_ms = _MIN_GROWTH_SHARE * stretch * a_typical_ms + _JITTER_MS
    return growth_ms if growth_ms > noise_ms else 0.0
