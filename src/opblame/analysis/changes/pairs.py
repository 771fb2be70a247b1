"""Holds what `diff` compares: one op or group of launches as it was measured on two sides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from opblame.analysis.results.changes import Cause, Verdict

MIN_STEADY_INFERENCES = 3
"""A run needs this many inferences, or its fastest time says too little."""


class Measure(NamedTuple):
    """The times of one op or group of launches in one run."""

    ms: float
    """The time of all its calls."""
    calls: float
    fastest_ms: float
    """The time of its fastest call."""
    typical_ms: float
    """The time of its median call."""
    first_ms: float
    """The time of its first call."""
    is_steady: bool
    """Whether it has enough calls after the first. If not, the fastest and the median may be first calls."""


def combine(parts: Sequence[Measure], weights: Sequence[float] | None = None) -> Measure:
    """Combines several measures into one.

    The times of a single call are weighted means. By default each part weighs as much as it has calls.
    """
    if len(parts) == 1:
        return parts[0]
    calls = [part.calls for part in parts]
    weights = weights or calls
    ms = sum(part.ms for part in parts)
    unsteady_ms = [part.ms for part in parts if not part.is_steady]
    return Measure(
        ms=ms,
        calls=sum(calls),
        fastest_ms=fmean([part.fastest_ms for part in parts], weights),
        typical_ms=fmean([part.typical_ms for part in parts], weights),
        first_ms=fmean([part.first_ms for part in parts], weights),
        is_steady=not unsteady_ms or sum(unsteady_ms) < ms / 2,
    )


@dataclass(slots=True)
class Pair:
    """One op or group of launches, with its measures on both sides. It becomes a row of `diff`."""

    name: str
    type: str
    a: list[Measure]
    """A measure for each of A's runs in which it ran."""
    b: list[Measure]
    """A measure for each of B's runs in which it ran."""
    causes: list[Cause] = field(default_factory=list)
    """The differences in this pair, without those of the whole run."""
    nodes: list[str] = field(default_factory=list)
    is_mixed: bool = False
    """Whether it runs in several ways whose mix changed, which alone would move its time per call."""
    verdict: Verdict = "inconclusive"
    is_unmatched: bool = False
    """Whether its launches are not matched to nodes, so that a side without it may do its work elsewhere."""
    is_doubtful: bool = False
    """Whether the sides may not do the same work in it, so that it gets no verdict."""
    launches: tuple[list[int], list[int]] | None = None
    """It has these launches in A's first run and in B's last. For logs they are operations."""

    def page_fault_ms(self) -> float:
        """Returns what each call of one process can lose to page faults on its result, with no change."""
        return 0.0

    @property
    def is_changed(self) -> bool:
        """Says whether anything but the number of calls is known to differ between the sides."""
        # Most pairs have no cause, and the first test spares them a generator.
        return bool(self.causes) and any(cause["kind"] != "calls" for cause in self.causes)


def _no_causes(pair: Pair) -> list[Cause]:
    return []


class Sides(NamedTuple):
    """All the pairs of two sides, and what is known of the sides as a whole."""

    pairs: list[Pair]
    causes: list[Cause]
    """The differences that concern every pair."""
    notes: list[str]
    in_depth: Callable[[Pair], list[Cause]] = _no_causes
    """Finds the causes that are only worth their cost for a pair that is slower or faster."""
    added_nodes: Sequence[str] = ()
    removed_nodes: Sequence[str] = ()
    outside_ms: float = 0.0
    """How much the time outside all launches grew, beyond noise."""
    by: str = "node"
    """What a pair is, as `--by` names it."""


def differences(a: dict[str, str], b: dict[str, str]) -> list[Cause]:
    """Returns a cause for each trait that differs. What only one side states is no known difference."""
    causes: list[Cause] = []
    for kind, a_value in a.items():
        b_value = b.get(kind)
        if a_value and b_value and a_value != b_value:
            causes.append({"kind": kind, "a": a_value, "b": b_value})
    return causes
