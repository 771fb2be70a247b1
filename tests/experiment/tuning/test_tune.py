"""`tune` on real runtimes. Where a verdict counts, the time is a planted wait, which no load can hide."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import decoder_models
import numpy as np
import onnx
import onnxruntime
import pytest
import transformer_model
from onnx import numpy_helper
from planted_runtime import planted_setup
from support import OPBLAME, cli, matmul_model, model, node, one_error, saved, tensor, weight

import opblame
from opblame.experiment.request import Request
from opblame.experiment.tuning.input_sets import choose_inputs
from opblame.runtime.decoder_inputs import Step
from opblame.tools.ort import rewrites
from opblame.views.screen import Screen
from opblame.views.tuning import draw_tuned

pytestmark = pytest.mark.runtime


def drawn(result):
    screen = Screen()
    draw_tuned(screen, result)
    return "\n".join(screen.lines)


def rows_by_change(result):
    return {row["tried"]: row for row in reversed(result["rows"])}


def stop_at(words):
    def progress(step):
        if words in step:
            raise KeyboardInterrupt

    return progress


def test_a_gain_is_found_confirmed_and_can_be_applied_without_opblame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = matmul_model(tmp_path / "it's $(m).onnx", 32)
    on = planted_setup(tmp_path, "return 5 if no_pattern else 25") + ",env.API_TOKEN=s3cret-value"
    result = opblame.tune(path, on, budget=120)
    best = result["best"]
    assert best["confirmed"]
    assert best["setup"].endswith("enable_mem_pattern=0")
    assert best["interval"][0] <= best["ratio"] <= best["interval"][1] < 1
    assert best["ratio"] < 0.5
    assert (best["model"], best["cosine"]) == (None, 1.0)
    assert not any(change["lossy"] for change in best["changes"])
    assert "dynamic int8" in "".join(result["notes"])
    assert "s3cret" not in json.dumps(result)
    assert sorted(file.name for file in tmp_path.iterdir()) == [path.name, "planted-python"]
    assert "confirmed in" in drawn(result)

    names = {}
    exec("\n".join(best["recipe"]), names)
    assert names["session"].get_session_options().enable_mem_pattern is False
    assert names["session"].get_session_options().intra_op_num_threads == 1


def test_a_crash_a_hang_and_a_wrong_result_are_rows_and_nothing_wins(tmp_path):
    on = planted_setup(
        tmp_path,
        "assert 'tuned' not in model",
        "if denormals: os.kill(os.getpid(), signal.SIGSEGV)",
        "if no_pattern: time.sleep(1000)",
        "return 'wrong' if other_order else 40 if huge_pages else 10",
    )
    result = opblame.tune(
        matmul_model(tmp_path / "m.onnx", 32), on, tmp_path / "out", timeout=8, min_cosine=0.99
    )
    rows = rows_by_change(result)
    outcomes = [
        rows[name] for name in ("session.set_denormal_as_zero=1", "enable_mem_pattern=0", "execution_order=1")
    ]
    assert [row["verdict"] for row in outcomes] == ["failed", "failed", "wrong"]
    for row, words in zip(outcomes, ("SIGSEGV", "hangs", "output 'y'"), strict=True):
        assert words in row["why"]
        assert row["why"] in drawn(result)
    assert result["best"] is None
    assert drawn(result).startswith("Nothing that was tried is surely faster")
    assert not (tmp_path / "out").exists()


def test_a_gain_that_fresh_rounds_do_not_bear_out_is_not_claimed(tmp_path):
    luck = tmp_path / "luck"
    luck.touch()
    on = planted_setup(tmp_path, f"return 3 if denormals and os.path.exists({str(luck)!r}) else 15")

    def end_luck(step):
        if step.startswith("confirming"):
            luck.unlink(missing_ok=True)

    result = opblame.tune(matmul_model(tmp_path / "m.onnx", 32), on, progress=end_luck)
    assert result["rows"][0]["verdict"] == "faster"
    assert result["confirmation"]["ratio"] > 0.8
    assert result["best"] is None


def test_ctrl_c_gives_the_best_so_far_as_unconfirmed(tmp_path):
    log = tmp_path / "second-trial"
    on = planted_setup(
        tmp_path,
        f"if no_pattern: open({str(log)!r}, 'w').write('x'); time.sleep(1000)",
        "return 3 if denormals else 20",
    )
    os.mkfifo(log)
    command = [*OPBLAME, "tune", matmul_model(tmp_path / "m.onnx", 32), "--on", on, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        log.read_text()
        process.send_signal(signal.SIGINT)
        result = json.loads(process.stdout.read())
    assert process.returncode == 130
    assert (result["best"]["confirmed"], result["best"]["interval"]) == (False, None)
    assert "set_denormal_as_zero=1" in result["best"]["setup"]
    assert result["alarms"][0].startswith("INTERRUPTED")
    assert [row["verdict"] for row in result["rows"]] == ["faster", "unfinished"]


def sensitive_chain(path):
    """No node has a name. Quantising drowns all but one of the third product's inputs."""
    nodes = [node("MatMul", f"t{k} w{k}", f"t{k + 1}") for k in range(6)]
    weights = [numpy_helper.to_array(weight(f"w{k}", 64, 64)) * 2 for k in range(6)]
    weights[1][:, 0] *= 1000
    weights[2][0] = 0
    constants = [numpy_helper.from_array(values, f"w{k}") for k, values in enumerate(weights)]
    return saved(model(nodes, [tensor("t0", [16, 64])], [tensor("t6", [16, 64])], constants), path)


