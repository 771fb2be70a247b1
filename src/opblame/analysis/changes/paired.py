"""Holds the statistics of a paired experiment. See docs/guides/compare.md for the reasons.

A round is one sample, however many inferences it has: they share a process, which can be slow in one op for
all of them. So each round gives one ratio for each row, and the test is across rounds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.analysis.results.changes import Verdict

Times = NDArray[np.float64]

_TICK_MS = 0.0005
"""A shorter time counts as this long, which keeps a time of 0 from making an infinite ratio."""
_ROUGH_CONFIDENCE = 0.95
_POWER = 0.8
"""A change counts as detectable if the test would find it this often."""
_MIN_SPREAD = 0.002
"""The least standard deviation of log ratios. A coarse clock can give the same ratio in every round."""
_MAX_LOG_RATIO = 20
"""Log ratios are clamped to this, since few rounds give huge margins."""
_MIN_RATIO = math.exp(-_MAX_LOG_RATIO)


class Standard(NamedTuple):
    """What a verdict needs."""

    error_rate: float
    """The share of verdicts that may be false; with no real change, the chance of any."""
    min_change: float
    """A change below this fraction is never called slower or faster."""
    max_alike: float
    """For `same`, the whole interval must lie within this fraction."""

    def with_share(self, share: float) -> "Standard":
        """Returns the standard for one of several tests of the same rounds, which share the error rate."""
        return self._replace(error_rate=share * self.error_rate)


FOR_OPS = Standard(error_rate=0.01, min_change=0.05, max_alike=0.10)
"""The standard for a row or a pool."""
END_TO_END = Standard(error_rate=0.01, min_change=0.02, max_alike=0.05)
"""The standard for the whole inference."""


class Outcome(NamedTuple):
    """The result of one test."""

    verdict: Verdict
    ratio: float
    """B's time over A's, as the geometric mean of the rounds."""
    interval: list[float] | None
    """The confidence interval of the ratio."""
    detectable: float | None
    """The smallest slow-down, as a fraction, that would have been found four times in five."""
    why: str | None
    """The reason for an `inconclusive`."""
    rough_interval: tuple[float, float] = (_MIN_RATIO, 1 / _MIN_RATIO)
    """The 95% interval, with no correction. It says whether more rounds are worth it, and decides nothing."""
    min_change: float = 0.0
    """A smaller change than this fraction could not have had a verdict."""


class Typical(NamedTuple):
    """The one statistic behind a row's times, ratio and verdict. Each list has an entry for each column."""

    log_ratios: Times
    """For each round, the median of log(B / A) over its pairs of inferences."""
    a_ms: list[float]
    b_ms: list[float]
    """Their ratio is the geometric mean of the rounds' ratios, and their product that of the next two."""
    a_alone_ms: list[float]
    b_alone_ms: list[float]
    """The geometric means of the rounds' medians, for a column that only one side has."""


def round_ratios(a: Times, b: Times) -> Times:
    """Returns the median of log(b / a) in one round, for each column. The rows are paired inferences."""
    count = min(len(a), len(b))
    return np.asarray(np.median(_logarithms(b[:count]) - _logarithms(a[:count]), axis=0))


def _logarithms(times: Times) -> Times:
    return np.log(np.maximum(times, _TICK_MS))


def typical_times(a: Sequence[Times], b: Sequence[Times]) -> Typical:
    """Sums up the rounds of two sides. Each round has a row for each inference."""
    log_ratios = np.array([round_ratios(*pair) for pair in zip(a, b, strict=True)])
    a_level, b_level = (
        np.mean([np.median(_logarithms(times), axis=0) for times in side], axis=0) for side in (a, b)
    )
    middle = (a_level + b_level) / 2
    half_change = log_ratios.mean(axis=0) / 2
    levels = (middle - half_change, middle + half_change, a_level, b_level)
    return Typical(log_ratios, *(np.exp(level).tolist() for level in levels))


def _t_quantile(rounds: int, probability: float) -> float:
    """Returns a quantile of Student's t for a sample of this many rounds."""
    from scipy.special import stdtrit

    return float(stdtrit(rounds - 1, probability))


def _critical_score(scores: Times, rounds: int, error_rate: float) -> float:
    """Returns the t score from which a test is significant, by Benjamini and Hochberg's procedure.

    Each rank has a threshold, the strictest for the highest score. The last threshold that is met holds for
    all tests.
    """
    count = len(scores)
    thresholds = [_t_quantile(rounds, 1 - error_rate * rank / count / 2) for rank in range(1, count + 1)]
    critical = thresholds[0]
    for score, threshold in zip(np.sort(scores)[::-1], thresholds, strict=True):
        if score >= threshold:
            critical = threshold
    return critical


def _clamped_exp(log_ratio: float) -> float:
    return math.exp(max(-_MAX_LOG_RATIO, min(_MAX_LOG_RATIO, log_ratio)))


def _verdict(mean: float, margin: float, min_change: float, max_alike: float) -> tuple[Verdict, str | None]:
    """Returns the verdict on a mean, and the reason if it is `inconclusive`. All are logarithms."""
    is_significant = abs(mean) >= margin
    if is_significant and abs(mean) > min_change:
        return ("slower" if mean > 0 else "faster"), None
    if abs(mean) + margin <= max_alike:
        return "same", None
    if is_significant:
        return "inconclusive", "it is within the profiler's own error"
    return "inconclusive", "the rounds vary too much"


def judge(ratios: Times, standard: Standard, floors: Sequence[float] | None = None) -> list[Outcome]:
    """Tests each column of log ratios, which have a row for each round.

    It is a t-test with Benjamini and Hochberg's correction. The intervals are widened to match, so that one
    leaves out 1 just where the test finds a change. `floors` raise the standard's `min_change` by column.
    """
    rounds, count = ratios.shape
    means = ratios.mean(axis=0)
    if rounds < 2 or not count:
        why = "one round has no spread"
        return [
            Outcome("inconclusive", math.exp(mean), interval=None, detectable=None, why=why) for mean in means
        ]

    standard_errors = np.maximum(ratios.std(axis=0, ddof=1), _MIN_SPREAD) / math.sqrt(rounds)
    critical_score = _critical_score(np.abs(means) / standard_errors, rounds, standard.error_rate)
    power_score = _t_quantile(rounds, _POWER)
    rough_score = _t_quantile(rounds, (1 + _ROUGH_CONFIDENCE) / 2)
    floors = floors or [0.0] * count
    outcomes = []
    for mean, standard_error, floor in zip(means.tolist(), standard_errors.tolist(), floors, strict=True):
        margin = critical_score * standard_error
        min_change = math.log1p(max(standard.min_change, floor))
        verdict, reason = _verdict(mean, margin, min_change, math.log1p(standard.max_alike))
        interval = [_clamped_exp(mean - margin), _clamped_exp(mean + margin)]
        detectable = _clamped_exp(max(margin, min_change) + power_score * standard_error) - 1
        rough_margin = rough_score * standard_error
        rough_interval = _clamped_exp(mean - rough_margin), _clamped_exp(mean + rough_margin)
        outcomes.append(
            Outcome(
                verdict, math.exp(mean), interval, detectable, reason, rough_interval, math.expm1(min_change)
            )
        )
    return outcomes
