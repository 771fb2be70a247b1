"""One thing as it was measured on two sides, whatever it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from opblame.analysis.results.changes import Cause, Verdict

STEADY_INFERENCES = 3
"""With fewer, a run's fastest time says too little."""


class Measure(NamedTuple):
    """In one run. The last three are for one call."""

    ms: float
    calls: float
    fastest: float
    typical: float
    first: float
    steady: bool
    """Whether it has enough calls after the first. If not, `fastest` and `typical` may be first calls."""


def together(parts: Sequence[Measure], weights: Sequence[float] | None = None) -> Measure:
    """Several things as one. In the times of a call, each weighs as its calls do, or by `weights`."""
    if len(parts) == 1:
        return parts[0]
    ms, calls, *per_call, _ = zip(*parts, strict=True)
    fastest, typical, first = (fmean(column, weights or calls) for column in per_call)
    unsteady_ms = [part.ms for part in parts if not part.steady]
    return Measure(
        sum(ms), sum(calls), fastest, typical, first, not unsteady_ms or sum(unsteady_ms) < sum(ms) / 2
    )


@dataclass(slots=True)
class Pair:
    name: str
    type: str
    a: list[Measure]
    """For each run of that side in which it ran."""
    b: list[Measure]
    causes: list[Cause] = field(default_factory=list)
    """Its own, and not those of the whole run."""
    nodes: list[str] = field(default_factory=list)
    is_mixed: bool = False
    """Its time per call would move even if every way in which it runs kept its speed."""
    verdict: Verdict = "inconclusive"
    is_unsure: bool = False
    """A side that lacks it may do its work elsewhere."""

    def fault_ms(self) -> float:
        """What each call of one process can lose to page faults on its result, with no change at all."""
        return 0.0

    @property
    def is_changed(self) -> bool:
        return bool(self.causes) and any(cause["kind"] != "calls" for cause in self.causes)


class Sides(NamedTuple):
    pairs: list[Pair]
    causes: list[Cause]
    """Differences that concern every pair."""
    notes: list[str]
    in_depth: Callable[[Pair], list[Cause]] = lambda pair: []
    """More causes, for a pair that has a verdict."""
    added_nodes: Sequence[str] = ()
    removed_nodes: Sequence[str] = ()
    outside_ms: float = 0.0
    """What the time outside all launches grew by, beyond noise."""


def differences(a: dict[str, str], b: dict[str, str]) -> list[Cause]:
    """What only one side states is no known difference."""
    return [
        {"kind": kind, "a": a[kind], "b": b[kind]}
        for kind in a
        if a[kind] and b.get(kind) not in (a[kind], "", None)
    ]
