"""`check` sees what is wrong, passes what is right, and does neither where it compared nothing."""

import shutil

import cases
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from onnx import helper
from support import cli, cli_json, node, one_error

import opblame
from opblame.analysis.accuracy.agreement import compare_arrays

APPROXIMATE = "ort,optimization.enable_gelu_approximation=1"


def cpu(name):
    import openvino as ov

    return ov.Core().get_property("CPU", name)


def computes_in(precision, model):
    """OpenVINO's list of capabilities leaves out the bfloat16 that it emulates with plain AVX-512."""
    import openvino as ov

    compiled = ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": precision})
    return compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() == precision


@pytest.mark.parametrize("shape", [(5, 300), (300, 5), (2, 84, 50), (4, 3, 20, 20), (1, 5), (5,)])
def test_a_small_channel_is_seen_beside_large_ones_on_any_axis(shape):
    for axis in (axis for axis, length in enumerate(shape) if length > 1):
        expected = np.random.default_rng(0).uniform(100, 640, shape).astype("f4")
        small = np.moveaxis(expected, axis, 0)
        small[-1] /= 640
        noisy = expected * (1 + 1e-5 * cases.normal(*shape))
        assert compare_arrays("y", expected, noisy)["ok"]
        np.moveaxis(noisy, axis, 0)[-1] *= 0.95
        assert not compare_arrays("y", expected, noisy)["ok"], axis


def test_a_channel_that_is_nearly_dead_has_the_error_of_its_terms():
    before = cases.normal(64, 256) + np.linspace(0, -4, 256, dtype="f4")
    before[0, -1] = 1e-6
    assert compare_arrays("y", np.maximum(before, 0), np.maximum(before + np.float32(2e-6), 0))["ok"]


@pytest.mark.runtime
def test_wrong_scores_are_seen_beside_boxes(tmp_path):
    result = cli_json("check", cases.detector(tmp_path / "joined.onnx"), "--on", APPROXIMATE, status=1)
    assert result["rows"][0]["worst"]["index"][2] == 4
    assert result["cause"] == "wrong fusion"
    lower = cases.detector(tmp_path / "lower.onnx", 0.95)
    assert (
        opblame.compare(tmp_path / "joined.onnx", lower, rounds=2, passes=False)["outputs"]["agree"] is False
    )


@pytest.mark.runtime
@pytest.mark.parametrize("bias", [-9, -16])
def test_small_probabilities_pass(tmp_path, bias):
    weights = {"w": cases.normal(64, 1000) / 4, "b": np.full(1000, bias, "f4")}
    nodes = [node("MatMul", "x w", "a"), node("Add", "a b", "z"), node("Sigmoid", "z", "y")]
    model = cases.save(tmp_path / "m.onnx", nodes, [("x", [8, 64])], [("y", [8, 1000])], weights)
    assert opblame.check(model, "openvino,precision=f32")["ok"]
    assert opblame.check(model, against="reference")["ok"]


@pytest.mark.runtime
def test_rounding_alone_has_its_own_exit_status_unless_the_tolerance_was_set(tmp_path):
    model = cases.quantised_dense(tmp_path / "int8.onnx")
    # Whether a value falls on the other side of a level depends on the inputs and on the processor.
    seed = next(seed for seed in range(20) if not opblame.check(model, seed=seed)["ok"])
    text = cli("check", model, "--seed", seed, status=3).stdout
    assert "the outputs are beyond tolerance, and rounding alone explains it" in text
    assert "NOT agree" not in text
    assert cli_json("check", model, "--seed", seed, "--rtol", "1e-3", status=1)["cause"] == "rounding"


@pytest.mark.runtime
def test_a_wrong_node_is_found_behind_one_that_only_rounds(tmp_path):
    """The first node makes a last digit count, so every tensor after it is beyond tolerance."""
    nodes = [
        node("MatMul", "x w", "m", "mm"),
        node("Mul", "m large", "l", "scale"),
        node("Sin", "l", "s", "wave"),
    ]
    nodes += [node("MatMul", "s w", "n", "dense"), node("Add", "n b", "a", "bias"), *cases.gelu("a", "y")]
    weights = {
        "w": cases.normal(512, 512) / 16,
        "large": np.float32(1e5),
        "b": cases.normal(512),
        **cases.GELU,
    }
    model = cases.save(tmp_path / "m.onnx", nodes, [("x", [1, 32, 512])], [("y", [1, 32, 512])], weights)
    assert cli_json("check", model, "--against", "reference", status=3)["cause"] == "rounding"
    result = cli_json("check", model, "--against", "reference", "--on", APPROXIMATE, status=1)
    assert result["cause"] == "wrong fusion"
    assert "gelu/g1" in result["first_bad"]["nodes"]


