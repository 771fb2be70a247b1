"""The verdicts of `compare`, on invented times."""

from contextlib import closing

import made_up
import numpy as np
import pytest
from scipy import stats

from opblame.analysis.changes.comparison import Comparer, apply_gate
from opblame.analysis.changes.gate import NO_GATE, Gate
from opblame.analysis.changes.groups import Grouping
from opblame.analysis.changes.paired import END_TO_END, FOR_OPS, Standard, judge
from opblame.analysis.changes.round_times import RoundTimes
from opblame.analysis.changes.sequential import LAST_SHARE, MAX_ROUNDS, share_of_look
from opblame.model.capture import About
from opblame.model.compilation import Launch, Line, Listing, Node, Stage
from opblame.model.profile import Profile
from opblame.model.timing import LaunchTime
from opblame.store.reader import CaptureFile
from opblame.store.writer import CaptureWriter
from opblame.views.changes import as_markdown
from opblame.views.comparison import comparison_page

AGREE = {"agree": True, "rows": []}
TYPES = ["Conv"] * 10 + ["Add"] * 30
MS = np.array([5.0] * 10 + [0.1] * 30)


@pytest.fixture
def captured(tmp_path):
    """A capture of TYPES' nodes, n0 to n39. A launch is its nodes, or a type and the nodes that it serves."""
    opened = []

    def make(launches=None, setup="toy"):
        path = tmp_path / f"{len(opened)}.opb"
        made = [
            Launch("", each[0], "move", each[1:], "inferred", True)
            if isinstance(each[0], str)
            else Launch("", TYPES[each[0]], "plain", each, "exact")
            for each in launches or [(index,) for index in range(len(TYPES))]
        ]
        with CaptureWriter(path, About("toy.onnx", "0" * 64, "toy", setup, "")) as writer:
            writer.add_nodes(
                [Node(f"n{i}", kind, i + 1, f"/block.{i % 10}/{kind}") for i, kind in enumerate(TYPES)]
            )
            writer.add_stage(Stage("source", "source", "source"), Listing([Line(kind) for kind in TYPES]))
            writer.add_profile(made, Profile(len(made), [LaunchTime(1.0, 1.0)] * len(made)))
            writer.finish(path)
        opened.append(CaptureFile.open(path))
        return opened[-1]

    yield make
    for capture in opened:
        capture.close()


def rounds(a=MS, b=MS, count=10, seed=0, process=0.02, jitter=0.05):
    """The machine's speed drifts threefold, and each process has a speed of its own in each launch."""
    random, made = np.random.default_rng(seed), []
    for _ in range(count):
        machine = random.uniform(1, 3) * np.exp(random.normal(0, 0.03, (20, 1)))
        sides = []
        for ms in (a, b):
            noise = random.normal(0, process, len(ms)) + random.exponential(jitter, (20, len(ms)))
            times = ms * machine * np.exp(noise)
            sides.append(RoundTimes(times.sum(1) * 1.02, times, times.sum(1)))
        made.append(tuple(sides))
    return made


def compare_rounds(first, second, made, outputs):
    return Comparer(first, second).answer(made, outputs)


def gate_failures(result, *settings):
    apply_gate(result, Gate(*settings))
    return result["failures"]


def scaled(factors):
    return MS * np.array([factors.get(index, 1) for index in range(len(MS))])


def decided(result):
    rows = (*result["rows"], *result["pooled"])
    return {row["name"]: row["verdict"] for row in rows if row["verdict"] in ("slower", "faster")}


