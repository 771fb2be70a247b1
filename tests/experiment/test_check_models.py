"""`check A B`. The figures are set against those of ONNX Runtime, run by the tests themselves."""

import numpy as np
import onnx
import pytest
import rewrites
from onnx import numpy_helper
from reference_models import with_a_wrong_op
from support import cli, cli_json, model, node, one_error, saved, tensor, weight
from transformer_model import INPUTS, WIDTH, encoder

import opblame

pytestmark = pytest.mark.runtime


def computed(path, inputs, *names):
    import onnxruntime

    proto = onnx.load(path)
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name != "y")
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(list(names), inputs)


def cosine_and_ratio(expected, actual):
    a, b = (np.concatenate([each.ravel() for each in arrays]).astype(float) for arrays in (expected, actual))
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b), 20 * np.log10(
        np.linalg.norm(a) / np.linalg.norm(a - b)
    )


def layer_of(result, name):
    [layer] = [layer for layer in result["layers"] if name in layer["nodes"]]
    return layer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("encoders")
    encoder(path / "float.onnx")
    rewrites.dynamic(path / "float.onnx", path / "int8.onnx", INPUTS)
    np.savez(path / "x.npz", **INPUTS)
    return path


def test_a_pad_that_was_folded_into_a_pool(tmp_path):
    ends = [tensor("x", [1, 1, 2, 2])], [tensor("y", [1, 1, 2, 2])]
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    first, last = node("Neg", "x", "t", "pre"), node("Neg", "m", "y", "post")
    pads = numpy_helper.from_array(np.array([0, 0, 1, 1, 0, 0, 1, 1]), "p")
    apart = [first, node("Pad", "t p", "q", "pad"), node("MaxPool", "q", "m", "pool", **window), last]
    saved(model(apart, *ends, [pads]), tmp_path / "a.onnx")
    saved(
        model([first, node("MaxPool", "t", "m", "pool", pads=[1] * 4, **window), last], *ends),
        tmp_path / "b.onnx",
    )
    np.savez(tmp_path / "x.npz", x=np.array([[[[1, 2], [3, 4]]]], np.float32))
    result = cli_json("check", "a.onnx", "b.onnx", "--inputs", "x.npz", cwd=tmp_path, status=1)
    assert (result["first_bad_node"], result["cause"]) == ("pool", "other result")
    wrong = result["first_bad"]["tensor"]
    assert (wrong["name"], wrong["wrong"], wrong["worst"]["actual"]) == ("m", 4, "-4.0")
    assert [layer["nodes"] for layer in result["layers"]] == [["pre"], ["pool", "pad"], ["post"]]
    assert [layer["own_cosine"] for layer in result["layers"]] == [1, 0, 1]


def test_the_figures_of_a_layer_as_they_accumulate_and_alone_over_a_folder(folder, tmp_path):
    random = np.random.default_rng(2)
    samples = [
        {
            "x": random.normal(size=(1, tokens, WIDTH)).astype(np.float32),
            "mask": np.ones((1, tokens), np.int64),
        }
        for tokens in (16, 9, 12)
    ]
    for number, sample in enumerate(samples):
        np.savez(tmp_path / f"{number}.npz", **sample)
    (tmp_path / "._0.npz").write_text("what macOS leaves")
    result = opblame.check(folder / "float.onnx", folder / "int8.onnx", inputs=tmp_path)
    assert (result["ok"], result["cause"]) == (False, "precision")
    assert result["first_bad_node"] == "/layer.0/attention/query/MatMul"

    names = "/layer.1/gelu/Mul_1_output_0", "/layer.1/down/MatMul_output_0", "y"
    _, *in_a = zip(*(computed(folder / "float.onnx", sample, *names) for sample in samples), strict=True)
    fed, *in_b = zip(*(computed(folder / "int8.onnx", sample, *names) for sample in samples), strict=True)
    weights = {each.name: each for each in onnx.load(folder / "float.onnx").graph.initializer}
    alone = [each @ numpy_helper.to_array(weights["/layer.1/down.weight"]) for each in fed]
    layer, output = layer_of(result, "/layer.1/down/MatMul"), result["rows"][0]
    for found, truth in [
        ((layer["cosine"], layer["sqnr_db"]), cosine_and_ratio(in_a[0], in_b[0])),
        ((layer["own_cosine"], layer["own_sqnr_db"]), cosine_and_ratio(alone, in_b[0])),
        ((output["cosine"], output["sqnr_db"]), cosine_and_ratio(in_a[1], in_b[1])),
    ]:
        assert found == (pytest.approx(truth[0], abs=2e-5), pytest.approx(truth[1], abs=0.3))
    assert layer_of(result, "/layer.1/gelu/Erf")["own_sqnr_db"] > 100


@pytest.mark.parametrize(("rewrite", "cause"), [("fused", "other result"), ("qoperator", "outlier")])
def test_a_damaged_layer_is_named_first_in_a_rewritten_copy(folder, tmp_path, rewrite, cause):
    broken = rewrites.damaged(folder / "float.onnx", tmp_path / "broken.onnx", "/layer.1/up.weight")
    copy, _ = rewrites.anonymous(rewrites.REWRITES[rewrite](broken, broken, INPUTS), broken)
    result = opblame.check(folder / "float.onnx", copy, inputs=folder / "x.npz")
    assert (result["first_bad_node"], result["cause"]) == ("/layer.1/up/MatMul", cause)


