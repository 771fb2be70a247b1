"""A runtime's hints reach the matcher, and a cutter knows the nodes in each op."""

import onnx
from onnx import helper

from opblame.build.matching.hints import Hints, hints_of, with_hints
from opblame.model.graph import Graph, Op
from opblame.model.piece import flattened, nested_node_names
from opblame.tools.ort.optimised import read_optimised


def test_hints_go_on_a_copy_of_a_plain_op():
    plain = Op("conv", "Conv", ["x"], ["y"], line=7)
    hinted = with_hints(plain, Hints(named_after="t"))
    assert hints_of(plain) == Hints()
    assert (hinted.name, hinted.line, hints_of(hinted).named_after) == ("conv", 7, "t")


def test_an_op_in_a_body_of_an_optimised_model_has_its_hints(tmp_path):
    conv = helper.make_node("Conv", ["x", "w"], ["t"], "sum_nchwc", activation="Relu")
    loop = helper.make_node("Loop", ["n", ""], ["y"], "loop", body=helper.make_graph([conv], "body", [], []))
    onnx.save(helper.make_model(helper.make_graph([loop], "model", [], [])), tmp_path / "saved.onnx")
    hints = [hints_of(op) for _, op in read_optimised(tmp_path / "saved.onnx").walk()]
    assert hints == [Hints(), Hints(named_after="sum", ends_with=("Relu",))]


def test_a_flattened_loop_holds_the_nodes_of_its_body():
    body = Graph([], ["b"], [Op("inner", "Neg", ["a"], ["b"])])
    ops = [Op("exp", "Exp", ["x"], ["a"]), Op("loop", "Loop", [], ["y"], bodies={"body": body})]
    graph = Graph(["x"], ["y"], ops)
    assert [op.inputs for op in flattened(graph).ops] == [["x"], ["a"]]
    assert nested_node_names(graph) == [("exp",), ("loop", "inner")]
