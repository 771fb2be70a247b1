"""`diff`, on made-up times and on the real logs of `../shared`."""

import csv
import io
import itertools
from collections import Counter

import pytest
from made_up_logs import SAMPLES, conv, needs_samples, reorder, text_of, written
from support import cli, cli_json, model, node, one_error, record, saved, tensor, weight

import opblame
from opblame.formats.onnx.demo_models import residual_network
from opblame.views.diff import diff_page

BASE = {conv(n): 1 + n / 16 for n in range(1, 13)}
ONE = conv(8)


@pytest.fixture
def logs(tmp_path):
    numbers = itertools.count()
    return lambda times, **options: written(tmp_path / f"{next(numbers)}.log", text_of(times, **options))


def replaced(call, ms):
    return {key: value for key, value in BASE.items() if key != ONE} | {call: ms}


def scaled(factor):
    return {call: ms * factor for call, ms in BASE.items()}


def kinds(row):
    return {cause["kind"]: (cause["a"], cause["b"]) for cause in row["causes"]}


def test_a_slower_implementation_is_on_top_with_its_causes(logs):
    new = replaced(conv(8, "gemm:jit", tag="abcd"), 6)
    result = opblame.diff(logs(BASE), logs(new, version="3.13.1"))
    row = result["rows"][0]
    assert (row["verdict"], row["a_ms"], row["b_ms"], row["ratio"], row["nodes"]) == ("slower", 15, 60, 4, [])
    assert kinds(row) == {
        "implementation": ("jit:avx2", "gemm:jit"),
        "layout": ("src:aBcd8b wei:ABcd8b8a dst:aBcd8b", "src:abcd wei:ABcd8b8a dst:abcd"),
        "version": ("3.12.0", "3.13.1"),
    }
    assert 1 < row["interval"][0] < 4 < row["interval"][1]
    assert result["counts"] == {"same": 11, "slower": 1}
    assert result["confirmed_ms"] == pytest.approx(45, 1e-3)
    assert opblame.diff(logs(new), logs(BASE))["rows"][-1]["verdict"] == "faster"


def test_the_headline_says_that_b_is_faster_overall_although_a_row_is_slower(logs):
    # One call takes 1.5 ms more and one 7.5 ms less, so 26.875 ms become 20.875, which is 22% less.
    old = BASE | {conv(20): 10}
    new = replaced(conv(8, "gemm:jit"), 3) | {conv(20, "gemm:jit"): 2.5}
    headline = diff_page(opblame.diff(logs(old), logs(new))).headline
    assert headline == "B is 22% faster overall. 1 of 13 rows is slower."


def test_the_headline_does_not_call_a_longer_run_slower_overall(logs):
    # B makes twice the calls, and one of them takes 6 ms instead of 1.5: 2 * 21.375 ms against 16.875.
    longer = logs(replaced(conv(8, "gemm:jit"), 6), calls=20)
    headline = diff_page(opblame.diff(logs(BASE), longer)).headline
    assert headline == "B's total time is 153% above A's. 1 of 12 rows is slower."


@pytest.mark.parametrize(
    "other",
    [
        conv(8, direction="backward_data"),
        conv(8, attributes="attr-post-ops:eltwise_relu"),
        conv(8, dtype="bf16"),
    ],
)
def test_another_problem_is_added_and_the_old_one_removed(logs, other):
    result = opblame.diff(logs(BASE), logs(replaced(other, 3)))
    ends = [
        (row["verdict"], row["a_ms"], row["b_ms"], row["ratio"])
        for row in (result["rows"][0], result["rows"][-1])
    ]
    assert ends == [("added", 0, 30, None), ("removed", 15, 0, None)]
    assert any("--any-type" in note for note in result["notes"]) == ("bf16" in other)


def test_any_type_matches_across_precisions(logs):
    quantised = conv(8, dtype="s8", attributes="attr-scales:wei:1:f32")
    row = opblame.diff(logs(BASE), logs(replaced(quantised, 0.5)), any_type=True)["rows"][-1]
    assert (row["verdict"], kinds(row)) == ("faster", {"precision": ("f32", "s8")})


