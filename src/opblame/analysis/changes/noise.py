"""Tells a change from noise, where each run is one sample. See docs/guides/diff.md for the reasons.

The calls of one process are not independent, so no test is made on them. What is compared is the fastest
call, which a busy machine disturbs least. How far that can move for no reason is read off the controls, which
are the pairs that did not change, or off several runs of each side.

Times, changes and margins are natural logarithms here, unless their name ends in `_ms`.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from opblame.analysis.changes.pairs import Measure, Pair
from opblame.analysis.changes.rows import TOO_SMALL
from opblame.analysis.results.changes import Verdict

ENOUGH_RUNS = 3
"""With this many runs of each side, a pair is replicated: the spread between its runs measures its noise."""

_MIN_MARGIN = math.log(1.5)
"""The least margin beyond the common drift. One process can be slow in one op, for all of its calls."""
_MIN_MARGIN_WITH_CAUSE = math.log(1.25)
"""The least margin for a pair in which something is known to have changed."""
_MIN_MARGIN_REPLICATED = math.log(1.1)
"""The least margin for a replicated pair."""
_BLIND_MARGIN = math.log(1.5)
"""The margin for steady calls where nothing measures the noise."""
_FIRST_CALL_MARGIN = math.log(3)
"""The least margin for a pair with too few calls to be steady."""
_SPREAD_FACTOR = 2
"""A replicated pair's margin is at least this many times the usual spread between runs."""
_SCATTER_FACTOR = 1.5
"""The margin is at least this many times the gap between the slower side's fastest and median calls."""
_MAX_FAULT_FACTOR = 20
"""Page faults are taken to add at most this many times a call's own length."""
_JITTER_MS = 0.02
"""Where nothing measures the noise, any call may move by this much."""
_TICK_MS = 0.0005
"""A clock's tick is added to each time, which keeps a time of 0 from making an infinite ratio."""

_FASTEST_ALIKE = math.log(1.1)
"""For `same`, the fastest calls must be within this."""
_TYPICAL_ALIKE = math.log(1.3)
"""For `same`, the median calls must be within this, and so must the drift."""
_MIN_GAP = math.log(1.05)
"""For `slower` or `faster`, the slower side's fastest call must be this far above the other's median."""

_MIN_CONTROLS = 5
"""Fewer controls than this do not measure the drift."""
_MAX_CONTROLS = 2000
"""More controls than this are thinned out before their median is taken."""
_MIN_NEIGHBOURS = 9
"""A pair is set against at least this many controls of like length."""
_NEIGHBOUR_DIVISOR = 4
"""Where there are many controls, a pair is set against the quarter of them that is nearest in length."""
_STEPS_PER_WINDOW = 16
"""The window of neighbours moves in steps of this part of its width, so that many pairs share one."""

_MIN_SIGMAS = 3.0
"""A margin is at least this many standard deviations of the controls."""
_COMPARISONS_PER_FALSE_ALARM = 20
"""If the noise were normal, one in this many comparisons would have a false verdict, whatever its size."""
_MAD_TO_SIGMA = 1.4826
"""The standard deviation of a normal distribution, over its median absolute deviation."""

_is_steady = attrgetter("is_steady")


class Judgement(NamedTuple):
    """The verdict on a pair that both sides ran."""

    verdict: Verdict
    ratio: float
    """The time of B's fastest call over that of A's."""
    interval: list[float]
    """The lowest and the highest that the ratio may truly be, given the noise."""
    why: str | None = None
    """The reason for an `inconclusive`."""


class Drift(NamedTuple):
    """How the steady controls moved from A to B. Its fields are keys of the JSON."""

    unchanged: int
    """How many such controls there are."""
    ratio: float
    """The median of their ratios."""
    spread: float
    """The robust standard deviation of their ratios, as a factor."""


class _LogTimes(NamedTuple):
    """The time of one call on one side of a pair."""

    fastest: float
    typical: float
    spread: float
    """The range of the runs' fastest calls."""


class _Contrast(NamedTuple):
    """The two sides of a pair, set against each other."""

    a: _LogTimes
    b: _LogTimes
    is_steady: bool
    is_replicated: bool
    change: float
    """How far the fastest call moved from A to B."""

    @property
    def spread(self) -> float:
        """Returns the larger of the sides' ranges between runs."""
        return max(self.a.spread, self.b.spread)

    @property
    def fastest_ms(self) -> float:
        """Returns the time of the fastest call on either side."""
        return math.exp(min(self.a.fastest, self.b.fastest))


class _Noise(NamedTuple):
    """Noise can move a pair by anything from `down - margin` to `up + margin`."""

    down: float
    """The drift towards faster, which is 0 or negative."""
    up: float
    """The drift towards slower, which is 0 or positive."""
    margin: float

    def explains(self, change: float) -> bool:
        """Says whether noise alone could make this change."""
        return self.down - self.margin <= change <= self.up + self.margin


