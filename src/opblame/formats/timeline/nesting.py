"""Finds the ranges of a thread that enclose some moments, such as those of its launch calls."""

from typing import NamedTuple

import numpy as np

from opblame.formats.timeline.columns import Numbers

NOTHING = -1


class Nesting(NamedTuple):
    """This is the tree of those ranges that enclose a moment. Its members are counted from 0."""

    ranges: Numbers
    """Each member is the range at this position of the given ones. A parent comes before its children."""
    parents: list[int]
    """This member is directly around each one. It is `NOTHING` for an outermost one."""
    innermost: Numbers
    """This member is directly around each moment, or `NOTHING` is."""


def nest(starts: Numbers, ends: Numbers, moments: Numbers) -> Nesting:
    """A range encloses a moment from its start until before its end. Of equal ones, the first is outside."""
    by_time = np.argsort(moments, kind="stable")
    sorted_moments = moments[by_time]
    ranges = np.flatnonzero(np.searchsorted(sorted_moments, starts) < np.searchsorted(sorted_moments, ends))
    ranges = ranges[np.lexsort((-ends[ranges], starts[ranges]))]
    firsts = np.searchsorted(sorted_moments, starts[ranges]).tolist()
    stops = np.searchsorted(sorted_moments, ends[ranges]).tolist()

    innermost = np.full(len(moments), NOTHING)
    parents = []
    open_members = [NOTHING]
    open_stops = [len(moments)]
    for member, (first, stop) in enumerate(zip(firsts, stops, strict=True)):
        # This also closes a range that only overlaps this one, as rounded time stamps can make it do.
        while open_stops[-1] < stop:
            open_stops.pop()
            open_members.pop()
        parents.append(open_members[-1])
        open_members.append(member)
        open_stops.append(stop)
        innermost[first:stop] = member

    in_given_order = np.empty_like(innermost)
    in_given_order[by_time] = innermost
    return Nesting(ranges, parents, in_given_order)
