"""Layers of models that ONNX Runtime really runs, with their names and without."""

import pytest
import transformer_model
from places import FIXTURES
from reference_models import with_more_work
from support import cli, cli_json, model, node, record, saved, tensor, weight, without_names

import opblame

pytestmark = pytest.mark.runtime

PRODUCTS = ("attention/query", "attention/key", "attention/value", "mix", "up", "down")
SHAPES = {"x": (1, 64, transformer_model.WIDTH)}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return transformer_model.encoder(tmp_path_factory.mktemp("layers") / "encoder.onnx", layers=4)


def recorded(path):
    return record(path, "ort,threads=1,opt=0", shapes=SHAPES, sampler="none")


def products(run):
    """Returns the positions in the model of each layer's products."""
    lines = {row["nodes"][0]: row for row in run.show("source")["rows"] if row["nodes"]}
    layers = [
        {lines[name]["line"] for name in row["nodes"] if " MatMul(" in lines[name]["text"]}
        for row in run.top("layer")["rows"]
    ]
    return {frozenset(layer) for layer in layers if layer}


def test_the_screen_after_record_leads_with_layers_and_its_json_with_launches(encoder, tmp_path):
    words = ("record", encoder, "--on", "ort,threads=1", "--shape", "x=1x64x64", "--runs", 10, "--no-passes")
    screen = cli(*words, "-o", tmp_path / "run.opb").stdout
    assert screen.index("/layer.*/up") < screen.index("of the machine's limit") < screen.index("Next, try")
    assert cli_json(*words, "-o", tmp_path / "run.opb")["by"] == "launch"


def test_without_names_structure_finds_the_same_products(encoder, tmp_path):
    with recorded(encoder) as named, recorded(without_names(encoder, tmp_path / "bare.onnx")) as bare:
        counts = {row["name"]: row["repeats"] for row in named.top("layer")["rows"]}
        assert [counts[f"/layer.*/{name}"] for name in PRODUCTS] == [4] * 6
        # The scope `attention` has two products of its own, and without names each is a layer.
        assert {layer for layer in products(named) if len(layer) == 4} < products(bare)
        assert {len(layer) for layer in products(bare)} == {4}
        for row in bare.top("layer", limit=3)["rows"]:
            assert bare.blame(row["name"])["ms"] == pytest.approx(row["ms"])


def test_layers_in_a_list_fold_only_with_those_of_their_type_and_shapes(tmp_path):
    widths = [8, 32, 32, 32, 32, 16, 4]
    nodes, weights, last = [], [], "x"
    for index in range(6):
        weights.append(weight(f"w{index}", widths[index], widths[index + 1]))
        nodes.append(node("MatMul", f"{last} w{index}", f"m{index}", f"/net.{2 * index}/MatMul"))
        last = "y" if index == 5 else f"t{index}"
        nodes.append(node("Tanh", f"m{index}", last, f"/net.{2 * index + 1}/Tanh"))
    path = saved(model(nodes, [tensor("x", [64, 8])], [tensor("y", [64, 4])], weights), tmp_path / "net.onnx")
    with record(path, "ort,threads=1,opt=0", sampler="none") as run:
        folded = [row for row in run.top("layer")["rows"] if row["repeats"] > 1]
    assert {row["name"]: [each["name"] for each in row["instances"]] for row in folded} == {
        "/net.* like net.2": ["/net.2", "/net.4", "/net.6"],
        "/net.* like net.1": ["/net.1", "/net.3", "/net.5", "/net.7"],
    }


@pytest.mark.alone
def test_a_wider_instance_stands_out(encoder, tmp_path):
    wider = with_more_work(encoder, "/layer.2/up/MatMul", 15, tmp_path / "wider.onnx")
    with recorded(wider) as run:
        outlier = run.blame("/layer.*/up")["layer"]["outliers"][0]
    assert (outlier["name"], outlier["why"]) == ("/layer.2/up", "its shapes differ")


def test_a_kept_comparison_is_judged_again_by_layer():
    kept = FIXTURES / "comparison-format-1.opb"
    result = opblame.compare(kept, by="layer")
    with opblame.open(f"{kept}:A") as run:
        layers = {row["name"] for row in run.top("layer")["rows"] if row["nodes"]}
    assert result["by"] == "layer"
    assert layers <= {row["name"] for row in result["rows"]}