def _log_times(runs: Sequence[Measure], first_calls_only: bool) -> _LogTimes:
    if len(runs) == 1:  # The usual case, and a log can have very many pairs.
        run = runs[0]
        fastest_ms = run.first_ms if first_calls_only else run.fastest_ms
        typical_ms = run.first_ms if first_calls_only else run.typical_ms
        return _LogTimes(math.log(fastest_ms + _TICK_MS), math.log(typical_ms + _TICK_MS), 0.0)
    fastest = [math.log((run.first_ms if first_calls_only else run.fastest_ms) + _TICK_MS) for run in runs]
    typical_ms = median([run.first_ms if first_calls_only else run.typical_ms for run in runs])
    return _LogTimes(min(fastest), math.log(typical_ms + _TICK_MS), max(fastest) - min(fastest))


def _contrast(pair: Pair) -> _Contrast:
    """Sets a pair's sides against each other. A first call is compared only with a first call."""
    runs = pair.a + pair.b
    is_steady = all(map(_is_steady, runs))
    first_calls_only = not is_steady and any(run.fastest_ms == run.first_ms for run in runs)
    a = _log_times(pair.a, first_calls_only)
    b = _log_times(pair.b, first_calls_only)
    is_replicated = len(pair.a) >= ENOUGH_RUNS and len(pair.b) >= ENOUGH_RUNS
    return _Contrast(a, b, is_steady, is_replicated, b.fastest - a.fastest)


