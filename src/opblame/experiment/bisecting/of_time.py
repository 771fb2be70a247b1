"""Finds the release in which a model's time changed.

The two ends give the size of the change. A release between them is bad if it has a good part of that, so
its rounds only have to tell on which side of that threshold it lies.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from opblame.analysis.changes.alignment import Alignment
from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.changes.comparison import Comparer
from opblame.analysis.changes.paired import END_TO_END, Outcome, judge, round_ratios
from opblame.analysis.changes.round_times import Round
from opblame.analysis.results.bisection import Bisection, Step, Trial
from opblame.analysis.results.changes import DECIDED, ComparedRow, Comparison, Verdict
from opblame.experiment.bisecting.search import Neighbours, Search, new_trial
from opblame.experiment.bisecting.subject import Subject
from opblame.experiment.comparing import NO_FILES, QUICK_RUNS, Plan, run_comparison, run_until_known
from opblame.experiment.rounds import Limit, run_rounds
from opblame.experiment.sides import Side, compare_side_outputs, record_alone
from opblame.model.errors import OpblameError
from opblame.model.notes import Alarm, unmeasured_in
from opblame.model.setup import Setup
from opblame.model.text import percent_text

_THRESHOLD_SHARE = 0.25
"""A release is bad if it has this share of the change, in logarithms. So each of a few steps is found."""
_MIN_WHOLE_SHARE = 1 - _THRESHOLD_SHARE
"""If the steps that were found have less than this share of the change, it also came in smaller ones."""
_MIN_CLEAR_CHANGE = 0.2
"""A smaller change of the whole inference is followed in the nodes that changed, where it is larger."""
_MIN_ROUNDS = 4
_MAX_ROUNDS = 24
_MAX_NAMED_ROWS = 5


class _Change(NamedTuple):
    """What the two ends differ in."""

    verdict: Verdict
    nodes: list[str]
    """It is measured in these nodes, or with none in the whole inference."""


def _rows_that_moved(comparison: Comparison, verdict: Verdict) -> list[ComparedRow]:
    """Returns the rows with this verdict, or else such pools. The one that moved most comes first."""
    for rows in (comparison["rows"], comparison["pooled"]):
        moved = [row for row in rows if row["verdict"] == verdict and row["nodes"]]
        if moved:
            return sorted(moved, key=lambda row: -abs(row["b_ms"] - row["a_ms"]))
    return []


def _change_of(ends: Comparison) -> _Change | None:
    whole = ends["end_to_end"]
    is_whole_decided = whole["verdict"] in DECIDED
    if is_whole_decided and abs(math.log(whole["ratio"])) >= math.log1p(_MIN_CLEAR_CHANGE):
        return _Change(whole["verdict"], [])
    for verdict in [whole["verdict"]] if is_whole_decided else DECIDED:
        if rows := _rows_that_moved(ends, verdict):
            return _Change(verdict, [node for row in rows for node in row["nodes"]])
    return _Change(whole["verdict"], []) if is_whole_decided else None


class _Timer:
    """Compares releases in paired rounds."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.change = _Change("same", [])
        self.size = 0.0
        """This is the logarithm of the bad end's time over the good one's."""

    @contextmanager
    def _sides(self, *releases: Setup) -> Iterator[list[Side]]:
        """Records the releases anew for each trial, so that `--timeout` holds for one trial."""
        with ExitStack() as stack:
            sides = []
            for release in releases:
                with self._subject.named_in_errors(release):
                    sides.append(record_alone(self._subject.request(release), stack, QUICK_RUNS))
            yield sides

    def confirm_ends(self) -> Trial:
        """Finds out what the ends differ in, and raises if that is nothing."""
        good, bad = self._subject.good, self._subject.bad
        with self._sides(good, bad) as (a, b):
            comparer = Comparer(a.capture, b.capture)
            rounds, error_share, failure = run_until_known([a, b], comparer, Plan(), self._subject.progress)
            if failure:
                raise failure
            ends = comparer.answer(rounds, compare_side_outputs(a, b), error_share)
        if ends["unmeasured"]:
            raise OpblameError(
                f"the two ends were not measured. {ends['unmeasured'][0]}", "use another setup"
            )
        change = _change_of(ends)
        if change is None:
            raise _no_change_error(good, bad, ends)
        self.change = change
        outcome = self._outcome(comparer.alignment, rounds)
        self.size = math.log(outcome.ratio)
        return _timed_trial(good, bad, outcome, len(rounds), is_bad=True)

    def _outcome(self, alignment: Alignment, rounds: Sequence[Round]) -> Outcome:
        """Tests the rounds of two releases for the change that is sought."""
        if not self.change.nodes:
            ratios = [round_ratios(a.plain, b.plain) for a, b in rounds]
        else:
            wanted = set(self.change.nodes)
            groups = [group for group in alignment.groups if any(node.name in wanted for node in group.nodes)]
            a_launches = [launch for group in groups for launch in group.a_launches]
            b_launches = [launch for group in groups for launch in group.b_launches]
            ratios = [
                round_ratios(a.launches[:, a_launches].sum(axis=1), b.launches[:, b_launches].sum(axis=1))
                for a, b in rounds
            ]
        [outcome] = judge(np.array(ratios)[:, np.newaxis], END_TO_END)
        return outcome

    def share_of(self, ratio: float) -> float:
        """Returns how much of the whole change a ratio has."""
        return math.log(ratio) / self.size

    def try_release(self, base: Setup, release: Setup) -> Trial:
        """Runs rounds until their interval lies on one side of the threshold."""
        return self._trial(base, release, _THRESHOLD_SHARE)

    def confirm_step(self, neighbours: Neighbours) -> Trial:
        """Measures a step on fresh rounds. It is bad if it is known to have any part of the change."""
        trial = self._trial(neighbours.last_good, neighbours.first_bad, threshold=0.0)
        if trial["why"]:
            trial["verdict"] = "good"
        return trial

    def _trial(self, base: Setup, release: Setup, threshold: float) -> Trial:
        rounds: list[Round] = []
        with self._sides(base, release) as sides:
            if unmeasured := unmeasured_in(sides[1].notes):
                raise OpblameError(unmeasured[0])
            alignment = Alignment([side.capture for side in sides])
            for finished in run_rounds(sides, Limit(at_most=_MAX_ROUNDS), self._subject.progress):
                rounds.append(finished)
                outcome = self._outcome(alignment, rounds)
                is_clear = len({self.share_of(bound) > threshold for bound in outcome.interval or ()}) == 1
                if is_clear and len(rounds) >= _MIN_ROUNDS:
                    break
        trial = _timed_trial(base, release, outcome, len(rounds), self.share_of(outcome.ratio) > threshold)
        if not is_clear:
            trial["why"] = "its interval holds the threshold, so the verdict is only likely"
        return trial


