"""The statistics of a paired experiment. See docs/compare.md for the reasons.

A round is one sample, however many inferences it has: they share a process, which can be slow in one thing
for all of them. So each round gives one ratio for each thing, and the test is across rounds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.analysis.results.changes import Verdict

Times = NDArray[np.float64]

_TICK_MS = 0.0005
"""It keeps a time of 0 from making an infinite ratio."""
_POWER = 0.8
_LEAST_SPREAD = 0.002
"""A coarse clock can give the same ratio in every round, which is no proof of precision."""


class Standard(NamedTuple):
    """What a verdict needs."""

    error_rate: float
    """The share of verdicts that may be false; with no real change, the chance of any."""
    smallest: float
    """As a fraction. A smaller change gets no verdict."""
    alike: float
    """For `same`, the whole interval must lie within this."""


FOR_OPS, END_TO_END = Standard(0.01, 0.05, 0.10), Standard(0.01, 0.02, 0.05)


class Outcome(NamedTuple):
    verdict: Verdict
    ratio: float
    interval: list[float] | None
    detectable: float | None
    """The smallest slow-down, as a fraction, that would have been found four times in five."""
    why: str | None


def round_ratios(a: Times, b: Times) -> Times:
    """The logarithm of b/a in one round, for each column. Rows are inferences, which were made in pairs."""
    count = min(len(a), len(b))
    return np.asarray(np.median(np.log((b[:count] + _TICK_MS) / (a[:count] + _TICK_MS)), axis=0))


def _quantile(rounds: int, probability: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(rounds - 1, probability))


def judge(ratios: Times, standard: Standard, floors: Sequence[float] | None = None) -> list[Outcome]:
    """`ratios` has a row for each round and a column for each thing; `floors` raise their `smallest`.

    It is a t-test with Benjamini and Hochberg's correction. The intervals are widened to match, so that one
    leaves out 1 just where the test finds a change.
    """
    rounds, count = ratios.shape
    means = ratios.mean(axis=0)
    if rounds < 2 or not count:
        return [
            Outcome("inconclusive", math.exp(mean), None, None, "one round has no spread") for mean in means
        ]
    errors = np.maximum(ratios.std(axis=0, ddof=1), _LEAST_SPREAD) / math.sqrt(rounds)
    scores = np.sort(np.abs(means) / errors)[::-1]
    critical = [_quantile(rounds, 1 - standard.error_rate * (rank + 1) / count / 2) for rank in range(count)]
    found = max((rank for rank in range(count) if scores[rank] >= critical[rank]), default=0)
    outcomes = []
    for mean, error, floor in zip(means.tolist(), errors.tolist(), floors or [0.0] * count, strict=True):
        margin, smallest = critical[found] * error, math.log1p(max(standard.smallest, floor))
        verdict: Verdict = "inconclusive"
        why: str | None = None
        if abs(mean) >= margin and abs(mean) > smallest:
            verdict = "slower" if mean > 0 else "faster"
        elif abs(mean) + margin <= math.log1p(standard.alike):
            verdict = "same"
        else:
            why = (
                "it is within the profiler's own error" if abs(mean) >= margin else "the rounds vary too much"
            )
        # Few rounds give huge margins.
        low, high, least = (
            math.exp(max(-20, min(20, value)))
            for value in (
                mean - margin,
                mean + margin,
                max(margin, smallest) + _quantile(rounds, _POWER) * error,
            )
        )
        outcomes.append(Outcome(verdict, math.exp(mean), [low, high], least - 1, why))
    return outcomes
