import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from support import bodies_model, cli, cli_json, model, node, one_error, runs_alone, saved, tensor, weight

import opblame
from opblame.formats.onnx.demo_models import residual_network
from opblame.formats.seeded_values import seeded_like

pytestmark = pytest.mark.runtime

ODD = "../a'\"b\n"


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    folder, proto = tmp_path_factory.mktemp("net"), residual_network()
    [value] = proto.graph.input
    shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    inputs = {value.name: np.random.default_rng(5).normal(size=shape).astype(np.float32)}
    np.savez(folder / "in.npz", **inputs)
    return saved(proto, folder / "net.onnx"), folder / "in.npz", inputs


def layers(path):
    """Two products with a Reshape between them, whose target is computed from a shape."""
    nodes = [
        node("MatMul", "x v", "m", "first"),
        onnx.helper.make_node("Tanh", ["m"], [ODD], "tanh"),
        node("Shape", "m", "shape", "shape"),
        onnx.helper.make_node("Reshape", [ODD, "shape"], ["r"], "reshape"),
        node("Transpose", "w", "wt", "weights"),
        node("MatMul", "r wt", "y", ODD),
    ]
    ends = [tensor("x", ["n", 128])], [tensor("y", ["n", 64])]
    return saved(model(nodes, *ends, [weight("v", 128, 96), weight("w", 64, 96)]), path)


def test_the_piece_is_the_fused_group_with_its_real_inputs(net, tmp_path, older):
    path, file, inputs = net
    result = cli_json(
        "repro", path, "block1/add", "--on", "ort,threads=1", "--inputs", file, "-o", tmp_path / "bug"
    )
    assert result["nodes"] == ["block1/conv2", "block1/bn2", "block1/add", "block1/relu2"]
    assert result["files"] == ["README.md", "inputs.npz", "model.onnx", "run.py"]
    piece = onnx.load(tmp_path / "bug/model.onnx")
    onnx.checker.check_model(piece, full_check=True)
    [expected] = ReferenceEvaluator(str(path)).run([piece.graph.output[0].name], inputs)
    [actual] = ReferenceEvaluator(piece).run(None, dict(np.load(tmp_path / "bug/inputs.npz")))
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert older[1]["onnxruntime"] in runs_alone(tmp_path / "bug/run.py", older[0] / "bin/python")
    assert str(tmp_path) not in "".join(
        (tmp_path / "bug" / name).read_text() for name in ("run.py", "README.md")
    )


def test_weights_come_along_shapes_become_constants_and_names_stay_text(tmp_path):
    path, folder = layers(tmp_path / "m.onnx"), tmp_path / "bug"
    result = opblame.repro(path, ODD, folder, "ort,opt=0,env.NOTE='\"", shapes={"n": 8}, grow=1)
    assert set(result["nodes"]) == {"reshape", "weights", ODD}
    graph = onnx.load(folder / "model.onnx").graph
    assert [value.name for value in graph.input] == list(np.load(folder / "inputs.npz")) == ["a_b"]
    assert {each.name: list(each.dims) for each in graph.initializer} == {"w": [64, 96], "shape": [2]}
    runs_alone(folder / "run.py")

    again = opblame.repro(path, "first", folder, shapes={"n": 8}, seeded_weights=True)
    assert again["nodes"] == ["first"]
    secret = numpy_helper.to_array(weight("v", 128, 96))
    assert not any(secret[0, :4].tobytes() in file.read_bytes() for file in folder.iterdir())
    [made] = map(numpy_helper.to_array, onnx.load(folder / "model.onnx").graph.initializer)
    assert made.shape == secret.shape
    assert abs(np.corrcoef(made.ravel(), secret.ravel())[0, 1]) < 0.05

    (folder / "mine.txt").write_text("notes")
    assert "is not an earlier reproducer" in one_error(
        cli("repro", path, "first", "-o", folder, status=2).stderr
    )


def test_a_node_in_a_body_brings_its_loop(tmp_path):
    result = opblame.repro(bodies_model(tmp_path / "m.onnx", 32), "Loop#0/body/MatMul#1", tmp_path / "bug")
    assert [each.op_type for each in onnx.load(tmp_path / "bug/model.onnx").graph.node] == ["Loop"]
    assert "Loop#0/body/MatMul#1" in result["nodes"]
    runs_alone(tmp_path / "bug/run.py")