def test_more_calls_are_a_cause_and_no_slow_down(logs):
    longer = opblame.diff(logs(BASE), logs(BASE, calls=30), fail_above=1)
    assert (longer["counts"], longer["failures"], longer["confirmed_ms"]) == ({"same": 12}, [], 0)
    one = opblame.diff(logs(BASE), logs(BASE | {ONE: [1.5] * 50}), fail_above=10)
    assert (one["rows"][0]["ratio"], kinds(one["rows"][0])) == (1, {"calls": (10, 50)})
    assert one["failures"] == ["the changes beyond noise add 36% to the total"]


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        (1.5, 1.9, "noise moves it as far"),
        (1.5, [1.5] + [1.5, 9, 9] * 3, "only its fastest calls are alike"),
        (1.5, [900] + [1.5] * 9, "most of its calls are alike, but not all"),
        ([1.5] + [1.5, 9, 9] * 3, 9, "its calls on the two sides overlap"),
        ([1.5], [30], "it has too few calls"),
    ],
)
def test_what_one_run_cannot_decide(logs, before, after, why):
    rows = opblame.diff(logs(BASE | {ONE: before}), logs(BASE | {ONE: after}))["rows"]
    assert [(row["verdict"], row["why"]) for row in rows if "ic8o" in row["name"]] == [("inconclusive", why)]


def test_page_faults_on_a_large_result_are_no_slow_down_but_a_reference_kernel_is(logs):
    before = logs(BASE | {reorder("4x32x48x48"): 0.1})
    for name, verdict in (("jit:uni", "inconclusive"), ("jit:blk", "inconclusive"), ("ref:any", "slower")):
        after = logs(BASE | {reorder("4x32x48x48", name): 0.8})
        assert opblame.diff(before, after)["rows"][0]["verdict"] == verdict


def test_a_changed_mix_of_layouts_is_no_slow_down(logs):
    quick, slow = reorder(), reorder(to="acdb")
    result = opblame.diff(
        logs(BASE | {quick: [1] * 30, slow: [5] * 5}), logs(BASE | {quick: [1] * 5, slow: [5] * 30})
    )
    assert (result["rows"][0]["verdict"], result["rows"][0]["why"]) == (
        "inconclusive",
        "it runs in several ways, and their mix changed",
    )


def test_a_common_drift_is_noise_unless_something_explains_it_or_runs_repeat_it(logs):
    drifted = opblame.diff(logs(BASE), logs(scaled(2) | {ONE: 12}))
    assert drifted["counts"] == {"inconclusive": 11, "slower": 1}
    assert "takes 2.00x as long in B" in drifted["notes"][0]
    fewer = opblame.diff(logs(BASE, threads=4), logs(scaled(3), isa="Intel AVX"))
    assert fewer["counts"] == {"slower": 12}
    assert kinds(fewer["rows"][0]) == {"threads": ("4", "1"), "isa": ("Intel AVX2", "Intel AVX")}
    a = [logs(scaled(factor)) for factor in (1, 1.02, 1.01)]
    assert opblame.diff(a, [logs(scaled(factor)) for factor in (1.2, 1.22, 1.21)])["counts"] == {"slower": 12}
    assert opblame.diff(a, [logs(scaled(factor)) for factor in (1.2, 1.9, 1.4)])["counts"] == {
        "inconclusive": 12
    }


def test_small_operations_are_judged_pooled_and_apart(logs):
    heavy = {conv(n): 10 for n in range(1, 40)}
    a, b = (logs(heavy | {reorder(f"{n}x2"): ms for n in range(4)}) for ms in (0.4, 1.6))
    result = opblame.diff(a, b, fail_above=100)
    assert "slower" not in result["counts"]
    assert [(row["name"], row["verdict"]) for row in result["pooled"]] == [
        ("4 small of type reorder", "slower")
    ]
    assert result["failures"] == ["4 small of type reorder is 300% slower"]
    assert sum(row["b_ms"] for row in result["rows"]) == pytest.approx(result["b"]["total_ms"])


