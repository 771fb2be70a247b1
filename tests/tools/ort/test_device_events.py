"""The `Kernel` events of ONNX Runtime give the device's time of each node."""

import json

import pytest
from made_up_traces import ms_by
from ort_profiles import op
from support import matmul_model

import opblame


def profile(path, mm_us=(500, 500, 500)):
    """Each kernel follows its node's event in the file, and runs long after that has ended."""
    events, clock = [], 0
    for microseconds in mm_us:
        start = clock
        for index, (name, kind, us) in enumerate([("mm", "MatMul", microseconds), ("relu", "Relu", 100)]):
            node = op(name, kind, 5, index, provider="CUDAExecutionProvider")
            events.append({**node, "ph": "X", "tid": 1, "ts": start + 10 * index})
            arguments = {"parent_name": node["name"], "op_name": kind, "stream": "13"}
            kernel = {"cat": "Kernel", "name": f"{name}_kernel", "ph": "X", "pid": -1, "tid": -1}
            events.append({**kernel, "ts": clock + 20, "dur": us, "args": arguments})
            clock += us
        clock += 30
        whole = {"cat": "Session", "name": "model_run", "ph": "X", "tid": 1, "args": {}}
        events.append({**whole, "ts": start, "dur": clock - start})
    path.write_text(json.dumps(events))
    return path


@pytest.mark.parametrize("with_model", [False, pytest.param(True, marks=pytest.mark.runtime)])
def test_kernels_go_to_their_nodes(imported, tmp_path, with_model):
    model = [matmul_model(tmp_path / "m.onnx", 4)] if with_model else []
    run = imported(profile(tmp_path / "p.json"), *model)
    assert ms_by(run, "node") == {"mm": 1.5, "relu": 0.3}
    assert ms_by(run, "kernel") == {"mm_kernel": 1.5, "relu_kernel": 0.3}
    assert (run.top()["device"]["bound"], run.top()["alarms"]) == ("device", [])
    assert sum(ms_by(run.timeline("host"), "launch").values()) == pytest.approx(0.03)


def test_a_cold_first_inference_does_not_count(imported, tmp_path):
    assert ms_by(imported(profile(tmp_path / "p.json", (90_000, 500, 500))), "node") == {"mm": 1, "relu": 0.2}


def test_a_slower_kernel_fails_the_gate(tmp_path):
    before, after = profile(tmp_path / "a.json"), profile(tmp_path / "b.json", (1000,) * 3)
    result = opblame.diff(before, after, fail_above=10)
    assert (result["unmeasured"], result["rows"][0]["nodes"]) == ([], ["mm"])
    assert any("mm" in failure for failure in result["failures"])
