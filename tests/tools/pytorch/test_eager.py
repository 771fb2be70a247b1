"""Models that change their state, take random paths or spend their time in Python, in eager mode."""

import subprocess
import sys
from importlib.metadata import distribution

import numpy as np
import pytest
from support import assert_conserved, cli, cli_json, one_error, runs_alone
from torch_support import NETS, findings_of, line_of, net, place_of, record_net

import opblame

pytestmark = pytest.mark.runtime

TORCH_AND_NUMPY = (
    *("torch", "numpy", "filelock", "fsspec", "jinja2", "markupsafe"),
    *("mpmath", "networkx", "setuptools", "sympy", "typing_extensions"),
)


def test_each_inference_starts_from_the_same_state(tmp_path):
    with record_net("stateful", "torch", tmp_path) as run:
        result = run.top()
    assert not result["alarms"]  # The profiled outputs would differ from the plain ones.
    assert any("put back before each inference" in note for note in result["notes"])
    assert any("training mode, which changes what Dropout computes" in note for note in result["notes"])


def test_pythons_time_is_a_finding_that_says_where(tmp_path):
    with record_net("slow_python", "torch", tmp_path) as run:
        [finding] = findings_of(run, "python")
        assert finding["ms"] > 0.5 * run.top()["total_ms"]
    assert f"{place_of('before the loop')} and {place_of('after the loop')}" in finding["evidence"]


def test_an_op_on_a_path_that_was_not_traced_gets_no_line(tmp_path):
    with record_net("random_path", "torch", tmp_path, runs=60) as run:
        result = run.top()
    assert any("THE OPS DIFFER" in alarm for alarm in result["alarms"])
    forks = [row for row in result["rows"] if row["type"] in ("aten::sin", "aten::cos")]
    assert sorted(len(row["nodes"]) for row in forks) == [0, 1]
    assert_conserved(result)


def test_an_environment_needs_only_pytorch_and_numpy(tmp_path, cpp_compiler):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [site] = tmp_path.glob("env/lib/*/site-packages")
    for package in map(distribution, TORCH_AND_NUMPY):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(package.locate_file(top))
    python = tmp_path / "env/bin/python"
    assert subprocess.run([python, "-c", "import opblame"], capture_output=True).returncode
    for backend in ("torch", "inductor"):
        with record_net("tiny", f"{backend},python={python}", tmp_path) as run:
            assert [row["line"] for row in run.top("line")["rows"]] == [line_of("tiny")]


def test_a_file_of_windows_keeps_its_lines_and_takes_given_inputs(tmp_path):
    text = "import torch\n\ndef build():\n    return (lambda x: x.exp()), (torch.ones(4),)  # größer\n"
    (tmp_path / "my net.py").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    np.savez(tmp_path / "inputs.npz", x=np.ones((3, 5), np.float32))
    result = cli_json("top", "my net.py:build", "--by", "line", "--inputs", "inputs.npz", cwd=tmp_path)
    [row] = result["rows"]
    assert (row["file"], row["line"], row["text"]) == ("my net.py", 4, text.splitlines()[3].strip())
    assert result["about"]["inputs"] == {"x": "float32[3, 5]"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["inputs.npz", "my net.py"]


def test_bench_keeps_requests_in_flight():
    result = opblame.bench(net("planted"), "torch,threads=1", requests=2, count=6)
    assert [(row["requests"], row["inferences"]) for row in result["rows"]] == [(1, 6), (2, 6)]


def test_a_line_is_reproduced_as_a_script(tmp_path):
    result = opblame.repro(net("planted"), place_of("planted"), tmp_path / "piece", "torch,threads=1")
    assert result["nodes"] == ["blocks.2/lgamma"]
    assert "torch.ops.aten.lgamma" in (tmp_path / "piece/model.py").read_text()
    assert "pip install torch==2.13.0 numpy" in (tmp_path / "piece/README.md").read_text()
    assert "PyTorch" in runs_alone(tmp_path / "piece/run.py")


def test_check_names_the_line_that_only_one_side_runs():
    result = opblame.check(net("forked"), "torch,env.FAST_PATH=1", against="torch")
    first_bad = result["first_bad"]
    assert (first_bad["file"], first_bad["line"]) == (NETS.name, line_of("fork"))
    assert (result["ok"], result["cause"]) == (False, "other code")


def test_weights_that_differ_between_processes_are_not_called_a_mismatch():
    done = cli("check", net("unseeded"), "--on", "torch,threads=1", "--against", "torch,threads=2", status=2)
    assert "builds other weights in each process" in one_error(done.stderr)


def test_a_comparison_with_the_export_lines_up_every_launch(tmp_path):
    export = (
        "import torch, torch_nets; torch.manual_seed(0); torch.onnx.export(*torch_nets.rewritten(), {!r})"
    )
    model = tmp_path / "net.onnx"
    subprocess.run([sys.executable, "-c", export.format(str(model))], cwd=NETS.parent, check=True)
    result = opblame.compare(net("rewritten"), model, ("torch,threads=1", "ort,threads=1"), rounds=2)
    assert result["aligned"] > 0.98
    assert result["outputs"]["agree"]
    [softmax] = [row for row in result["rows"] if "softmax" in row["a_nodes"]]
    assert "softmax" in " ".join(softmax["b_nodes"]).lower()
    assert "fusion" not in [cause["kind"] for cause in softmax["causes"]]
    [conv] = [row for row in result["rows"] if "conv/conv2d" in row["a_nodes"]]
    assert {"norm/batch_norm", "relu"} <= set(conv["a_nodes"])


LAYERS = """\
import torch

def forward(x):
    y = x @ torch.ones(8, {width})
    {extra}
    return y.exp()

def build():
    return forward, (torch.ones(4, 8),)
"""


def test_a_change_in_an_imported_file_is_a_change_of_the_model(tmp_path):
    (tmp_path / "net.py").write_text("from layers import build\n")
    captures = []
    for width, extra in ((8, ""), (16, ""), (8, "y = y.sort().values")):
        (tmp_path / "layers.py").write_text(LAYERS.format(width=width, extra=extra))
        captures.append(tmp_path / f"{len(captures)}.opb")
        opblame.record(tmp_path / "net.py:build", "torch,threads=1", captures[-1], runs=5).close()
    old, wider, longer = captures

    [row] = [row for row in opblame.diff(old, wider)["rows"] if row["nodes"] == ["exp"]]
    assert [cause["kind"] for cause in row["causes"]] == ["shape"]
    result = opblame.diff(old, longer)
    assert (result["added_nodes"], result["removed_nodes"]) == (["sort"], [])
    assert [row["name"] for row in result["rows"] if row["verdict"] == "added"] == [
        "layers.py:5 aten::sort sort"
    ]
