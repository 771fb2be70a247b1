"""Which parts fold into a layer, which instance stands out, and what a pattern names. Times are invented."""

import pytest
from made_up_lines import MadeUpNode, printed, write
from support import assert_conserved, cli

import opblame
from opblame.api.first_screen import first_screen
from opblame.store.reader import CaptureFile
from opblame.views.blame import draw_blame
from opblame.views.top import draw_top

BLOCK = {"attention/query/MatMul": 1.0, "attention/Softmax": 0.5, "fc1/MatMul": 4.0, "fc2/MatMul": 3.0}


def capture(path, times):
    """Each node is named like an export's, with its type last, and has a launch of its own."""
    nodes = {}
    for name in times:
        scope, _, kind = name.rpartition("/")
        nodes[name] = MadeUpNode(kind.partition("_")[0], scope=scope)
    return write(path, nodes, times)


def blocks(count=6, scope="/encoder/layer.{}", changed=None):
    times = {f"{scope.format(index)}/{name}": ms for index in range(count) for name, ms in BLOCK.items()}
    return {"/embed/Gather": 0.25, **times, **(changed or {})}


def repeats(run):
    return {row["name"]: row["repeats"] for row in run.top("layer")["rows"]}


@pytest.fixture
def encoder(tmp_path):
    return capture(tmp_path / "run.opb", blocks(changed={"/encoder/layer.4/fc2/MatMul": 6.0}))


def test_a_layer_is_one_row_with_its_count_and_spread(encoder):
    result = encoder.top("layer")
    assert_conserved(result)
    assert [(row["name"], row["repeats"], row["ms"]) for row in result["rows"]] == [
        ("/encoder/layer.*/fc1", 6, 24),
        ("/encoder/layer.*/fc2", 6, 21),
        ("/encoder/layer.*/attention/query", 6, 6),
        ("/encoder/layer.*/attention", 6, 3),
        ("/embed", 1, 0.25),
    ]
    assert result["rows"][1]["spread"] == {"min_ms": 3, "median_ms": 3, "max_ms": 6}


def test_only_an_instance_that_is_far_from_the_others_stands_out(encoder):
    result = encoder.top("layer")
    outliers = [outlier for row in result["rows"] for outlier in row["outliers"]]
    assert outliers == [{"name": "/encoder/layer.4/fc2", "ms": 6, "ratio": 2, "why": None}]
    assert "/encoder/layer.4/fc2 takes 6.00 ms, 2.00x the median of the 6" in printed(draw_top, result)


@pytest.mark.parametrize("times", [(3, 3, 3, 3, 3, 3.9), (1, 2, 3, 4, 5, 6), (3, 9)])
def test_a_small_difference_of_sums_or_a_wide_spread_has_no_outlier(tmp_path, times):
    changed = {f"/encoder/layer.{index}/fc2/MatMul": ms for index, ms in enumerate(times)}
    run = capture(tmp_path / "run.opb", blocks(len(times), changed=changed))
    assert [row["outliers"] for row in run.top("layer")["rows"]] == [[]] * 5


@pytest.mark.parametrize(
    ("series", "stands_out"),
    [([6, 6, 6, 6, 6], True), ([3.3, 3.3, 3.3, 3.3, 16.8], False), ([3, 3, 8, 8, 8], False)],
)
def test_an_instance_that_was_only_interrupted_does_not_stand_out(encoder, monkeypatch, series, stands_out):
    def launch_series(capture):
        times = capture.launch_times
        return {index: series if time.ms == 6 else [time.ms] * 5 for index, time in enumerate(times)}

    monkeypatch.setattr(CaptureFile, "launch_series", launch_series)
    assert any(row["outliers"] for row in encoder.top("layer")["rows"]) == stands_out


def test_an_outlier_with_another_op_says_so(tmp_path):
    run = capture(tmp_path / "run.opb", blocks(changed={"/encoder/layer.2/attention/Pow": 5.0}))
    [outlier] = run.blame("/encoder/layer.*/attention")["layer"]["outliers"]
    assert (outlier["name"], outlier["why"]) == ("/encoder/layer.2/attention", "it also has Pow")


