"""What could not be matched to a node is no fact: not inserted work, and no finding, cause or verdict."""

import json

import pytest
from ort_profiles import made_up_profile, op, ort_profile
from support import model, node, saved, tensor, weight

import opblame
from opblame.analysis.changes.comparison import Comparer
from opblame.analysis.changes.round_times import round_times
from opblame.api.run import file_of
from opblame.build.matching import Matcher
from opblame.model.graph import Graph, Op


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    """The installed release fuses it into FusedMatMul, BiasGelu and Softmax."""
    nodes = [node("Transpose", "x", "t", "flip", perm=[0, 2, 1]), node("MatMul", "x t", "m", "scores")]
    nodes += [
        node("Add", "m b", "a", "bias"),
        node("Gelu", "a", "g", "gelu"),
        node("Softmax", "g", "y", "soft"),
    ]
    proto = model(nodes, [tensor("x", [1, 4, 4])], [tensor("y", [1, 4, 4])], [weight("b", 4)], opset=20)
    return saved(proto, tmp_path_factory.mktemp("unmatched") / "net.onnx")


def real_ops(net):
    events = [each for each in json.loads(ort_profile(net, runs=1).read_text()) if each["cat"] == "Node"]
    return [{**each, "dur": 1000} for each in events]


@pytest.fixture
def captures(net, tmp_path):
    """Makes a capture of the installed release's ops, with others in place of the one in the middle."""
    ops, runs = real_ops(net), []

    def capture(middle=None, with_model=True, first_microseconds=1000):
        events = [{**ops[0], "dur": first_microseconds}, *(ops[1:-1] if middle is None else middle), ops[-1]]
        profile = made_up_profile(tmp_path / f"{len(runs)}.json", *[events] * 4)
        runs.append(
            opblame.import_files([profile, net] if with_model else [profile], tmp_path / f"{len(runs)}.opb")
        )
        return runs[-1]

    yield capture
    for run in runs:
        run.close()


OLD = [op("NewGelu", "NewGelu", 600, 19), op("Cast_token_3", "Cast", 400, 20)]


@pytest.mark.runtime
def test_a_launch_without_a_node_is_no_inserted_work(captures):
    run = captures(OLD)
    top = run.top()
    assert sorted(row["type"] for row in top["rows"] if not row["nodes"]) == ["Cast", "NewGelu"]
    assert not any(row["inserted"] for row in top["rows"])
    assert (top["findings"], list(top["nodes_not_run"])) == ([], ["absent"])
    assert {row["relation"] for row in run.beside("source")["rows"]} == {"kept", "unknown"}
    story = run.blame("gelu")["story"]
    assert (story["fate"].startswith("could not be matched"), story["steps"]) == (True, [])


@pytest.mark.runtime
@pytest.mark.parametrize("with_model", [True, False])
def test_another_release_gives_no_cause_verdict_or_change_of_memory(captures, with_model):
    old, new = captures(OLD, with_model), captures()
    for result in (opblame.diff(old, new, fail_above=1), opblame.diff(new, old, fail_above=1)):
        assert [(row["verdict"], row["causes"]) for row in result["rows"]] == [("same", [])] * len(
            result["rows"]
        )
        assert (result["peak"], result["failures"], result["added_nodes"] + result["removed_nodes"]) == (
            None,
            [],
            [],
        )
        assert any("by their names alone" in note for note in result["notes"])
        [rest] = [row for row in result["rows"] if row["type"] == "untied"]
        assert "gelu" in rest["nodes"]


@pytest.mark.runtime
def test_the_gate_still_sees_a_slow_down_in_what_is_not_matched(captures):
    slow = [op("NewGelu", "NewGelu", 6000, 19), OLD[1]]
    for a in (captures(), captures(OLD)):
        result = opblame.diff(a, captures(slow), fail_above=10)
        assert [row["b_ms"] > 5 for row in result["rows"] if row["verdict"] == "slower"] == [True]
        assert result["failures"]


@pytest.mark.runtime
def test_the_same_op_on_both_sides_gets_a_verdict_though_its_node_is_a_guess(captures):
    row = opblame.diff(captures(OLD), captures(OLD, first_microseconds=5000))["rows"][0]
    assert (row["nodes"], row["verdict"], row["causes"]) == (["scores"], "slower", [])


@pytest.mark.runtime
def test_an_unmatched_launch_on_one_side_is_not_added_but_its_time_counts(captures):
    more = [*OLD, op("Mystery", "Mystery", 2000, 21)]
    result = opblame.diff(captures(OLD), captures(more), fail_above=10)
    assert result["counts"] == {"same": 4, "inconclusive": 1}
    assert result["failures"] == ["the changes beyond noise add 67% to the total"]


@pytest.mark.runtime
def test_compare_does_not_call_an_unmatched_launch_added(captures):
    a, b = (
        file_of(run).require_capture()
        for run in (captures(OLD), captures([*OLD, op("Mystery", "Mystery", 2000, 21)]))
    )
    sides = tuple(round_times(each.inferences(), [3.0] * 4, each.launches) for each in (a, b))
    result = Comparer(a, b).answer([sides] * 5, {})
    [rest] = [row for row in result["rows"] if row["type"] == "untied"]
    assert (rest["verdict"], rest["a_ms"], rest["b_ms"], rest["causes"]) == ("inconclusive", 0, 2, [])


def test_no_node_was_removed_while_an_op_is_unknown():
    def graph(*more):
        return Graph(["x"], ["y"], [Op("one", "Exp", ["x"], ["y"]), *more])

    source = graph(Op("other", "Neg", ["x"], ["z"]))
    assert Matcher(source).match(graph()).fates == {1: "removed"}
    matching = Matcher(source).match(graph(Op("event", "Mystery", [], [])))
    assert (matching.fates, matching.matches[1].inserted) == ({}, False)