def _timed_trial(base: Setup, release: Setup, outcome: Outcome, rounds: int, is_bad: bool) -> Trial:
    trial = new_trial(base, release, is_bad)
    trial["ratio"] = outcome.ratio
    trial["interval"] = outcome.interval
    trial["rounds"] = rounds
    return trial


def _no_change_error(good: Setup, bad: Setup, ends: Comparison) -> OpblameError:
    whole = ends["end_to_end"]
    if whole["verdict"] == "same":
        hint = "give other ends, or the shapes and options with which you saw the change"
    else:
        hint = f"these rounds could only detect {whole['detectable'] or 0:.0%}: try on a quieter machine"
    return OpblameError(
        f"there is nothing to search for: {bad.shareable()} takes {whole['ratio']:.2f}x the time of "
        f"{good.shareable()}, and neither that nor any node differs beyond noise",
        hint,
    )


def _explained_step(subject: Subject, neighbours: Neighbours, trial: Trial, verdict: Verdict) -> Step:
    """Compares two neighbours as `compare` does, for the nodes and the cause."""
    setups = [neighbours.last_good, neighbours.first_bad]
    step = subject.new_step(neighbours, "compare", *(("--on", setup) for setup in setups))
    step["ratio"] = trial["ratio"]
    step["interval"] = trial["interval"]
    comparison = run_comparison(
        [subject.request(setup) for setup in setups], NO_FILES, Plan(), subject.progress
    )
    rows = _rows_that_moved(comparison, verdict)[:_MAX_NAMED_ROWS]
    step["nodes"] = [row["nodes"][0] for row in rows]
    if rows:
        step["causes"] = [cause for cause in rows[0]["causes"] if cause not in comparison["causes"]]
        step["cause"] = "; ".join(map(cause_text, step["causes"])) or None
    return step


def bisect_time(subject: Subject, releases: Sequence[Setup]) -> Bisection:
    """Finds each step that has a good part of the change, beginning at the good end."""
    timer = _Timer(subject)
    search = Search(releases, timer.try_release, subject.progress)
    trials = search.trials
    trials.append(timer.confirm_ends())
    steps: list[Step] = []
    notes: list[str] = []
    base = subject.good
    while True:
        neighbours = search.first_bad_after(base)
        trials.append(timer.confirm_step(neighbours))
        if trials[-1]["verdict"] != "bad":
            notes.append(_unconfirmed_alarm(trials[-1]))
        steps.append(_explained_step(subject, neighbours, trials[-1], timer.change.verdict))
        base = neighbours.first_bad
        share = sum(timer.share_of(step["ratio"] or 1.0) for step in steps)
        if base == subject.bad or share >= _MIN_WHOLE_SHARE:
            break
        trials.append(timer.try_release(base, subject.bad))
        if trials[-1]["verdict"] != "bad":
            break

    if len(steps) > 1:
        notes.append(f"the change came in several steps: {' and '.join(step['first_bad'] for step in steps)}")
    if share < _MIN_WHOLE_SHARE:
        notes.append(
            f"the change came in several steps, of which those named have only {percent_text(share)}"
        )
    result = subject.answer(steps, trials, notes)
    result["change"] = "slower" if timer.change.verdict == "slower" else "faster"
    result["measured"] = timer.change.nodes
    return result


def _unconfirmed_alarm(trial: Trial) -> Alarm:
    return Alarm(
        f"THE RELEASE IS NOT CERTAIN: on fresh rounds, {trial['setup']} does not differ from "
        f"{trial['against']} beyond noise"
    )
