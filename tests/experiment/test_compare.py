"""`compare` on the real runtimes. Every planted change is many times any noise."""

import csv
import json
import os
import sqlite3
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest
from places import FIXTURES
from support import cli, cli_json, matmul_model, model, node, one_error, saved, tensor, weight

import opblame
from opblame.formats.onnx.demo_models import residual_network

QUICK = {"rounds": 2, "budget": 1}


def kinds(row):
    return {cause["kind"]: (cause["a"], cause["b"]) for cause in row["causes"]}


def row_of(result, name):
    [row] = [row for row in result["rows"] if name in row["nodes"]]
    return row


def two_branches(path, width, extra=False):
    """`wide|*` makes a result of that width."""
    nodes = [node("MatMul", "x v", "y", "steady"), node("MatMul", "x w", "m", "wide|*")]
    nodes.append(node("Abs", "m", "z", "extra") if extra else node("Identity", "m", "z", "end"))
    outputs = [tensor("y", [128, 256]), tensor("z", [128, width])]
    return saved(
        model(nodes, [tensor("x", [128, 256])], outputs, [weight("v", 256, 256), weight("w", 256, width)]),
        path,
    )


@pytest.fixture(scope="module")
def regression(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regression")
    a, b = two_branches(folder / "a.onnx", 128), two_branches(folder / "b.onnx", 2048, extra=True)
    words = ["--on", "ort,threads=1", "--rounds", 6, "--fail-above", 50, "-o", "kept.opb", "--repro", "bug"]
    return folder, cli_json("compare", a, b, *words, cwd=folder, status=1)


@pytest.mark.runtime
@pytest.mark.alone
def test_two_models_a_regression_its_cause_and_the_gate(regression):
    _, result = regression
    first = result["rows"][0]
    assert (first["nodes"], first["verdict"], result["end_to_end"]["verdict"]) == (
        ["wide|*"],
        "slower",
        "slower",
    )
    assert 1 < first["interval"][0] < first["paired_ratio"] < first["interval"][1]
    assert kinds(first)["shape"][1] == "f32[128,256] f32[256,2048] to f32[128,2048]"
    assert (result["added_nodes"], result["removed_nodes"]) == (["extra"], ["end"])
    assert row_of(result, "extra")["verdict"] == "added"
    assert result["failures"][0].startswith("the whole inference is")
    assert (result["rounds"], result["outputs"]["agree"]) == (6, False)
    assert [row["ok"] for row in result["outputs"]["rows"]] == [True, False]
    lost = sum(row["b_ms"] - row["a_ms"] for row in result["rows"])
    assert lost == pytest.approx(result["b"]["total_ms"] - result["a"]["total_ms"])


@pytest.mark.runtime
@pytest.mark.alone
def test_its_reproducer_was_seen_to_regress(regression):
    folder, result = regression
    repro = result["repro"]
    assert (repro["reproduces"], repro["nodes"]) == (True, ["wide|*"])
    assert sorted(repro["files"]) == sorted(path.name for path in (folder / "bug").iterdir())
    assert {"run_a.py", "run_b.py", "model_a.onnx", "model_b.onnx"} <= set(repro["files"])
    assert "It reproduces" in (folder / "bug/README.md").read_text()


@pytest.mark.runtime
@pytest.mark.alone
def test_a_kept_comparison_is_printed_again_in_every_form(regression):
    folder, result = regression
    kept = folder / "kept.opb"
    assert cli_json("compare", kept, "--fail-above", 50, status=1) == result
    assert opblame.compare(kept, fail_above=1e6)["failures"] == []
    screen = cli("compare", kept, env={"COLUMNS": "80"}).stdout
    assert screen.startswith("B is ")
    assert screen.partition("% ")[2].startswith("slower overall")
    assert "THE OUTPUTS DIFFER" in screen
    assert max(map(len, screen.splitlines())) <= 80
    assert "| **slower** | MatMul wide&#124;&#42; |" in cli("compare", kept, "--format", "markdown").stdout
    table = list(csv.DictReader(cli("compare", kept, "--format", "csv").stdout.splitlines()))
    assert [row["verdict"] for row in table] == [row["verdict"] for row in result["rows"]]


@pytest.mark.runtime
@pytest.mark.alone
def test_a_kept_comparison_holds_both_captures_and_every_time(regression, tmp_path):
    kept = regression[0] / "kept.opb"
    assert cli_json("top", f"{kept}:B")["model"] == "b.onnx"
    assert opblame.diff(f"{kept}:A", f"{kept}:B")["added_nodes"] == ["extra"]
    assert f"name one, as {kept}:A" in one_error(cli("top", kept, status=2).stderr)
    assert str(regression[0]).encode() not in kept.read_bytes()
    with closing(sqlite3.connect(kept)) as db:
        assert db.execute(
            "SELECT count(DISTINCT round), count(DISTINCT side) FROM inferences"
        ).fetchone() == (6, 2)
    (tmp_path / "cut.opb").write_bytes(kept.read_bytes()[:9000])
    with pytest.raises(opblame.OpblameError, match="cut off or damaged"):
        opblame.compare(tmp_path / "cut.opb")


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return saved(residual_network(), tmp_path_factory.mktemp("net") / "net.onnx")


@pytest.mark.runtime
def test_two_settings_give_kernels_layouts_reorders_and_the_first_pass(net):
    result = opblame.compare(net, on=["ort,threads=1", "ort,threads=1,opt=2"], **QUICK)
    row = row_of(result, "block1/add")
    assert row["nodes"] == ["block1/conv2", "block1/bn2", "block1/add", "block1/relu2"]
    assert kinds(row)["implementation"][0] == "nchwc.Conv"
    assert kinds(row)["layout"] == ("NCHWc", "plain")
    assert kinds(row)["fusion"][0] == "Conv+BatchNormalization+Add+Relu"
    assert any("Reorder" in kinds(each).get("inserted", [""])[0] for each in result["rows"])
    assert result["first_pass"] == {"kind": "pass", "a": "3-layout", "b": "no change"}
    assert (result["outputs"]["agree"], result["aligned"]) == (True, pytest.approx(1, abs=0.01))
    assert "more than the budget" in result["notes"][-1]


@pytest.mark.runtime
def test_two_runtimes_line_up(net):
    result = opblame.compare(net, on=["ort,threads=1", "openvino,threads=1,precision=f32"], **QUICK)
    assert result["aligned"] > 0.98
    assert result["outputs"]["agree"]
    convs = [row for row in result["rows"] if row["type"] == "Conv"]
    assert len(convs) == sum(each.op_type == "Conv" for each in residual_network().graph.node)
    assert all(row["a_ms"] > 0 < row["b_ms"] for row in convs)
    assert "it did not run in every process" not in {row["why"] for row in convs}


@pytest.mark.runtime
def test_on_iree_a_flag_leads_to_its_pass(tmp_path):
    setups = ["iree,threads=1", "iree,threads=1,flag=--iree-opt-data-tiling"]
    result = opblame.compare(
        matmul_model(tmp_path / "m.onnx"), on=setups, output=tmp_path / "kept.opb", **QUICK
    )
    assert result["outputs"]["agree"]
    assert "Pack" in kinds(row_of(result, "mm"))["inserted"][1]
    first = result["first_pass"]
    assert first["a"] == "no change"
    assert "data-tiling" in first["b"] or "encoding" in first["b"]
    with opblame.open(f"{tmp_path}/kept.opb:B") as run:
        assert any(row["change"] == "+" for row in run.show(first["b"], node="mm", diff=True)["rows"])


@pytest.mark.runtime
def test_a_side_that_dies_is_named_and_the_finished_rounds_are_kept(tmp_path):
    """B's interpreter refuses its fifth start: two are the recording's, and two those of rounds."""
    python, count = tmp_path / "python", tmp_path / "count"
    python.write_text(
        f'#!/bin/sh\necho >> "{count}"\n[ $(wc -l < "{count}") -lt 5 ] || kill -SEGV $$\n'
        f'exec "{sys.executable}" "$@"\n'
    )
    python.chmod(0o755)
    (tmp_path / "tmp").mkdir()
    older = (FIXTURES / "comparison-format-1.opb").read_bytes()
    (tmp_path / "kept.opb").write_bytes(older)
    words = [matmul_model(tmp_path / "m.onnx"), "--on", "ort", "--on", f"ort,python={python}", "--no-passes"]
    done = cli(
        "compare",
        *words,
        "-o",
        "kept.opb",
        "--json",
        status=2,
        cwd=tmp_path,
        env={"TMPDIR": str(tmp_path / "tmp")},
    )
    message = one_error(done.stderr)
    assert "side B (m.onnx on ort,python=.../python) failed in round 3" in message
    assert "crashed (SIGSEGV)" in message
    assert "opblame compare kept.failed.opb" in message
    assert json.loads(done.stdout)["rounds"] == opblame.compare(tmp_path / "kept.failed.opb")["rounds"] == 2
    assert (tmp_path / "kept.opb").read_bytes() == older
    assert not list((tmp_path / "tmp").iterdir())


def unary(path, kind="Relu", name="x", shape=(4, 8), dtype=np.float32, **attributes):
    ends = [tensor(name, shape, dtype)], [tensor("y", shape, dtype)]
    return saved(model([node(kind, name, "y", "only", **attributes)], *ends), path)


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"shape": (4, 9)}, "cannot share their inputs: input 'x' is [4, 9], which [4, 8] does not fit"),
        ({"dtype": np.int32}, "cannot share their inputs: input 'x' is int32, and the other's is float32"),
        ({"kind": "Mystery", "domain": "custom"}, "Mystery"),
    ],
)
def test_a_side_that_does_not_load(tmp_path, other, words):
    with pytest.raises(opblame.OpblameError) as caught:
        opblame.compare(unary(tmp_path / "a.onnx"), unary(tmp_path / "b.onnx", **other), passes=False)
    assert caught.value.message.startswith("side B (b.onnx on ort) does not load: ")
    assert words in caught.value.message
    assert not [child for child in psutil.Process().children() if "server.py" in " ".join(child.cmdline())]


