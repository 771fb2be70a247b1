"""Exact answers on made-up timings; `made_up.py` has the numbers."""

import pytest
from made_up import CODE, FMA, LAUNCHES, MS
from pytest import approx
from support import assert_conserved, assert_conserved_everywhere, by_node

from opblame import OpblameError
from opblame.build.launch_times import join_samples, launch_times, undisturbed
from opblame.model.timing import Inference, Sample, Span


def ms_of(result):
    return [row["ms"] for row in result["rows"]]


def test_a_shared_kernels_samples_go_to_the_launch_that_ran(toy):
    assert by_node(toy) == approx({"b/conv": 9, "a/conv": 3, "Add add +Mul": 2, "a/relu": 1, "b/relu": 1})


def test_a_launch_without_samples_stays_one_row_on_its_leading_line(toy):
    [row] = [row for row in toy.top("node")["rows"] if len(row["nodes"]) > 1]
    assert (row["nodes"], row["id"]) == (["add", "scale"], "launch:2")
    assert ms_of(toy.show("source")) == approx([3, 1, 9, 1, 2, 0])
    assert "includes the nodes fused with it" in toy.blame("scale")["notes"][0]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("launch", {"launch:1": 10, "launch:0": 4, "launch:2": 2}),
        ("kernel", {"kernel:conv": 14, "kernel:add_7_mul": 2}),
        ("type", {"type:Conv": 14, "type:Add": 2}),
        ("scope", {"scope:b": 10, "scope:a": 4, "scope:(no scope)": 2}),
    ],
)
def test_groupings_and_their_ids(toy, by, expected):
    top = toy.top(by)
    assert {row["id"]: row["ms"] for row in top["rows"]} == approx(expected)
    assert top["unattributed_ms"] == approx(4)
    assert {id_: toy.blame(id_)["ms"] for id_ in expected} == approx(expected)


def test_time_on_each_stage(toy):
    assert ms_of(toy.show("own")) == approx([0, 3, 1, 0, 9, 1, 0, 2, 0])
    assert ms_of(toy.show("merged")) == approx([12, 2, 2, 0, 0, 0])
    asm = toy.show("asm")
    assert ms_of(asm) == approx([0, 2, 9, 0, 2, 0, 0])
    assert asm["unattributed_ms"] == approx(4 + 2 + 1)
    assert_conserved_everywhere(toy)


def test_a_partial_stage_reports_the_rest_as_elsewhere(toy):
    shown = toy.show("tile")
    assert ms_of(shown) == approx([0, 12, 2])
    assert (shown["elsewhere_ms"], shown["unattributed_ms"]) == approx((2, 4))


def test_the_way_back_through_a_merge_is_inferred_for_all_but_the_first_user(toy):
    top = toy.top("node")
    bases = {row["name"]: row["basis"] for row in top["rows"]}
    assert (bases["a/conv"], bases["b/conv"], bases["a/relu"]) == ("exact", "inferred", "inferred")
    assert top["basis_ms"] == approx({"exact": 5, "inferred": 11, "guessed": 0})


def test_node_cuts_the_time_as_well_as_the_lines(toy):
    shown = toy.show("asm", node="a/conv", ir="source")
    assert ms_of(shown) == approx([0, 0, 3, 0])
    assert {(*row["nodes"], row["ir"]["line"]) for row in shown["rows"]} == {("a/conv", 1)}
    assert {row["ir"]["line"] for row in toy.show("asm", node="b/conv", ir="source")["rows"]} == {3}
    assert_conserved(shown)


def test_a_cut_counts_as_elsewhere(toy):
    assert toy.top(limit=1)["elsewhere_ms"] == approx(6)
    assert_conserved(toy.top(limit=1))
    assert_conserved(toy.show("asm", limit=2))


