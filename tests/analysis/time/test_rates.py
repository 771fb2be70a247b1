"""GFLOP/s and GB/s on real runtimes: right by PyTorch's counter, or absent."""

import numpy as np
import onnx
import pytest
from counted_ops import CASES
from onnx import helper, numpy_helper
from ort_profiles import as_of_another_release, evened, ort_profile
from support import model, node, record, saved, tensor, weight

import opblame
from opblame.api.run import file_of
from opblame.build.operation_counts import operations
from opblame.model.graph import Op, Tensor

pytestmark = pytest.mark.usefixtures("times_as_measured")


def counts(run, unit="gflop_s"):
    """Returns what one call of each row is said to do, by its leading node; None for a row without a rate."""
    rows = [row for row in run.top("launch")["rows"] if row["nodes"] and not row["inserted"]]
    return {row["nodes"][0]: row[unit] and round(row[unit] * row["ms"] * 1e6 / row["calls"]) for row in rows}


def imported(*files):
    return opblame.import_files(files, files[0].with_suffix(".opb"))


def typed(proto):
    return onnx.shape_inference.infer_shapes(proto)


def all_cases(path, right_is_weight=True, cases=CASES):
    nodes, inputs, weights = [], [], []
    for name, case in cases.items():
        nodes.append(node(case.type, f"{name}.a {name}.b", f"{name}.y", name, **case.attributes))
        inputs.append(tensor(f"{name}.a", case.left))
        if right_is_weight:
            weights.append(weight(f"{name}.b", *case.right))
        else:
            inputs.append(tensor(f"{name}.b", case.right))
    outputs = [tensor(f"{name}.y", None) for name in cases]
    return saved(typed(model(nodes, inputs, outputs, weights)), path)


EXPECTED = {name: case.count for name, case in CASES.items()}


def assert_right_or_absent(found, fewest):
    stated = {name: count for name, count in found.items() if count}
    assert stated == {name: EXPECTED[name] for name in stated}
    assert len(stated) >= fewest


@pytest.mark.runtime
@pytest.mark.parametrize("right_is_weight", [True, False])
def test_onnx_runtime_has_pytorchs_counts(tmp_path, right_is_weight):
    path = all_cases(tmp_path / "m.onnx", right_is_weight)
    with record(path, "ort,threads=1", runs=3, sampler="none") as run:
        assert counts(run) == EXPECTED
    profile = ort_profile(path)
    with imported(profile, path) as run:
        assert counts(run) == EXPECTED
    with imported(as_of_another_release(profile, "Einsum", "NewEinsum"), path) as run:
        assert_right_or_absent(counts(run), len(CASES) - 4)
    with imported(profile) as run:
        assert_right_or_absent(counts(run), 10)