def with_a_dropped_cast(path, rest, weights):
    """As T5 does, it casts log(0) to an integer and drops that. OpenVINO's integer is another than ORT's."""
    nodes = [
        node("Log", "distance", "log"),
        helper.make_node("Cast", ["log"], ["far"], "undefined", to=7),
        node("Min", "far last", "capped"),
        node("Less", "distance near", "is_near"),
        node("Where", "is_near first capped", "bucket"),
        node("Gather", "table bucket", "bias"),
        *rest,
    ]
    weights |= {"near": np.float32(2), "first": np.int64(0), "last": np.int64(3), "table": cases.normal(4)}
    distance = np.tile(np.float32([0, 1, 4, 11]), (8, 8))
    np.savez(path.with_suffix(".npz"), distance=distance, mask=np.ones((1, 32), "f4"))
    return cases.save(path, nodes, [("distance", [8, 32]), ("mask", [1, 32])], [("y", [8, 32])], weights)


@pytest.mark.runtime
def test_a_node_whose_wrong_values_are_thrown_away_is_not_blamed(tmp_path):
    rest = [
        helper.make_node("Cast", ["mask"], ["count"], "count", to=7),
        node("Mul", "count large", "scaled", "scale"),
        node("Mul", "scaled scaled", "square", "square"),
        helper.make_node("Cast", ["square"], ["wide"], "wide", to=1),
        node("Log", "wide", "size"),
        node("Add", "bias size", "y"),
    ]
    model = with_a_dropped_cast(tmp_path / "m.onnx", rest, {"large": np.int64(200_000)})
    result = opblame.check(model, "openvino,precision=f32", inputs=tmp_path / "m.npz")
    assert (result["first_bad_node"], result["cause"]) == ("square", "wrong op")
    assert "the model throws away the values that differ in undefined" in result["notes"]


@pytest.mark.runtime
def test_a_bias_that_is_lost_beside_a_mask_is_no_rounding(tmp_path):
    """OpenVINO multiplies out `offsets + (1 - mask) * lowest`, and the offsets vanish in the sum."""
    rest = [node("Sub", "one mask", "off", "invert"), node("Mul", "off lowest", "penalty")]
    rest += [node("Add", "offsets penalty", "masked", "add"), node("Mul", "bias masked", "y")]
    weights = {"one": np.float32(1), "lowest": np.finfo("f4").min, "offsets": cases.normal(8, 32)}
    model = with_a_dropped_cast(tmp_path / "m.onnx", rest, weights)
    result = opblame.check(model, "openvino,precision=f32", inputs=tmp_path / "m.npz")
    assert result["cause"] == "wrong fusion"
    assert "add" in result["first_bad"]["nodes"]


@pytest.mark.runtime
@pytest.mark.parametrize("seed", [{}, {"seed": 1.0}])
def test_noise_that_the_inputs_turn_off_is_not_blamed(tmp_path, seed):
    """Voices such as Piper's multiply their noise by an input, which is 0 for a check."""
    nodes = [helper.make_node("RandomNormalLike", ["x"], ["r"], "draw", **seed), node("Tanh", "r", "t")]
    nodes += [node("Mul", "t amount", "noise"), node("Add", "x noise", "s"), node("MatMul", "s w", "m")]
    nodes += [node("Add", "m b", "a"), *cases.gelu("a", "y")]
    weights = {"w": cases.normal(64, 64) / 4, "b": cases.normal(64), **cases.GELU}
    inputs, outputs = [("x", [1, 32, 64]), ("amount", [1])], [("y", [1, 32, 64])]
    model = cases.save(tmp_path / "m.onnx", nodes, inputs, outputs, weights)
    np.savez(tmp_path / "in.npz", x=cases.normal(1, 32, 64), amount=np.zeros(1, "f4"))
    given = {"inputs": tmp_path / "in.npz"}
    result = opblame.check(model, APPROXIMATE, rtol=1e-4, **given)
    assert "gelu/g1" in result["first_bad"]["nodes"]
    assert not [note for note in result["notes"] if "draw" in note]
    result = opblame.check(model, "openvino,precision=f32", rtol=0, atol=0, **given)
    assert result["first_bad"]["type"] not in ("RandomNormalLike", "Tanh")


@pytest.mark.runtime
def test_a_right_fusion_of_a_real_model_is_not_called_wrong(tmp_path):
    model = shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), tmp_path)
    for seed in range(2):
        result = opblame.check(model, shapes={"input_ids": (1, 32)}, seed=seed)
        assert result["ok"] or result["only_rounding"], result["first_bad"]


@pytest.mark.runtime
def test_outputs_that_are_all_nan_do_not_pass(tmp_path):
    a, b = cases.logarithm(tmp_path / "a.onnx"), cases.logarithm(tmp_path / "b.onnx", seed=1)
    message = one_error(cli("check", a, status=2).stderr)
    assert "nothing was compared: on these inputs, all of y is NaN" in message
    assert "--inputs" in message
    cli("compare", a, b, "--rounds", 2, "--no-passes", "-o", tmp_path / "c.opb")
    assert "NOTHING WAS COMPARED of the outputs: all of y is NaN" in cli("compare", tmp_path / "c.opb").stdout
    assert opblame.compare(tmp_path / "c.opb")["outputs"]["agree"] is None


