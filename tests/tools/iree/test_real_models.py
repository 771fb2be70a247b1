"""ResNet-50 and MiniLM, whole. What is expected comes from their ONNX files and from known facts."""

import re

import onnx
import pytest
import reference_models
from support import assert_conserved_everywhere, assert_plan_is_sound, by_node

import opblame

pytestmark = pytest.mark.runtime


def names_of(path, op_type):
    """The names of the nodes of that type in an ONNX file."""
    return {node.name for node in onnx.load(path).graph.node if node.op_type == op_type}


@pytest.fixture(scope="module")
def resnet_file(tmp_path_factory):
    return reference_models.resnet50(tmp_path_factory.mktemp("resnet"))


@pytest.fixture(scope="module")
def resnet(resnet_file):
    with opblame.record(resnet_file, "iree,threads=1", resnet_file.with_suffix(".opb"), runs=3) as run:
        yield run


@pytest.fixture(scope="module")
def minilm(tmp_path_factory):
    output = tmp_path_factory.mktemp("minilm") / "m.opb"
    shapes = reference_models.MINILM_SHAPES
    with opblame.record(reference_models.minilm(), "iree,threads=1", output, shapes=shapes) as run:
        yield run


@pytest.mark.parametrize("name", ["resnet", "minilm"])
def test_the_time_reaches_nodes_and_lines_and_is_conserved(name, request):
    run = request.getfixturevalue(name)
    top = run.top("node")
    assert not any("OUTPUTS DIFFER" in note for note in top["notes"])
    launched = sum(row["ms"] for row in run.top()["rows"])  # The rest grows with the machine's load.
    assert top["attributed_ms"] >= 0.99 * launched > 0.7 * top["total_ms"]
    for row in run.passes()["rows"]:
        if row["kind"] not in ("pass", "asm"):
            assert sum(line["ms"] for line in run.show(row["stage"], hot=True)["rows"]) >= 0.95 * launched
    assert_conserved_everywhere(run)


def test_each_conv_has_its_own_launch_and_time(resnet, resnet_file):
    convs = names_of(resnet_file, "Conv")
    assert len(convs) == 53
    in_source = [row["nodes"][0] for row in resnet.show("source")["rows"] if "= Conv(" in row["text"]]
    assert sorted(in_source) == sorted(convs)
    launches = [row for row in resnet.top()["rows"] if row["type"] == "Conv"]
    assert sorted(row["nodes"][0] for row in launches) == sorted(convs)
    assert all(len(set(row["nodes"]) & convs) == 1 for row in launches)
    assert len({row["kernel"] for row in launches}) < 40
    assert {row["nodes"][0] for row in resnet.top("node")["rows"] if row["ms"] > 0} >= convs


def test_the_slowest_node_is_a_conv_whose_hot_loop_is_scalar(resnet, resnet_file):
    """At its default level, the pinned IREE does not vectorise ResNet-50's slowest convolutions."""
    slowest = resnet.top("node")["rows"][0]
    assert slowest["nodes"][0] in names_of(resnet_file, "Conv")
    loop = resnet.blame(slowest["id"])["hot_loop"]
    assert loop["is_loop"]
    assert loop["scalar"]
    products = [row["text"].split()[0] for row in loop["rows"] if "fm" in row["text"] or "mul" in row["text"]]
    assert products
    assert all(name.endswith("ss") or name == "fmadd" for name in products)


def test_each_layers_matmul_has_its_own_time(minilm):
    matmuls = names_of(reference_models.minilm(), "MatMul")
    assert len(matmuls) == 48
    launches = [row for row in minilm.top()["rows"] if row["type"] == "MatMul"]
    assert sorted(row["nodes"][0] for row in launches) == sorted(matmuls)
    times = by_node(minilm)
    layers = [times[f"/encoder/layer.{k}/output/dense/MatMul"] for k in range(6)]
    assert max(layers) < 2 * min(layers)


@pytest.mark.parametrize("name", ["resnet", "minilm"])
def test_the_buffers_fit_the_transient_allocation(name, request):
    run = request.getfixturevalue(name)
    memory, text = run.memory(), "\n".join(row["text"] for row in run.show("schedule")["rows"])
    assert_plan_is_sound(memory)
    stated = re.findall(r"\.alloca .*<transient>\{(\d+)\}", text)
    assert [memory["allocated_bytes"]] == list(map(int, stated))
    assert max(row["offset"] + row["bytes"] for row in memory["rows"]) > 0.99 * memory["allocated_bytes"]
    assert all(row["writers"] and row["readers"] for row in memory["rows"])
