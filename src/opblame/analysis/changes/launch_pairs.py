"""Makes the pairs of `diff` from the aligned launches of captures. Each capture is one run of its side."""

from collections.abc import Sequence
from math import fsum

from opblame.analysis.changes.alignment import Alignment
from opblame.analysis.changes.between_launches import outside_growth, waiting_notes
from opblame.analysis.changes.causes import Causes, details_by_line
from opblame.analysis.changes.groups import Group, Grouping, regrouped
from opblame.analysis.changes.pairs import MIN_STEADY_INFERENCES, Measure, Pair, Sides
from opblame.analysis.coverage import executed_has_edges
from opblame.analysis.results.changes import Cause
from opblame.analysis.totals import notes_of
from opblame.model.capture import Capture
from opblame.model.notes import alarms_in, prefixed
from opblame.model.records import records


def _launch_series(capture: Capture) -> dict[int, list[float]]:
    """Returns each launch's time in each inference. A profile that has only sums gives its mean for each."""
    measured = capture.launch_series()
    if measured:
        return measured
    count = MIN_STEADY_INFERENCES
    if not capture.about.are_means:
        count = min(count, len(capture.inference_lengths()))
    return {index: [time.ms] * count for index, time in enumerate(capture.launch_times)}


def _launch_measures(capture: Capture) -> list[Measure]:
    """Counts an inference as one call, since the sides may do the work in other numbers of launches."""
    series = _launch_series(capture)
    rows = []
    for index, time in enumerate(capture.launch_times):
        spans = sorted(series.pop(index, ()))
        count = len(spans)
        fastest_ms = typical_ms = 0.0
        if any(spans):
            # The spans include any body and any overlap, and the launch's mean time does not.
            # A verdict is on the times as measured, since the profiler's cost is known only roughly.
            scale = (time.ms + time.profiler_ms) / (fsum(spans) / count)
            fastest_ms = scale * spans[0]
            typical_ms = scale * ((spans[count // 2] + spans[(count - 1) // 2]) / 2)
        is_steady = not time.calls or count >= MIN_STEADY_INFERENCES
        rows.append((time.ms, 1, fastest_ms, typical_ms, time.ms, is_steady))
    return records(Measure, rows)


def _measure(measures: list[Measure], launches: list[int]) -> Measure:
    """Returns the measure of some launches together, given that of each launch of their run."""
    if len(launches) == 1:
        return measures[launches[0]]
    parts = [measures[index] for index in launches]
    ms = sum(part.ms for part in parts)
    return Measure(
        ms,
        calls=1,
        fastest_ms=sum(part.fastest_ms for part in parts),
        typical_ms=sum(part.typical_ms for part in parts),
        first_ms=ms,
        is_steady=all(part.is_steady for part in parts),
    )


def _measure_side(runs: Sequence[list[Measure]], launches_by_run: Sequence[list[int]]) -> list[Measure]:
    """Returns a group's measure in each run that has launches for it."""
    return [_measure(run, launches) for run, launches in zip(runs, launches_by_run, strict=True) if launches]


def alarms_of_captures(captures: Sequence[Capture]) -> list[str]:
    """Returns the alarms of all the captures, each with the name of its model."""
    notes = []
    for capture in captures:
        notes += prefixed(capture.about.model, alarms_in(notes_of(capture.about)))
    return notes


def pair_launches(a: Sequence[Capture], b: Sequence[Capture], grouping: Grouping) -> Sides:
    """Returns a pair for each aligned group of launches in the runs of two sides."""
    captures = [*a, *b]
    for capture in captures:  # The graphs take as much memory as all the rows will, and only this is needed.
        executed_has_edges(capture)
        details_by_line(capture)
    for capture in captures:
        capture.release()
    alignment = Alignment(captures)
    causes = Causes(alignment)
    a_runs = list(map(_launch_measures, a))
    b_runs = list(map(_launch_measures, b))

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
