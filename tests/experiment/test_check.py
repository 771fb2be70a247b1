import sys

import numpy as np
import pytest
from onnx import helper, numpy_helper
from reference_models import resnet50, with_a_wrong_op
from support import cli, cli_json, matmul_model, model, node, one_error, runs_alone, saved, tensor, weight

import opblame
from opblame.formats.onnx.demo_models import residual_network

pytestmark = pytest.mark.runtime


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return saved(residual_network(), tmp_path_factory.mktemp("net") / "net.onnx")


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return resnet50(tmp_path_factory.mktemp("resnet"))


@pytest.mark.parametrize("on", ["ort", "openvino,precision=f32", "iree"])
def test_an_unchanged_model_passes(net, on):
    result = opblame.check(net, on)
    assert (result["ok"], result["first_bad_node"], result["cause"]) == (True, None, None)
    assert (result["against"], result["notes"]) == ("ort,opt=0", [])


def test_against_the_standards_own_reference(tmp_path):
    path = matmul_model(tmp_path / "m.onnx", 32)
    assert cli("check", path, "--against", "reference").stdout.startswith(
        "m.onnx on ort agrees with reference"
    )
    assert "gives results, and no times" in one_error(cli("top", path, "--on", "reference", status=2).stderr)


def test_a_wrong_op_in_the_middle_of_resnet_is_named(resnet, tmp_path):
    python = with_a_wrong_op(tmp_path, "n89", "Sigmoid")
    result = cli_json("check", resnet, "--on", f"ort,python={python}", "--repro", tmp_path / "bug", status=1)
    assert (result["ok"], result["first_bad_node"], result["cause"]) == (False, "n89", "wrong op")
    # Its launch is one of the two Convs whose sum it takes, with that one's BatchNormalization.
    fused = result["first_bad"]["nodes"]
    assert fused in (["n84", "n85", "n88", "n89"], ["n86", "n87", "n88", "n89"])
    assert any(f"fusion of {', '.join(fused)} was undone" in note for note in result["notes"])
    assert (result["repro"]["reproduces"], result["repro"]["nodes"]) == (True, fused)
    assert "and should be" in runs_alone(tmp_path / "bug/run.py", python)


def test_a_fault_that_needs_its_fusion_is_blamed_on_the_fusion(net, tmp_path):
    python = with_a_wrong_op(tmp_path, "block1/relu1", "Sigmoid", unless_exposed="block1/bn1")
    done = cli("check", net, "--on", f"ort,python={python}", status=1)
    assert "is Conv block1/conv1, fused with block1/bn1, block1/relu1" in done.stdout
    assert "Its fusion computes a wrong result" in done.stdout
    assert "exposing its tensors changed the fusion" in done.stdout
    assert done.stdout.count("--repro bug") == 1


def test_a_fault_that_any_further_output_hides_is_found_one_tensor_at_a_time(net, tmp_path):
    python = with_a_wrong_op(tmp_path, "block1/relu1", "Sigmoid", unless_exposed="stem/relu")
    result = opblame.check(net, f"ort,python={python}")
    assert "block1/relu1" in result["first_bad"]["nodes"]
    assert "exposing all tensors hid the mismatch, so each was looked at alone" in result["notes"]


def test_a_real_fault_openvino_computes_int64_in_32_bits(tmp_path):
    nodes = [
        node("Add", "x x", "d", "fine"),
        node("Mul", "d d", "s", "square"),
        node("Neg", "s", "y", "later"),
    ]
    path = saved(
        model(nodes, [tensor("x", [4], np.int64)], [tensor("y", [4], np.int64)]), tmp_path / "m.onnx"
    )
    np.savez(tmp_path / "in.npz", x=np.array([1, 2, 3, 100_000]))
    result = opblame.check(path, "openvino", inputs=tmp_path / "in.npz")
    assert (result["first_bad_node"], result["cause"]) == ("square", "wrong op")
    assert result["rows"][0]["wrong"] == 1


def test_rounding_that_grew_is_no_wrong_op(tmp_path):
    """The two runtimes add a product's terms in another order, and the sine of a huge number shows that."""
    nodes = [
        node("MatMul", "x w", "m", "mm"),
        node("Mul", "m huge", "h", "scale"),
        node("Sin", "h", "y", "sine"),
    ]
    weights = [weight("w", 512, 64), numpy_helper.from_array(np.array(1e6, np.float32), "huge")]
    path = saved(model(nodes, [tensor("x", [8, 512])], [tensor("y", [8, 64])], weights), tmp_path / "m.onnx")
    result = opblame.check(path, "ort,opt=0", against="reference")
    assert (result["ok"], result["first_bad_node"], result["cause"]) == (False, "sine", "rounding")
    assert opblame.check(path, "ort,opt=0", against="reference", atol=2)["ok"]


def test_random_outputs_cannot_be_checked(tmp_path):
    proto = model([node("RandomNormalLike", "x", "y")], [tensor("x", [64])], [tensor("y", [64])])
    with pytest.raises(opblame.OpblameError, match="differ from run to run"):
        opblame.check(saved(proto, tmp_path / "m.onnx"))


def test_a_seeded_dropout_is_checked_on_its_first_inference(tmp_path):
    """With the seed 0, its first two runs are equal, and the later ones are not."""
    settings = [numpy_helper.from_array(np.float32(0.5), "ratio"), numpy_helper.from_array(np.True_, "on")]
    dropout = helper.make_node("Dropout", ["x", "ratio", "on"], ["y"], seed=0)
    proto = model([dropout], [tensor("x", [64])], [tensor("y", [64])], settings)
    result = opblame.check(saved(proto, tmp_path / "m.onnx"))
    assert result["ok"]
    assert any("the first inference of each side" in note for note in result["notes"])


@pytest.mark.parametrize("seed", [1.0, 7.0, 1234.0, 99999.0])
def test_a_coin_that_falls_alike_twice_is_no_wrong_op(tmp_path, seed):
    nodes = [helper.make_node("RandomUniformLike", ["x"], ["r"], seed=seed), node("Round", "r", "y")]
    assert opblame.check(saved(model(nodes, [tensor("x", [1])], [tensor("y", [1])]), tmp_path / "m.onnx"))[
        "ok"
    ]


def test_dump_saves_what_is_chosen_or_all_between_launches(net, tmp_path):
    chosen = opblame.check(net, dump=tmp_path / "dump", nodes=["block1/*bn*", "stem/relu"])["dumped"]
    assert [row["node"] for row in chosen] == ["block1/bn1", "block1/bn2", "stem/relu"]
    assert np.load(tmp_path / "dump" / chosen[2]["file"]).min() == 0
    everything = opblame.check(net, dump=tmp_path / "dump")["dumped"]
    assert "block1/bn1" not in {row["node"] for row in everything} >= {"stem/relu", "block1/relu2"}
    assert len(list((tmp_path / "dump").glob("*.npy"))) == 2 * len(everything)
    with pytest.raises(opblame.OpblameError, match="did you mean: stem/relu"):
        opblame.check(net, dump=tmp_path / "dump", nodes="stem/rleu")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rtol": -1}, "--rtol is -1"),
        ({"atol": float("nan")}, "--atol is nan"),
        ({"nodes": "a"}, "add --dump"),
        ({"against": "tvm"}, "no backend 'tvm'"),
        ({"against": f"ort,python={sys.executable},opt=7"}, "the reference .* failed: setup: opt=7"),
    ],
)
def test_a_bad_request(net, options, words):
    with pytest.raises(opblame.OpblameError, match=words):
        opblame.check(net, **options)
