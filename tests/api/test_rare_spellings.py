"""Forms of Glow's and onnx-mlir's output that the fixtures lack, in texts written for these tests."""

import json

import pytest
from support import assert_conserved_everywhere

import opblame

IR_OF_2018 = """\
function main
declare {
  %image__1 = WeightVar float<1 x 8 x 8 x 2> const // size: 512
  %taps__2 = WeightVar float<4 x 3 x 3 x 2> const // size: 288
  %shift__3 = WeightVar float<4> const // size: 16
  %answer__9 = WeightVar float<1 x 64> mutable // size: 256
}
code {
  0 %edges__4.res = allocactivation  { Ty: float<1 x 8 x 8 x 4>} // size: 1024
  1 %edges__4 = convolution @out %edges__4.res, @in %image__1, @in %taps__2, @in %shift__3 { Kernel: 3}
  2 %half.res = allocactivation  { Ty: float<1 x 4 x 4 x 4>} // size: 256
  3 %half__20 = poolmax @out %half.res, @in %edges__4.res { Kernel: 2, Stride: 2, Pad: 0}
  4 %dealloc = deallocactivation @out %edges__4.res // size: 1024
  5 %clamp__21 = cpumaxsplat @out %half.res, @in %half.res { SplatValue: 0.000000e+00}
  6 %tensorview.flat = tensorview @in %half.res { Ty: float<1 x 64>}
  7 %probs__8 = softmax @out %answer__9, @in %tensorview.flat
  8 %dealloc0 = deallocactivation @out %half.res // size: 256
}
"""

MODULE = """\
Module structure:
Placeholder
Name : scores
Layout : *
Output : float<2 x 6>
Trainable : 0
Static : 0
Users : 1

Function : ranking
Graph structure ranking:
TopK
Name : best
Input : float<2 x 6>
K : 2
Users : 0
Values : float<2 x 2>
Indices : index64<2 x 2>
"""

RANGES = """\
---
GlowToolsVersion: ''
...
---
- NodeOutputName:  'first:0'
  Min:             0.0
  Max:             1.0
- NodeOutputName:  'second:0'
  Min:             -2.0
  Max:             2.0
- NodeOutputName:  'second:1'
  Min:             0.0
  Max:             5.0
...
"""

TIMES_SINCE_1970 = """\
==PERF-REPORT==, onnx.Transpose, layer/product, before, 0.000002, 1700000000.999990
==PERF-REPORT==, onnx.Transpose, layer/product, after, 0.000030, 1700000001.000020
==PERF-REPORT==, onnx.MatMul, layer/product, before, 0.000001, 1700000001.000021
==PERF-REPORT==, onnx.MatMul, layer/product, after, 0.000400, 1700000001.000421
==PERF-REPORT==, onnx.Relu, layer/act, before, 0.000001, 1700000001.000422
==PERF-REPORT==, onnx.Relu, layer/act, after, 0.000007, 1700000001.000429
"""


def import_text(folder, text):
    path = folder / "output.txt"
    path.write_text(text)
    return opblame.import_files(path, folder / "run.opb")


def source_nodes(run):
    names = []
    for row in run.show("source")["rows"]:
        names += row["nodes"]
    return names


def test_glows_ir_of_2018_has_a_peak_and_a_buffer_that_is_written_in_place(tmp_path):
    with import_text(tmp_path, IR_OF_2018) as run:
        memory = run.memory()
        assert_conserved_everywhere(run)
    assert memory["peak_bytes"] == 1024 + 256
    assert [row["name"] for row in memory["rows"] if row["in_place"]] == ["half.res"]


def test_glows_dump_of_a_module_gives_the_nodes_of_its_function(tmp_path):
    with import_text(tmp_path, MODULE) as run:
        assert source_nodes(run) == ["best"]


def test_glows_value_ranges_give_only_the_names_of_nodes(tmp_path):
    with import_text(tmp_path, RANGES) as run:
        assert source_nodes(run) == ["first", "second"]
        assert any("value ranges for quantisation" in note for note in run.top()["notes"])


def test_glows_old_trace_has_one_category_and_may_lack_its_end(tmp_path):
    """Only an event with a `kind` is an instruction."""
    common = {"cat": "glow", "ph": "X", "pid": 0, "tid": 0}
    start = 1_550_000_000_000_000
    events = [
        {"name": "allocBuffers", "ts": start, "dur": 9},
        {"name": "edges", "ts": start + 10, "dur": 700, "args": {"kind": "convolution"}},
        {"name": "probs", "ts": start + 710, "dur": 50, "args": {"kind": "softmax"}},
    ]
    text = "[\n"
    for event in events:
        text += json.dumps(common | event) + ",\n"
    with import_text(tmp_path, text) as run:
        times = {row["name"]: row["ms"] for row in run.top("node")["rows"]}
    assert times == pytest.approx({"edges": 0.7, "probs": 0.05})


def test_onnx_mlirs_old_report_has_a_clock_since_1970_and_one_name_for_two_ops(tmp_path):
    with import_text(tmp_path, TIMES_SINCE_1970) as run:
        times = {row["name"]: row["ms"] for row in run.top("node")["rows"]}
    assert times == pytest.approx({"layer/product": 0.030 + 0.400, "layer/act": 0.007})