@pytest.mark.runtime
def test_renamed_inputs_are_shared_and_random_outputs_are_not_called_wrong(tmp_path):
    a, b = unary(tmp_path / "a.onnx"), unary(tmp_path / "b.onnx", "RandomNormalLike", "other")
    result = opblame.compare(a, b, passes=False, repro=tmp_path / "bug", **QUICK)
    assert "B's inputs other get the values of A's x, by position" in result["notes"]
    assert result["outputs"]["agree"] is None
    assert kinds(row_of(result, "only"))["type"] == ("Relu", "RandomNormalLike")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"on": "ort"}, "compare takes two sides"),
        ({"on": ["ort"] * 3}, "compare takes two sides"),
        ({"rounds": 1}, "--rounds is 1"),
        ({"budget": 0}, "--budget is 0"),
        ({"fail_above": -1}, "--fail-above is -1"),
        ({"seeded_weights": True}, "is for the reproducer"),
        ({"output": "absent/kept.opb"}, "cannot write absent/kept.opb"),
        ({"repro": os.curdir}, "is not an earlier reproducer"),
        ({"on": ["ort", "tvm"]}, r"side B \(m.onnx on tvm\) cannot start: there is no backend"),
        ({"on": ["ort", "ort==1.2; rm"]}, "is not a version number"),
        ({"on": ["ort", "ort==1.20.1,python=x"]}, "both a version and python="),
    ],
)
def test_a_bad_request_fails_before_any_work(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    steps = []
    with pytest.raises(opblame.OpblameError, match=words):
        opblame.compare(
            unary(tmp_path / "m.onnx"), **{"on": ["ort", "ort"], **options}, progress=steps.append
        )
    assert steps == []


@pytest.mark.runtime
@pytest.mark.alone
def test_a_release_is_installed_once_and_only_when_it_is_named(tmp_path, monkeypatch, request):
    cache = request.config.cache.mkdir("releases")
    monkeypatch.setenv("OPBLAME_CACHE", str(cache))
    path = unary(tmp_path / "m.onnx", "Round", shape=(4096, 128))
    result = opblame.compare(path, on=["ort==1.20.0", "ort"], passes=False, rounds=6)
    assert (result["a"]["setup"], result["a"]["versions"]["onnxruntime"]) == ("ort==1.20.0", "1.20.0")
    assert row_of(result, "only")["paired_ratio"] < 0.7
    assert "version" in kinds(row_of(result, "only"))

    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert opblame.bench(path, "ort==1.20.0", count=1)["about"]["versions"]["onnxruntime"] == "1.20.0"
    with pytest.raises(opblame.OpblameError, match=r"cannot install ort==0\.0\.7"):
        opblame.bench(path, "ort==0.0.7")
    assert len(list((cache / "environments").iterdir())) == 1


def test_a_comparison_of_the_first_format_is_labelled_and_can_be_judged_by_type():
    kept = FIXTURES / "comparison-format-1.opb"
    assert "Times are means, and rank the rows." in cli("compare", kept).stdout
    result = opblame.compare(kept, by="type")
    assert {row["name"] for row in result["rows"]} == {"MatMul", "Relu", "outside any launch"}
    assert all(row["ratio"] == pytest.approx(row["b_ms"] / row["a_ms"]) for row in result["rows"])


@pytest.mark.runtime
def test_two_models_of_one_name_are_told_apart_without_naming_the_user(tmp_path):
    for folder in ("alice", "base"):
        (tmp_path / folder).mkdir()
        unary(tmp_path / folder / "m.onnx")
    words = ["base/m.onnx", "alice/m.onnx", "--rounds", 2, "--no-passes", "-o", "kept.opb"]
    cli("compare", *words, cwd=tmp_path, env={"HOME": str(tmp_path / "alice")})
    result = opblame.compare(tmp_path / "kept.opb")
    assert (result["a"]["label"], result["b"]["label"]) == ("base/m.onnx", "~/m.onnx")
    done = cli("compare", "kept.opb", "--format", "markdown", "--fail-above", 1e6, cwd=tmp_path)
    assert done.stdout.startswith("### PASS: ")
    assert "- A is base/m.onnx on ort" in done.stdout