@pytest.mark.parametrize(
    ("name", "words"), [("frist", "did you mean: first"), ("weights", "folded into a constant")]
)
def test_a_node_that_cannot_be_reproduced(tmp_path, name, words):
    with pytest.raises(opblame.OpblameError, match=words):
        opblame.repro(layers(tmp_path / "m.onnx"), name, tmp_path / "bug", shapes={"n": 8})
    assert not (tmp_path / "bug").exists()


def test_openvinos_ir_is_cut_as_ir(net, tmp_path):
    import openvino as ov

    path, file, inputs = net
    whole = ov.Core().read_model(path)
    ov.save_model(whole, tmp_path / "net.xml", compress_to_fp16=False)
    folder, config = tmp_path / "bug", {"INFERENCE_PRECISION_HINT": "f32"}
    result = opblame.repro(tmp_path / "net.xml", "block1/conv2", folder, "openvino,threads=1", inputs=file)
    assert result["files"] == ["README.md", "inputs.npz", "model.bin", "model.xml", "run.py"]
    assert (folder / "model.bin").stat().st_size < (tmp_path / "net.bin").stat().st_size / 2
    piece = ov.Core().compile_model(folder / "model.xml", "CPU", config)
    [port] = whole.add_outputs(piece.output().any_name)
    expected = ov.Core().compile_model(whole, "CPU", config)(inputs)[port.any_name]
    np.testing.assert_allclose(piece(dict(np.load(folder / "inputs.npz")))[0], expected, atol=1e-4)
    assert "OpenVINO" in runs_alone(folder / "run.py")

    real = (folder / "model.bin").read_bytes()
    opblame.repro(tmp_path / "net.xml", "block1/conv2", folder, "openvino,threads=1", seeded_weights=True)
    made = (folder / "model.bin").read_bytes()
    assert len(made) == len(real)
    assert real[1000:1016] not in made


def test_on_iree_the_script_needs_no_importer(tmp_path):
    result = opblame.repro(
        layers(tmp_path / "m.onnx"), "first", tmp_path / "bug", "iree,threads=1", shapes={"n": 8}
    )
    assert "model.iree.mlir" in result["files"]
    assert "IREE" in runs_alone(tmp_path / "bug/run.py")


MLIR = """\
func.func private @unused() -> f32 {
  %secret = arith.constant 12345.0 : f32
  return %secret : f32
}
func.func @main(%x: tensor<64x8xf32>) -> tensor<64x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<64x4xf32>
  %w = arith.constant dense<WEIGHTS> : tensor<8x4xf32>
  %e = math.exp %x : tensor<64x8xf32>
  %m = linalg.matmul ins(%e, %w : tensor<64x8xf32>, tensor<8x4xf32>) outs(%zero : tensor<64x4xf32>)
    -> tensor<64x4xf32> loc("product")
  return %m : tensor<64x4xf32>
}
""".replace("WEIGHTS", str((np.arange(32).reshape(8, 4) + 0.625).tolist()))


@pytest.mark.parametrize("seeded", [False, True])
def test_mlir_is_cut_as_mlir(tmp_path, seeded):
    (tmp_path / "m.mlir").write_text(MLIR)
    x = np.linspace(-1, 1, 512, dtype=np.float32).reshape(64, 8)
    np.savez(tmp_path / "in.npz", arg0=x)
    folder = tmp_path / "bug"
    result = opblame.repro(
        tmp_path / "m.mlir", "product", folder, inputs=tmp_path / "in.npz", seeded_weights=seeded
    )
    text = (folder / "model.mlir").read_text()
    assert "product" in result["nodes"]
    assert not any(word in text for word in ("math.exp", "unused", str(tmp_path)))
    assert ("3.162500e+01" in text) != seeded
    assert np.allclose(np.load(folder / "inputs.npz")["arg0"], np.exp(x), 1e-4) != seeded
    runs_alone(folder / "run.py")


def test_seeded_values_keep_what_a_model_needs():
    random = np.random.default_rng(0)
    variance = random.uniform(1e-4, 1e-3, 100).astype(np.float16)
    assert (seeded_like(variance, random) > 0).all()
    assert seeded_like(variance, random).dtype == np.float16
    indexes = np.arange(5, 105)
    made = seeded_like(indexes, random)
    assert 5 <= made.min() <= made.max() <= 104
    assert (made != indexes).any()
    for kept in (np.array(1e-5), np.array([1, -1, 64]), np.ones((4, 4))):
        assert seeded_like(kept, random) is kept