def _median_and_sigma(changes: Sequence[float]) -> tuple[float, float]:
    """Returns the median of some changes and their robust standard deviation."""
    if not changes:
        return 0.0, 0.0
    sample = changes[:: 1 + len(changes) // _MAX_CONTROLS]
    centre = median(sample)
    return centre, _MAD_TO_SIGMA * median(abs(change - centre) for change in sample)


class _Controls:
    """Estimates a pair's noise from how the unchanged pairs moved.

    Short calls jitter more, and long ones feel a busy neighbour more. So a pair is set against the controls
    of like length.
    """

    def __init__(
        self, controls: Sequence[_Contrast], sigmas: float, blind_margin: float, min_margin: float
    ) -> None:
        by_length = sorted((control.a.fastest, control.change) for control in controls)
        self._lengths = [length for length, _ in by_length]
        self._changes = [change for _, change in by_length]
        self._sigmas = sigmas
        self._blind_margin = blind_margin
        self._min_margin = min_margin
        self.count = len(controls)
        self.measures_drift = self.count >= _MIN_CONTROLS
        self.median, self.sigma = _median_and_sigma(self._changes)
        self._window_width = max(_MIN_NEIGHBOURS, self.count // _NEIGHBOUR_DIVISOR)
        self._window_step = 1 + self._window_width // _STEPS_PER_WINDOW
        self._cached_window_noise = cache(self._window_noise)

    def noise(self, contrast: _Contrast, is_control: bool) -> _Noise:
        """Returns the noise that the controls predict for a pair, which may be one of them."""
        if not self.measures_drift:
            return self._blind_noise(contrast, is_control)
        position = bisect_left(self._lengths, contrast.a.fastest)
        start = max(0, min(position - self._window_width // 2, self.count - self._window_width))
        return self._cached_window_noise(start - start % self._window_step)

    def _window_noise(self, start: int) -> _Noise:
        """Returns the noise of the window of controls that begins at `start`."""
        local_median, local_sigma = _median_and_sigma(self._changes[start : start + self._window_width])
        return _Noise(
            down=min(0, local_median, self.median),
            up=max(0, local_median, self.median),
            margin=max(self._sigmas * local_sigma, self._min_margin),
        )

    def _blind_noise(self, contrast: _Contrast, is_control: bool) -> _Noise:
        """Returns a fixed margin around the median of the few other controls that there are."""
        other_changes = list(self._changes)
        if is_control:
            other_changes.remove(contrast.change)
        drift = median(other_changes) if other_changes else 0.0
        margin = self._blind_margin + math.log1p(_JITTER_MS / contrast.fastest_ms)
        return _Noise(down=min(0, drift), up=max(0, drift), margin=margin)


class Judge:
    """Learns the noise from all pairs of a comparison, and then judges each of them.

    `has_controls` is false if something changed that acts on every pair, such as the number of threads.
    """

    def __init__(self, pairs: Sequence[Pair], has_controls: bool) -> None:
        self._has_controls = has_controls
        self._contrasts = {id(pair): _contrast(pair) for pair in pairs if pair.a and pair.b}

        test_count = max(1, len(self._contrasts))
        sigmas = max(_MIN_SIGMAS, math.sqrt(2 * math.log(_COMPARISONS_PER_FALSE_ALARM * test_count)))
        controls = [self._contrasts[id(pair)] for pair in pairs if self._is_control(pair)]
        steady = [control for control in controls if control.is_steady]
        unsteady = [control for control in controls if not control.is_steady]
        self._steady_controls = _Controls(steady, sigmas, blind_margin=_BLIND_MARGIN, min_margin=0)
        self._unsteady_controls = _Controls(
            unsteady, sigmas, blind_margin=_FIRST_CALL_MARGIN, min_margin=_FIRST_CALL_MARGIN
        )

        spreads = [contrast.spread for contrast in self._contrasts.values() if contrast.is_replicated]
        self._usual_spread = median(spreads) if spreads else 0.0
        self.is_replicated = bool(spreads)

    @property
    def drift(self) -> Drift | None:
        """Returns how the steady controls moved, or None if they are too few to tell."""
        controls = self._steady_controls
        if not controls.measures_drift:
            return None
        return Drift(controls.count, ratio=math.exp(controls.median), spread=math.exp(controls.sigma))

    def judge(self, pair: Pair, is_small: bool) -> Judgement:
        """Judges a pair that both sides ran. `is_small` says that it has very little of the time."""
        contrast = self._contrasts.get(id(pair)) or _contrast(pair)  # A pool is not among the known pairs.
        change = contrast.change
        noise = self._noise(pair, contrast)
        excuse = "noise moves it as far"
        is_noise = noise.explains(change)
        if not is_noise and not contrast.is_replicated:
            noise = _with_page_faults(noise, pair, contrast)
            excuse = "page faults on its result can move it as far"
            is_noise = noise.explains(change)

        verdict: Verdict
        if is_noise:
            verdict = "same"
            doubt = self._doubt_of_sameness(contrast, noise, excuse)
        else:
            verdict = "slower" if change > 0 else "faster"
            doubt = _doubt_of_change(pair, contrast, is_small)
        if doubt:
            verdict = "inconclusive"
        interval = [math.exp(change - noise.up - noise.margin), math.exp(change - noise.down + noise.margin)]
        return Judgement(verdict, math.exp(change), interval, doubt)

    def _is_control(self, pair: Pair) -> bool:
        return self._has_controls and id(pair) in self._contrasts and not pair.is_changed

    def _controls_for(self, contrast: _Contrast) -> _Controls:
        return self._steady_controls if contrast.is_steady else self._unsteady_controls

    def _noise(self, pair: Pair, contrast: _Contrast) -> _Noise:
        """Returns how far the pair could move for no reason, page faults aside."""
        if contrast.is_replicated:
            margin = max(_MIN_MARGIN_REPLICATED, contrast.spread, _SPREAD_FACTOR * self._usual_spread)
            return _Noise(down=0, up=0, margin=margin)
        common = self._controls_for(contrast).noise(contrast, self._is_control(pair))
        # Where the calls of the slower side scatter, even its fastest may have been disturbed.
        slower = contrast.b if contrast.change > 0 else contrast.a
        scatter = _SCATTER_FACTOR * (slower.typical - slower.fastest)
        min_margin = _MIN_MARGIN_WITH_CAUSE if pair.is_changed else _MIN_MARGIN
        return _Noise(common.down, common.up, max(common.margin, contrast.spread, scatter, min_margin))

    def _doubt_of_sameness(self, contrast: _Contrast, noise: _Noise, excuse: str) -> str | None:
        """Says why a pair that moved no further than noise cannot be called `same`, if it cannot."""
        has_drifted = self._controls_for(contrast).measures_drift and noise.up - noise.down > _TYPICAL_ALIKE
        if abs(contrast.change) > _FASTEST_ALIKE or has_drifted:
            return excuse
        if abs(contrast.b.typical - contrast.a.typical) > _TYPICAL_ALIKE:
            return "only its fastest calls are alike"
        return None


def _with_page_faults(noise: _Noise, pair: Pair, contrast: _Contrast) -> _Noise:
    """Widens the margin to what page faults on the pair's result could cost."""
    fault_factor = min(_MAX_FAULT_FACTOR, pair.page_fault_ms() / contrast.fastest_ms)
    return noise._replace(margin=max(noise.margin, math.log1p(fault_factor)))


def _doubt_of_change(pair: Pair, contrast: _Contrast, is_small: bool) -> str | None:
    """Says why a pair that moved further than noise cannot be called slower or faster, if it cannot."""
    if not (contrast.is_steady or contrast.is_replicated or pair.is_changed):
        return "it has too few calls"
    if is_small and not pair.is_changed:
        return TOO_SMALL
    slower, faster = (contrast.b, contrast.a) if contrast.change > 0 else (contrast.a, contrast.b)
    if slower.fastest < faster.typical + _MIN_GAP:
        return "its calls on the two sides overlap"
    return None
