"""Unions, differences and nesting of intervals agree with a count of every nanosecond."""

import numpy as np
import pytest

from opblame.formats.timeline.intervals import Intervals
from opblame.formats.timeline.nesting import NOTHING, nest


def random_intervals(seed, count=12):
    generator = np.random.default_rng(seed)
    starts = generator.integers(0, 100, count)
    return starts, starts + generator.integers(0, 15, count)


def points(starts, ends):
    return {point for start, end in zip(starts, ends, strict=True) for point in range(start, end)}


@pytest.mark.parametrize("seed", range(20))
def test_union_overlap_and_difference(seed):
    first, second = random_intervals(seed), random_intervals(seed + 100)
    union = Intervals.union(*first)
    assert (points(*union), union.length) == (points(*first), len(points(*first)))
    assert union.overlap(*second).tolist() == [
        len(points(*first) & set(range(start, end))) for start, end in zip(*second, strict=True)
    ]
    assert points(*union.without(Intervals.union(*second))) == points(*first) - points(*second)


def test_a_point_lies_in_a_range_from_its_start_up_to_its_end():
    starts, ends = np.array([10, 0, 10, 50]), np.array([20, 40, 30, 60])
    nesting = nest(starts, ends, np.array([0, 10, 20, 30, 40, 59]))
    found = [None if each == NOTHING else nesting.ranges[each] for each in nesting.innermost]
    assert found == [1, 0, 2, 1, None, 3]
