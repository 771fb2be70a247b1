"""Does the arithmetic of stretches of time, on whole columns at once."""

from typing import NamedTuple

import numpy as np

from opblame.formats.timeline.columns import Numbers


class Intervals(NamedTuple):
    """These stretches of time are in order, and none overlaps another."""

    starts: Numbers
    ends: Numbers

    @classmethod
    def union(cls, starts: Numbers, ends: Numbers) -> "Intervals":
        """Returns the time that at least one of any stretches covers."""
        if not len(starts):
            return cls(starts, ends)
        order = np.argsort(starts, kind="stable")
        starts = starts[order]
        reach = np.maximum.accumulate(ends[order])
        follows_gap = starts[1:] > reach[:-1]
        return cls(starts[np.append(True, follows_gap)], reach[np.append(follows_gap, True)])

    @property
    def length(self) -> int:
        """Gives the time that they cover."""
        return int((self.ends - self.starts).sum())

    def overlap(self, starts: Numbers, ends: Numbers) -> Numbers:
        """Returns how much of each of some other stretches they cover."""
        return np.subtract(self._covered_before(ends), self._covered_before(starts))

    def _covered_before(self, moments: Numbers) -> Numbers:
        if not len(self.starts):
            return np.zeros(len(moments), np.int64)
        sums = np.append(0, np.cumsum(self.ends - self.starts))
        begun = np.searchsorted(self.starts, moments)
        still_to_come = np.where(begun > 0, self.ends[begun - 1] - moments, 0).clip(min=0)
        covered: Numbers = sums[begun] - still_to_come
        return covered

    def without(self, other: "Intervals") -> "Intervals":
        """Returns the time that they cover and the others do not."""
        if not len(self.starts):
            return self
        # What is left is the gaps in the union of the others and of these ones' own gaps.
        own_gap_starts = np.append(self.starts[0] - 1, self.ends)
        own_gap_ends = np.append(self.starts, self.ends[-1] + 1)
        is_near = (other.ends > self.starts[0]) & (other.starts < self.ends[-1])
        taken = Intervals.union(
            np.append(own_gap_starts, other.starts[is_near]), np.append(own_gap_ends, other.ends[is_near])
        )
        return Intervals(taken.ends[:-1], taken.starts[1:])


def union_lengths(starts: Numbers, ends: Numbers, groups: Numbers, group_count: int) -> Numbers:
    """Returns, for each group from 0 on, the time that at least one of its stretches covers."""
    order = np.lexsort((starts, groups))
    starts, ends, groups = starts[order], ends[order], groups[order].astype(np.int64)
    # One running maximum serves all groups, if the keys of each are above those of the groups before it.
    sorted_ends = np.sort(ends)
    group_floor = groups * len(ends)
    reach = sorted_ends[np.maximum.accumulate(group_floor + np.searchsorted(sorted_ends, ends)) - group_floor]
    follows_own_group = groups[1:] == groups[:-1]
    starts[1:] = np.where(follows_own_group, np.maximum(starts[1:], reach[:-1]), starts[1:])
    return np.bincount(groups, (ends - starts).clip(min=0), group_count)


def outermost(starts: Numbers, ends: Numbers) -> Numbers:
    """Returns the positions of the stretches that start inside no other, in the order of time."""
    order = np.lexsort((-ends, starts))
    is_outermost = np.ones(len(order), bool)
    is_outermost[1:] = starts[order][1:] >= np.maximum.accumulate(ends[order])[:-1]
    return order[is_outermost]