def test_the_sensitive_layer_stays_in_float_and_the_model_goes_into_the_folder(tmp_path):
    path = sensitive_chain(tmp_path / "m.onnx")
    original = path.read_bytes()
    on = planted_setup(
        tmp_path,
        "content = open(model, 'rb').read()",
        "assert not (denormals or no_pattern or other_order or huge_pages or b'NBits' in content)",
        "return 32 - 5 * content.count(b'\\x22\\x0dMatMulInteger')",
    )
    result = opblame.tune(path, on, tmp_path / "out", min_cosine=0.99, progress=stop_at("confirming"))
    best = result["best"]
    assert rows_by_change(result)["dynamic int8"]["verdict"] == "inaccurate"
    assert path.read_bytes() == original
    assert Path(best["model"]) == tmp_path / "out/m.tuned.onnx"
    floats = [each.output[0] for each in onnx.load(best["model"]).graph.node if each.op_type == "MatMul"]
    assert floats == ["t3"]
    assert "seeded inputs" in "".join(result["notes"])
    assert "NOT CONFIRMED" in (tmp_path / "out/README.md").read_text()
    assert opblame.report(tmp_path / "out").data["views"] == ["tuning"]

    feed = {"t0": np.random.default_rng(99).normal(size=(16, 64)).astype("f")}
    a, b = (onnxruntime.InferenceSession(each).run(None, feed)[0].ravel() for each in (path, best["model"]))
    assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) == pytest.approx(best["cosine"], abs=0.005)
    assert best["cosine"] >= 0.99

    with pytest.raises(opblame.OpblameError, match="its own input"):
        opblame.tune(best["model"], "ort", tmp_path / "out", force=True)


def test_a_candidate_must_be_right_on_every_file_of_inputs(tmp_path):
    path = saved(
        model(
            [node("MatMul", "x w", "y", "mm")],
            [tensor("x", [4, 64])],
            [tensor("y", [4, 64])],
            [weight("w", 64, 64)],
        ),
        tmp_path / "m.onnx",
    )
    proto = onnx.load(path)
    values = numpy_helper.to_array(proto.graph.initializer[0]).copy()
    values[0] = 0
    proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(values, "w"))
    saved(proto, path)
    (tmp_path / "inputs").mkdir()
    x = np.random.default_rng(0).normal(size=(4, 64)).astype("f")
    np.savez(tmp_path / "inputs/a.npz", x=x)
    x[0, 0] = 1e4
    np.savez(tmp_path / "inputs/b.npz", x=x)
    on = planted_setup(tmp_path, "return 3 if b'MatMulInteger' in open(model, 'rb').read() else 20")
    options = {"inputs": tmp_path / "inputs", "min_cosine": 0.99, "progress": stop_at("trial 2")}
    result = opblame.tune(path, on, tmp_path / "out", **options)
    [row] = result["rows"]
    assert (row["tried"], row["verdict"]) == ("dynamic int8", "inaccurate")
    assert "on b.npz" in row["why"]
    assert result["best"] is None


def test_a_loser_that_ran_on_one_set_of_several_has_no_cosine(tmp_path):
    on = planted_setup(tmp_path, "return 40 if b'MatMulInteger' in open(model, 'rb').read() else 3")
    path = matmul_model(tmp_path / "m.onnx", 32)
    result = opblame.tune(path, on, tmp_path / "out", min_cosine=0.9, progress=stop_at("trial 2"))
    [row] = result["rows"]
    assert (row["tried"], row["verdict"], row["cosine"]) == ("dynamic int8", "slower", None)


def test_other_backends_and_threads_are_tried_only_when_asked_and_in_full_precision(tmp_path):
    path = matmul_model(tmp_path / "m.onnx", 32)
    on = planted_setup(tmp_path, "return 20")
    result = opblame.tune(path, on, tmp_path / "out", search_backends=True, progress=stop_at("trial 2"))
    assert result["best"]["setup"] == "openvino,threads=1,precision=f32"
    names = {}
    exec("\n".join(result["best"]["recipe"]), names)
    assert names["compiled"].get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"


@pytest.mark.parametrize("make", [decoder_models.optimum, decoder_models.genai])
def test_a_decoder_is_judged_on_a_cache_that_it_made(tmp_path, make):
    request = Request(make(tmp_path / "m.onnx"), "ort,threads=1", step=Step(1, 6))
    sets = choose_inputs(request, may_be_lossy=False, folder=tmp_path)
    with request.on_setup("ort,threads=1").compiled_for_results() as session:
        cache = session.inputs["past_key_values.0.key"]
    assert not sets.has_noise_for_cache
    assert cache.shape[2] == 6
    assert 0 < cache.std() < 0.3  # Noise has 1.


