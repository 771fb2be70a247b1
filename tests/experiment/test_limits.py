"""Limits and their findings in real recordings."""

import numpy as np
import pytest
from onnx import numpy_helper
from support import cli, matmul_model, model, node, record, saved, tensor

from opblame.runtime.machine import processor_features

pytestmark = [
    pytest.mark.runtime,
    pytest.mark.skipif("avx2" not in processor_features(), reason="limits are measured on x86-64 with AVX2"),
]


@pytest.mark.parametrize("on", ["ort", "openvino,precision=f32", "iree"])
def test_a_product_has_the_limit_of_its_operations(tmp_path, on):
    with record(matmul_model(tmp_path / "m.onnx", 512), f"{on},threads=1", runs=5) as run:
        top = run.top()
    machine = top["headroom"]["machine"]
    row = next(row for row in top["rows"] if row["type"] == "MatMul")
    assert (machine["source"], machine["threads"], row["bound"]) == ("measured", 1, "compute")
    assert row["limit_ms"] == pytest.approx(2 * 512**3 / machine["gflop_s"]["f32"] / 1e6)
    assert row["limit_ms"] <= row["ms"]


def test_int8_without_its_instructions_is_seen_and_the_advice_has_the_users_path(tmp_path):
    weights = numpy_helper.from_array(np.ones((512, 512), np.int8), "w")
    values = [tensor("x", ["n", 512], np.int8)], [tensor("y", ["n", 512], np.int32)]
    (tmp_path / "my models").mkdir()
    saved(model([node("MatMulInteger", "x w", "y", "mm")], *values, [weights]), tmp_path / "my models/m.onnx")
    words = ["my models/m.onnx", "--shape", "n=512", "--on", "iree,threads=1", "--no-passes", "--runs", "100"]
    screen = cli("record", *words, cwd=tmp_path).stdout
    assert "int8 runs without dot-product instructions" in screen
    assert "opblame tune 'my models/m.onnx' --shape n=512 --on iree,threads=1\n" in screen
    assert b"my models" not in (tmp_path / "m.opb").read_bytes()
