"""Tells a change from noise, where each run is one sample. See docs/diff.md for the reasons.

The calls of one process are not independent, so no test is made on them. What is compared is the fastest
call, which a busy machine disturbs least. How far that can move for no reason is read off the things that did
not change, or off several runs of each side.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from opblame.analysis.changes.pairs import Measure, Pair
from opblame.analysis.results.changes import Verdict

SMALL = 0.005
"""Of the time. Below it, something that did not change is judged only pooled with others of its type."""
ENOUGH_RUNS = 3

_STEADY = attrgetter("steady")
_FLOOR, _FLOOR_IF_CHANGED, _FLOOR_OF_RUNS = math.log(1.5), math.log(1.25), math.log(1.1)
"""Beyond the common drift. One process can be slow in one thing, for all of its calls."""
_BLIND, _BLIND_FIRST = math.log(1.5), math.log(3)
"""The margins where nothing measures the noise, for steady calls and for first ones."""
_SCATTER = 1.5
_MOST_FAULTS = 20
"""Times a call's own length."""
_JITTER_MS, _TICK_MS = 0.02, 0.0005
_ALIKE, _TYPICALLY_ALIKE = math.log(1.1), math.log(1.3)
_FEWEST_CONTROLS, _MOST_CONTROLS, _NEIGHBOURS = 5, 2000, 9


class Judgement(NamedTuple):
    verdict: Verdict
    ratio: float | None = None
    """Of the fastest calls."""
    interval: tuple[float, float] | None = None
    why: str = ""
    """For `inconclusive`."""


class _View(NamedTuple):
    """A side, in logarithms of ms."""

    fastest: float
    typical: float
    spread: float
    """Of the runs' fastest calls."""


class _Contrast(NamedTuple):
    a: _View
    b: _View
    steady: bool
    replicated: bool
    change: float
    """Of the fastest call."""


def _view(runs: Sequence[Measure], first: bool) -> _View:
    """A clock's tick keeps a time of 0 from making an infinite ratio."""
    if len(runs) == 1:
        fastest_ms, typical_ms = (runs[0].first,) * 2 if first else (runs[0].fastest, runs[0].typical)
        return _View(math.log(fastest_ms + _TICK_MS), math.log(typical_ms + _TICK_MS), 0.0)
    fastest = [math.log((run.first if first else run.fastest) + _TICK_MS) for run in runs]
    typical = median([run.first if first else run.typical for run in runs])
    return _View(min(fastest), math.log(typical + _TICK_MS), max(fastest) - min(fastest))


def _contrast(pair: Pair) -> _Contrast:
    """A first call is compared only with a first call."""
    runs = pair.a + pair.b
    steady = all(map(_STEADY, runs))
    first = not steady and any(run.fastest == run.first for run in runs)
    a, b = _view(pair.a, first), _view(pair.b, first)
    return _Contrast(a, b, steady, len(pair.a) >= ENOUGH_RUNS <= len(pair.b), b.fastest - a.fastest)