def test_slight_damage_is_named_among_many_layers_and_shown_first(folder, tmp_path):
    slight = rewrites.damaged(
        folder / "float.onnx", tmp_path / "float.onnx", "/layer.0/attention/key.weight", lambda w: w * 1.05
    )
    lines = cli(
        "check", folder / "float.onnx", slight, "--inputs", folder / "x.npz", status=1
    ).stdout.splitlines()
    assert lines[0].startswith(
        f"{tmp_path.name}/float.onnx on ort does NOT agree with {folder.name}/float.onnx"
    )
    assert "B departs from A at MatMul /layer.0/attention/key/MatMul." in lines
    heading = next(number for number, line in enumerate(lines) if "aligned layers" in line)
    assert int(lines[heading].split()[1]) > 50
    assert lines[heading + 2].split()[::4] == ["26.0", "MatMul"]


def test_a_cosine_can_stand_for_the_tolerance(folder):
    words = ["check", "float.onnx", "int8.onnx", "--inputs", "x.npz", "--min-cosine"]
    assert "agrees with float.onnx on ort,opt=0, to a cosine of 0.99" in cli(*words, 0.99, cwd=folder).stdout


def test_a_factor_that_moved_between_layers_is_no_error(tmp_path):
    def chain(path, factor, last):
        nodes = [node("MatMul", "x v", "a", "up"), node("Relu", "a", "b", "relu")]
        nodes += [node("MatMul", "b w", "c", "down"), node(last, "c", "y", "last")]
        scaled = {"v": factor, "w": 1 / factor}
        weights = [
            numpy_helper.from_array(numpy_helper.to_array(weight(name, 32, 32)) * np.float32(by), name)
            for name, by in scaled.items()
        ]
        return saved(model(nodes, [tensor("x", [8, 32])], [tensor("y", [8, 32])], weights), path)

    result = opblame.check(
        chain(tmp_path / "a.onnx", 1, "Tanh"), model_b=chain(tmp_path / "b.onnx", 4, "Abs")
    )
    assert result["first_bad_node"] == "last"
    assert result["layers"][0]["nodes"] == ["up", "relu", "down"]


def test_one_model_is_checked_on_each_file_until_one_is_wrong(tmp_path):
    path = saved(
        model([node("Abs", "x", "y", "abs")], [tensor("x", ["n"])], [tensor("y", ["n"])]), tmp_path / "m.onnx"
    )
    (tmp_path / "inputs").mkdir()
    for name, values in {"a": [1, 2], "b": [3], "c": [4, -5, 6]}.items():
        np.savez(tmp_path / f"inputs/{name}.npz", x=np.array(values, np.float32))
    faulty = f"ort,python={with_a_wrong_op(tmp_path, 'abs', 'Relu')}"
    result = opblame.check(path, faulty, inputs=tmp_path / "inputs")
    assert (result["first_bad_node"], result["rows"][0]["inputs"]) == ("abs", "c.npz")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["int8.onnx", "--repro", "bug"], "--dump and --repro are for one model"),
        (["int8.onnx", "--min-cosine", "2"], "--min-cosine is 2"),
        (["--min-cosine", "0.9"], "--min-cosine is for two models"),
        (["absent.onnx"], "absent.onnx: no such file"),
        (["int8.onnx", "--inputs", "/usr"], "the folder /usr has no .npz file"),
    ],
)
def test_a_bad_request(folder, words, message):
    assert message in one_error(cli("check", "float.onnx", *words, cwd=folder, status=2).stderr)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_an_op_that_only_shares_a_quantise_step_is_not_called_wrong(folder, tmp_path, is_reversed):
    models = [folder / "float.onnx", rewrites.qdq(folder / "float.onnx", tmp_path / "qdq.onnx", INPUTS)]
    result = opblame.check(*(models[::-1] if is_reversed else models), inputs=folder / "x.npz")
    assert result["cause"] in ("precision", "outlier")
    assert min(layer["own_sqnr_db"] for layer in result["layers"] if not layer["reduced_precision"]) > 100


def test_ids_are_shared_with_a_table_whose_size_only_a_run_shows(tmp_path):
    def looking_up(path, last):
        nodes = [node("Transpose", "w", "table", "tie"), node("Gather", "table ids", "e", "embed")]
        ends = [tensor("ids", [8], np.int64)], [tensor("y", [8, 4])]
        return saved(model([*nodes, node(last, "e", "y", "last")], *ends, [weight("w", 4, 50)]), path)

    np.savez(tmp_path / "ids.npz", ids=np.arange(8))
    models = looking_up(tmp_path / "a.onnx", "Exp"), looking_up(tmp_path / "b.onnx", "Abs")
    assert opblame.check(*models, inputs=tmp_path / "ids.npz")["first_bad_node"] == "last"


@pytest.mark.parametrize("quantised", [["Gather", "MatMul"], ["Gather", "Transpose", "MatMul"]])
def test_a_look_up_in_a_quantised_table_is_reduced_precision(tmp_path, quantised):
    """Its integers are dequantised just before they are quantised again, or reach the product as they are."""
    from onnxruntime.quantization import quantize_dynamic

    nodes = [node("Gather", "table ids", "rows", "embed"), node("Transpose", "rows", "turned", "turn")]
    nodes += [node("MatMul", "turned w", "y", "dense")]
    ends = [tensor("ids", [16], np.int64)], [tensor("y", [32, 8])]
    plain = saved(model(nodes, *ends, [weight("table", 50, 32), weight("w", 16, 8)]), tmp_path / "a.onnx")
    quantize_dynamic(plain, tmp_path / "b.onnx", op_types_to_quantize=quantised)
    result = opblame.check(plain, tmp_path / "b.onnx")
    assert min(layer["own_sqnr_db"] for layer in result["layers"]) > 15
    assert layer_of(result, "embed")["reduced_precision"]
    assert result["cause"] in ("precision", "outlier")
