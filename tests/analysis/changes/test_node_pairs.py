"""Which node of one model is which of another. Each test knows the answer from how it made the models."""

import random
from contextlib import closing

import onnx
import pytest
from reference_models import minilm
from support import model, node, tensor, weight

from opblame.analysis.changes.node_pairs import match_nodes
from opblame.build.builder import CaptureBuilder
from opblame.formats.onnx.convert import with_types
from opblame.formats.onnx.graph_reader import read_graph
from opblame.formats.onnx.loading import load_light
from opblame.model.capture import About
from opblame.store.reader import CaptureFile
from opblame.store.writer import CaptureWriter


@pytest.fixture
def match(tmp_path):
    def captured(proto, name):
        with CaptureWriter(tmp_path / name, About(name, name, "", "", "")) as writer:
            CaptureBuilder(writer).add_source_graph(read_graph(with_types(proto).graph))
            writer.finish(tmp_path / name)
        return closing(CaptureFile.open(tmp_path / name))

    def matched(first, second):
        with captured(first, "a") as a, captured(second, "b") as b:
            return match_nodes(a, b)

    return matched


def chain(steps, name=lambda kind, index: ""):
    """A step is an op's type, or the width of a MatMul's result."""
    nodes, weights, width = [], [], 8
    for index, step in enumerate(steps):
        kind, inputs = (step, "") if isinstance(step, str) else ("MatMul", f" onnx::MatMul_{index}")
        nodes.append(node(kind, f"t{index}{inputs}", f"t{index + 1}", name(kind, index)))
        if inputs:
            weights.append(weight(inputs.strip(), width, step))
            width = step
    return model(nodes, [tensor("t0", [4, 8])], [tensor(f"t{len(steps)}", [4, width])], weights)


@pytest.mark.parametrize(
    "name",
    [lambda kind, i: "", lambda kind, i: f"{kind}_{i}", lambda kind, i: f"n{i}"],
    ids=["none", "torch", "n"],
)
def test_an_inserted_node_shifts_numbered_names_and_not_the_match(match, name):
    found = match(
        chain([16, "Relu", 32, "Relu", 8], name), chain([16, "Tanh", "Exp", "Relu", 32, "Relu", 8], name)
    )
    assert found.pairs == {0: 0, 1: 3, 2: 4, 3: 5, 4: 6}
    assert found.renumbered == bool(name("", 0))


def test_a_node_keeps_its_name_when_its_shape_or_type_changes(match):
    names = ["up", "act", "down"]
    found = match(
        chain([16, "Relu", 8], lambda _, i: names[i]), chain([64, "Tanh", 8], lambda _, i: names[i])
    )
    assert found.pairs == {0: 0, 1: 1, 2: 2}
    assert set(found.bases.values()) == {"guessed"}


def test_names_say_which_of_equal_layers_was_removed(match):
    a, b = ["l0.mm", "l1.mm", "l2.mm"], ["l0.mm", "l2.mm"]
    assert match(chain([8] * 3, lambda _, i: a[i]), chain([8] * 2, lambda _, i: b[i])).pairs == {0: 0, 2: 1}


def test_a_wider_model_without_names_and_with_other_ends(match):
    found = match(
        chain(["Abs", 16, "Relu", 16, "Relu", 8, "Exp"]), chain(["Neg", 64, "Relu", 64, "Relu", 9, "Log"])
    )
    assert found.pairs == {index: index for index in range(1, 6)}
    assert set(found.bases.values()) == {"inferred"}


def test_unrelated_models_share_nothing(match):
    assert match(chain(["Abs", "Exp"]), chain([8, "Relu"])).pairs == {}


@pytest.mark.runtime
@pytest.mark.parametrize("seed", range(3))
def test_a_real_model_without_names_in_another_order_and_with_nodes_added(match, seed):
    choice, first = random.Random(seed), load_light(minilm(), minilm())
    second = onnx.ModelProto.FromString(first.SerializeToString())
    graph, numbers = second.graph, {}
    nodes = [
        (index, onnx.NodeProto.FromString(each.SerializeToString())) for index, each in enumerate(graph.node)
    ]
    for _, each in choice.sample([pair for pair in nodes if pair[1].op_type == "MatMul"], 8):
        result, each.output[0] = each.output[0], f"{each.output[0]} before"
        nodes.append((None, onnx.helper.make_node("Softsign", [each.output[0]], [result])))
    choice.shuffle(nodes)
    kept = {value.name for value in (*graph.input, *graph.output)}
    for each in graph.initializer:
        each.name = numbers.setdefault(each.name, f"t{len(numbers)}")
    for _, each in nodes:
        each.name = ""
        for names in (each.input, each.output):
            names[:] = [n if n in kept else numbers.setdefault(n, f"t{len(numbers)}") for n in names]
    del graph.node[:], graph.value_info[:]
    graph.node.extend(each for _, each in nodes)

    truth = {index: position for position, (index, _) in enumerate(nodes) if index is not None}
    pairs = match(first, second).pairs
    heavy = [
        i for i, each in enumerate(first.graph.node) if each.op_type in ("MatMul", "Softmax", "Erf", "Add")
    ]
    assert {index: pairs.get(index) for index in heavy} == {index: truth[index] for index in heavy}
    assert sum(pairs.get(index) == position for index, position in truth.items()) > 0.98 * len(truth)
