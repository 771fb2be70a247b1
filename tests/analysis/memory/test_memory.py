"""`memory` and `show --with`, on graphs whose answers are known."""

import pytest
from support import assert_conserved, assert_plan_is_sound, cli, cli_json, one_error

import opblame
from opblame.build.builder import CaptureBuilder
from opblame.model.capture import About
from opblame.model.graph import Graph, Op, Tensor
from opblame.store.writer import CaptureWriter


def op(name, kind, inputs, **options):
    return Op(name, kind, inputs.split(), [name], **options)


def sized(**sizes):
    return {name: Tensor("u8", (size,)) for name, size in sizes.items()}


def memory_of(tmp_path, ops, tensors):
    with CaptureWriter(tmp_path / "m.opb", About("m", "", "", "", "")) as writer:
        CaptureBuilder(writer).add_source_graph(Graph(["x"], ["y"], ops, tensors, {"w": ""}))
        writer.finish(tmp_path / "m.opb")
    with opblame.open(tmp_path / "m.opb") as run:
        return run.memory()


def test_a_view_keeps_its_tensor_alive_and_constants_and_outputs_do_not_count(tmp_path):
    ops = [op("k", "Neg", "w"), op("a", "Add", "x k"), op("v", "Reshape", "a"), op("b", "Relu", "a")]
    ops += [op("c", "Relu", "b"), op("d", "Add", "c v"), op("y", "Reshape", "d")]
    memory = memory_of(tmp_path, ops, sized(k=5000, a=100, v=100, b=20, c=3, d=7000, y=7000))
    assert [(r["name"], r["first"], r["last"]) for r in memory["rows"]] == [
        ("a", 3, 7),
        ("b", 5, 6),
        ("c", 6, 7),
    ]
    assert (memory["peak_bytes"], memory["peak_nodes"], memory["estimated"]) == (123, ["a", "b", "c"], True)
    assert [reader["nodes"] for reader in memory["rows"][0]["readers"]] == [["b"], ["d"]]
    assert [(point["line"], point["bytes"]) for point in memory["timeline"]] == [
        (3, 100),
        (5, 120),
        (6, 123),
        (7, 103),
        (8, 0),
    ]


def test_what_a_body_reads_outlasts_the_loop(tmp_path):
    body = Graph(
        [],
        ["q"],
        [op("p", "Relu", "a"), op("big", "Relu", "p"), op("q", "Relu", "big")],
        sized(p=1, big=50, q=2),
    )
    ops = [op("a", "Relu", "x"), op("y", "Loop", "x", bodies={"body": body})]
    assert memory_of(tmp_path, ops, sized(a=100))["peak_bytes"] == 152


def test_a_tensor_of_unknown_size_makes_an_alarm(tmp_path):
    memory = memory_of(
        tmp_path, [op("a", "Relu", "x"), op("b", "Relu", "a"), op("y", "Relu", "b")], sized(a=8)
    )
    assert "THE PEAK IS TOO LOW: it lacks 1 tensors whose size is not known" in memory["notes"]


def test_irees_plan_of_the_demo(demo):
    memory = demo.memory()
    assert_plan_is_sound(memory)
    assert any(row["reuses"] for row in memory["rows"])
    own = demo.memory(node="wide/conv")["rows"]
    assert 128 * 14 * 14 * 4 in [row["bytes"] for row in own if "wide/conv" in row["nodes"]]
    edges = [edge["buffer"] for edge in demo.graph().data["edges"] if "buffer" in edge]
    assert len(set(edges)) < len(edges)


def test_graph_against_schedule_on_iree(demo):
    both = demo.beside()
    assert_conserved(both)
    assert {row["relation"] for row in both["rows"] if "alloca " in row["with_text"]} == {"memory"}
    assert {row["relation"] for row in both["rows"] if "flow.tensor.reshape" in row["text"]} == {"view"}
    assert "wide/bn" in both["nodes"]["fused"]
    one = demo.beside("source", node="wide/relu")
    assert_conserved(one)
    assert [(row["relation"], "_conv_" in row["with_text"]) for row in one["rows"]] == [("fused", True)] * 3


def test_without_a_schedule_the_launches_stand_for_it(toy):
    both = toy.beside()
    assert (both["stage"], both["with_stage"], both["ops"]) == ("source", "launches", {"fused": 6})
    assert [row["ms"] for row in both["rows"]] == [4, 0, 10, 0, 2, 0]


def test_the_commands(demo):
    assert "by IREE's stream plan" in cli("memory", demo.path).stdout
    assert len(cli_json("memory", demo.path, "--max", 2)["rows"]) == 2
    assert "only managing memory" in cli("show", demo.path, "graph", "--with", "schedule").stdout
    assert "graph --with schedule" in one_error(
        cli("show", demo.path, "asm", "--with", "schedule", status=2).stderr
    )


def test_a_capture_without_any_dataflow(toy):
    with pytest.raises(opblame.OpblameError, match="neither a compiler's plan"):
        toy.memory()