def test_a_planted_change_is_found_alone_and_its_interval_holds_it(captured):
    result = compare_rounds(captured(), captured(), rounds(b=scaled({3: 1.2, 7: 0.5})), AGREE)
    assert decided(result) == {"Conv n3": "slower", "Conv n7": "faster"}
    first, last = result["rows"][0], result["rows"][-1]
    assert first["nodes"] == ["n3"]
    assert first["interval"][0] < 1.2 < first["interval"][1] < 1.3
    assert last["interval"][0] < 0.5 < last["interval"][1]
    assert result["end_to_end"]["verdict"] == "faster"
    assert result["end_to_end"]["ratio"] == pytest.approx(51.5 / 53, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("process", [0.02, 0.3])
def test_identical_sides_seldom_get_any_verdict_however_much_processes_differ(captured, process):
    capture = captured()
    results = [
        compare_rounds(capture, capture, rounds(seed=seed, process=process), AGREE) for seed in range(100)
    ]
    assert sum(bool(decided(result)) for result in results) <= (4 if process > 0.1 else 0)
    assert sum(result["end_to_end"]["verdict"] in ("slower", "faster") for result in results) <= 3


def test_one_slow_process_is_no_regression(captured):
    made = rounds()
    made[4][1].launches[:, 3] *= 10
    result = compare_rounds(captured(), captured(), made, AGREE)
    assert not decided(result)
    assert (result["rows"][0]["verdict"], result["rows"][0]["why"]) == (
        "inconclusive",
        "the rounds vary too much",
    )


def test_small_ops_are_judged_pooled_by_type(captured):
    result = compare_rounds(
        captured(), captured(), rounds(b=scaled(dict.fromkeys(range(10, 40), 1.3))), AGREE
    )
    assert decided(result) == {"30 small of type Add": "slower"}
    assert result["pooled"][0]["nodes"] == [f"n{index}" for index in range(10, 40)]
    assert gate_failures(result, 25) == ["30 small of type Add is 30% slower"]
    assert not gate_failures(result, 35)


def test_a_fused_launch_meets_those_that_it_replaced_and_rows_add_up(captured):
    apart = [(0,), (10,), (11,), (1,), (2,)]
    fused = [("Reorder", 0, 1), (0, 10, 11), (1,), (3,)]
    made = rounds(np.array([5, 1, 1, 5, 2.0]), np.array([4, 5, 5, 3.0]), process=0, jitter=1e-9)
    result = compare_rounds(captured(apart), captured(fused, "toy,fuse=1"), made, AGREE)
    rows = {row["name"]: row for row in result["rows"]}
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "Conv n0 +Add +Add": "slower",
        "Conv n1": "same",
        "Conv n2": "removed",
        "Conv n3": "added",
        "outside any launch": "inconclusive",
    }
    assert rows["Conv n0 +Add +Add"]["paired_ratio"] == pytest.approx(9 / 7, 1e-3)
    assert rows["Conv n0 +Add +Add"]["causes"] == [
        {"kind": "fusion", "a": "Add x2 | Conv", "b": "Conv+Add+Add"},
        {"kind": "inserted", "a": "none", "b": "Reorder"},
        {"kind": "setup", "a": "toy", "b": "toy,fuse=1"},
    ]
    for index, side in enumerate("ab"):
        totals = [sides[index].totals for sides in made]
        assert sum(row[f"{side}_mean_ms"] for row in rows.values()) == pytest.approx(np.mean(totals))
        assert sum(row[f"{side}_ms"] for row in rows.values()) == pytest.approx(result[side]["total_ms"])
        assert result[side]["total_ms"] == pytest.approx(stats.gmean(np.median(totals, axis=1)), 1e-3)
    assert result["aligned"] == pytest.approx(26 / 31)


def test_a_launch_that_one_round_did_not_see_is_not_faster(captured):
    made = rounds()
    for _, b in made:
        b.launches[:, 3] = 0
    [row] = [
        row for row in compare_rounds(captured(), captured(), made, AGREE)["rows"] if row["nodes"] == ["n3"]
    ]
    assert (row["verdict"], row["why"]) == ("inconclusive", "it did not run in every process")


def test_a_change_within_the_clocks_step_gets_no_verdict(captured):
    two = [(0,), (1,)]
    made = rounds(np.array([0.004, 0.02]), np.array([0.0046, 0.02]), process=0, jitter=1e-9)
    row = compare_rounds(captured(two), captured(two), made, AGREE)["rows"][0]
    assert (row["verdict"], row["why"]) == ("inconclusive", "it is within the profiler's own error")


