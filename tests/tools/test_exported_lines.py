"""A real export of PyTorch's, with a slow line in one of four equal layers, on each ONNX backend."""

import subprocess
import sys

import pytest
from support import assert_conserved, missing

import opblame

pytestmark = [pytest.mark.runtime, pytest.mark.alone]

NET = """\
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, slow):
        super().__init__()
        self.fc = nn.Linear(16, 16)
        self.slow = slow

    def forward(self, x):
        y = self.fc(x)
        if self.slow:
            y = y.sin().exp().cos().atan().sin().exp().cos().atan().sin().exp().cos().atan()
        return torch.relu(y)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block(index == 2) for index in range(4))
        self.conv = nn.Conv1d(4096, 1, 1)
        self.norm = nn.BatchNorm1d(1)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        x = self.conv(x)
        return self.norm(x)


torch.onnx.export(Net().eval(), (torch.randn(1, 4096, 16),), "net.onnx", external_data=False, verbose=False)
"""
SLOW_LINE = 14


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-folder")
    (folder / "net.py").write_text(NET)
    done = subprocess.run([sys.executable, "net.py"], cwd=folder, capture_output=True, text=True)
    if "ModuleNotFoundError" in done.stderr:
        missing("PyTorch and onnxscript are not installed")
    assert done.returncode == 0, done.stderr
    return folder / "net.onnx"


def assert_no_folder_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    assert [path.name for path in files if b"private-folder" in path.read_bytes()] == []


@pytest.mark.parametrize("backend", ["ort", "openvino", "iree"])
def test_the_planted_line_leads_and_blame_names_its_layer(export, backend, tmp_path):
    with opblame.record(export, f"{backend},threads=1", tmp_path / "run.opb", runs=300, passes=False) as run:
        result = run.top("line")
        slowest = result["rows"][0]
        assert (slowest["file"], slowest["line"]) == ("net.py", SLOW_LINE)
        assert slowest["text"] == NET.splitlines()[SLOW_LINE - 1].strip()
        assert result["unattributed"]["no_line"] <= 0.02 * result["total_ms"]
        assert_conserved(result)
        for row in result["rows"]:
            assert run.blame(row["id"])["ms"] == pytest.approx(row["ms"])
        assert [row["scopes"] for row in run.blame(f"net.py:{SLOW_LINE}")["python"]["instances"]] == [
            ["blocks.2"]
        ]

        # The exporter merges the BatchNorm into the Conv, and keeps only the BatchNorm's line.
        [frame] = run.blame(run.blame("net.py:29")["nodes"][0])["stack"]
        assert frame["guessed"]
        run.write_stages(tmp_path / "stages")
    assert_no_folder_in(tmp_path)


def test_a_line_is_reproduced_without_the_traces(export, tmp_path):
    result = opblame.repro(export, f"net.py:{SLOW_LINE}", tmp_path / "piece", "ort,threads=1")
    assert len(result["nodes"]) == 12
    assert_no_folder_in(tmp_path / "piece")