def test_the_gate_and_the_formats(logs, tmp_path):
    a, b = logs(BASE), logs(replaced(conv(8, "=cmd|<b>*x*"), 3))
    assert "FAILED: convolution" in cli("diff", a, b, "--fail-above", 90, status=1).stdout
    assert "slower" in cli("diff", a, b, "--fail-above", 110, env={"COLUMNS": "80"}).stdout
    assert len(cli_json("diff", a, b, "--max", 2)["rows"]) == 2
    rows = list(csv.DictReader(io.StringIO(cli("diff", a, b, "--format", "csv").stdout)))
    assert (len(rows), rows[0]["verdict"], rows[0]["b_ms"]) == (12, "slower", "30.0")
    text = cli("diff", a, b, "--format", "markdown").stdout
    assert {row.count("|") for row in text.splitlines() if row.startswith("|")} == {9}
    assert "| per call | fastest |" in text
    assert "**slower**" in text
    assert "<b>" not in text
    cli("diff", a, b, "--benchdnn", tmp_path / "out")
    assert (tmp_path / "out/benchdnn_inputs.conv").read_text().count("\n") == 1


def test_several_runs_by_name_or_by_folder(logs, tmp_path):
    a, b = [logs(BASE) for _ in range(3)], [logs(scaled(1.2)) for _ in range(3)]
    assert cli_json("diff", *a, "--vs", *b)["counts"] == {"slower": 12}
    assert "--vs" in one_error(cli("diff", *a, status=2).stderr)
    (tmp_path / "new").mkdir()
    for path in b:
        path.rename(tmp_path / "new" / path.name)
    assert cli_json("diff", *a, "--vs", tmp_path / "new")["b"]["names"] == ["3.log", "4.log", "5.log"]


def test_what_cannot_be_compared(logs, toy, tmp_path):
    empty = written(tmp_path / "header.log", "onednn_verbose,info,cpu,isa:Intel AVX2\n")
    for other, words in (
        (toy.path, "cannot be compared"),
        (empty, "has no times"),
        ("absent.log", "no such file"),
    ):
        assert words in one_error(cli("diff", logs(BASE), other, status=2).stderr)


@pytest.mark.runtime
def test_captures_line_up_by_nodes_whatever_was_fused(tmp_path):
    net = saved(residual_network(), tmp_path / "net.onnx")
    with (
        opblame.record(net, "ort,threads=1", tmp_path / "a.opb", runs=10, passes=False) as a,
        opblame.record(net, "ort,threads=1,opt=0", tmp_path / "b.opb", runs=10, passes=False) as b,
    ):
        result, itself = opblame.diff(a, b), opblame.diff(a, a)
        for side, run in (("a_ms", a), ("b_ms", b)):
            assert sum(row[side] for row in result["rows"]) == pytest.approx(
                sum(row["ms"] for row in run.top()["rows"])
            )
    assert set(itself["counts"]) == {"same"}
    [row] = [row for row in result["rows"] if "block1/add" in row["nodes"]]
    assert row["nodes"] == ["block1/conv2", "block1/bn2", "block1/add", "block1/relu2"]
    assert kinds(row)["fusion"] == (
        "Conv+BatchNormalization+Add+Relu",
        "Add | BatchNormalization | Conv | Relu",
    )
    assert kinds(row)["layout"] == ("NCHWc", "plain")
    assert max(Counter(name for row in result["rows"] for name in row["nodes"]).values()) == 1


@pytest.mark.runtime
def test_between_two_models_nodes_match_by_name_and_then_by_structure(tmp_path):
    def recorded(name, last):
        nodes = [node("MatMul", "x w", "m", "=mm"), node("Tanh", "m", "t"), node(last, "t", "y", last)]
        proto = model(nodes, [tensor("x", [64, 64])], [tensor("y", [64, 64])], [weight("w", 64, 64)])
        return record(saved(proto, tmp_path / f"{name}.onnx"), "ort,opt=0")

    with recorded("a", "Exp") as a, recorded("b", "Abs") as b:
        result = opblame.diff(a, b)
        rows = result["rows"]
        assert ",'=mm," in cli("diff", a.path, b.path, "--format", "csv").stdout
    alone = sorted((row["verdict"], *row["nodes"]) for row in rows if row["verdict"] in ("added", "removed"))
    assert alone == [("added", "Abs"), ("removed", "Exp")]
    assert (result["added_nodes"], result["removed_nodes"]) == (["Abs"], ["Exp"])
    assert "nodes that match by name: 1, by structure: 1" in result["notes"][0]


