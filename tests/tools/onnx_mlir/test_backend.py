"""The `onnx-mlir` backend, on the real compiler."""

import shutil
import subprocess

import numpy as np
import pytest
from mlir_tools import tool
from places import SHARED
from reference_models import resnet50
from support import (
    assert_conserved_everywhere,
    bodies_model,
    by_node,
    cli,
    cli_json,
    model,
    node,
    one_error,
    record,
    runs_alone,
    saved,
    tensor,
    weight,
)

import opblame
from opblame.formats.machine_code.elf import read_binary

pytestmark = pytest.mark.runtime

TINY = SHARED / "samples/onnx-mlir/tiny/tiny.onnx"
AS_CONV = "onnx-mlir,flag=--disable-conv-to-matmul"
ODD = 'a, "b"\n-é' + "x" * 1200

compiler = pytest.mark.skipif(
    not shutil.which("onnx-mlir"), reason="onnx-mlir has no package, and is not on PATH"
)
tiny = pytest.mark.skipif(not TINY.exists(), reason="../shared is missing")


def two_products(path):
    nodes = [node("MatMul", "x w", "m", ODD), node("Relu", "m", "r"), node("MatMul", "r v", "y", "small")]
    weights = [weight("w", 256, 512), weight("v", 512, 8)]
    return saved(model(nodes, [tensor("x", ["rows", 256])], [tensor("y", ["rows", 8])], weights), path)


@compiler
@tiny
@pytest.mark.parametrize("on", ["onnx-mlir", AS_CONV])
@pytest.mark.alone
def test_conv2_is_blamed_down_to_its_instructions(tmp_path, on):
    with opblame.record(TINY, on, tmp_path / "run.opb", runs=100) as run:
        top = run.top("node")
        assert (top["rows"][0]["name"], top["rows"][0]["ms"] > 0.7 * top["total_ms"]) == ("conv2", True)
        assert not any("DIFFER" in note for note in top["notes"])
        blamed = run.blame("conv2")
        assert blamed["hot_loop"]["is_loop"]
        assert {row["ir"]["stage"] for row in blamed["hot_loop"]["rows"] if row["ir"]} == {"affine"}
        assert any(step["fused_with"] == ["bn2"] for step in blamed["story"]["steps"]) == (on == AS_CONV)
        for stage in run.passes()["rows"]:
            assert "conv2" in max(run.show(stage["stage"])["rows"], key=lambda row: row["ms"])["nodes"], stage
        exact = sum(row["ms"] for row in run.show("asm", node="conv2")["rows"] if row["basis"] == "exact")
        assert exact > 0.6 * blamed["ms"]
        assert run.blame("softmax")["story"]["remarks"]
        assert run.top()["rows"][on != AS_CONV]["gflop_s"]
        assert_conserved_everywhere(run)
    assert (tmp_path / "run.opb").stat().st_size < 1_000_000


@compiler
def test_each_conv_of_resnet_has_its_time(tmp_path):
    with record(resnet50(tmp_path), "onnx-mlir", runs=2) as run:
        convs = [row for row in run.top("node")["rows"] if row["type"] == "Conv"]
        assert (len(convs), min(row["ms"] for row in convs) > 0) == (53, True)
        assert run.top()["attributed_ms"] > 0.99 * run.top()["total_ms"]


@compiler
@pytest.mark.parametrize("shapes", ["static", "dynamic"])
def test_any_name_an_unnamed_node_and_no_weights_or_paths(tmp_path, shapes):
    path = two_products(tmp_path / "m.onnx")
    with record(path, f"onnx-mlir,shapes={shapes}", shapes={"rows": 64}, passes=True) as run:
        assert next(iter(by_node(run))) == ODD
        assert {"small", "Relu#1"} <= set(by_node(run))
        texts = [row["text"] for stage in run.passes()["rows"] for row in run.show(stage["stage"])["rows"]]
    assert any("memref<?x256" in text for text in texts) == (shapes == "dynamic")
    assert not any("opblame-" in text.replace("opblame-copy", "") for text in texts)
    assert max(map(len, texts)) < 5000


@compiler
def test_a_loop_and_a_branch(tmp_path):
    with record(bodies_model(tmp_path / "m.onnx", 96), "onnx-mlir") as run:
        calls = {row["nodes"][0]: row["calls"] for row in run.top()["rows"] if row["type"] == "MatMul"}
        assert calls == {"Loop#0/body/MatMul#1": 4, "If#3/then_branch/MatMul#0": 1}
        assert_conserved_everywhere(run)


