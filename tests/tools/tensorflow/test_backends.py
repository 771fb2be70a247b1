"""TF-dialect MLIR and SavedModels on `tf`, `xla` and `iree`. A worker takes seconds, so they are few."""

import re

import numpy as np
import pytest
import tf_samples
from support import assert_conserved_everywhere, assert_plan_is_sound, cli, one_error, runs_alone
from tf_modules import CONTROL, LAYER

import opblame

pytestmark = pytest.mark.runtime

SHAPES = {"arg0": (128, 128), "arg1": (128, 128)}
QUOTED = 'a "quoted" <name>'


def written(path, text):
    path.write_text(text)
    return path


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layer")
    path, kept = written(folder / "layer.mlir", LAYER), folder / "kept.opb"
    return kept, opblame.compare(path, on=["tf", "xla"], shapes=SHAPES, rounds=2, budget=5, output=kept)


def test_compare_says_what_xla_fused_and_sets_call_overhead_apart(compared):
    kept, result = compared
    [row] = [row for row in result["rows"] if QUOTED in row["nodes"]]
    assert set(row["nodes"]) == {"tf.Sin#3", "tf.Mul#4", QUOTED}
    [fusion] = [cause for cause in row["causes"] if cause["kind"] == "fusion"]
    assert (fusion["a"], fusion["b"]) == ("tf.Mul | tf.Sin | tf.Sub", "tf.Sin+tf.Mul+tf.Sub")
    assert row["a_ms"] > 0 < row["b_ms"]
    assert (result["outputs"]["agree"], result["aligned"]) == (True, pytest.approx(1))
    assert result["a"]["call_overhead_ms"] > 0 < result["b"]["call_overhead_ms"]
    assert cli("compare", kept).stdout.count("of it call overhead") == 2


def test_op_by_op_each_op_is_a_launch_and_invariant_ones_are_folded(compared):
    with opblame.open(f"{compared[0]}:A") as run:
        top = run.top()
        assert {(row["kernel"], *row["nodes"], row["calls"], row["basis"]) for row in top["rows"]} == {
            ("MatMul", "product", 1, "exact"),
            ("Sin", "tf.Sin#3", 1, "exact"),
            ("Mul", "tf.Mul#4", 1, "exact"),
            ("Sub", QUOTED, 1, "exact"),
        }
        assert top["nodes_not_run"] == {"constant": ["tf.Const#0", "root"]}
        assert run.blame("tf.Sin#3")["story"]["where"] == "line 5"
        assert "tf.MatMul" in run.graph().svg()
        assert_conserved_everywhere(run)


def test_on_xla_passes_thunks_in_a_loop_and_buffers(tmp_path):
    np.savez(tmp_path / "in.npz", arg0=np.ones((300, 300), np.float32), arg1=np.array(5))
    path = written(tmp_path / "control.mlir", CONTROL)
    with opblame.record(
        path, "xla,threads=2", tmp_path / "run.opb", inputs=tmp_path / "in.npz", runs=100
    ) as run:
        rows = {row["nodes"][0]: row for row in run.top()["rows"] if row["nodes"] and not row["inserted"]}
        assert rows["cosine"]["calls"] == 5
        assert [row["calls"] for row in rows.values() if "square/tf.Square#0" in row["nodes"]] == [1]
        names = [row["name"] for row in run.passes()["rows"]]
        assert names[:2] == ["source", "import"]
        assert {"fusion", "graph", "schedule"} <= set(names)
        assert any("cosine(" in row["text"] for row in run.show("graph", node="cosine")["rows"])
        assert any("fusion" in step["added"] for step in run.blame("cosine")["story"]["steps"])
        schedule = [row["text"] for row in run.show("schedule")["rows"]]
        assert any(re.match(r"allocation \d+: 360,000 bytes, parameter 0", text) for text in schedule)
        [cosine] = [text for text in schedule if text.endswith("tf.Cos cosine")]
        start, end = re.search(r"in allocation \d+\[([\d,]+):([\d,]+)\]", cosine).groups()
        assert int(end.replace(",", "")) - int(start.replace(",", "")) == 360_000
        assert "<svg" in run.graph().svg()
        assert any(row["kernel"].startswith("jit#") for row in run.show("asm")["rows"])
        assert_conserved_everywhere(run)


def test_xlas_buffers_in_a_recording(compared):
    with opblame.open(f"{compared[0]}:B") as run:
        memory = run.memory()
    assert_plan_is_sound(memory)
    assert (memory["peak_bytes"], memory["peak_nodes"]) == (128 * 128 * 4, ["product"])