def real(name):
    return SAMPLES / f"own/{name}.log"


@needs_samples
@pytest.mark.parametrize("name", ["cnn", "tfm"])
def test_the_changed_implementations_of_real_logs_are_on_top(name):
    for row in opblame.diff(real(f"{name}_avx2"), real(f"{name}_sse41"))["rows"][:4]:
        assert row["verdict"] == "slower"
        assert {"implementation", "isa"} <= kinds(row).keys()


@needs_samples
@pytest.mark.parametrize(
    "pair",
    [
        *itertools.permutations(["cnn_avx2", "cnn_avx2_rerun", "cnn_avx2_disturbed"], 2),
        *itertools.permutations(["tfm_avx2", "tfm_avx2_rerun"]),
    ],
    ids="-".join,
)
def test_a_real_rerun_gives_no_verdict(pair):
    result = opblame.diff(*map(real, pair), fail_above=1)
    assert {row["verdict"] for row in (*result["rows"], *result["pooled"])} == {"same", "inconclusive"}
    assert result["failures"] == []


@needs_samples
def test_a_doubling_planted_in_any_convolution_of_a_real_log_is_found_alone(tmp_path):
    rows = [row.rpartition(",") for row in real("cnn_avx2_rerun").read_text().splitlines()]
    totals = Counter()
    for key, _, ms in rows:
        totals[key] += float(ms) if ",exec," in key else 0
    chosen = [key for key, ms in totals.items() if "convolution" in key and 0.05 < ms / totals.total() < 0.11]
    assert len(chosen) == 5
    for planted in chosen:
        text = "".join(f"{key}{comma}{2 * float(ms) if key == planted else ms}\n" for key, comma, ms in rows)
        result = opblame.diff(real("cnn_avx2"), written(tmp_path / "planted.log", text))
        assert result["counts"]["slower"] == 1
        assert result["rows"][0]["verdict"] == "slower"
        assert planted.rpartition(",")[2] in result["rows"][0]["name"]


def test_the_first_line_gives_the_change_of_the_whole_even_without_a_verdict(logs):
    assert cli("diff", logs(BASE), logs(scaled(1.03))).stdout.startswith(
        "B's total time is 3.0% above A's. Nothing is slower beyond noise."
    )


def test_the_gate_on_the_total_and_on_noise(logs):
    a, b = logs(BASE), logs(replaced(conv(8), 3))
    assert opblame.diff(a, b, fail_above=50)["failures"]
    assert opblame.diff(a, b, fail_above=50, gate="total")["failures"] == []
    assert cli("diff", a, b, "--fail-above", 50, "--gate", "total", "--format", "markdown").stdout.startswith(
        "### PASS: "
    )
    drifted = logs(scaled(1.35))
    assert opblame.diff(a, drifted, fail_above=10)["failures"] == []
    [failure] = opblame.diff(a, drifted, fail_above=10, fail_inconclusive=True)["failures"]
    assert failure.startswith("the run is too noisy to decide")


def test_a_log_is_grouped_by_type_and_has_no_scopes(logs):
    a, b = [logs(BASE) for _ in range(3)], [logs(scaled(1.2)) for _ in range(3)]
    [row] = opblame.diff(a, b, by="type")["rows"]
    assert (row["name"], row["verdict"], row["ratio"]) == ("convolution", "slower", pytest.approx(1.2))
    with pytest.raises(opblame.OpblameError, match="a log has no scopes"):
        opblame.diff(a, b, by="scope")


def test_two_files_of_one_name_are_told_apart(logs, tmp_path):
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
        logs(BASE).rename(tmp_path / folder / "run.log")
    text = cli("diff", "old/run.log", "new/run.log", "--format", "markdown", cwd=tmp_path).stdout
    assert "- A is old/run.log" in text
    assert "- B is new/run.log" in text