@compiler
@tiny
def test_bench_check_compare_and_the_reproducer(tmp_path):
    assert opblame.bench(TINY, "onnx-mlir", count=20, requests=2)["latency_ms"] > 0
    assert opblame.check(TINY, "onnx-mlir")["ok"]
    result = opblame.compare(TINY, on=["ort,threads=1", AS_CONV], rounds=4, budget=30, passes=False)
    first = result["rows"][0]
    assert (first["nodes"][0], first["ratio"] > 3, result["outputs"]["agree"]) == ("conv2", True, True)
    assert opblame.repro(TINY, "conv2", tmp_path / "bug", AS_CONV)["nodes"] == ["conv2", "bn2"]
    assert "onnx-mlir version" in runs_alone(tmp_path / "bug/run.py")


@compiler
@tiny
def test_the_markers_of_a_timed_binary_give_its_samples_to_nodes(tmp_path):
    words = ["-O3", "--disable-conv-to-matmul", "--profile-ir=Onnx", TINY, "-o", tmp_path / "tiny"]
    subprocess.run(["onnx-mlir", *words], check=True, capture_output=True)
    [main] = [each for each in read_binary(tmp_path / "tiny.so").functions if each.name == "main_graph_tiny"]
    products = [item.address for item in main.instructions if item.mnemonic.startswith(("mul", "fm"))]
    at = products[len(products) // 2]
    (tmp_path / "perf.txt").write_text(f" 1.000001: {at:x} main_graph_tiny (./tiny.so)\n" * 9)
    for command in (None, "objdump"):
        code = tmp_path / "tiny.so"
        if command:
            (code := tmp_path / "listing").write_bytes(
                subprocess.check_output([tool(command), "-dl", tmp_path / "tiny.so"])
            )
        with opblame.import_files([TINY, code, tmp_path / "perf.txt"], tmp_path / "run.opb") as run:
            [row] = run.top()["rows"]
            assert (row["nodes"], row["samples"], row["basis"]) == (["conv2", "bn2"], 9, "guessed")


@compiler
def test_an_op_that_it_cannot_compile_is_named_and_the_passes_are_kept(tmp_path):
    nodes = [node("Relu", "x", "r", "fine"), node("Det", "r", "y", "the determinant")]
    path = saved(model(nodes, [tensor("x", [4, 4])], [tensor("y", [])]), tmp_path / "m.onnx")
    said = cli("record", path, "--on", "onnx-mlir", cwd=tmp_path, status=2).stderr
    assert "onnx-mlir cannot compile node 'the determinant'" in one_error(said)
    assert len(cli_json("passes", tmp_path / "m.opb")["rows"]) > 2


@compiler
@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32, np.uint8, bool])
def test_other_types_and_a_scalar(tmp_path, dtype):
    nodes = [node("Where", "c x s", "y")]
    inputs = [tensor("c", [3], bool), tensor("x", [3], dtype), tensor("s", [], dtype)]
    path = saved(model(nodes, inputs, [tensor("y", [3], dtype)]), tmp_path / "m.onnx")
    np.savez(
        tmp_path / "in.npz",
        c=np.array([True, False, True]),
        x=np.array([0, 5, 7], dtype),
        s=np.array(3, dtype),
    )
    assert opblame.check(path, "onnx-mlir", against="reference", inputs=tmp_path / "in.npz")["ok"]


@pytest.mark.parametrize(
    ("on", "words"),
    [
        ("onnx-mlir", "needs onnx-mlir\n  build it, and put it on PATH or name it"),
        ("onnx-mlir,compiler=nowhere", "compiler=nowhere is not a program"),
        ("onnx-mlir,compiler=/bin/true", "/bin/true is not onnx-mlir"),
        ("onnx-mlir,compiler=/bin/true,flag=--EmitLLVMIR", "one that opblame sets itself"),
        ("onnx-mlir==0.5.1", "has no package"),
    ],
)
def test_without_the_compiler(tmp_path, monkeypatch, on, words):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(opblame.OpblameError, match=words):
        opblame.bench(two_products(tmp_path / "m.onnx"), on)
