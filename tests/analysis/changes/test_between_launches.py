"""A slow-down between the ops of a trace is in no row, and still fails the gate."""

import json

import pytest
from support import cli, cli_json


def trace(path, op_ms, gap_ms, steps=5):
    events, step_us = [], (op_ms + gap_ms) * 1000
    for step in range(steps):
        at = {"ph": "X", "pid": 9, "tid": 9, "ts": step * step_us}
        events += [
            {**at, "cat": "user_annotation", "name": f"ProfilerStep#{step}", "dur": step_us},
            {**at, "cat": "cpu_op", "name": "aten::conv2d", "dur": op_ms * 1000},
        ]
    path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    return path


def test_time_between_ops_fails_the_gate(tmp_path):
    a, b = trace(tmp_path / "a.json", 9, 1), trace(tmp_path / "b.json", 9, 91)
    result = cli_json("diff", a, b, "--fail-above", 10, status=1)
    assert result["counts"] == {"same": 1}
    assert result["outside_ms"] == result["confirmed_ms"] == pytest.approx(90)
    assert result["failures"] == ["the changes beyond noise add 900% to the total"]
    assert cli("diff", a, b, "--fail-above", 1000).stdout.startswith(
        "B is 900% slower overall. B spends 90.0 ms more outside"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op_ms", "gap_ms", "steps"),
    [(5, 9, 5), (10, 10, 5), (5, 1, 5), (5, 50, 1)],
    ids=["within the margin", "a slower machine", "faster", "one step"],
)
def test_what_noise_explains_does_not_count(tmp_path, op_ms, gap_ms, steps):
    a, b = trace(tmp_path / "a.json", 5, 5), trace(tmp_path / "b.json", op_ms, gap_ms, steps)
    assert cli_json("diff", a, b)["outside_ms"] == 0
