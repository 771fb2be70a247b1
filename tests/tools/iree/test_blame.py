"""The right node is blamed, on models where the truth is known beforehand."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from onnx import numpy_helper
from support import assert_conserved_everywhere, by_node, model, node, record, saved, tensor, weight

pytestmark = pytest.mark.runtime


@pytest.mark.parametrize(("threads", "slow"), [(1, 1), (2, 2)])
@pytest.mark.alone
def test_of_equal_layers_that_share_a_kernel_the_slow_one_is_blamed(tmp_path, threads, slow):
    """Three equal lookups, of which one has indices that miss the cache. DWARF names only the first."""
    table, count = 1 << 24, 1 << 20
    nodes = [node("Gather", f"table i{k}", f"y{k}", f"lookup{k}") for k in range(3)]
    inputs = [tensor("table", [table]), *(tensor(f"i{k}", [count], np.int64) for k in range(3))]
    outputs = [tensor(f"y{k}", [count]) for k in range(3)]
    indices = {f"i{k}": np.zeros(count, np.int64) for k in range(3)}
    indices[f"i{slow}"] = np.random.default_rng(0).integers(0, table, count)
    np.savez(tmp_path / "in.npz", **indices)
    path = saved(model(nodes, inputs, outputs), tmp_path / "m.onnx")

    # Wide vectors spread the misses over so many loads that none of them need be the hottest instruction.
    setup = f"iree,threads={threads},flag=--iree-llvmcpu-target-cpu=generic"
    with record(path, setup, inputs=tmp_path / "in.npz", runs=100) as run:
        rows = [row for row in run.top()["rows"] if row["kernel"]]
        assert (len(rows), len({row["kernel"] for row in rows})) == (3, 1)
        times = by_node(run)
        culprit = times.pop(f"lookup{slow}")
        assert culprit > 1.5 * max(times.values())
        hottest = max(run.show("asm")["rows"], key=lambda row: row["ms"])
        assert run.blame(hottest["address"])["nodes"][0] == f"lookup{slow}"
        assert f"lookup{slow}" in max(run.show("source")["rows"], key=lambda row: row["ms"])["text"]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.alone
def test_a_planted_heavy_node_is_blamed_among_equal_layers(tmp_path, threads):
    nodes, weights, x = [], [], "x"
    for k, side in enumerate((3, 3, 3, 9, 3, 3, 3)):
        nodes.append(node("Conv", f"{x} w{k}", f"c{k}", f"conv{k}", pads=[side // 2] * 4))
        nodes.append(node("Relu", f"c{k}", x := f"r{k}", f"relu{k}"))
        weights.append(weight(f"w{k}", 32, 32, side, side))
    shape = [1, 32, 64, 64]
    path = saved(model(nodes, [tensor("x", shape)], [tensor(x, shape)], weights), tmp_path / "m.onnx")

    with record(path, f"iree,threads={threads}", runs=40) as run:
        top, times = run.top(), by_node(run)
        assert top["threads"] == threads
        convs = [row for row in top["rows"] if row["type"] == "Conv"]
        assert convs[0]["nodes"] == ["conv3", "relu3"]
        assert sorted(row["nodes"] for row in convs) == [[f"conv{k}", f"relu{k}"] for k in range(7)]
        assert len({row["kernel"] for row in convs}) < 7
        light = [times[f"conv{k}"] for k in range(7) if k != 3]
        assert times["conv3"] > 3 * max(light)
        assert min(light) > max(light) / 3
        assert all(times.get(f"relu{k}", 0) < times[f"conv{k}"] / 2 for k in range(7))
        assert_conserved_everywhere(run)


@pytest.mark.alone
def test_samples_divide_a_fused_launch_between_its_nodes(tmp_path):
    """The sines are in the middle of the launch. There are four, as a sample may land on the op behind."""
    sines = [node("Sin", f"s{n}", f"s{n + 1}", f"sin{n}") for n in range(4)]
    nodes = [node("Add", "x x", "s0", "add"), *sines, node("Mul", "s4 x", "y", "mul")]
    path = saved(model(nodes, [tensor("x", [1 << 15])], [tensor("y", [1 << 15])]), tmp_path / "m.onnx")
    with record(path, runs=5000) as run:
        assert len(run.top()["rows"]) == 1
        ms = {row["name"]: row["ms"] for row in run.top("node")["rows"]}
        assert all(ms[f"sin{n}"] > 0 for n in range(4))
        assert sum(ms[f"sin{n}"] for n in range(4)) > 0.5 * sum(ms.values())
        with closing(sqlite3.connect(run.path)) as database:
            query = "SELECT count(launch), count(*) FROM samples WHERE address IS NOT NULL"
            [(in_a_launch, in_a_kernel)] = database.execute(query)
        assert in_a_launch >= 0.95 * in_a_kernel


def test_a_location_merged_with_another_nodes_does_not_take_the_lead(tmp_path):
    """Folding a uniform weight into a Conv leaves it located at the Relu that feeds it as well."""
    nodes = [node("Conv", "x w", "c", "first"), node("Relu", "c", "r", "relu")]
    nodes += [node("Conv", "r flat", "y", "second", strides=[2, 2]), node("Conv", "r w", "z", "third")]
    uniform = numpy_helper.from_array(np.array([0.5], np.float32))
    nodes.insert(0, node("ConstantOfShape", "shape", "flat", "uniform", value=uniform))
    weights = [weight("w", 64, 64, 1, 1), numpy_helper.from_array(np.array([64, 64, 1, 1]), "shape")]
    outputs = [tensor("y", [1, 64, 16, 16]), tensor("z", [1, 64, 32, 32])]
    with record(
        saved(model(nodes, [tensor("x", [1, 64, 32, 32])], outputs, weights), tmp_path / "m.onnx")
    ) as run:
        launches = [[name for name in row["nodes"] if name != "uniform"] for row in run.top()["rows"]]
        assert sorted(launches) == [["first", "relu"], ["second"], ["third"]]


def test_an_op_that_looks_heavier_but_only_feeds_a_launch_is_not_in_it(tmp_path):
    shape, flat = [1, 64, 32, 32], numpy_helper.from_array(np.full([64, 64, 1, 1], 0.5, np.float32), "flat")
    nodes = [
        node("MaxPool", "x", "p", "pool", kernel_shape=[3, 3], pads=[1] * 4),
        node("Conv", "p flat", "y", "uniform"),
        node("Conv", "p w", "z", "other", pads=[1] * 4),
    ]
    outputs = [tensor("y", shape), tensor("z", shape)]
    proto = model(nodes, [tensor("x", shape)], outputs, [weight("w", 64, 64, 3, 3), flat])
    with record(saved(proto, tmp_path / "m.onnx")) as run:
        launches = [row["nodes"] for row in run.top()["rows"] if not row["inserted"]]
        assert sorted(launches) == [["other"], ["pool"], ["uniform"]]


@pytest.mark.usefixtures("times_as_measured")
def test_a_fused_lookup_reads_only_its_rows(tmp_path):
    nodes = [node("Gather", "table ids", "rows", "lookup"), node("Add", "rows x", "y", "add")]
    inputs = [tensor("ids", [8], np.int64), tensor("x", [8, 64])]
    proto = model(nodes, inputs, [tensor("y", [8, 64])], [weight("table", 4096, 64)])
    with record(saved(proto, tmp_path / "m.onnx")) as run:
        [row] = run.top()["rows"]
        assert sorted(row["nodes"]) == ["add", "lookup"]
        assert row["gb_s"] * row["ms"] * 1e6 == pytest.approx(8 * 8 + 3 * 8 * 64 * 4)