def test_blame_of_a_node(toy):
    blamed = toy.blame("b/conv")
    loop = blamed["hot_loop"]
    assert (blamed["ms"], loop["ms"], loop["launch_ms"]) == approx((9, 8, 10))
    assert (loop["scalar"], loop["is_loop"]) == (True, True)
    assert loop["mix"] == {"load": 1, "multiply-add": 1, "branch": 1}
    assert blamed["launches"][0]["shares_kernel_with"] == ["launch:0"]
    assert [(step["stage"], step["fused_with"]) for step in blamed["story"]["steps"]] == [
        ("3-tile", ["b/relu"])
    ]
    relu = toy.blame("b/relu")["hot_loop"]
    assert (relu["vector_bits"], relu["is_loop"]) == (256, False)


@pytest.mark.parametrize("address", [FMA, FMA + 2])
def test_blame_of_an_address_names_every_user_by_time(toy, address):
    blamed = toy.blame(hex(address))
    assert [(*share["nodes"], share["ms"]) for share in blamed["shares"]] == [("b/conv", 6), ("a/conv", 3)]
    way = [(row["stage"], row["line"]) for row in blamed["trace"]]
    assert way == [("source", 3), ("own", 5), ("merged", 1), ("asm", 3)]


def test_an_address_with_no_line_and_no_samples_leads_to_its_kernels_launches(toy):
    blamed = toy.blame("0x113")
    assert (blamed["ms"], blamed["nodes"]) == (0, ["a/conv", "a/relu", "b/conv", "b/relu"])
    assert [launch["id"] for launch in blamed["launches"]] == ["launch:0", "launch:1"]


def test_blame_of_a_line_goes_both_ways(toy):
    way = [(row["stage"], row["line"]) for row in toy.blame("own:3")["trace"]]
    assert way == [("source", 2), ("own", 3), ("merged", 2), ("asm", 5)]
    assert toy.blame("3-tile:2")["nodes"] == ["b/conv", "a/conv"]
    assert toy.blame("source:3")["name"] == "b/conv"
    assert toy.blame("add_7")["name"] == "add_7_mul"


def test_diff_and_passes(toy):
    rows = toy.show("3", diff=True)["rows"]
    assert [row["change"] + row["text"] for row in rows] == ["-conv", "+for", "+fma", " max"]
    assert toy.passes()["lost_most"] == [{"name": "tile", "origins_lost": 2, "stages": ["3-tile"]}]
    assert [row["stage"] for row in toy.passes(node="b/conv")["rows"]] == ["source", "3-tile"]


@pytest.mark.parametrize(
    ("what", "words"),
    [
        ("b/con", "did you mean: b/conv"),
        ("0x114", "no instruction is at"),
        ("0x1", "no instruction is at"),
        ("own:10", "its lines are 1 to 9"),
        ("own:0", "has no line 0"),
        ("merge:1", "did you mean: merged"),
        ("launch:3", "no node, launch or kernel"),
    ],
)
def test_an_unknown_target_gets_a_next_step(toy, what, words):
    with pytest.raises(OpblameError, match=words):
        toy.blame(what)


def test_launches_that_overlap_share_the_overlap():
    inferences = [Inference(9, [Span(0, 0, 4 * MS), Span(1, 2 * MS, 8 * MS)]), Inference(9, [])]
    assert [(time.ms, time.calls) for time in launch_times(inferences, LAUNCHES[:2], [])] == [
        (1.5, 0.5),
        (2.5, 0.5),
    ]


def test_a_sample_during_two_launches_goes_to_the_one_whose_kernel_holds_it():
    inference = Inference(1, [Span(2, 10, 30), Span(0, 20, 40), Span(2, 50, 60)])
    samples = [Sample(time, 1, at) for time, at in [(5, FMA), (15, FMA), (25, FMA), (25, 0x120), (45, FMA)]]
    joined = join_samples(samples, [inference], LAUNCHES, CODE)
    assert [sample.launch for sample in joined.samples] == [None, 0, 2, None]
    assert joined.astray == 1


def test_only_far_outliers_count_as_disturbed():
    times = [10, 10.1, 9.9, 11, 12, 30]
    assert undisturbed(times) == [True] * 5 + [False]
    assert undisturbed([10, 30]) == [True, True]