@pytest.mark.parametrize(
    ("rewrite", "made"),
    [
        ("fuse", "LayerNormalization"),
        ("quantise_dynamically", "MatMulInteger"),
        ("pack_8_bits", "MatMulNBits"),
        ("pack_4_bits", "MatMulNBits"),
        ("halve", "Cast"),
    ],
)
def test_a_rewrite_keeps_the_outputs(tmp_path, rewrite, made):
    source = transformer_model.encoder(tmp_path / "m.onnx")
    target = tmp_path / "new.onnx"
    getattr(rewrites.Runtime(), rewrite)(str(source), str(target), [])
    saved_model = onnx.load(target)
    assert {each.domain for each in saved_model.graph.node} <= {
        each.domain for each in saved_model.opset_import
    }
    plainly = onnxruntime.SessionOptions()
    plainly.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert any(made in each.op_type for each in saved_model.graph.node)
    a, b = (
        onnxruntime.InferenceSession(each, plainly).run(None, transformer_model.INPUTS)[0].ravel()
        for each in (source, target)
    )
    assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) > 0.95


@pytest.mark.parametrize("op", ["MatMul", "Conv"])
def test_the_largest_products_of_bytes_do_not_overflow(tmp_path, op):
    shape = [1, 32, 32, 32]
    weights = np.ones((32, 32) if op == "MatMul" else (32, 32, 1, 1), "f")
    constants = [numpy_helper.from_array(weights, "w")]
    proto = model([node(op, "x w", "y", "op")], [tensor("x", shape)], [tensor("y", shape)], constants)
    source, target = str(saved(proto, tmp_path / "m.onnx")), str(tmp_path / "q.onnx")
    feed = {"x": np.ones(shape, "f")}
    np.savez(tmp_path / "x.npz", **feed)
    if op == "MatMul":
        rewrites.Runtime().quantise_dynamically(source, target, [])
    else:
        rewrites.Runtime().quantise_statically(source, target, [], [str(tmp_path / "x.npz")])
    assert onnxruntime.InferenceSession(target).run(None, feed)[0] == pytest.approx(32, rel=0.02)


def test_static_quantisation_and_the_accuracy_level_leave_kept_nodes_alone(tmp_path):
    nodes = [
        node("Conv", "x a", "c", "first"),
        node("Conv", "c b", "d", "second"),
        node("MatMul", "d w", "y", "mm"),
    ]
    weights = [weight("a", 8, 8, 1, 1), weight("b", 8, 8, 1, 1), weight("w", 32, 32)]
    shape = [1, 8, 32, 32]
    source = str(
        saved(
            model(nodes, [tensor("x", shape)], [tensor("y", shape)], weights, opset=11), tmp_path / "m.onnx"
        )
    )
    np.savez(tmp_path / "x.npz", x=np.random.default_rng(0).normal(size=shape).astype("f"))
    runtime = rewrites.Runtime()
    runtime.quantise_statically(source, str(tmp_path / "q.onnx"), ["second"], [str(tmp_path / "x.npz")])
    by_name = {each.name: each for each in onnx.load(tmp_path / "q.onnx").graph.node}
    assert (by_name["first"].input[1] == "a", by_name["second"].input[1] == "b") == (False, True)

    packed = onnx.helper.make_node("MatMulNBits", ["x"], ["y"], "packed", accuracy_level=1)
    kept = onnx.helper.make_node("MatMulNBits", ["y"], ["z"], "kept")
    source = str(saved(model([packed, kept], [], []), tmp_path / "p.onnx"))
    runtime.set_accuracy_level(source, str(tmp_path / "l.onnx"), ["kept"])
    assert [[each.i for each in op.attribute] for op in onnx.load(tmp_path / "l.onnx").graph.node] == [
        [4],
        [],
    ]


def test_the_commands_for_iree_run(tmp_path):
    path = matmul_model(tmp_path / "a b.onnx", 16)
    with Request(path, "iree,threads=1,flag=--iree-global-opt-data-tiling").compiled_for_results() as session:
        recipe = session.recipe(str(path))
    np.save(tmp_path / "INPUT.npy", np.ones((16, 16), np.float32))
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    printed = subprocess.check_output(
        ["sh", "-ec", "\n".join(recipe)], cwd=tmp_path, env=environment, text=True
    )
    assert "16x16xf32" in printed
    assert "--iree-global-opt-data-tiling" in recipe[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--budget", "0"], "--budget is 0"),
        (["--min-cosine", "99"], "--min-cosine is 99"),
        (["-o", "."], "is not an earlier tuning"),
        (["--on", "reference"], "only gives results"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(tmp_path, words, cause):
    matmul_model(tmp_path / "m.onnx", 8)
    assert cause in one_error(cli("tune", "m.onnx", *words, cwd=tmp_path, status=2).stderr)
