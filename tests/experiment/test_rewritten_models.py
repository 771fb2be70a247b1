"""`compare` and `diff` of a model with the copies that real tools make of it."""

import csv
from functools import cache

import numpy as np
import pytest
import rewrites
from onnx import numpy_helper
from support import cli, model, node, record, saved, tensor, weight
from transformer_model import INPUTS, encoder

import opblame
from opblame.formats.onnx.demo_models import residual_network

pytestmark = pytest.mark.runtime
QUICK = {"on": "ort,threads=1", "rounds": 2, "budget": 0.1, "passes": False}


@pytest.fixture(scope="module")
def copy_of(tmp_path_factory):
    """Gives the encoder or the network of convolutions, a copy of it, and a file of inputs."""
    folder = tmp_path_factory.mktemp("copies")
    network = residual_network()
    [image] = network.graph.input
    shape = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
    pixels = {image.name: np.random.default_rng(0).normal(size=shape).astype(np.float32)}
    originals = {
        "encoder": (encoder(folder / "encoder.onnx"), INPUTS),
        "network": (saved(network, folder / "network.onnx"), pixels),
    }

    @cache
    def make(name, rewrite):
        original, inputs = originals[name]
        np.savez(folder / f"{name}.npz", **inputs)
        copy = rewrites.REWRITES[rewrite](original, folder / f"{name}-{rewrite}.onnx", inputs)
        return original, copy, folder / f"{name}.npz"

    return make


def rows_by_node(result, key):
    return {name: row for row in result["rows"] for name in row[key]}


@pytest.mark.parametrize(
    ("name", "rewrite"),
    [
        *(("encoder", rewrite) for rewrite in ("fused-int8", "slimmed", "qdq", "4-bit")),
        *(("network", rewrite) for rewrite in ("qdq", "qoperator")),
    ],
)
def test_a_copy_without_any_names_aligns_as_its_tool_says(copy_of, tmp_path, name, rewrite):
    original, copy, inputs = copy_of(name, rewrite)
    nameless, old_names = rewrites.anonymous(copy, tmp_path / "nameless.onnx")
    result = opblame.compare(original, nameless, inputs=inputs, **QUICK)
    assert result["aligned"] > 0.95
    known = rewrites.known_pairs(original, copy)
    found = {old_names[each]: row for each, row in rows_by_node(result, "b_nodes").items()}
    assert [each for each, source in known.items() if source not in found[each]["a_nodes"]] == []
    assert len({id(found[each]) for each in known}) == len(known)


def test_a_fused_attention_meets_all_that_it_replaced_with_its_time_and_accuracy(copy_of, tmp_path):
    original, copy, inputs = copy_of("encoder", "fused-int8")
    result = opblame.compare(original, copy, inputs=inputs, output=tmp_path / "kept.opb", **QUICK)
    row = rows_by_node(result, "a_nodes")["/layer.1/attention/Softmax"]
    assert row["name"].endswith("=> QAttention")
    assert {name.split("/")[1:3] == ["layer.1", "attention"] for name in row["a_nodes"]} == {True}
    assert len(row["a_nodes"]) == 19
    assert 25 < row["accuracy"]["own_sqnr_db"] < 60
    assert row["accuracy"]["sqnr_db"] < row["accuracy"]["own_sqnr_db"]
    assert (result["added_nodes"], result["removed_nodes"]) == ([], [])
    assert 0.99 < result["outputs"]["rows"][0]["cosine"] < 1

    screen = cli("compare", tmp_path / "kept.opb").stdout
    assert "The rows that lose most accuracy" in screen
    assert "Its cosine is 0.99" in screen
    table = csv.DictReader(cli("compare", tmp_path / "kept.opb", "--format", "csv").stdout.splitlines())
    assert str(row["accuracy"]["own_sqnr_db"]) in [each["own_sqnr_db"] for each in table]
    by_scope = opblame.compare(tmp_path / "kept.opb", by="scope", depth=1)
    assert {"/layer.0", "/layer.1"} <= {each["name"] for each in by_scope["rows"]}
    assert by_scope["b"]["total_ms"] == pytest.approx(sum(each["b_ms"] for each in by_scope["rows"]))

    # Recordings have no values, and the names of the tensors are enough.
    from_names = opblame.diff(f"{tmp_path}/kept.opb:A", f"{tmp_path}/kept.opb:B")
    assert set(rows_by_node(from_names, "nodes")["/layer.1/attention/Softmax"]["nodes"]) == set(row["nodes"])