@pytest.mark.runtime
def test_an_empty_output_does_not_pass_and_one_among_others_is_an_alarm(tmp_path):
    nodes, x, y, z = (
        [node("Relu", "x", "y"), node("Shape", "x", "z")],
        ("x", [0]),
        ("y", [0]),
        ("z", [1], np.int64),
    )
    with pytest.raises(opblame.OpblameError, match="y has no elements"):
        opblame.check(cases.save(tmp_path / "a.onnx", nodes[:1], [x], [y]))
    result = opblame.check(cases.save(tmp_path / "b.onnx", nodes, [x], [y, z]))
    assert result["ok"]
    assert "y has no elements" in result["alarms"][0]


@pytest.mark.runtime
@pytest.mark.parametrize("key", ["precision", "INFERENCE_PRECISION_HINT"])
def test_a_precision_that_did_not_run_does_not_pass(tmp_path, key):
    model = cases.product(tmp_path / "m.onnx")
    absent = [name for name in ("bf16", "f16") if not computes_in(name, model)]
    if not absent:
        pytest.skip("this processor has both floats of 16 bits")
    on = f"openvino,{key}={absent[0]}"
    message = one_error(cli("check", model, "--on", on, status=2).stderr)
    assert f"does not compute in {absent[0]}: OpenVINO chose " in message


@pytest.mark.runtime
def test_sixteen_bits_are_rounding(tmp_path):
    model = cases.product(tmp_path / "m.onnx")
    if not computes_in("bf16", model):
        pytest.skip("this processor has no bfloat16")
    assert opblame.check(model, "openvino,precision=bf16")["only_rounding"]


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("on", "against"),
    [
        ("ort,opt=0", None),
        ("ort,opt=none,threads=1,provider=cpu,shapes=dynamic", None),
        ("ort", "ort,opt=99"),
        ("openvino", "openvino,precision={default}"),
    ],
)
def test_a_reference_with_the_same_settings_checks_nothing(tmp_path, on, against):
    against = against and against.format(default=cpu("INFERENCE_PRECISION_HINT").get_type_name())
    with pytest.raises(opblame.OpblameError, match="the same settings as the reference"):
        opblame.check(cases.product(tmp_path / "m.onnx"), on, against=against)


@pytest.mark.runtime
def test_float64_runs_on_iree_and_is_only_rounded_on_openvino(tmp_path):
    model = cases.product(tmp_path / "m.onnx", np.float64)
    assert opblame.check(model, "iree")["ok"]
    result = cli_json("check", model, "--on", "openvino,precision=f32", status=3)
    assert result["first_bad"]["why"] == "the setup computes in float32, and is right to that precision"


@pytest.mark.runtime
def test_the_reference_of_openvinos_ir_is_right_and_shares_no_kernel(tmp_path):
    weights = {"w": cases.normal(6, 2, 3, 3), "t": cases.normal(6, 2, 2, 3), "m": cases.normal(5, 13)}
    weights |= {"g": cases.normal(5), "b": cases.normal(5, seed=1)}
    nodes = [node("Conv", "x w", "c", group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 2, 1])]
    nodes += [
        node("AveragePool", "c", "p", kernel_shape=[2, 3], pads=[0, 1, 1, 1], strides=[2, 1], ceil_mode=1)
    ]
    nodes += [node("ConvTranspose", "p t", "u", strides=[2, 2], pads=[0, 1, 1, 1]), node("Elu", "u", "e")]
    nodes += [node("Einsum", "e m", "d", equation="abcd,ed->abce"), node("LayerNormalization", "d g b", "n")]
    nodes += [node("LogSoftmax", "n", "y")]
    model = cases.save(tmp_path / "m.onnx", nodes, [("x", [2, 4, 11, 10])], [("y", None)], weights)
    result = opblame.check(cases.as_ir(model), "openvino,precision=f32")
    assert (result["against"], result["ok"], result["alarms"]) == ("reference", True, [])


@pytest.mark.runtime
def test_the_reference_names_an_op_that_it_leaves_to_openvino(tmp_path):
    nodes = [node("LRN", "x", "l", size=3), node("Relu", "l", "y")]
    model = cases.save(tmp_path / "m.onnx", nodes, [("x", [1, 4, 5, 5])], [("y", [1, 4, 5, 5])])
    result = opblame.check(cases.as_ir(model), "openvino,precision=f32")
    assert result["ok"]
    assert "LRN" in result["alarms"][0]


@pytest.mark.runtime
def test_compare_says_when_both_models_read_one_file_of_weights(tmp_path):
    model = cases.product(tmp_path / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    base = shutil.copy(model, tmp_path / "base.onnx")
    text = cli("compare", base, model, "--rounds", 2, "--no-passes", "--format", "markdown").stdout
    assert "The outputs are equal.\n- BOTH MODELS READ THE SAME WEIGHTS, in model.onnx.data" in text