@pytest.mark.parametrize(
    ("scope", "pattern"),
    [
        ("model/h/{}", "model/h/*"),
        ("block{}", "block*"),
        ("/net/blocks[{}]", "/net/blocks[*]"),
        ("/blocks/blocks.{0}/blocks.{0}.0", "/blocks/blocks.*/blocks.*.0"),
    ],
)
def test_each_spelling_of_an_index_folds_and_can_be_blamed(tmp_path, scope, pattern):
    run = capture(tmp_path / "run.opb", blocks(12, scope))
    assert repeats(run)[f"{pattern}/fc1"] == repeats(run)[f"{pattern}/fc2"] == 12
    assert run.blame(f"{pattern}/fc1")["ms"] == run.blame(f"{pattern}/fc1/MatMul")["ms"] == 48


def test_the_first_of_a_series_may_lack_its_index(tmp_path):
    times = {f"{block}/{name}": 1.0 for block in ("cell", "cell_1", "cell_2") for name in BLOCK}
    assert repeats(capture(tmp_path / "run.opb", times))["cell_*/fc1"] == 3


def test_modules_that_a_trace_numbers_through_the_model_are_told_apart_by_their_order(tmp_path):
    times = {f"Block_{block}/Linear_{2 * block + at}/MatMul": 1.0 + at for block in range(4) for at in (0, 1)}
    rows = capture(tmp_path / "run.opb", times).top("layer")["rows"]
    assert [(row["name"], row["ms"]) for row in rows] == [
        ("Block_*/Linear_* like Linear_1", 8),
        ("Block_*/Linear_* like Linear_0", 4),
    ]


def test_numbers_alone_make_no_repeat(tmp_path):
    times = {"fc1/MatMul": 1.0, "fc2/MatMul": 2.0, "MatMul_1": 1.0, "MatMul_2": 1.0, "MatMul_3": 1.0}
    assert set(repeats(capture(tmp_path / "run.opb", times)).values()) == {1}


def test_a_rows_id_and_its_name_are_blamed_for_its_time(encoder):
    for row in encoder.top("layer")["rows"]:
        assert encoder.blame(row["id"])["ms"] == row["ms"]
    result = encoder.blame("/encoder/layer.*/attention")
    assert (result["kind"], result["ms"], result["layer"]["repeats"]) == ("layer", 3, 6)
    assert "take another 6 ms; scope:/encoder/layer.*/attention has all" in result["notes"][-1]
    assert "stands out: 2.00x" in printed(draw_blame, encoder.blame("/encoder/layer.*/fc2"))


@pytest.mark.parametrize(
    ("pattern", "ms"),
    [
        ("scope:/encoder/layer.*/attention", 9),
        ("/encoder/layer.*/attention/*", 9),
        ("/encoder/layer.*", 54),
        ("/encoder/layer.*/fc*/MatMul", 45),
        ("*Softmax", 3),
    ],
)
def test_any_pattern_names_the_scopes_or_the_nodes_that_match(encoder, pattern, ms):
    assert encoder.blame(pattern)["ms"] == ms
    assert sum(row["ms"] for row in encoder.show("source", node=pattern)["rows"]) == ms


def test_passes_follows_the_slowest_node_of_a_pattern(encoder):
    assert "this is /encoder/layer.4/fc2/MatMul" in encoder.passes(node="/encoder/layer.*/fc2")["notes"][0]


def test_a_pattern_that_matches_nothing_suggests_a_layer(encoder):
    with pytest.raises(opblame.OpblameError, match="no layer, scope or node matches") as caught:
        encoder.blame("/encoder/layer.*/fc3")
    assert "/encoder/layer.*/fc" in caught.value.hint


def test_diff_has_a_row_for_each_layer(encoder, tmp_path):
    slower = {f"/encoder/layer.{index}/fc1/MatMul": 8.0 for index in range(6)}
    other = capture(tmp_path / "b.opb", blocks(changed=slower | {"/encoder/layer.4/fc2/MatMul": 6.0}))
    rows = opblame.diff(encoder, other, by="layer")["rows"]
    assert (rows[0]["name"], rows[0]["a_ms"], rows[0]["b_ms"]) == ("/encoder/layer.*/fc1", 24, 48)
    assert {row["name"] for row in rows} == set(repeats(encoder))
    assert "/encoder/layer.*/fc1" in cli("diff", encoder.path, other.path, "--by", "layer").stdout


def test_the_first_screen_has_layers_only_where_they_say_more(encoder, tmp_path):
    assert first_screen(encoder)["by"] == "layer"
    assert first_screen(capture(tmp_path / "two.opb", blocks(2)))["by"] == "launch"
    assert (
        first_screen(capture(tmp_path / "one.opb", blocks(changed={"/embed/Gather": 500})))["by"] == "launch"
    )
    assert encoder.top()["by"] == "launch"