def test_quantise_steps_count_for_the_op_that_they_serve(copy_of):
    original, copy, inputs = copy_of("encoder", "qoperator")
    result = opblame.compare(original, copy, inputs=inputs, layers=False, **QUICK)
    assert sorted(rows_by_node(result, "a_nodes")["/layer.0/down/MatMul"]["b_nodes"]) == [
        "/layer.0/down/MatMul_output_0_DequantizeLinear",
        "/layer.0/down/MatMul_quant",
        "/layer.0/gelu/Mul_1_output_0_QuantizeLinear",
    ]
    assert (result["layers"], result["counts"].get("added")) == ([], None)


def test_values_overrule_names_that_were_swapped(tmp_path):
    def branches(path, left, right):
        nodes = [node("MatMul", "x v", f"{left}.out", left), node("MatMul", "x w", f"{right}.out", right)]
        nodes.append(node("Sub", f"{left}.out {right}.out", "y", path.stem))
        weights = [weight("v", 32, 32), weight("w", 32, 32)]
        return saved(model(nodes, [tensor("x", [8, 32])], [tensor("y", [8, 32])], weights), path)

    a, b = branches(tmp_path / "a.onnx", "one", "two"), branches(tmp_path / "b.onnx", "two", "one")
    assert rows_by_node(opblame.compare(a, b, **QUICK), "a_nodes")["one"]["b_nodes"] == ["two"]


@pytest.mark.alone
def test_a_product_and_a_norm_of_one_name_are_doubtful_and_fail_no_gate(tmp_path):
    ends = [tensor("x", [256, 512])], [tensor("y", [256, 512])]
    norm = model([node("LayerNormalization", "x g", "y", "op")], *ends, [weight("g", 512)])
    product = model([node("MatMul", "x w", "y", "op")], *ends, [weight("w", 512, 512)])
    a, b = saved(norm, tmp_path / "a.onnx"), saved(product, tmp_path / "b.onnx")
    result = opblame.compare(a, b, "ort,threads=1", fail_above=10)
    row = rows_by_node(result, "nodes")["op"]
    assert (row["verdict"], row["why"]) == (
        "inconclusive",
        "its nodes may not do the same work on both sides",
    )
    assert row["b_ms"] > 2 * row["a_ms"]
    assert [failure.partition(" is ")[0] for failure in result["failures"]] == ["the whole inference"]
    assert result["aligned"] == 0


def test_twins_align_whichever_a_runtime_keeps(tmp_path):
    nodes = [node("MatMul", "x w", "a", "first"), node("MatMul", "x w", "b", "second")]
    nodes += [node("Tanh", "a", "c", "tanh"), node("Mul", "c b", "y", "mul")]
    weights = [numpy_helper.from_array(np.eye(64, dtype=np.float32), "w")]
    path = saved(model(nodes, [tensor("x", [64, 64])], [tensor("y", [64, 64])], weights), tmp_path / "m.onnx")
    (tmp_path / "plain.onnx").symlink_to(path)
    with record(tmp_path / "plain.onnx", "ort,opt=0") as both, record(path, "ort") as one:
        result = opblame.diff(both, one)
    assert sorted(rows_by_node(result, "nodes")["first"]["nodes"]) == ["first", "second"]
    assert not {"added", "removed"} & set(result["counts"])


def test_a_row_has_no_own_error_if_one_of_its_layers_cannot_run_alone(tmp_path):
    def block(path, width):
        nodes = [node("MatMul", "x v", "a", "up"), node("MatMul", "a w", "b", "down")]
        nodes.append(node("Add", "b bias", "y", "add"))
        weights = [weight("v", 16, width), weight("w", width, 16), weight("bias", 16)]
        return saved(model(nodes, [tensor("x", [8, 16])], [tensor("y", [8, 16])], weights), path)

    result = opblame.compare(block(tmp_path / "a.onnx", 32), block(tmp_path / "b.onnx", 64), **QUICK)
    row = rows_by_node(result, "nodes")["down"]
    assert (row["nodes"], row["accuracy"]["own_sqnr_db"]) == (["down", "add"], None)