def _centre_and_scale(changes: Sequence[float]) -> tuple[float, float]:
    changes = changes[:: 1 + len(changes) // _MOST_CONTROLS]
    centre = median(changes)
    return centre, 1.4826 * median(abs(change - centre) for change in changes)


class _Noise(NamedTuple):
    """It can move a thing from `down - margin` to `up + margin`."""

    down: float
    up: float
    margin: float


class _Drift:
    """How the unchanged things moved. Short calls jitter more, and long ones feel a busy neighbour more."""

    def __init__(self, controls: Sequence[_Contrast], blind: float, sigmas: float) -> None:
        ordered = sorted((each.a.fastest, each.change) for each in controls)
        self._sizes, self._changes = [size for size, _ in ordered], [change for _, change in ordered]
        self._blind, self._sigmas, self.count = blind, sigmas, len(ordered)
        self.centre, self.scale = _centre_and_scale(self._changes) if ordered else (0.0, 0.0)
        self._near = lru_cache(maxsize=None)(self._noise_from)

    def _noise_from(self, start: int, width: int) -> _Noise:
        centre, scale = _centre_and_scale(self._changes[start : start + width])
        margin = max(self._sigmas * scale, 0 if self._blind == _BLIND else self._blind)
        return _Noise(min(0, centre, self.centre), max(0, centre, self.centre), margin)

    def noise(self, contrast: _Contrast, is_control: bool) -> _Noise:
        if self.count < _FEWEST_CONTROLS:
            others = list(self._changes)
            if is_control:
                others.remove(contrast.change)
            centre, shorter = median(others or [0.0]), math.exp(min(contrast.a.fastest, contrast.b.fastest))
            return _Noise(min(0, centre), max(0, centre), self._blind + math.log1p(_JITTER_MS / shorter))
        width = max(_NEIGHBOURS, self.count // 4)
        step, place = 1 + width // 16, bisect_left(self._sizes, contrast.a.fastest)
        return self._near(max(0, min(place - width // 2, self.count - width)) // step * step, width)


class Judge:
    def __init__(self, pairs: Sequence[Pair], has_controls: bool) -> None:
        """Without `has_controls`, something changed that acts on every pair, such as the threads."""
        self._has_controls = has_controls
        self._contrasts = {id(pair): _contrast(pair) for pair in pairs if pair.a and pair.b}
        controls = [self._contrasts[id(pair)] for pair in pairs if self._is_control(pair)]
        # One false alarm in twenty comparisons, however many things each has, if the noise were normal.
        self._sigmas = max(3.0, math.sqrt(2 * math.log(20 * max(1, len(self._contrasts)))))
        self._drifts = {
            steady: _Drift([each for each in controls if each.steady == steady], blind, self._sigmas)
            for steady, blind in ((True, _BLIND), (False, _BLIND_FIRST))
        }
        spreads = [max(each.a.spread, each.b.spread) for each in self._contrasts.values() if each.replicated]
        self._usual_spread, self.is_replicated = median(spreads or [0.0]), bool(spreads)

    @property
    def drift(self) -> tuple[int, float, float] | None:
        """How many steady things did not change, and the centre and the scale of their ratios."""
        found = self._drifts[True]
        return (
            (found.count, math.exp(found.centre), math.exp(found.scale))
            if found.count >= _FEWEST_CONTROLS
            else None
        )

    def _is_control(self, pair: Pair) -> bool:
        return self._has_controls and id(pair) in self._contrasts and not pair.is_changed

    def _noise(self, pair: Pair, contrast: _Contrast) -> _Noise:
        own = max(contrast.a.spread, contrast.b.spread)
        if contrast.replicated:
            return _Noise(0, 0, max(_FLOOR_OF_RUNS, own, 2 * self._usual_spread))
        down, up, margin = self._drifts[contrast.steady].noise(contrast, self._is_control(pair))
        # Where the calls of the slower side scatter, even its fastest may have been disturbed.
        slow = contrast.b if contrast.change > 0 else contrast.a
        own = max(own, _SCATTER * (slow.typical - slow.fastest))
        return _Noise(down, up, max(margin, own, _FLOOR_IF_CHANGED if pair.is_changed else _FLOOR))

    def judge(self, pair: Pair, share: float) -> Judgement:
        """`share` is of the time, on the side where it has more."""
        if not pair.a or not pair.b:
            return Judgement("removed" if pair.a else "added")
        contrast = self._contrasts.get(id(pair)) or _contrast(pair)  # A pool is not among them.
        down, up, margin = self._noise(pair, contrast)
        a, b, steady, replicated, change = contrast
        why = "noise moves it as far"
        if not (replicated or down - margin <= change <= up + margin):
            faults = math.log1p(min(_MOST_FAULTS, pair.fault_ms() / math.exp(min(a.fastest, b.fastest))))
            margin, why = max(margin, faults), "page faults on its result can move it as far"
        measured = math.exp(change), (math.exp(change - up - margin), math.exp(change - down + margin))
        if down - margin <= change <= up + margin:
            has_drifted = self._drifts[steady].count >= _FEWEST_CONTROLS and up - down > _TYPICALLY_ALIKE
            if abs(change) > _ALIKE or has_drifted:
                return Judgement("inconclusive", *measured, why)
            if abs(b.typical - a.typical) > _TYPICALLY_ALIKE:
                return Judgement("inconclusive", *measured, "only its fastest calls are alike")
            return Judgement("same", *measured)
        if not (steady or replicated or pair.is_changed):
            return Judgement("inconclusive", *measured, "it has too few calls")
        if share < SMALL and not pair.is_changed:
            return Judgement("inconclusive", *measured, "it is too small to judge alone")
        slow, quick = (b, a) if change > 0 else (a, b)
        if slow.fastest < quick.typical + math.log(1.05):
            return Judgement("inconclusive", *measured, "its calls on the two sides overlap")
        return Judgement("slower" if change > 0 else "faster", *measured)
