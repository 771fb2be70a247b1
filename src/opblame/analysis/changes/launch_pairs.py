"""Makes pairs of the aligned launches of captures, each of which is one sample."""

from collections.abc import Sequence
from statistics import fmean, median

from opblame.analysis.changes.alignment import Alignment
from opblame.analysis.changes.between_launches import outside_growth
from opblame.analysis.changes.causes import Causes
from opblame.analysis.changes.pairs import STEADY_INFERENCES, Measure, Pair, Sides
from opblame.analysis.results.changes import Cause
from opblame.analysis.totals import notes_of
from opblame.model.capture import Capture
from opblame.model.notes import (
    alarms_in,
    prefixed,
)


def _series(capture: Capture) -> dict[int, list[float]]:
    """Each launch's time in each inference. A profile that has only sums gives its mean for each."""
    if measured := capture.launch_series():
        return measured
    count = STEADY_INFERENCES
    if not capture.about.are_means:
        count = min(count, len(capture.inference_lengths()))
    return {index: [time.ms] * count for index, time in enumerate(capture.launch_times)}


def _measure(capture: Capture, series: dict[int, list[float]], launches: list[int]) -> Measure:
    """For one inference, since the sides may do the work in different numbers of launches."""
    ms = fastest = typical = 0.0
    steady = True
    for index in launches:
        time, spans = capture.launch_times[index], series.get(index, [])
        # Its spans include any body and any overlap, and its mean time does not.
        # A verdict is on the times as they were measured, since the profiler's cost is known only roughly.
        scale = (time.ms + time.profiler_ms) / fmean(spans) if any(spans) else 0.0
        ms += time.ms
        fastest += scale * min(spans, default=0.0)
        typical += scale * median(spans or [0.0])
        steady &= not time.calls or len(spans) >= STEADY_INFERENCES
    return Measure(ms, 1, fastest, typical, ms, steady)


def alarms(captures: Sequence[Capture]) -> list[str]:
    return [note for each in captures for note in prefixed(each.about.model, alarms_in(notes_of(each.about)))]


def pair_launches(a: Sequence[Capture], b: Sequence[Capture]) -> Sides:
    captures = [*a, *b]
    alignment = Alignment(captures)
    causes, series = Causes(alignment), list(map(_series, captures))
    pairs, groups = [], {}
    for group in alignment.groups:
        runs = [
            _measure(*run) if run[2] else None for run in zip(captures, series, group.launches, strict=True)
        ]
        old, new = (list(filter(None, side)) for side in (runs[: len(a)], runs[len(a) :]))
        pairs.append(Pair(group.name, group.type, old, new, causes.of(group), [n.name for n in group.nodes]))
        pairs[-1].is_unsure = group.is_unsure
        groups[id(pairs[-1])] = group

    def in_depth(pair: Pair) -> list[Cause]:
        return causes.in_depth(groups[id(pair)])

    notes = [*alarms(captures), *alignment.notes]
    outside_ms = outside_growth(a, b)
    return Sides(pairs, causes.everywhere, notes, in_depth, alignment.added, alignment.removed, outside_ms)
