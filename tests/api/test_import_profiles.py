"""Profiles that the real tools wrote without opblame."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from ort_profiles import as_of_another_release, evened, ort_profile
from places import FIXTURES
from support import (
    assert_plan_is_sound,
    bodies_model,
    matmul_model,
    record,
    without_names,
)

import opblame
from opblame.formats.onnx.demo_models import residual_network

TORCH = FIXTURES / "pytorch-2.13.trace.json.gz"
"""Two steps of Conv2d, ReLU, Conv2d, ReLU, AdaptiveAvgPool2d, Flatten and Linear, with shapes and stacks."""
BENCHMARK_APP = """
import sys
sys.modules["openvino_telemetry"] = None
from openvino.tools.benchmark.main import main
main()
"""
XLA = """
import tensorflow as tf

@tf.function(jit_compile=True)
def layers(x, w):
    a = tf.nn.relu(tf.matmul(x, w, name="first"), name="relu")
    step = lambda i, v: (i + 1, tf.sin(tf.matmul(v, w, name="inner")))
    b = tf.while_loop(lambda i, v: i < 3, step, (0, a))[1]
    return tf.matmul(b, a, name="last")

layers(tf.ones([64, 64]), tf.ones([64, 64]))
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("profiles") / "demo.onnx"
    path.write_bytes(residual_network().SerializeToString())
    return path


def groups(run):
    return sorted(row["nodes"] for row in run.top()["rows"] if row["nodes"] and not row["inserted"])


@pytest.mark.runtime
@pytest.mark.parametrize(("level", "named"), [(99, True), (1, True), (99, False)])
def test_onnx_runtimes_profile_gets_the_blame_of_a_recording(model, imported, tmp_path, level, named):
    path = model if named else without_names(model, tmp_path / "bare.onnx")
    profile = evened(ort_profile(path, level=level))
    run, events = imported(profile, path), json.loads(profile.read_text())
    with record(path, f"ort,opt={level}", runs=5) as recorded:
        assert groups(run) == groups(recorded)
        assert run.memory()["peak_bytes"] == recorded.memory()["peak_bytes"]
        assert {row["verdict"] for row in opblame.diff(recorded, run)["rows"]}.isdisjoint(
            {"added", "removed"}
        )
    top = run.top()
    assert top["total_ms"] == pytest.approx(sum(e["dur"] for e in events if e["name"] == "model_run") / 1e3)
    assert top["attributed_ms"] == pytest.approx(sum(e["dur"] for e in events if e["cat"] == "Node") / 1e3)
    assert {row["calls"] for row in top["rows"]} == {3}


@pytest.mark.runtime
def test_a_loop_has_the_time_that_its_body_leaves(imported, tmp_path):
    path = bodies_model(tmp_path / "bodies.onnx", 64)
    profile = evened(ort_profile(path))
    events = [e for e in json.loads(profile.read_text()) if e["cat"] == "Node"]
    rows = {row["name"]: row for row in imported(profile, path).top("node")["rows"]}
    inside = sum(row["ms"] for name, row in rows.items() if name.startswith("Loop#0"))
    assert inside == pytest.approx(sum(e["dur"] for e in events if e["args"]["op_name"] == "Loop") / 1e3)
    assert rows["Loop#0/body/MatMul#1"]["calls"] == 12


@pytest.mark.runtime
def test_ops_of_another_release_go_by_name_and_claim_no_false_fusion(model, imported):
    top = imported(as_of_another_release(ort_profile(model), "GlobalAveragePool", "NewPool"), model).top()
    assert any("by their names alone" in note for note in top["notes"])
    convs = [row["nodes"] for row in top["rows"] if row["kernel"] == "Conv"]
    assert len(convs) == 8
    true = groups(imported(ort_profile(model), model))
    assert all(any(nodes[0] == each[0] and set(nodes) <= set(each) for each in true) for nodes in convs)
    assert "removed" not in top["nodes_not_run"]


@pytest.mark.runtime
def test_a_profile_that_was_never_closed(model, imported, tmp_path):
    text = evened(ort_profile(model)).read_text()
    (tmp_path / "cut.json").write_text(text[: text.rindex("_kernel_time")])
    top = imported(tmp_path / "cut.json").top()
    assert {row["calls"] for row in top["rows"]} == {2}
    assert "cut.json is cut off; it is read up to its last whole event" in top["notes"]
    assert any("did not end, and do not count" in note for note in top["notes"])


@pytest.mark.runtime
def test_a_profile_of_another_model_or_tool_is_refused(model, imported, tmp_path):
    with pytest.raises(opblame.OpblameError, match=r"does not match m\.onnx"):
        imported(ort_profile(model), matmul_model(tmp_path / "m.onnx", 4))
    with pytest.raises(opblame.OpblameError, match=r"is a profile of ONNX Runtime, and .*gz is none"):
        imported(ort_profile(model), TORCH)
    with pytest.raises(opblame.OpblameError, match="has the name of a node"):
        imported(TORCH, model)


@pytest.fixture(scope="module")
def benchmark_app(model):
    for name, flags in (("csv", ["-pc", "-exec_graph_path", "exec.xml"]), ("json", ["-json_stats"])):
        command = [
            sys.executable,
            "-c",
            BENCHMARK_APP,
            "-m",
            model,
            "-niter",
            "3",
            "-hint",
            "latency",
            *flags,
        ]
        output = subprocess.check_output([*command, "-report_type", "detailed_counters"], cwd=model.parent)
        (model.parent / f"{name}.txt").write_bytes(output)
    with record(model, "openvino", runs=5) as recorded:
        return model.parent, groups(recorded)


