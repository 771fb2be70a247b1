"""Makes the rows of a comparison and pools the small ones, for both `diff` and `compare`.

The two commands reach their verdicts with different statistics. All else about a row is here.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple, TypeVar

from opblame.analysis.results.changes import Change, DiffSide, Verdict
from opblame.model.capture import About

MIN_SHARE = 0.005
"""A row with less than this share of the time is small, and is pooled with others of its type."""

TOO_SMALL = "it is too small to judge alone"
"""The `why` of a small row."""

ONE_SIDED = "it could not be matched to nodes, so the other side may do its work elsewhere"
"""The `why` of a row of unmatched launches that only one side has."""

DOUBTFUL = "its nodes may not do the same work on both sides"
"""The `why` of a row whose alignment is in doubt."""

AnyRow = TypeVar("AnyRow", bound=Change)


class Totals(NamedTuple):
    """The whole time of each side."""

    a_ms: float
    b_ms: float

    def share(self, row: Change) -> float:
        """Returns the row's share of the time, on the side where that share is larger."""
        return max(row["a_ms"] / (self.a_ms or 1), row["b_ms"] / (self.b_ms or 1))

    def is_small(self, row: Change) -> bool:
        """Says whether the row has too little of the time to be judged alone."""
        return row["a_ms"] / (self.a_ms or 1) < MIN_SHARE and row["b_ms"] / (self.b_ms or 1) < MIN_SHARE


class Pool(NamedTuple):
    """Small rows of one type, which are judged as one."""

    name: str
    type: str
    members: list[int]
    """The indexes of the rows."""


def new_row(
    name: str, op_type: str, a_ms: float, b_ms: float, a_calls: float = 1, b_calls: float = 1
) -> Change:
    """Returns a row that has its times, and no verdict yet."""
    ratio = None
    if a_ms and a_calls and b_calls:
        ratio = (b_ms / b_calls) / (a_ms / a_calls)
    return {
        "name": name,
        "type": op_type,
        "nodes": [],
        "a_ms": a_ms,
        "b_ms": b_ms,
        "a_calls": a_calls,
        "b_calls": b_calls,
        "ratio": ratio,
        "verdict": "inconclusive",
        "interval": None,
        "why": None,
        "causes": [],
    }


def runs_on_both_sides(row: Change) -> bool:
    """Says whether both A and B made calls of the row."""
    return bool(row["a_calls"] and row["b_calls"])


def mark_inconclusive(row: Change, why: str) -> None:
    """Replaces the row's verdict with `inconclusive`, and gives the reason."""
    row["verdict"] = "inconclusive"
    row["why"] = why


def mark_one_sided(row: Change, is_unmatched: bool) -> None:
    """Gives its verdict to a row that only one side ran."""
    if is_unmatched:
        mark_inconclusive(row, ONE_SIDED)
    elif row["b_calls"]:
        row["verdict"] = "added"
    else:
        row["verdict"] = "removed"


def pool_small_rows(rows: Sequence[Change], candidates: Iterable[int], totals: Totals) -> list[Pool]:
    """Pools by type those of the candidates that are small. A row that is alone in its type gets no pool."""
    by_type: dict[str, list[int]] = {}
    for index in candidates:
        row = rows[index]
        if totals.is_small(row):
            by_type.setdefault(row["type"], []).append(index)
    return [
        Pool(f"{len(members):,} small of type {op_type}", op_type, members)
        for op_type, members in by_type.items()
        if len(members) > 1
    ]


def by_time_lost(rows: Iterable[AnyRow]) -> list[AnyRow]:
    """Sorts the rows, with the one in which B loses most time first."""
    return sorted(rows, key=lambda row: row["a_ms"] - row["b_ms"])


def count_verdicts(rows: Iterable[Change]) -> dict[Verdict, int]:
    """Returns how many rows have each verdict."""
    return dict(Counter(row["verdict"] for row in rows))


def describe_side(runs: Sequence[About]) -> DiffSide:
    """Describes one side of a comparison. Its times are the means of its runs."""
    return {
        "names": [run.model for run in runs],
        "label": None,
        "setup": runs[0].setup,
        "versions": runs[0].versions,
        "total_ms": fmean(run.total_ms for run in runs),
        "latency_ms": fmean(run.latency_ms or 0 for run in runs) or None,
        "call_overhead_ms": runs[0].call_overhead_ms,
    }


def weighted_median(weighted_values: Iterable[tuple[float, float]]) -> float | None:
    """Returns the median of some values, each of which comes with its weight; None if there are none."""
    ordered = sorted(weighted_values)
    remaining = sum(weight for _, weight in ordered) / 2
    for value, weight in ordered:
        remaining -= weight
        if remaining <= 0:
            return value
    return None
