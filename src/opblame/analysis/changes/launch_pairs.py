"""Makes the pairs of `diff` from the aligned launches of captures. Each capture is one run of its side."""

from collections.abc import Sequence
from statistics import fmean, median

from opblame.analysis.changes.alignment import Alignment
from opblame.analysis.changes.between_launches import outside_growth, waiting_notes
from opblame.analysis.changes.causes import Causes
from opblame.analysis.changes.groups import Group, Grouping, regrouped
from opblame.analysis.changes.pairs import MIN_STEADY_INFERENCES, Measure, Pair, Sides
from opblame.analysis.results.changes import Cause
from opblame.analysis.totals import notes_of
from opblame.model.capture import Capture
from opblame.model.notes import alarms_in, prefixed


def _launch_series(capture: Capture) -> dict[int, list[float]]:
    """Returns each launch's time in each inference. A profile that has only sums gives its mean for each."""
    measured = capture.launch_series()
    if measured:
        return measured
    count = MIN_STEADY_INFERENCES
    if not capture.about.are_means:
        count = min(count, len(capture.inference_lengths()))
    return {index: [time.ms] * count for index, time in enumerate(capture.launch_times)}


class _Run:
    """Measures groups of launches in one capture."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._series = _launch_series(capture)

    def measure(self, launches: list[int]) -> Measure:
        """Counts an inference as one call, since the sides may do the work in other numbers of launches."""
        ms = 0.0
        fastest_ms = 0.0
        typical_ms = 0.0
        is_steady = True
        for index in launches:
            time = self._capture.launch_times[index]
            spans = self._series.get(index, [])
            ms += time.ms
            if any(spans):
                # The spans include any body and any overlap, and the launch's mean time does not.
                # A verdict is on the times as measured, since the profiler's cost is known only roughly.
                scale = (time.ms + time.profiler_ms) / fmean(spans)
                fastest_ms += scale * min(spans)
                typical_ms += scale * median(spans)
            if time.calls and len(spans) < MIN_STEADY_INFERENCES:
                is_steady = False
        return Measure(
            ms, calls=1, fastest_ms=fastest_ms, typical_ms=typical_ms, first_ms=ms, is_steady=is_steady
        )


def _measure_side(runs: Sequence[_Run], launches_by_run: Sequence[list[int]]) -> list[Measure]:
    """Returns a group's measure in each run that has launches for it."""
    return [run.measure(launches) for run, launches in zip(runs, launches_by_run, strict=True) if launches]


def alarms_of_captures(captures: Sequence[Capture]) -> list[str]:
    """Returns the alarms of all the captures, each with the name of its model."""
    notes = []
    for capture in captures:
        notes += prefixed(capture.about.model, alarms_in(notes_of(capture.about)))
    return notes


def pair_launches(a: Sequence[Capture], b: Sequence[Capture], grouping: Grouping) -> Sides:
    """Returns a pair for each aligned group of launches in the runs of two sides."""
    captures = [*a, *b]
    alignment = Alignment(captures)
    causes = Causes(alignment)
    a_runs = [_Run(capture) for capture in a]
    b_runs = [_Run(capture) for capture in b]

    pairs = []
    group_by_pair_id: dict[int, Group] = {}
    for group in regrouped(alignment.groups, grouping, alignment.a, alignment.b):
        pair = Pair(
            group.name,
            group.type,
            a=_measure_side(a_runs, group.launches[: len(a)]),
            b=_measure_side(b_runs, group.launches[len(a) :]),
            causes=causes.structural(group),
            nodes=[node.name for node in group.nodes],
            is_unmatched=group.is_unmatched,
            is_doubtful=group.is_doubtful,
            launches=(group.a_launches, group.b_launches),
        )
        pairs.append(pair)
        group_by_pair_id[id(pair)] = group

    def causes_in_depth(pair: Pair) -> list[Cause]:
        return causes.in_depth(group_by_pair_id[id(pair)])

    return Sides(
        pairs,
        causes=causes.everywhere,
        notes=[*alarms_of_captures(captures), *alignment.notes, *waiting_notes(a, b)],
        in_depth=causes_in_depth,
        added_nodes=alignment.added_nodes,
        removed_nodes=alignment.removed_nodes,
        outside_ms=outside_growth(a, b),
        by=grouping.by,
    )