def test_one_round_decides_nothing(captured):
    result = compare_rounds(captured(), captured(), rounds(b=MS * 3, count=1), AGREE)
    assert set(result["counts"]) == {"inconclusive"}
    assert (result["end_to_end"]["verdict"], result["detectable"]) == ("inconclusive", None)
    assert "inconclusive" in as_markdown(comparison_page(result))


def test_the_headline_gives_the_whole_and_then_counts_the_slower_rows(captured):
    # One convolution doubles, and the other nine halve: 53 ms become 35.5, which is 33% less.
    changed = scaled({0: 2, **dict.fromkeys(range(1, 10), 0.5)})
    result = compare_rounds(captured(), captured(), rounds(b=changed, process=0, jitter=0), AGREE)
    headline = comparison_page(result).headline
    assert headline == "B is 33% faster overall (interval -33% to -33%). 1 of 41 rows is slower."


def test_two_noisy_rounds_ask_for_more_and_print_no_absurd_figure(captured):
    result = compare_rounds(captured(), captured(), rounds(count=2, process=0.3), AGREE)
    page = comparison_page(result)
    change = f"{result['end_to_end']['ratio'] - 1:+.1%}"
    assert (
        page.headline
        == f"B's time is {change}. Two rounds are too few for a verdict. Use --rounds 5 or more."
    )
    assert result["detectable"] > 1000
    assert not any("typical row" in line for line in page.closing)


def test_the_test_is_benjamini_and_hochbergs():
    random = np.random.default_rng(1)
    for _ in range(50):
        ratios = random.normal(random.choice([0, 0.1, 0.2], 30), 0.15, (8, 30))
        expected = stats.false_discovery_control(stats.ttest_1samp(ratios, 0).pvalue) <= 0.05
        outcomes = judge(ratios, Standard(0.05, 0, 0))
        assert [each.verdict != "inconclusive" for each in outcomes] == expected.tolist()
        assert [not each.interval[0] < 1 < each.interval[1] for each in outcomes] == expected.tolist()


@pytest.mark.parametrize("standard", [FOR_OPS, END_TO_END])
def test_a_change_of_the_detectable_size_is_found_about_four_times_in_five(standard):
    noise = np.random.default_rng(2).normal(0, 0.08, (300, 10, 1))
    size = np.median([judge(ratios, standard)[0].detectable for ratios in noise])
    found = [judge(ratios + np.log1p(size), standard)[0].verdict == "slower" for ratios in noise]
    assert 0.7 < np.mean(found) < 0.9


def test_equal_code_and_equal_passes_are_no_cause(tmp_path):
    path = made_up.write(tmp_path / "toy.opb")
    with closing(CaptureFile.open(path)) as a, closing(CaptureFile.open(path)) as b:
        b.about.setup = "toy,other=1"
        result = compare_rounds(a, b, rounds(np.array([4, 10, 2.0]), np.array([4, 20, 2.0])), AGREE)
    assert decided(result) == {"Conv b/conv +Relu": "slower"}
    assert result["first_pass"] is None
    assert [cause["kind"] for cause in result["rows"][0]["causes"]] == ["setup"]


def test_a_rows_times_ratio_and_rank_are_one_statistic_even_with_stalls(captured):
    made = rounds(b=scaled({3: 0.5, 4: 1.2}))
    for _, b in made:
        b.launches[:4, 13] += 9  # A fifth of the inferences stall here, and none of them stands out.
    result = compare_rounds(captured(), captured(), made, AGREE)
    for row in (*result["rows"], *result["pooled"], result["end_to_end"]):
        assert row["ratio"] == pytest.approx(row["b_ms"] / row["a_ms"])
        assert not row["interval"] or row["interval"][0] < row["ratio"] < row["interval"][1]
    assert (result["rows"][0]["name"], result["rows"][-1]["name"]) == ("Conv n4", "Conv n3")
    [stalled] = [row for row in result["rows"] if row["nodes"] == ["n13"]]
    assert stalled["ratio"] == pytest.approx(1, abs=0.1)
    assert stalled["b_mean_ms"] > 5 * stalled["a_mean_ms"]


