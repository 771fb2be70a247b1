"""Sums up a group of calls of one model, whether the hook logged them or a profile lists them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.runtime.hook.call_shapes import CallShapes
from opblame.runtime.hook.log_layout import bucket_of

Ranks = tuple[tuple[str, int], ...]
"""These are the name and the rank of each input."""


class FirstCall(NamedTuple):
    """The first call of a bin in one process."""

    nanoseconds: int
    has_compiled: bool


@dataclass(kw_only=True)
class CallGroup:
    """The calls of one bin, or of several that were merged."""

    bins: set[str]
    phase: str
    ranks: Ranks | None
    """It is None if the calls do not all have the same inputs. They then have no `lows` and `highs`."""
    lows: list[int]
    highs: list[int]
    calls: int
    total_ns: int
    fastest_ns: int
    slowest_ns: int
    size_sum: int
    histogram: Counter[int]
    first_calls: list[FirstCall] = field(default_factory=list)
    compiling_ns: int = 0
    hook_ns: int = 0

    @classmethod
    def of_call(cls, name: str, shapes: CallShapes, nanoseconds: int) -> "CallGroup":
        """Returns a group of one call."""
        return cls(
            bins={name},
            phase=shapes.phase,
            ranks=tuple((input_name, len(shape)) for input_name, shape in shapes.inputs),
            lows=shapes.dimensions,
            highs=shapes.dimensions,
            calls=1,
            total_ns=nanoseconds,
            fastest_ns=nanoseconds,
            slowest_ns=nanoseconds,
            size_sum=shapes.size,
            histogram=Counter([bucket_of(nanoseconds)]),
        )

    @property
    def mean_size(self) -> float:
        """Gives the mean of the calls' `CallShapes.size`."""
        return self.size_sum / self.calls

    def merge(self, other: "CallGroup") -> None:
        """Adds the calls of another group."""
        if self.ranks != other.ranks:
            self.ranks = None
            self.lows = self.highs = []
        self.lows = list(map(min, self.lows, other.lows))
        self.highs = list(map(max, self.highs, other.highs))
        self.bins |= other.bins
        self.calls += other.calls
        self.total_ns += other.total_ns
        self.fastest_ns = min(self.fastest_ns, other.fastest_ns)
        self.slowest_ns = max(self.slowest_ns, other.slowest_ns)
        self.size_sum += other.size_sum
        self.histogram.update(other.histogram)
        self.first_calls += other.first_calls
        self.compiling_ns += other.compiling_ns
        self.hook_ns += other.hook_ns
