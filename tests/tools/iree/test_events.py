"""Matching submissions to regions of the schedule, on made-up events."""

from opblame.model.compilation import Launch
from opblame.model.timing import Span
from opblame.tools.iree.schedule import Region, Schedule
from opblame.tools.iree.submissions import Dispatch, Matcher, Submission


def matcher(kernels, regions):
    launches = [Launch("", "", kernel, (index,), "exact") for index, kernel in enumerate(kernels)]
    return Matcher(Schedule(launches, [Region(1, looped, members) for looped, members in regions]))


def launches_of(found, buffers):
    submissions = [Submission(buffer, 0, 1, [Dispatch(0, 0, 1, "k")]) for buffer in buffers]
    return [span.launch for span in found.spans(submissions)]


def test_a_fill_gets_the_gap_between_its_neighbours():
    submission = Submission(1, 0, 100, [Dispatch(0, 5, 30, "k"), Dispatch(3, 50, 90, "k")])
    spans = matcher(["k", None, "k", None], [(False, [0, 1, 2, 3])]).spans([submission])
    assert spans == [Span(0, 5, 30), Span(1, 30, 50), Span(2, 50, 90), Span(3, 90, 100)]


def test_equal_regions_are_told_apart_by_order():
    assert launches_of(matcher("kk", [(False, [0]), (False, [1])]), [7, 8]) == [0, 1]
    assert launches_of(matcher("kk", [(True, [0]), (False, [1])]), [7, 7, 7, 8]) == [0, 0, 0, 1]


def test_equal_branches_get_no_node_rather_than_a_wrong_one():
    found = matcher("kk", [(False, [0]), (False, [1])])
    assert launches_of(found, [8]) == [2]
    assert "cannot tell which node" in found.notes[0]
    assert launches_of(matcher("kk", [(True, [0]), (True, [1])]), [8, 7, 8]) == [2, 2, 2]
