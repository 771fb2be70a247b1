"""GFLOP/s in PyTorch's traces. Each expected count is the textbook formula on the shape of the result."""

import json

import pytest
from places import FIXTURES

import opblame

MICROSECONDS = 100


def event(name, shapes, values=None, start=0):
    arguments = {"Input Dims": shapes}
    if values is not None:
        arguments["Concrete Inputs"] = ["", "", "", *values]
    times = {"ts": start, "dur": MICROSECONDS}
    return {
        "ph": "X",
        "cat": "cpu_op",
        "name": f"aten::{name}",
        "pid": 1,
        "tid": 1,
        **times,
        "args": arguments,
    }


def operations(tmp_path, *events):
    """Those of the only row, over all its calls."""
    path = tmp_path / "trace.json"
    path.write_text(json.dumps({"traceEvents": events}))
    with opblame.open(path) as run:
        [row] = run.top()["rows"]
    return row["gflop_s"] and round(row["gflop_s"] * row["ms"] * 1e6)


IMAGE, FILTERS = [2, 8, 32, 32], [16, 8, 3, 3]
PLAIN = ["[1, 1]", "[0, 0]", "[1, 1]", "1"]
STRIDED = ["[2, 2]", "[1, 1]", "[1, 1]", "1"]


@pytest.mark.parametrize(
    ("name", "shapes", "values", "expected"),
    [
        ("conv2d", [IMAGE, FILTERS], PLAIN, 2 * (2 * 16 * 30 * 30) * (8 * 9)),
        ("conv2d", [IMAGE, FILTERS], STRIDED, 2 * (2 * 16 * 16 * 16) * (8 * 9)),
        ("conv2d", [IMAGE, [8, 1, 3, 3]], ["[1]", "[0]", "[2]", "8"], 2 * (2 * 8 * 28 * 28) * 9),
        ("conv2d", [IMAGE[1:], FILTERS], PLAIN, 2 * (16 * 30 * 30) * (8 * 9)),
        ("conv1d", [[1, 4, 100], [6, 4, 5]], ["[3]", "[2]", "[1]", "1"], 2 * (6 * 34) * (4 * 5)),
        ("convolution", [IMAGE, FILTERS], [*PLAIN[:3], "False"], 2 * (2 * 16 * 30 * 30) * (8 * 9)),
        ("linear", [[2, 7, 64], [10, 64], [10]], None, 2 * (2 * 7 * 10) * 64),
        ("addmm", [[10], [4, 64], [64, 10]], None, 2 * (4 * 10) * 64),
        ("matmul", [[3, 1, 4, 8], [5, 8, 6]], None, 2 * (3 * 5 * 4 * 6) * 8),
        ("matmul", [[3, 4, 8], [8]], None, 2 * (3 * 4) * 8),
    ],
)
def test_a_count(tmp_path, name, shapes, values, expected):
    assert operations(tmp_path, event(name, shapes, values)) == expected


@pytest.mark.parametrize(
    ("name", "shapes", "values"),
    [
        ("conv2d", [IMAGE, FILTERS], None),
        ("conv2d", [IMAGE, FILTERS], ["[1, 1]", "", "[1, 1]", "1"]),
        ("conv2d", [IMAGE, FILTERS], ["[0, 0]", "[0, 0]", "[1, 1]", "1"]),
        ("convolution", [IMAGE, [8, 16, 3, 3]], [*PLAIN[:3], "True"]),
        ("linear", None, None),
        ("linear", [[], [10, 64]], None),
        ("mm", [[4, 8], [9, 6]], None),
        ("einsum", [[], [[4, 8], [8, 6]]], None),
        ("relu", [IMAGE], None),
    ],
)
def test_what_the_trace_does_not_tell_has_no_rate(tmp_path, name, shapes, values):
    assert operations(tmp_path, event(name, shapes, values)) is None


def test_calls_of_one_row_count_with_their_own_strides(tmp_path):
    calls = event("conv2d", [IMAGE, FILTERS], PLAIN), event("conv2d", [IMAGE, FILTERS], STRIDED, start=200)
    assert operations(tmp_path, *calls) == 2 * (2 * 16) * (30 * 30 + 16 * 16) * (8 * 9)


def test_the_hosts_time_to_queue_a_devices_work_has_no_rate(tmp_path):
    kernel = {"ph": "X", "cat": "kernel", "name": "gemm", "pid": 0, "tid": 7, "ts": 50, "dur": 5000}
    assert operations(tmp_path, event("mm", [[64, 64], [64, 64]]), kernel) is None


def test_a_real_trace():
    with opblame.open(FIXTURES / "pytorch-2.13.trace.json.gz") as run:
        [row] = [row for row in run.top()["rows"] if row["name"].endswith("conv2d[1,3,64,64][16,3,3,3]")]
    expected = 2 * (16 * 62 * 62) * (3 * 9)
    assert row["gflop_s"] * row["ms"] * 1e6 / row["calls"] == pytest.approx(expected)
