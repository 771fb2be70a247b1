"""The def-use index is checked on a graph that is written out, so that its edges are known."""

from opblame.model.def_use import DefUse
from opblame.model.graph import Graph, Op


def def_use():
    body = Graph([], ["b"], [Op("inner", "Neg", ["a"], ["b"])])
    ops = [
        Op("scale", "Mul", ["x", "w"], ["a", ""]),
        Op("loop", "Loop", ["", "x"], ["c"], bodies={"body": body}),
        Op("sum", "Sum", ["a", "c", "a"], ["y"]),
    ]
    return DefUse(Graph(["x"], ["y"], ops, constants={"w": ""}))


def test_a_producer_is_an_op_of_the_outermost_graph():
    index = def_use()
    assert [index.producer(name) for name in ("a", "c", "y")] == [0, 1, 3]
    assert [index.producer(name) for name in ("x", "w", "b", "", "absent")] == [None] * 5


def test_consumers_are_found_in_bodies_and_listed_once():
    index = def_use()
    assert [list(index.consumers(name)) for name in ("a", "x", "w", "y", "")] == [[2, 3], [0, 1], [0], [], []]


def test_a_loop_comes_after_its_body_and_what_that_reads():
    index = def_use()
    assert index.predecessors == [[], [2], [0], [0, 1, 0]]
    assert index.topological_order == [0, 2, 1, 3]