def test_types_and_scopes_are_judged_with_their_own_intervals(captured):
    made = rounds(b=scaled({12: 3, 22: 3, 32: 3}))

    def rows_by(*grouping):
        result = Comparer(captured(), captured(), grouping=Grouping(*grouping)).answer(made, AGREE)
        assert sum(row["b_ms"] for row in result["rows"]) == pytest.approx(result["b"]["total_ms"])
        return {row["name"]: row for row in result["rows"] if row["nodes"]}

    by_type = rows_by("type")
    assert {name: row["verdict"] for name, row in by_type.items()} == {"Add": "slower", "Conv": "same"}
    assert by_type["Add"]["interval"][0] < 1.2 < by_type["Add"]["interval"][1]
    by_scope = rows_by("scope")
    assert [name for name, row in by_scope.items() if row["verdict"] == "slower"] == ["/block.2/Add"]
    assert all(row["interval"] for row in by_scope.values())
    assert rows_by("scope", 1)["/block.2"]["ratio"] == pytest.approx(5.9 / 5.3, abs=0.02)


def test_the_gate_on_the_total_lets_a_slower_row_of_a_faster_model_pass(captured):
    changed = scaled({0: 2, **dict.fromkeys(range(1, 10), 0.5)})
    result = compare_rounds(captured(), captured(), rounds(b=changed, process=0, jitter=0), AGREE)
    assert gate_failures(result, 5) == ["Conv n0 is 100% slower"]
    assert as_markdown(comparison_page(result)).startswith("### FAIL: B is 33% faster overall")
    assert gate_failures(result, 5, True) == []
    assert as_markdown(comparison_page(result)).startswith("### PASS: B is 33% faster overall")
    gate_failures(result)
    assert as_markdown(comparison_page(result)).startswith("### B is 33% faster overall")


def test_noise_fails_a_gate_only_on_request_and_only_if_it_could_hide_too_much(captured):
    noisy = compare_rounds(captured(), captured(), rounds(count=4, seed=1, process=0.3), AGREE)
    assert gate_failures(noisy, 5) == []
    for is_total_only in (False, True):
        [failure] = gate_failures(noisy, 0, is_total_only, True)
        assert failure.startswith("the run is too noisy to decide")
    assert gate_failures(noisy, 1000, False, True) == []
    assert gate_failures(compare_rounds(captured(), captured(), rounds(), AGREE), 0, False, True) == []


def until_known(comparer, made, gate=NO_GATE):
    for count in range(1, len(made) + 1):
        share = share_of_look(count)
        if share and comparer.knows_answer(made[:count], share, gate):
            return comparer.answer(made[:count], AGREE, share)
    return comparer.answer(made, AGREE, LAST_SHARE)


def test_the_looks_and_the_end_share_one_error_rate():
    assert sum(share_of_look(count) or 0 for count in range(1000)) + LAST_SHARE == pytest.approx(1)


def test_the_rounds_end_early_for_a_clear_change_and_go_on_in_noise(captured):
    comparer = Comparer(captured(), captured())
    clear = until_known(comparer, rounds(b=scaled({3: 2}), count=MAX_ROUNDS))
    assert (decided(clear), clear["rounds"] <= 5) == ({"Conv n3": "slower"}, True)
    assert until_known(comparer, rounds(count=MAX_ROUNDS, process=0.3))["rounds"] == MAX_ROUNDS


def test_a_large_change_does_not_end_the_rounds_before_a_smaller_one_is_decided(captured):
    made = rounds(b=scaled({3: 3, 5: 1.15}), count=MAX_ROUNDS)
    assert decided(until_known(Comparer(captured(), captured()), made)).keys() == {"Conv n3", "Conv n5"}


@pytest.mark.slow
def test_stopping_early_keeps_the_error_rate(captured):
    comparer = Comparer(captured(), captured())
    results = [until_known(comparer, rounds(count=MAX_ROUNDS, seed=seed, process=0.3)) for seed in range(100)]
    assert sum(bool(decided(result)) for result in results) <= 3
    assert sum(result["end_to_end"]["verdict"] in ("slower", "faster") for result in results) <= 3
