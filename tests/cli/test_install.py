"""The wheel, away from the checkout, and what a shell needs of the command."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from places import ROOT
from support import cli, one_error

import opblame
from opblame.cli.main import app

EXTRAS = ("iree", "openvino", "tensorflow", "torch", "pyarrow", "graphviz", "opblame")


@pytest.mark.runtime
def test_the_wheel_runs_the_demo_without_extras_or_a_home(tmp_path):
    build = ["pip", "wheel", "--quiet", "--no-deps", ROOT, "-w", tmp_path]
    subprocess.run([sys.executable, "-m", *build], check=True)
    venv.create(root := tmp_path / "mön env", symlinks=True)
    site = next(root.glob("lib/*/site-packages"))
    work, home = tmp_path / "día uno", tmp_path / "home"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert (site / "opblame/py.typed").exists()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not package.name.startswith(EXTRAS) and package.suffix != ".pth":
            (site / package.name).symlink_to(package)
    work.mkdir()
    home.touch()  # Not even root can write below a file.

    def bare(*words):
        environment = os.environ | {"HOME": str(home), "TMPDIR": str(work)}
        command = [root / "bin/python", "-m", "opblame", *words]
        return subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)

    done = bare("demo")
    assert " on ort," in done.stdout, done.stderr
    assert {"demo.html", "demo.opb"} <= {path.name for path in work.iterdir()}
    for extra, words in {
        "iree": ("demo", "--on", "iree"),
        "openvino": ("demo", "--on", "openvino"),
        "xla": ("demo", "--on", "xla"),
        "torch": ("record", f"{ROOT}/docs/examples/net.py:build"),
        "parquet": ("export", "demo.opb", "--to", "parquet"),
    }.items():
        assert f'pip install ".[{extra}]"' in one_error(bare(*words).stderr)


def test_version():
    assert cli("--version").stdout == f"opblame {opblame.__version__}\n"


@pytest.mark.parametrize("name", app.commands)
def test_each_help_has_an_example(name):
    command = app.commands[name]
    assert f"opblame {name}" in f"{command.help}{command.epilog}".partition("Example")[2]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rep", ["plain,report", "plain,repro"]),
        ("top ru", ["file,ru"]),
        ("export run.opb --to pp", ["plain,pprof"]),
        ("record m.onnx --on op", ["plain,openvino"]),
    ],
)
def test_completion(typed, offered):
    shell = {"COMP_WORDS": f"opblame {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert cli(env={"_OPBLAME_COMPLETE": "bash_complete", **shell}).stdout.split() == offered
