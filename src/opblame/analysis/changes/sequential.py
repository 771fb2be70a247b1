"""Decides when an experiment without a fixed number of rounds may stop.

Testing after each round would give noise many chances. So the error rate is divided among the *looks*, at
which the rounds so far are tested, and the end. However the rounds go, the chance of a false verdict is then
at most that of one test.
"""

from collections.abc import Iterable

from opblame.analysis.changes.paired import END_TO_END, FOR_OPS, Outcome
from opblame.analysis.results.changes import DECIDED

MAX_ROUNDS = 12
"""Without a budget, an answer that is not known by then stays inconclusive."""

MIN_ROUNDS_FOR_ROWS = 7
"""Where only the total matters, open rows still get this many rounds, or they would say nothing."""

_SHARE_BY_LOOK = {
    **{5: 0.2, 6: 0.15, 7: 0.15, 8: 0.1, 9: 0.05, 10: 0.05},
    **dict.fromkeys((15, 20, 30, 50, 100), 0.01),
}
"""A look after this many rounds has this share of the error rate. Only a budget reaches the later ones."""
LAST_SHARE = 1 - sum(_SHARE_BY_LOOK.values())
"""The test of rounds that ended for another reason than their result has the rest."""
_MAX_VAGUE_SHARE = 0.25
"""The rounds go on while more than this share of the judged time is in rows that say too little."""
_MIN_SAME_SHARE = 0.5


def share_of_look(rounds: int) -> float | None:
    """Returns the share of the error rate for a look after this many rounds, or None if there is no look."""
    return _SHARE_BY_LOOK.get(rounds)


def _is_suspect(outcome: Outcome) -> bool:
    """Says whether a change that has no verdict yet seems large enough to get one from further rounds."""
    low, high = outcome.rough_interval
    seems_changed = not low <= 1 <= high and max(outcome.ratio, 1 / outcome.ratio) > 1 + outcome.min_change
    return outcome.verdict == "inconclusive" and seems_changed


def _is_vague(outcome: Outcome) -> bool:
    low, high = outcome.rough_interval
    allowed = 1 + max(FOR_OPS.max_alike, outcome.min_change)
    return outcome.verdict == "inconclusive" and max(high, 1 / low) > allowed


def is_whole_known(whole: Outcome) -> bool:
    """Says whether the whole inference has a verdict."""
    return whole.verdict != "inconclusive"


def is_answer_known(whole: Outcome, rows: Iterable[tuple[Outcome, float]]) -> bool:
    """Says whether further rounds are unlikely to change the answer. Each row comes with its time."""
    rows = list(rows)
    if any(_is_suspect(outcome) for outcome, _ in rows):
        return False
    vague_ms = sum(ms for outcome, ms in rows if _is_vague(outcome))
    if vague_ms > _MAX_VAGUE_SHARE * sum(ms for _, ms in rows):
        return False
    if any(outcome.verdict in DECIDED for outcome, _ in rows):
        # A change in a few rows is an answer, even if it is lost in the whole.
        return not _is_suspect(whole._replace(min_change=END_TO_END.max_alike))
    # That no row has changed is an answer only once most of them are known to be the same.
    same_ms = sum(ms for outcome, ms in rows if outcome.verdict == "same")
    return is_whole_known(whole) and same_ms >= _MIN_SAME_SHARE * sum(ms for _, ms in rows)
