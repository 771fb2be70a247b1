"""Tells a change of a device's time from noise. See docs/tools/gpu.md for the reasons.

A kernel's time varies far less than a CPU's op, and nothing else runs on its cores. So even one call can be
judged, and a change that all rows share is a change, and no drift of the machine.
"""

import math
from dataclasses import dataclass
from statistics import median

from opblame.analysis.changes.noise import Judgement
from opblame.analysis.changes.pairs import Measure, Pair
from opblame.analysis.results.changes import Verdict

MIN_STEADY_SAMPLES = 3

_STEADY_MARGIN = math.log(1.05)
_FEW_SAMPLES_MARGIN = math.log(1.15)
_CONTENDED_MARGIN = math.log(1.5)
"""This takes its place where collectives may run beside a kernel, and take some of the cores."""
_WIDE_MARGIN = math.log(1.75)
"""A collective includes the wait for other ranks, and a copy from or to the host shares the bus with them."""
_SCATTER_FACTOR = 1.5
"""The margin is at least this many times the gap between a side's fastest and median steps."""
_JITTER_MS = 0.0005
"""Any kernel's time may move by this much, as its clock's tick does."""
_MIN_GAP = math.log(1.02)
_ALIKE = math.log(1.05)
_TINY_MS = 1e-6


@dataclass(slots=True)
class DevicePair(Pair):
    """This is a pair, with what else decides how far it can move for no reason."""

    samples: int = 1
    """The side that has fewer has this many steps, or runs."""
    kernels_per_call: float = 1.0
    is_collective: bool = False
    steps_overlap: bool = False
    """The sides' steps do not all lie apart, or are too few to show that."""
    is_contended: bool = False
    is_host_copy: bool = False
    may_be_retuned: bool = False
    """Its library picked other kernels, as one that tunes itself does in each run, and it matters little."""
    mix_margin: float = 0.0
    """The sides caught other parts of a pass, so its mix of calls may differ by this much."""


def _fastest_and_typical(runs: list[Measure]) -> tuple[float, float]:
    fastest_ms = min(run.fastest_ms for run in runs)
    return math.log(fastest_ms + _TINY_MS), math.log(median(run.typical_ms for run in runs) + _TINY_MS)


def _least_margin(pair: Pair, typical_ms: float) -> float:
    if not isinstance(pair, DevicePair):  # It is a pool of small rows.
        return _CONTENDED_MARGIN
    margin = _STEADY_MARGIN
    if pair.samples < MIN_STEADY_SAMPLES:
        margin = _CONTENDED_MARGIN if pair.is_contended else _FEW_SAMPLES_MARGIN
    if pair.is_collective or pair.is_host_copy or pair.may_be_retuned:
        margin = _WIDE_MARGIN
    return margin + pair.mix_margin + math.log1p(_JITTER_MS * pair.kernels_per_call / typical_ms)


def judge_on_device(pair: Pair, is_small: bool) -> Judgement:
    """Judges the median steps of a pair that both sides ran."""
    a_fastest, a_typical = _fastest_and_typical(pair.a)
    b_fastest, b_typical = _fastest_and_typical(pair.b)
    change = b_typical - a_typical
    scatter = _SCATTER_FACTOR * max(a_typical - a_fastest, b_typical - b_fastest)
    margin = max(scatter, _least_margin(pair, math.exp(min(a_typical, b_typical))))
    gap = b_fastest - a_typical if change > 0 else a_fastest - b_typical

    verdict: Verdict = "inconclusive"
    why = None
    if abs(change) <= _ALIKE:
        verdict = "same"
    elif (
        isinstance(pair, DevicePair) and pair.is_collective and (pair.steps_overlap or abs(change) <= margin)
    ):
        why = "it includes the wait for other ranks"
    elif abs(change) > margin and gap > _MIN_GAP:
        verdict = "slower" if change > 0 else "faster"
    else:
        why = "noise moves it as far"
    return Judgement(verdict, math.exp(change), [math.exp(change - margin), math.exp(change + margin)], why)
