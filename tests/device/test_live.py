"""`record` on a GPU, with the real runtimes and their profilers around a pretended device."""

from pathlib import Path

import pytest
from made_up_traces import ms_by
from support import assert_conserved_everywhere, matmul_model
from torch_support import net, record_net

import opblame

pytestmark = pytest.mark.runtime


@pytest.fixture
def pretend(monkeypatch):
    def pretend(runtime):
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("pretended_gpu")))
        monkeypatch.setenv("PRETENDED_GPU", runtime)

    return pretend


def test_pytorch(pretend, tmp_path):
    pretend("torch")
    with record_net("planted", "torch,device=cuda", tmp_path, runs=4) as run:
        result = run.top()
        assert (result["timeline"], result["alarms"]) == ("device", [])
        assert ms_by(run, "type") == {"aten::addmm": 0.028}
        assert [row["name"].split("/")[1] for row in result["rows"]] == [f"Block_{n}" for n in range(4)]
        assert result["latency_ms"] > 20  # Each inference waits for the device.
        assert result["device"]["plain_busy_share"] == pytest.approx(0.028 / result["latency_ms"])
        assert {frame["file"] for frame in run.blame("launch:0")["stack"]} == {"torch_nets.py"}
        [line] = run.top("line")["rows"]
        assert line["name"].startswith("torch_nets.py:")
        assert "aten::lgamma" in ms_by(run.timeline("host"), "type")
        assert_conserved_everywhere(run)
        assert opblame.diff(run, run, fail_above=5)["failures"] == []


def test_pytorch_without_a_gpu_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(opblame.OpblameError, match="finds no device 'cuda'"):
        record_net("planted", "torch,device=cuda", tmp_path)


def test_compare_does_not_weigh_the_hosts_times_of_pytorch_on_a_gpu():
    with pytest.raises(opblame.OpblameError, match="only `record` and `bench` run PyTorch on a GPU"):
        opblame.compare(net("planted"), on=["torch,device=cuda", "torch,device=cuda,threads=1"])


def test_inductor_says_what_to_do_for_a_gpu(tmp_path):
    with pytest.raises(opblame.OpblameError, match="inductor runs only on the CPU"):
        record_net("planted", "inductor,device=cuda", tmp_path)


def test_onnx_runtime(pretend, tmp_path):
    pretend("ort")
    with opblame.record(matmul_model(tmp_path / "m.onnx"), "ort,opt=0", tmp_path / "m.opb", runs=6) as run:
        result = run.top()
        assert (result["timeline"], result["alarms"]) == ("device", [])
        assert [(row["nodes"], row["kernel"], row["ms"], row["calls"]) for row in result["rows"]] == [
            (["mm"], "MatMul_kernel", pytest.approx(0.007), 1),
            (["relu"], "Relu_kernel", pytest.approx(0.001), 1),
        ]
        assert_conserved_everywhere(run)
        assert_conserved_everywhere(run.timeline("host"))