def test_a_thunk_that_ran_on_another_thread_ends_where_its_successor_began():
    from opblame.tools.tensorflow.executor.profiling import Traced, thunk_spans

    events = [
        Traced(0, 10, "a", 0, True),
        Traced(9, 9, "end: a", 0, False),
        Traced(20, 25, "b", 0, True),
        Traced(30, 30, "ThreadpoolListener::StartRegion", 1, False),
        Traced(100, 150, "c", 1, True),
        Traced(149, 149, "end: c", 1, False),
        Traced(160, 160, "end: b", 1, False),
    ]
    assert thunk_spans(events) == [("a", 0, 10), ("b", 20, 100), ("c", 100, 150)]


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    import tensorflow as tf

    module, random = tf.Module(), np.random.default_rng(0)
    module.w = tf.Variable(random.normal(0, 0.1, (64, 64)).astype(np.float32))

    def serve(features):
        with tf.name_scope("layer"):
            y = tf.matmul(features, module.w)
        y = tf.while_loop(lambda i, v: i < 3, lambda i, v: (i + 1, tf.tanh(v)), (0, y))[1]
        return {"out": tf.nn.softmax(y)}

    folder = tmp_path_factory.mktemp("saved") / "net"
    spec = tf.TensorSpec([None, 64], name="features")
    tf.saved_model.save(module, str(folder), tf.function(serve, autograph=False).get_concrete_function(spec))
    return folder, module.w.numpy()


def test_a_saved_model_keeps_its_names_and_not_its_paths_or_weights(saved_model, tmp_path):
    folder, _ = saved_model
    cli("record", folder, "--shape", "features=32x64", "--runs", 10, "-o", tmp_path / "run.opb")
    with opblame.open(tmp_path / "run.opb") as run:
        top = run.top("node")
        calls = {row["name"]: row["calls"] for row in top["rows"]}
        assert (top["model"], top["setup"]) == ("net", "tf")
        assert (calls["layer/MatMul"], calls["while/Tanh"], calls["Softmax"]) == (1, 3, 1)
        text = "\n".join(row["text"] for row in run.show("source")["rows"])
        assert "__elided__" in text
        assert ".py" not in text


def test_a_saved_model_on_iree_agrees_and_dumps_a_tensor(saved_model, tmp_path):
    folder, weights = saved_model
    x = np.random.default_rng(1).normal(size=(8, 64)).astype(np.float32)
    np.savez(tmp_path / "in.npz", features=x)
    result = opblame.check(
        folder, "iree", inputs=tmp_path / "in.npz", dump=tmp_path / "dump", nodes="layer/MatMul"
    )
    assert (result["ok"], result["against"]) == (True, "tf")
    [dumped] = result["dumped"]
    for key in ("file", "reference_file"):
        np.testing.assert_allclose(np.load(tmp_path / "dump" / dumped[key]), x @ weights, atol=1e-5)


def test_on_iree_the_launches_lead_back_to_the_modules_ops(tmp_path):
    path = written(tmp_path / "layer.mlir", LAYER)
    with opblame.record(path, "iree", tmp_path / "run.opb", shapes=SHAPES, runs=5, passes=False) as run:
        nodes = {name for row in run.top()["rows"] for name in row["nodes"]}
    assert {"product", "tf.Sin#3", "tf.Mul#4", QUOTED} <= nodes


def test_the_reproducer_of_a_fusion_needs_only_tensorflow(tmp_path):
    path = written(tmp_path / "layer.mlir", LAYER)
    result = opblame.repro(path, "tf.Mul#4", tmp_path / "bug", "xla", shapes=SHAPES)
    assert set(result["nodes"]) == {"tf.Const#0", "root", "tf.Sin#3", "tf.Mul#4", QUOTED}
    assert "TensorFlow" in runs_alone(tmp_path / "bug/run.py")


def test_a_failing_kernel_names_the_file_and_the_line(tmp_path):
    path = written(tmp_path / "layer.mlir", LAYER.replace(' loc("product")', ""))
    message = one_error(cli("bench", path, "--shape", "arg0=4x5", "--shape", "arg1=6x7", status=2).stderr)
    assert f"tf.MatMul at {path}:4:8 failed: Dimensions must be equal, but are 5 and 6" in message


@pytest.mark.skipif(not tf_samples.FOLDER.exists(), reason="../shared is missing")
def test_a_crash_of_iree_is_one_message_and_what_was_lowered_is_kept(tmp_path):
    path, _, arrays = tf_samples.sample("bladedisc_topk_d_f32")
    np.savez(tmp_path / "in.npz", arg0=arrays[0], arg1=arrays[1])
    words = ["--on", "iree,flag=--opt-pipeline-trigger-crash", "--inputs", "in.npz", "-o", "run.opb"]
    done = cli("record", path, *words, "--no-passes", cwd=tmp_path, status=2)
    assert re.search(r"IREE's compiler, .*, crashed \(SIGABRT\)", one_error(done.stderr))
    with opblame.open(tmp_path / "run.opb") as run:
        assert "a shape depends on the value of arg1, so that is compiled in" in run.passes()["notes"]


def test_a_backend_that_does_not_read_the_dialect(tmp_path):
    with pytest.raises(
        opblame.OpblameError, match="dialect, which ONNX Runtime does not read\n  use --on tf"
    ):
        opblame.bench(written(tmp_path / "layer.mlir", LAYER), "ort")