@pytest.mark.runtime
@pytest.mark.parametrize(
    "names",
    [
        ["exec.xml"],
        ["csv.txt"],
        ["csv.txt", "exec.xml"],
        *([f"benchmark_detailed_counters_report.{x}"] for x in ("csv", "json")),
    ],
    ids=str,
)
def test_openvinos_files_get_the_blame_of_a_recording(model, benchmark_app, imported, names):
    folder, recorded = benchmark_app
    run = imported(model, *(folder / name for name in names))
    assert [nodes for nodes in groups(run) if "conv" in nodes[0]] == [n for n in recorded if "conv" in n[0]]
    if names != ["benchmark_detailed_counters_report.json"]:
        stated = (folder / "csv.txt").read_text().partition("Total time:")[2].split()[0]
        assert run.top()["total_ms"] == pytest.approx(float(stated), abs=0.02)


@pytest.mark.runtime
def test_counters_that_are_sorted_by_time_are_not_matched_by_order(model, benchmark_app, imported, tmp_path):
    head, *rows, total = (
        (benchmark_app[0] / "benchmark_detailed_counters_report.csv").read_text().strip().split("\n")
    )
    rows.sort(key=lambda row: -float(row.split(";")[4]))
    (tmp_path / "sorted.csv").write_text("\n".join([head, *rows, total]))
    top = imported(tmp_path / "sorted.csv", model).top()
    assert not any(row["nodes"] for row in top["rows"] if row["name"].startswith("Convolution Multiply"))
    assert any("names alone" in note for note in top["notes"])


@pytest.mark.runtime
def test_openvinos_files_alone_and_with_another_model(benchmark_app, imported, tmp_path):
    folder = benchmark_app[0]
    convolutions = ElementTree.parse(folder / "exec.xml").findall(".//layer[@type='Convolution']/data")
    microseconds = sum(float(data.get("execTimeMcs")) for data in convolutions)
    by_type = {row["name"]: row["ms"] for row in imported(folder / "exec.xml").top("type")["rows"]}
    assert by_type["Convolution"] == pytest.approx(microseconds / 1000)
    with pytest.raises(opblame.OpblameError, match=r"does not match m\.onnx"):
        imported(folder / "exec.xml", matmul_model(tmp_path / "m.onnx", 4))


def test_pytorchs_trace_has_the_times_of_its_own_table(imported):
    run = imported(TORCH)
    by_type = {row["name"]: (row["ms"], row["calls"]) for row in run.top("type")["rows"]}
    assert by_type["aten::conv2d"] == (pytest.approx(12.836915, abs=1e-4), 4)
    assert by_type["aten::linear"] == (pytest.approx(0.117635, abs=1e-4), 2)
    first = run.top()["rows"][0]
    assert first["name"] == "infer/Sequential_0/Conv2d_1/aten::conv2d[1,16,62,62][128,16,5,5]"
    assert first["kernel"] == "aten::mkldnn_convolution"
    assert opblame.diff(run, run)["a"]["total_ms"] == pytest.approx(run.top()["total_ms"] / 2)


def trace(path, *events):
    path.write_text(json.dumps([{"ph": "X", "name": n, "ts": ts, "dur": dur} for n, ts, dur in events]))
    return path


def test_events_with_the_names_of_nodes(imported, tmp_path):
    path = trace(
        tmp_path / "t.json", ("sgemm", 1100, 500), ("mm", 1000, 2000), ("relu", 3000, 1000), ("run", 0, 5000)
    )
    rows = imported(path, matmul_model(tmp_path / "m.onnx", 4)).top()["rows"]
    assert sorted((row["ms"], row["nodes"]) for row in rows) == [(1, ["relu"]), (2, []), (2, ["mm"])]


@pytest.fixture(scope="module")
def xla(tmp_path_factory):
    folder = tmp_path_factory.mktemp("xla")
    flags = f"--xla_dump_to={folder} --xla_dump_hlo_pass_re=.*"
    (script := tmp_path_factory.mktemp("script") / "layers.py").write_text(XLA)
    subprocess.run(
        [sys.executable, script], env=os.environ | {"XLA_FLAGS": flags}, check=True, capture_output=True
    )
    return folder


@pytest.mark.runtime
def test_xlas_folder(xla, imported, tmp_path):
    run = imported(xla)
    both, memory = run.beside(), run.memory()
    assert {"first", "while/inner", "last"} <= {
        node for row in both["rows"] if row["with_line"] for node in row["nodes"]
    }
    assert sum(row["kind"] == "pass" for row in run.passes()["rows"]) > 3
    assert_plan_is_sound(memory)
    assert "relu" in memory["peak_nodes"]  # Its result must outlast the loop.
    [name] = [row["with_text"].partition("(")[0] for row in both["rows"] if row["nodes"] == ["last"]]
    timed = imported(xla, trace(tmp_path / "t.json", (name, 10, 3000), ("other", 0, 9000))).top()
    assert [(row["nodes"], row["ms"]) for row in timed["rows"]] == [(["last"], 3)]


@pytest.mark.runtime
def test_an_hlo_module_that_is_cut_off(xla, imported, tmp_path):
    path = Path(shutil.copy(next(xla.glob("*after_optimizations.txt")), tmp_path))
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(opblame.OpblameError, match="cut off"):
        imported(path)