@pytest.mark.runtime
@pytest.mark.parametrize("on", ["openvino,threads=1", "iree,threads=1"])
def test_other_backends_have_them_or_none(tmp_path, on):
    cases = {
        name: case for name, case in CASES.items() if "iree" not in on or case.type in ("MatMul", "Gemm")
    }
    if "iree" in on:
        del cases["vector_on_the_right"], cases["vector_on_the_left"]  # It cannot compile them.
    with record(all_cases(tmp_path / "m.onnx", cases=cases), on, runs=5, sampler="none") as run:
        rows = [row for row in run.top()["rows"] if row["gflop_s"]]
        # A runtime may split an op, and a part that only scales or sums has a count of its own.
        found = {}
        for row in rows:
            count = round(row["gflop_s"] * row["ms"] * 1e6 / row["calls"])
            found[row["nodes"][0]] = max(count, found.get(row["nodes"][0], 0))
        assert_right_or_absent(found, len(cases) // 2)


@pytest.mark.parametrize(
    ("kind", "attributes", "left", "right", "result", "count"),
    [
        ("FusedMatMul", {"transA": "1"}, (3, 40, 24), (3, 40, 56), (3, 24, 56), 2 * 3 * 24 * 40 * 56),
        ("FusedMatMul", {"transBatchA": "1"}, (24, 3, 40), (3, 40, 56), (3, 24, 56), 2 * 3 * 24 * 40 * 56),
        ("FusedMatMul", {}, (24, 3, 24), (24, 3, 56), (3, 24, 56), None),
        ("NhwcConv", {}, (1, 7, 7, 16), (32, 3, 3, 16), (1, 7, 7, 32), 2 * 49 * 32 * 9 * 16),
        ("GroupConvolution", {}, (1, 32, 9, 9), (4, 16, 8, 3, 3), (1, 64, 7, 7), EXPECTED["conv_grouped"]),
        ("FullyConnected", {}, (2, 8, 3, 3), (72, 10), (2, 10), 2 * 2 * 72 * 10),
        ("ConvTranspose", {}, (1, 16, 16, 8), (16, 2, 2, 8), (1, 32, 32, 16), None),
        ("MultiHeadAttention", {}, (1, 8, 64), (1, 8, 64), (1, 8, 64), 2 * 2 * 8 * 8 * 64),
        ("LSTM", {}, (5, 1, 16), (1, 64, 16), (5, 1, 1, 16), None),
        ("DeformConv", {}, (1, 4, 8, 8), (4, 4, 3, 3), (1, 4, 6, 6), None),
        ("MyMatMulAndMore", {}, (4, 4), (4, 4), (4, 4), None),
        ("Einsum", {"equation": '"ij,kl->ik"'}, (4, 5), (6, 7), (4, 6), None),
        ("MaxPool", {"kernel_shape": "[3,3]"}, (1, 4, 8, 8), (), (1, 4, 6, 6), 4 * 36 * 9),
    ],
)
def test_the_forms_that_runtimes_make(kind, attributes, left, right, result, count):
    a, b, y = (Tensor("f32", shape) for shape in (left, right, result))
    assert operations(Op("n", kind, ["a", "b"], ["y"], attributes), [a, b], [y]) == count


@pytest.mark.runtime
def test_quantised_convolutions_that_run_with_their_channels_last(tmp_path):
    nodes, weights = [node("QuantizeLinear", "x s z", "t0", "quantise")], []
    for k in range(7):
        values = np.ones((128, 128 if k else 3, 3, 3), np.int8)
        weights.append(numpy_helper.from_array(values, f"w{k}"))
        nodes.append(node("QLinearConv", f"t{k} s z w{k} s wz s z", f"t{k + 1}", f"conv{k}", pads=[1] * 4))
    nodes.append(node("DequantizeLinear", "t7 s z", "y", "dequantise"))
    scalars = {"s": np.float32(0.1), "z": np.uint8(0), "wz": np.int8(0)}
    weights += [numpy_helper.from_array(np.array(value), name) for name, value in scalars.items()]
    proto = model(nodes, [tensor("x", [1, 3, 7, 7])], [tensor("y", [1, 128, 7, 7])], weights)
    with record(saved(proto, tmp_path / "int8.onnx"), "ort,threads=1", sampler="none") as run:
        found = counts(run)
        assert [found[f"conv{k}"] for k in range(7)] == [338_688, *[14_450_688] * 6]
        slow = [finding for finding in run.top()["findings"] if finding["kind"] == "below-peers"]
        assert not any("conv0" in finding["text"] for finding in slow)


@pytest.mark.runtime
def test_weights_of_four_bits(tmp_path):
    sizes = {"K": 64, "N": 48, "bits": 4, "block_size": 32}
    product = helper.make_node("MatMulNBits", ["x", "w", "s"], ["y"], "mm", domain="com.microsoft", **sizes)
    weights = [numpy_helper.from_array(np.ones((48, 2, 16), np.uint8), "w"), weight("s", 96)]
    proto = model([product], [tensor("x", [64, 5, 64])], [tensor("y", [64, 5, 48])], weights)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    with record(saved(proto, tmp_path / "m.onnx"), "ort,threads=1", runs=3, sampler="none") as run:
        assert counts(run) == {"mm": 2 * 64 * 5 * 64 * 48}
        assert counts(run, "gb_s") == {"mm": 4 * 64 * 5 * (64 + 48) + 48 * 32 + 4 * 96}


@pytest.mark.runtime
def test_each_call_of_a_profile_has_its_own_shapes(tmp_path):
    nodes = [node("MatMul", "x w", "m", "mm"), node("Tanh", "m", "y", "tanh")]
    proto = model(nodes, [tensor("x", ["rows", 64])], [tensor("y", ["rows", 32])], [weight("w", 64, 32)])
    path, rows = saved(proto, tmp_path / "m.onnx"), (1, 500, 39)
    profile = evened(ort_profile(path, feeds=[{"x": np.ones((n, 64), np.float32)} for n in rows]))
    mean = sum(rows) // 3
    with imported(profile, path) as run:
        assert counts(run) == {"mm": 2 * mean * 64 * 32, "tanh": mean * 32}
        assert counts(run, "gb_s") == {"mm": 4 * (mean * 96 + 64 * 32), "tanh": 4 * mean * 64}
        assert run.memory()["peak_bytes"] == 4 * 500 * 32
    for files in ([as_of_another_release(profile, "Tanh", "NewTanh"), path], [profile]):
        with imported(*files) as run:
            assert counts(run)["mm"] == 2 * mean * 64 * 32


@pytest.mark.runtime
def test_a_recorded_loop_whose_shapes_grow(tmp_path):
    """Its four trips multiply 8, 16, 32 and 64 rows."""
    steps = [node("Identity", "go", "again"), node("MatMul", "v w", "p", "mm")]
    steps.append(node("Concat", "v p", "next", axis=0))
    inputs = [tensor("i", [], np.int64), tensor("go", [], bool), tensor("v", [None, 64])]
    body = helper.make_graph(steps, "body", inputs, [tensor("again", [], bool), tensor("next", [None, 64])])
    constants = [numpy_helper.from_array(np.array(v), name) for name, v in (("n", 4), ("yes", True))]
    loop = node("Loop", "n yes x", "y", body=body)
    proto = model(
        [loop], [tensor("x", [8, 64])], [tensor("y", [None, 64])], [weight("w", 64, 64), *constants]
    )
    with record(saved(proto, tmp_path / "m.onnx"), "ort,threads=1", runs=3, sampler="none") as run:
        # So short a launch may be nearly all the profiler's, and then shows no rate.
        capture = file_of(run).contents
        flops = {launch.type: work.flops for launch, work in zip(capture.launches, capture.work, strict=True)}
    assert (flops["MatMul"], flops["Loop"]) == (2 * 30 * 64 * 64, None)
